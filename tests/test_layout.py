"""Includes and imports run one way."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the top. Folders that share a floor do not include each other.
FLOORS = [
    ["registration"],
    [
        f"backend/{name}"
        for name in (
            "copies",
            "indexing",
            "losses",
            "pooling",
            "preconditions",
            "resampling",
            "segments",
            "stacking",
        )
    ],
    ["backend/lowering"],
    ["backend/check"],
    ["backend/faults/delivery"],
    ["backend/faults/foreign"],
    ["backend/faults/message"],
    ["backend/faults/site"],
    ["backend/core"],
    ["kernels"],
]
DEPTHS = {folder: depth for depth, folders in enumerate(FLOORS) for folder in folders}


def folder_of(path):
    return "kernels" if path.startswith("kernels/") else str(Path(path).parent)


@pytest.mark.parametrize("top", ["registration", "backend", "kernels"])
def test_no_include_points_up_or_sideways(top):
    includes = [
        (folder_of(str(file.relative_to(ROOT))), file.name, target)
        for file in (ROOT / top).rglob("*.*")
        for target in re.findall(r'^#include "(?!surefoot/)(.+)"', file.read_text(), re.MULTILINE)
    ]
    wrong = [
        f"{folder}/{name} includes {target}"
        for folder, name, target in includes
        if folder != folder_of(target) and DEPTHS[folder] >= DEPTHS[folder_of(target)]
    ]
    assert includes and not wrong


PYTHON_FLOORS = [
    ["_surefoot_autoload", "surefoot.__main__"],
    ["surefoot._cli"],
    ["surefoot.__init__"],
    ["surefoot._runtime", "surefoot.nn"],
    ["surefoot._hooks"],
    ["surefoot._compiled", "surefoot._data", "surefoot._ops"],
    ["surefoot._library", "surefoot._torch_internals"],
    ["_surefoot", "_surefoot_pytest"],
]


def python_imports():
    """For each of the package's modules, those of them that it imports, even inside a function."""
    files = {
        ".".join(file.relative_to(ROOT / "python").with_suffix("").parts): file
        for file in (ROOT / "python").rglob("*.py")
    }

    def targets(name):
        for node in ast.walk(ast.parse(files[name].read_text())):
            if isinstance(node, ast.Import):
                yield from (f"{each.name}.__init__" for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                for each in node.names:
                    choices = f"{base}.{each.name}", base, f"{base}.__init__"
                    yield next((choice for choice in choices if choice in files), "")

    return {name: set(targets(name)) & files.keys() for name in files}


def test_python_imports_point_down_and_make_no_cycle():
    def place(name):
        return next(
            (depth, part)
            for depth, parts in enumerate(PYTHON_FLOORS)
            for part in parts
            if f"{name}.".startswith(f"{part}.")
        )

    imports = python_imports()
    graphlib.TopologicalSorter(imports).prepare()
    edges = [(name, target) for name in imports for target in imports[name]]
    wrong = [(a, b) for a, b in edges if place(a) != place(b) and place(a)[0] >= place(b)[0]]
    assert len(edges) > 50 and not wrong
