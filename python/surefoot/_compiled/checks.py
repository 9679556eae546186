"""The ops that checked graphs call. backend/preconditions/index_alone.h describes those in C++."""

from typing import Any

import torch
import torch.fx.traceback
from torch import Tensor

from .._library import ops

MAKES_NEW_TENSOR = "surefoot_makes_new_tensor"  # in a node's "custom" metadata


library = torch.library.Library("surefoot", "FRAGMENT")


def _verdict(checked: Tensor, *details: Any) -> Tensor:
    return checked.new_empty((), dtype=torch.bool)


def _losses(input: Tensor, *details: Any) -> Tensor:
    return torch.empty_like(input)


def _copy(index: Tensor, *details: Any) -> Tensor:
    return index.new_empty(index.shape)


OPAQUE = {  # with their fake kernels
    ops._check_compiled.default: _verdict,
    ops._check_assertion.default: _verdict,
    ops._check_probabilities.default: _losses,
    ops._check_and_copy.default: _copy,
    ops._check_argument.default: _copy,
}
for _op, _fake in OPAQUE.items():
    torch.library.register_fake(_op, _fake, lib=library)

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
