"""Dense average pools. The one-dimensional ones are these with a height of 1."""

import math

import torch

from differential.row import row
from layouts import FLOATING_DTYPES

aten = torch.ops.aten
# Which strides a pool's result has is in backend/pooling/test_dense_pools.py.
POOL = {"strides_as_on": None}


def planes(draw, rank):
    """Batched or not. A third have few enough planes that one of them can be large."""
    channels = draw.choice([1, 2, 3, 4, 8, 8, 9, 10, 12, 16, 17, 24, 33, 72])
    leading = [*draw.choice([[], [1], [1], [2], [3], [8], [9]]), channels]
    if draw.chance(0.3) or math.prod(leading) > draw.budget:
        leading = [draw.randint(1, 3) for _ in leading]
    if len(leading) == 2 and draw.chance(0.02):
        leading[0] = 0
    room, sizes = (
        draw.choice([2, 2, 8]) * min(draw.budget, 40_000) // max(math.prod(leading), 1),
        [],
    )
    for left in range(rank, 0, -1):
        even_share = max(round(room ** (1 / left)), 1)
        sizes.append(
            draw.choice([draw.randint(1, even_share), even_share, draw.size(room, empty=0)])
        )
        room //= sizes[-1]
    draw.shuffle(sizes)
    return draw.data([*leading, *sizes], draw.dtype(FLOATING_DTYPES))


def sliding(draw, rank):
    x = planes(draw, rank)
    kernel, stride, padding, overlap = [], [], [], 1
    for size in x.shape[-rank:]:
        kernel.append(min(draw.choice([1, 2, 2, 3, 3, 4, 5, 7, draw.randint(1, size), size]), size))
        stride.append(draw.choice([1, 1, 2, kernel[-1], draw.randint(1, kernel[-1] + 1)]))
        if overlap * kernel[-1] / stride[-1] * x.numel() > 200_000:  # too slow on the simulator
            stride[-1] = kernel[-1]
        overlap *= max(kernel[-1] / stride[-1], 1)
        padding.append(draw.choice([0, kernel[-1] // 2, draw.randint(0, kernel[-1] // 2)]))
        if rank == 2 and draw.chance(0.1):  # a window may be larger than the plane
            kernel[-1] += padding[-1]
    divisor = draw.choice([None, None, None, 3, -2])
    return x, kernel, stride, padding, draw.chance(), draw.chance(), divisor


def adaptive(draw, rank):
    x = planes(draw, rank)
    sizes = x.shape[-rank:]
    if draw.chance(0.25):  # large windows, which threads share
        return x, [draw.randint(1, 2) for _ in sizes]
    return x, [draw.choice([1, 2, 3, 5, size, size + 1, draw.randint(1, size)]) for size in sizes]


def with_gradient(draw, forward, x, *arguments):
    return draw.data(forward(x.double(), *arguments).shape, x.dtype), x, *arguments


@row(aten.avg_pool2d.default, aten.avg_pool2d.out, **POOL)
def avg_pool2d(draw):
    return sliding(draw, 2)


@row(aten.avg_pool3d.default, aten.avg_pool3d.out, **POOL)
def avg_pool3d(draw):
    return sliding(draw, 3)


@row(aten.avg_pool2d_backward.default, aten.avg_pool2d_backward.grad_input, **POOL)
def avg_pool2d_backward(draw):
    return with_gradient(draw, aten.avg_pool2d, *sliding(draw, 2))


@row(aten.avg_pool3d_backward.default, aten.avg_pool3d_backward.grad_input, **POOL)
def avg_pool3d_backward(draw):
    return with_gradient(draw, aten.avg_pool3d, *sliding(draw, 3))


@row(aten._adaptive_avg_pool2d.default, aten.adaptive_avg_pool2d.out, **POOL)
def adaptive_avg_pool2d(draw):
    return adaptive(draw, 2)


@row(aten._adaptive_avg_pool3d.default, aten.adaptive_avg_pool3d.out, **POOL)
def adaptive_avg_pool3d(draw):
    return adaptive(draw, 3)


@row(aten._adaptive_avg_pool2d_backward.default, **POOL)
def adaptive_avg_pool2d_backward(draw):
    return with_gradient(draw, aten._adaptive_avg_pool2d, *adaptive(draw, 2))[:2]


@row(
    aten._adaptive_avg_pool3d_backward.default, aten.adaptive_avg_pool3d_backward.grad_input, **POOL
)
def adaptive_avg_pool3d_backward(draw):
    return with_gradient(draw, aten._adaptive_avg_pool3d, *adaptive(draw, 3))[:2]


@row(aten.mean.dim, aten.mean.out, **POOL)
def global_mean(draw):
    rank = draw.choice([2, 3])
    x = planes(draw, rank)
    dims = [dim + draw.choice([0, x.dim()]) for dim in draw.sample(range(-rank, 0), rank)]
    return x, dims, draw.chance()
