"""Includes run one way, from the tables down to the kernels."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the top. Folders that share a floor do not include each other.
FLOORS = [
    ["registration"],
    [
        f"backend/{name}"
        for name in ("indexing", "pooling", "preconditions", "segments", "stacking")
    ],
    ["backend/lowering"],
    ["backend/check"],
    ["backend/faults/delivery"],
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
