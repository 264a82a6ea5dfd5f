"""The decorators that compile serial numba kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

# For functions that only kernels call: without wrappers and reference counts they compile faster.
inner: Any = partial(
    numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function without the GIL, cached on disk; `options` go to ``numba.njit``."""
    if function is None:
        return partial(kernel, **options)
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # no cache folder can be written
        return compile_()(function)
