"""What tracing, autograd and vmap need to know of the private segment ops.

Each takes its `[rows, channels]` features first, and returns its own first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._library import ops
from .._torch_internals import register_derivatives, register_vmap

# Fake kernels


def _accumulator(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def _fake_mean(x: Tensor, segments: int) -> tuple[Tensor, Tensor]:
    return x.new_empty(segments, x.shape[1]), x.new_empty(segments + 1, dtype=torch.int32)


def _fake_segment_mean(x: Tensor, segment_ids: Tensor, num_segments: int) -> tuple[Tensor, Tensor]:
    return _fake_mean(x, num_segments)


def _fake_segment_sum(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    return x.new_empty(num_segments, x.shape[1])


def _fake_segment_max(x: Tensor, segment_ids: Tensor, num_segments: int) -> tuple[Tensor, Tensor]:
    result = x.new_empty(num_segments, x.shape[1])
    dtype = torch.int64 if x.dtype == torch.float64 else torch.int32
    return result, torch.empty_like(result, dtype=dtype)


def _fake_gradient_by_row(grad: Tensor, segment_ids: Tensor, *saved: Tensor) -> Tensor:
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


# The sum, the two means and their gradients. They are linear, so each is its own forward
# derivative, and the gradient of its own gradient.

_Gradients = tuple[Tensor | None, ...]


def _save_linear(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    features, *rest = inputs
    tensors = [value for value in rest if isinstance(value, Tensor)]
    starts = output[1:] if isinstance(output, tuple) else ()
    ctx.save_for_backward(*tensors, *starts)
    ctx.save_for_forward(*tensors)
    ctx.set_materialize_grads(not starts)  # or every backward pass would fill zeros for `starts`
    ctx.rows, ctx.counts = features.shape[0], rest[len(tensors) :]


def _linear_tangent(op: Callable[..., Any], ctx: Any, tangent: Tensor, *_: object) -> Any:
    output = op(tangent, *ctx.saved_tensors, *ctx.counts)
    return (output[0], None) if isinstance(output, tuple) else output


def _segment_mean_gradient(ctx: Any, grad: Tensor | None, _: None) -> _Gradients:
    if grad is None:
        return (None,) * 3
    return ops._segment_mean_backward.default(grad, *ctx.saved_tensors), None, None


def _segment_sum_gradient(ctx: Any, grad: Tensor) -> _Gradients:
    return ops._segment_sum_backward.default(grad, *ctx.saved_tensors), None, None


def _sparse_avg_pool_gradient(ctx: Any, grad: Tensor | None, _: None) -> _Gradients:
    if grad is None:
        return (None,) * 4
    grad_x = ops._sparse_avg_pool_backward.default(grad, *ctx.saved_tensors, ctx.rows)
    return grad_x, None, None, None


def _segment_mean_again(ctx: Any, grad: Tensor) -> _Gradients:
    segment_ids, _ = ctx.saved_tensors
    return ops._segment_mean.default(grad, segment_ids, ctx.rows)[0], None, None


def _segment_sum_again(ctx: Any, grad: Tensor) -> _Gradients:
    return ops._segment_sum.default(grad, *ctx.saved_tensors, ctx.rows), None


def _sparse_avg_pool_again(ctx: Any, grad: Tensor) -> _Gradients:
    in_rows, out_rows, _ = ctx.saved_tensors
    pooled, _ = ops._sparse_avg_pool.default(grad, in_rows, out_rows, ctx.rows)
    return pooled, None, None, None, None


# The maximum. Once its winners are known it is linear too, and so is its gradient.


def _save_max(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _save_linear(ctx, inputs, output)
    ctx.save_for_forward(output[1])


def _at_winners(x: Tensor, winners: Tensor) -> Tensor:
    """An empty segment's is -1, which picks a row of zeros."""
    return torch.cat([x.new_zeros(1, x.shape[1]), x]).gather(0, winners.long() + 1)


def _max_gradient(ctx: Any, grad: Tensor | None, _: None) -> _Gradients:
    if grad is None:
        return (None,) * 3
    return ops._segment_max_backward.default(grad, *ctx.saved_tensors), None, None


def _max_tangent(ctx: Any, tangent: Tensor, *_: object) -> _Gradients:
    return _at_winners(tangent, *ctx.saved_tensors), None


def _max_again(ctx: Any, grad: Tensor) -> _Gradients:
    return _at_winners(grad, ctx.saved_tensors[1]), None, None


# The norm


def _save_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    x, segment_ids, _, weight, bias, ctx.eps = inputs
    _, mean, rstd = output
    ctx.mark_non_differentiable(mean, rstd)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(x, segment_ids, mean, rstd, weight)
    ctx.save_for_forward(x, segment_ids, mean, rstd, weight)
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


