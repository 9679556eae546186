"""The ops that checked graphs call. backend/preconditions/index_alone.h describes those in C++."""

import enum
import os
import re
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from .._library import ops

_LIBRARY_FOLDERS = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)


class Role(enum.IntEnum):
    """As in backend/faults/message/fault.h."""

    INDEX = 0
    FLAT_INDEX = 1
    TOKEN = 2
    LABEL = 3
    MASK_COUNT = 6


MAKES_NEW_TENSOR = "surefoot_makes_new_tensor"  # in a node's "custom" metadata


class Site(NamedTuple):
    file: str = ""
    line: int = 0


def site_of(node: Node) -> Site:
    """The innermost frame outside torch, of those that Dynamo traced through to make the node."""
    frames = re.findall(r'^\s*File "(.+)", line (\d+)', node.meta.get("stack_trace") or "", re.M)
    theirs = (
        Site(file, int(n)) for file, n in frames[::-1] if not file.startswith(_LIBRARY_FOLDERS)
    )
    return next(theirs, Site())


library = torch.library.Library("surefoot", "FRAGMENT")


def _verdict(checked: Tensor, *details: Any) -> Tensor:
    return checked.new_empty((), dtype=torch.bool)


def _losses(input: Tensor, *details: Any) -> Tensor:
    return torch.empty_like(input)


for _name, _fake in ("compiled", _verdict), ("assertion", _verdict), ("probabilities", _losses):
    torch.library.register_fake(f"surefoot::_check_{_name}", _fake, lib=library)

# Nothing uses what these two return.
torch.fx.node.has_side_effect(ops._check_assertion.default)
torch.fx.node.has_side_effect(ops._check_probabilities.default)

# `index_put`, which Inductor stores only where `is_good`. Anything else runs the eager op on the
# same indices, and that one checks them itself.
_GATED = "Tensor?[] indices, Tensor values, bool accumulate, Tensor is_good"
for _schema in (
    f"_gated_index_put(Tensor self, {_GATED}) -> Tensor",
    f"_gated_index_put_(Tensor(a!) self, {_GATED}) -> Tensor(a!)",
):
    library.define(_schema, tags=[torch.Tag.flexible_layout])
library.impl(
    "_gated_index_put",
    lambda *arguments: torch.ops.aten.index_put(*arguments[:-1]),
    "CompositeExplicitAutograd",
)
library.impl(
    "_gated_index_put_",
    lambda *arguments: torch.ops.aten.index_put_(*arguments[:-1]),
    "CompositeExplicitAutograd",
)
