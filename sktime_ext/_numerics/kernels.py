"""The decorators that compile serial numba kernels."""

import hashlib
import linecache
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import resolve_name
from typing import Any

import numba

# For functions that only kernels call: without wrappers and reference counts they compile faster.
inner: Any = partial(
    numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)

# The package imports its own files only in this form. Parsing them would slow every start.
_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function without the GIL, cached on disk; `options` go to ``numba.njit``."""
    if function is None:
        return partial(kernel, **options)
    # numba notices edits to the kernel's own file only, but compiles in helpers and constants from
    # other files. It names cache files after the function, so the name carries their digest.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # no cache folder can be written
        return compile_()(function)


@cache
def _source_digest(module_name: str) -> str:
    """Return a hash of a module's source and of all that it imports from its own package."""
    module = sys.modules[module_name]
    source = "".join(linecache.getlines(getattr(module, "__file__", None) or "", vars(module)))
    digest = hashlib.sha256(source.encode())
    for relative_name, names in _RELATIVE_IMPORT.findall(source):
        parent = resolve_name(relative_name, module.__package__)
        for imported in [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]:
            if imported in sys.modules and imported != module.__package__:
                digest.update(_source_digest(imported).encode())
    return digest.hexdigest()[:10]
