"""The ops that checked graphs call. backend/preconditions/index_alone.h describes those in C++."""

import enum
import re
from typing import Any, NamedTuple

import torch
import torch.fx.traceback
from torch import Tensor
from torch.fx import Node

from .._library import LIBRARY_FOLDERS, ops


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


def _site_in(meta: dict[str, Any]) -> Site:
    frames = re.findall(r'^\s*File "(.+)", line (\d+)', meta.get("stack_trace") or "", re.M)
    theirs = (
        Site(file, int(n)) for file, n in frames[::-1] if not file.startswith(LIBRARY_FOLDERS)
    )
    return next(theirs, Site())


def site_of(node: Node) -> Site:
    """The innermost frame outside torch, of those that Dynamo traced through to make the node."""
    return _site_in(node.meta)


def describe(op: str, node: Node) -> str:
    """For a warning."""
    file, line = site_of(node)
    return f"{op} at {file}:{line}" if file else op


def traced_site() -> Site:
    """That of the op that is being traced now. Empty in eager code."""
    return _site_in(torch.fx.traceback.get_current_meta())


library = torch.library.Library("surefoot", "FRAGMENT")


def _verdict(checked: Tensor, *details: Any) -> Tensor:
    return checked.new_empty((), dtype=torch.bool)


def _losses(input: Tensor, *details: Any) -> Tensor:
    return torch.empty_like(input)


def _copy(index: Tensor, *details: Any) -> Tensor:
    return index.new_empty(index.shape)


for _name, _fake in (
    ("_check_compiled", _verdict),
    ("_check_assertion", _verdict),
    ("_check_probabilities", _losses),
    ("_checked_copy", _copy),
    ("_checked_argument", _copy),
):
    torch.library.register_fake(f"surefoot::{_name}", _fake, lib=library)

# The writes to a graph's inputs that come after these tensors' ops wait for them. It runs nothing.
library.define("_order_writes(Tensor[] after, bool is_last) -> ()")
library.impl("_order_writes", lambda *_: None, "CompositeExplicitAutograd")

# Nothing uses what these return.
torch.fx.node.has_side_effect(ops._order_writes.default)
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
