"""Max pools. The one-dimensional ones are these with a height of 1."""

import math

import torch

from differential.row import row
from differential.rows.pooling import adaptive, sliding

aten = torch.ops.aten
# Which strides a result has is in backend/pooling/test_max_pools.py.
POOL = {"strides_as_on": None, "share": 0.5}


def with_ties(draw, x):
    few = [-math.inf, -1, 0, 0, 2, *[math.nan] * draw.chance(0.3)]
    return draw.among(few, x.shape, x.dtype) if draw.chance(0.3) else x


def dilated(draw, rank):
    x, kernel, stride, padding, ceil_mode, *_ = sliding(draw, rank)
    dilation = [
        draw.randint(1, max((size - 1) // max(taps - 1, 1), 1)) if draw.chance(0.25) else 1
        for size, taps in zip(x.shape[-rank:], kernel, strict=True)
    ]
    return with_ties(draw, x), kernel, stride, padding, dilation, ceil_mode


def adaptive_with_ties(draw, rank):
    x, sizes = adaptive(draw, rank)
    return with_ties(draw, x), sizes


def gradient(draw, rank, forward, x, *arguments):
    """A third have indices that no pool would give. Those are added in the gradient's own type."""
    # The CPU's 3-D pool refuses an unbatched tensor whose strides could be channels-last.
    packed = x.to(torch.float64, memory_format=torch.contiguous_format, copy=True)
    indices = forward(packed, *arguments)[1]
    bound = math.prod(x.shape[-rank:])
    if draw.chance(0.3):
        indices = draw.index_values(indices.shape, bound)
    if x.element_size() == 2:
        grad = draw.among([-0.5, 0, 0.5], indices.shape, x.dtype)
    else:
        grad = draw.data(indices.shape, x.dtype)
    return grad, x, *arguments, draw.as_index(indices, bound)


@row(aten.max_pool2d.default, **POOL)
def max_pool2d_values(draw):
    return dilated(draw, 2)


@row(aten.max_pool3d.default, **POOL)
def max_pool3d_values(draw):
    return dilated(draw, 3)


@row(aten.max_pool2d_with_indices.default, aten.max_pool2d_with_indices.out, **POOL)
def max_pool2d(draw):
    return dilated(draw, 2)


@row(aten.max_pool3d_with_indices.default, aten.max_pool3d_with_indices.out, **POOL)
def max_pool3d(draw):
    return dilated(draw, 3)


@row(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool2d.out, **POOL)
def adaptive_max_pool2d(draw):
    return adaptive_with_ties(draw, 2)


@row(aten.adaptive_max_pool3d.default, aten.adaptive_max_pool3d.out, **POOL)
def adaptive_max_pool3d(draw):
    return adaptive_with_ties(draw, 3)


def forms(op):
    return op.default, op.grad_input


@row(*forms(aten.max_pool2d_with_indices_backward), **POOL)
def max_pool2d_backward(draw):
    return gradient(draw, 2, aten.max_pool2d_with_indices, *dilated(draw, 2))


@row(*forms(aten.max_pool3d_with_indices_backward), **POOL)
def max_pool3d_backward(draw):
    return gradient(draw, 3, aten.max_pool3d_with_indices, *dilated(draw, 3))


@row(*forms(aten.adaptive_max_pool2d_backward), **POOL)
def adaptive_max_pool2d_backward(draw):
    grad, x, _, indices = gradient(draw, 2, aten.adaptive_max_pool2d, *adaptive(draw, 2))
    return grad, x, indices


@row(*forms(aten.adaptive_max_pool3d_backward), **POOL)
def adaptive_max_pool3d_backward(draw):
    grad, x, _, indices = gradient(draw, 3, aten.adaptive_max_pool3d, *adaptive(draw, 3))
    return grad, x, indices
