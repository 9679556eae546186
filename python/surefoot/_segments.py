"""Pooling and normalization over the rows of a sparse `[points, channels]` batch.

These run on Surefoot's kernels whether or not it is switched on. They sum half types in float32
and keep the dtype of `x`, so autocast has nothing to cast and passes them by.
"""

from collections.abc import Callable
from typing import Any, NoReturn, cast

import torch
from torch import Tensor

from ._library import ops


def segment_mean(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The mean of each segment's rows: `[points, channels]` to `[num_segments, channels]`.

    `segment_ids` gives each row's segment, in any order, as int32 or int64. An empty segment's mean
    is 0. An id outside `[0, num_segments)` raises `BoundsError`.
    """
    return cast(Tensor, ops.segment_mean.default(x, segment_ids, num_segments))


def segment_instance_norm(
    x: Tensor,
    segment_ids: Tensor,
    num_segments: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-8,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, for each segment and channel.

    The variance is biased, and the rows keep their order. `weight` and `bias` have shape
    `[channels]` or `[1, channels]`, and may be float32 when `x` is a half type.
    """
    return cast(
        Tensor, ops.segment_instance_norm.default(x, segment_ids, num_segments, weight, bias, eps)
    )


def sparse_avg_pool(x: Tensor, in_rows: Tensor, out_rows: Tensor, num_out: int) -> Tensor:
    """Output row `r` is the mean of `x[in_rows[out_rows == r]]`, or 0 if no pair names it.

    The pairs may come in any order, and an input row may be in any number of them.
    """
    return cast(Tensor, ops.sparse_avg_pool.default(x, in_rows, out_rows, num_out))


# Fake kernels


def _accumulator(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def _fake_mean(x: Tensor, segments: int) -> tuple[Tensor, Tensor]:
    return x.new_empty(segments, x.shape[1]), x.new_empty(segments + 1, dtype=torch.int32)


def _fake_segment_mean(x: Tensor, segment_ids: Tensor, num_segments: int) -> tuple[Tensor, Tensor]:
    return _fake_mean(x, num_segments)


def _fake_segment_mean_backward(grad: Tensor, segment_ids: Tensor, starts: Tensor) -> Tensor:
    return grad.new_empty(segment_ids.shape[0], grad.shape[1])


def _fake_sparse_avg_pool(
    x: Tensor, in_rows: Tensor, out_rows: Tensor, num_out: int
) -> tuple[Tensor, Tensor]:
    return _fake_mean(x, num_out)


def _fake_sparse_avg_pool_backward(
    grad: Tensor, in_rows: Tensor, out_rows: Tensor, starts: Tensor, num_in: int
) -> Tensor:
    return grad.new_empty(num_in, grad.shape[1])


def _fake_segment_instance_norm(
    x: Tensor,
    segment_ids: Tensor,
    num_segments: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-8,
) -> tuple[Tensor, Tensor, Tensor]:
    mean = x.new_empty(num_segments, x.shape[1], dtype=_accumulator(x))
    return x.new_empty(x.shape), mean, torch.empty_like(mean)


def _fake_segment_instance_norm_backward(
    grad: Tensor, x: Tensor, segment_ids: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), mean.new_empty(2, x.shape[1])


# Autograd. The two means are linear, so each is the gradient of its own gradient.

_Gradients = tuple[Tensor | None, ...]


def _save_mean(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, *indices, _ = inputs
    ctx.save_for_backward(*indices, output[1])
    ctx.set_materialize_grads(False)  # or every backward pass would fill zeros for `starts`
    ctx.num_in = x.shape[0]


def _segment_mean_gradient(ctx: Any, grad: Tensor | None, _: None) -> _Gradients:
    if grad is None:
        return (None,) * 3
    return ops._segment_mean_backward.default(grad, *ctx.saved_tensors), None, None


def _sparse_avg_pool_gradient(ctx: Any, grad: Tensor | None, _: None) -> _Gradients:
    if grad is None:
        return (None,) * 4
    grad_x = ops._sparse_avg_pool_backward.default(grad, *ctx.saved_tensors, ctx.num_in)
    return grad_x, None, None, None


def _save_mean_gradient(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    grad, *indices_and_starts = (value for value in inputs if isinstance(value, Tensor))
    ctx.save_for_backward(*indices_and_starts[:-1])
    ctx.segments = grad.shape[0]


def _segment_mean_again(ctx: Any, grad: Tensor) -> _Gradients:
    (segment_ids,) = ctx.saved_tensors
    return segment_mean(grad, segment_ids, ctx.segments), None, None


def _sparse_avg_pool_again(ctx: Any, grad: Tensor) -> _Gradients:
    in_rows, out_rows = ctx.saved_tensors
    return sparse_avg_pool(grad, in_rows, out_rows, ctx.segments), None, None, None, None


def _save_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    x, segment_ids, _, weight, bias, _ = inputs
    _, mean, rstd = output
    ctx.mark_non_differentiable(mean, rstd)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(x, segment_ids, mean, rstd, weight)
    ctx.affine_shapes = [None if value is None else value.shape for value in (weight, bias)]


def _norm_gradient(ctx: Any, grad: Tensor | None, *_: None) -> _Gradients:
    if grad is None:
        return (None,) * 6
    grad_x, grad_affine = ops._segment_instance_norm_backward.default(grad, *ctx.saved_tensors)
    grad_weight, grad_bias = (
        None if shape is None else grad_affine[row].view(shape)
        for row, shape in enumerate(ctx.affine_shapes)
    )
    return grad_x, None, None, grad_weight, grad_bias, None


def _no_second_gradient(*_: object) -> NoReturn:
    raise NotImplementedError("surefoot.segment_instance_norm can be differentiated only once")


def _register(
    name: str,
    fake: Callable[..., Any],
    gradient: Callable[..., Any],
    save: Callable[..., None] | None = None,
) -> None:
    torch.library.register_fake(f"surefoot::{name}", fake)
    torch.library.register_autograd(f"surefoot::{name}", gradient, setup_context=save)


_register("_segment_mean", _fake_segment_mean, _segment_mean_gradient, _save_mean)
_register(
    "_segment_mean_backward", _fake_segment_mean_backward, _segment_mean_again, _save_mean_gradient
)
_register("_sparse_avg_pool", _fake_sparse_avg_pool, _sparse_avg_pool_gradient, _save_mean)
_register(
    "_sparse_avg_pool_backward",
    _fake_sparse_avg_pool_backward,
    _sparse_avg_pool_again,
    _save_mean_gradient,
)
_register("_segment_instance_norm", _fake_segment_instance_norm, _norm_gradient, _save_norm)
_register(
    "_segment_instance_norm_backward", _fake_segment_instance_norm_backward, _no_second_gradient
)