def _norm_tangent(ctx: Any, *tangents: Tensor | None) -> _Gradients:
    of_x, _, _, of_weight, of_bias, _ = tangents
    x, segment_ids, mean, rstd, weight = ctx.saved_tensors
    # There is only level 0, and a compiled graph enters it without telling Python.
    x = unpack_dual(x, level=0).primal
    weight = None if weight is None else unpack_dual(weight, level=0).primal
    terms = []
    if of_x is not None:  # the Jacobian is symmetric
        gradient = ops._segment_instance_norm_backward.default
        terms.append(gradient(of_x, x, segment_ids, mean, rstd, weight)[0])
    if of_weight is not None:
        norm = ops._segment_instance_norm.default
        terms.append(norm(x, segment_ids, mean.shape[0], of_weight, None, ctx.eps)[0])
    if of_bias is not None:
        terms.append(of_bias.expand_as(x))
    return sum(terms[1:], terms[0]).to(x.dtype), None, None


def _save_nothing(*_: object) -> None:
    pass


def _no_second_derivative(*_: object) -> NoReturn:
    raise NotImplementedError("surefoot.segment_instance_norm can be differentiated only once")


# vmap. A rule returns the outputs, and the dimension of each that is the batch's.

_Dims = tuple[int | None, ...]


def _vmap_in_turn(op: Callable[..., Any], info: Any, dims: _Dims, *inputs: Any) -> tuple[Any, int]:
    """One call for each item, so that each item's ids meet their own bound."""

    def item(value: Any, dim: int | None, i: int) -> Any:
        # A copy, since kernels expect the tensors that a forward op saved to be aligned.
        return value if dim is None else torch.select_copy(value, dim, i)

    outputs = [op(*map(partial(item, i=i), inputs, dims)) for i in range(info.batch_size)]
    if isinstance(outputs[0], tuple):
        return tuple(map(torch.stack, zip(*outputs, strict=True))), 0
    return torch.stack(outputs), 0


def _vmap_as_channels(
    op: Callable[..., Any], info: Any, dims: _Dims, *inputs: Any
) -> tuple[Any, Any]:
    """Items that share their ids are only more channels, of each matrix that goes in or out."""

    def is_matrix(value: Any, dim: int | None) -> bool:
        return isinstance(value, Tensor) and value.dim() - (dim is not None) == 2

    def widened(value: Any, dim: int | None) -> Any:
        if not is_matrix(value, dim):
            return value
        items = (
            value[:, None].expand(-1, info.batch_size, -1) if dim is None else value.movedim(dim, 1)
        )
        # The copy is for the winners, which kernels expect to be dense and aligned.
        return (
            items.flatten(1)
            if items.is_floating_point()
            else items.flatten(1).clone(memory_format=torch.contiguous_format)
        )

    given = list(zip(inputs, dims, strict=True))
    if any(dim is not None and not is_matrix(value, dim) for value, dim in given):
        return _vmap_in_turn(op, info, dims, *inputs)
    arguments = [widened(*each) for each in given]
    sizes = info.batch_size, arguments[0].shape[1] // max(info.batch_size, 1)
    if isinstance(output := op(*arguments), Tensor):
        return output.unflatten(1, sizes), 1
    outputs = tuple(each.unflatten(1, sizes) if each.dim() == 2 else each for each in output)
    return outputs, tuple(1 if each.dim() == 2 else None for each in output)


_rules = torch.library.Library("surefoot", "FRAGMENT")


def _register(
    op: Any,
    fake: Callable[..., Any],
    save: Callable[..., None],
    gradient: Callable[..., Any],
    tangent: Callable[..., Any],
    vmap: Callable[..., Any],
) -> None:
    torch.library.register_fake(op, fake)
    register_vmap(op, partial(vmap, op), lib=_rules)
    register_derivatives(_rules, op, save, gradient, tangent)


def _register_linear(op: Any, fake: Callable[..., Any], gradient: Callable[..., Any]) -> None:
    _register(op, fake, _save_linear, gradient, partial(_linear_tangent, op), _vmap_as_channels)


_register_linear(ops._segment_mean.default, _fake_segment_mean, _segment_mean_gradient)
_register_linear(ops._segment_mean_backward.default, _fake_gradient_by_row, _segment_mean_again)
_register_linear(ops._segment_sum.default, _fake_segment_sum, _segment_sum_gradient)
_register_linear(ops._segment_sum_backward.default, _fake_gradient_by_row, _segment_sum_again)
_register(
    ops._segment_max.default,
    _fake_segment_max,
    _save_max,
    _max_gradient,
    _max_tangent,
    _vmap_as_channels,
)
_register_linear(ops._segment_max_backward.default, _fake_gradient_by_row, _max_again)
_register_linear(ops._sparse_avg_pool.default, _fake_sparse_avg_pool, _sparse_avg_pool_gradient)
_register_linear(
    ops._sparse_avg_pool_backward.default, _fake_sparse_avg_pool_backward, _sparse_avg_pool_again
)
_register(
    ops._segment_instance_norm.default,
    _fake_segment_instance_norm,
    _save_norm,
    _norm_gradient,
    _norm_tangent,
    _vmap_in_turn,
)
_register(
    ops._segment_instance_norm_backward.default,
    _fake_segment_instance_norm_backward,
    _save_nothing,
    _no_second_derivative,
    _no_second_derivative,
    _vmap_in_turn,
)
