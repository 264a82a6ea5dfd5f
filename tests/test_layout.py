"""Imports point down the package's layers, and no files import each other."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sktime_ext

ROOT = Path(sktime_ext.__file__).parent
# From the top down. A part may import from its own layer and from those below it.
LAYERS = [
    ["adapters", "plot", "inspection", "datasets", "cluster"],
    ["estimators"],
    ["_training"],
    ["transformers"],
    ["nn"],
    ["events", "series"],
    ["_inputs"],
    ["_base", "_progress", "_saved"],
    ["_numerics"],
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
FORBIDDEN_LIBRARIES = {
    "transformers": {"torch", "skorch"},
    "nn": {"sklearn", "skorch"},
    "_inputs": {"torch", "skorch"},
    "_numerics": {"sklearn", "torch", "skorch"},
}
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports_of(module):
    """Yield what a file imports anywhere: in functions and under TYPE_CHECKING too."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                yield submodule if submodule in FILES else source


IMPORTS = {module: set(imports_of(module)) for module in FILES}


def part_of(module):
    return module.split(".")[1]


def test_no_files_import_each_other():
    graph = {module: imported & FILES.keys() for module, imported in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)  # or names the circle


def test_imports_point_down_the_layers():
    parts = FILES.keys() - {"sktime_ext"}
    upward = [
        f"{module} imports {imported}"
        for module in parts
        for imported in IMPORTS[module] & parts
        if DEPTH[part_of(imported)] < DEPTH[part_of(module)]
    ]
    assert upward == []


@pytest.mark.parametrize("part", FORBIDDEN_LIBRARIES)
def test_low_layers_keep_clear_of_libraries(part):
    libraries = {
        imported.partition(".")[0]
        for module in FILES
        if module.startswith(f"sktime_ext.{part}")
        for imported in IMPORTS[module]
    }
    assert "numpy" in libraries or "torch" in libraries
    assert not libraries & FORBIDDEN_LIBRARIES[part]
