"""Checks an index into a dimension that DTensor shards against that dimension's whole size.

Each rank masks out the indices that are not in its own shard. So one that is in no shard reaches no
kernel, and is dropped in silence. Every rank has all the indices, so each judges them alone.
"""

from typing import Any

import torch
from torch import Tensor

from .._compiled import adds_checks
from .._compiled.sites import Role, traced_site
from .._library import core, ops
from .._torch_internals import is_tracing
from .mechanism import Steps

_MEAN = 1  # as a loss's `reduction`
_READS = {"aten::embedding": (1, Role.TOKEN), "aten::gather": (2, Role.INDEX)}  # the index's place


def _is_checked(index: Tensor) -> bool:
    """An exported program must not come to need Surefoot's ops."""
    is_on = adds_checks.get() if is_tracing() else core.surefoot_current_setting()
    is_index = index.dtype in (torch.int32, torch.int64)
    return bool(is_on and is_index and index.device.type in ("cpu", "cuda"))


def _checked(
    index: Tensor, op: str, table: Any, shape: Any, dim: int, role: Role, ignored: int | None = None
) -> Tensor:
    about = op, table.dtype, shape, dim, shape[dim], False, int(role), ignored
    safe: Tensor = ops._check_and_copy(index, *about, *traced_site())
    return safe


def redistribute(call: Any, wanted: Any, *_: Any, **__: Any) -> Steps:
    if (op := wanted.op.name()) not in _READS:
        return
    position, role = _READS[op]
    table, index = call.flat_args_schema[0].tensor_meta, call.local_args[position]
    placements = wanted.args_schema[position].placements
    is_masked = any(type(each).__name__.endswith("MaskPartial") for each in placements)
    if is_masked and _is_checked(index):
        dim = 0 if role is Role.TOKEN else call.local_args[1] % len(table.shape)
        safe = _checked(index, op, table, table.shape, dim, role)
        call.local_args = (*call.local_args[:position], safe, *call.local_args[position + 1 :])
    yield None


def _whole_shape(x: Tensor, whole: Any) -> tuple[list[int], int]:
    """And the dimension of the classes. Older torch gives only their number."""
    shape, dim = list(x.shape), min(x.dim() - 1, 1)
    shape[dim] = whole[dim] if isinstance(whole, tuple) else whole
    return shape, dim


def loss(x: Tensor, target: Tensor, *rest: Any) -> Steps:
    if not _is_checked(target):
        return
    _, _, reduction, ignored, whole, *_ = rest
    safe = _checked(target, "aten::nll_loss", x, *_whole_shape(x, whole), Role.LABEL, ignored)
    outcome = yield (x, safe, *rest), {}
    if reduction == _MEAN and outcome.error is None:  # the mean of only bad labels is 0
        mean, count = outcome.result
        outcome.result = mean.where((count != 0) | (safe == target).all(), 0), count


def loss_gradient(grad: Tensor, x: Tensor, target: Tensor, *rest: Any) -> Steps:
    """The forward pass has the check."""
    if _is_checked(target):
        _, _, ignored, _, whole, *_ = rest
        shape, dim = _whole_shape(x, whole)
        yield (grad, x, target.where((target >= 0) & (target < shape[dim]), ignored), *rest), {}
