"""Strided copies, rolls and padding."""

import math

import torch

from differential.row import row
from layouts import ALL_DTYPES, FLOATING_DTYPES

aten = torch.ops.aten
# The CPU's results have other strides than CUDA's, which tests/backend/copies/ compares ours with.
AS_ON_CUDA = {"strides_as_on": None}
FORMATS = {4: [torch.channels_last], 5: [torch.channels_last_3d]}


def is_rearranged(view, memory_format):
    if memory_format is None:
        view = view.permute(sorted(range(view.dim()), key=view.stride, reverse=True))
    return not view.is_contiguous(memory_format=memory_format or torch.contiguous_format)


def view_of(x, order, steps):
    return x.permute(order)[tuple(slice(None, None, step) for step in steps)]


def clone_view(op, x, order, steps, memory_format):
    return op(view_of(x, order, steps), memory_format=memory_format)


@row(aten.clone.default, call=clone_view, moves_only=True)
def clone(draw):
    """A view that is ours to copy, whether its base has the drawn layout or is packed."""
    while True:
        rank = draw.rank(lowest=1)
        shape = draw.shape(rank, empty=0)
        if rank > 1 and draw.chance(0.4):  # with sides that fill tiles
            sides = [draw.choice([2, 3, 8, 33, 48, 64, 72]), draw.choice([64, 65, 136, 520])]
            shape = [*draw.sample(sides, 2), *(draw.randint(1, 2) for _ in range(rank - 2))]
        x = draw.data(shape, draw.dtype())
        order, steps = draw.sample(range(rank), rank), draw.choices([1, 2], [6, 1], k=rank)
        memory_format = draw.choice([None, *[torch.contiguous_format] * 2, *FORMATS.get(rank, [])])
        views = (view_of(base, order, steps) for base in (x, x.contiguous()))
        if all(is_rearranged(view, memory_format) for view in views):
            return x, order, steps, memory_format


@row(aten.roll.default, moves_only=True, **AS_ON_CUDA)
def roll(draw):
    rank = draw.rank()
    x = draw.data(draw.shape(rank, empty=0), draw.dtype())
    dims = [draw.dim(rank) for _ in range(draw.randint(0, rank + 1) if rank else 0)]
    shifts = [
        draw.choice([0, 1, -1, 8, -16, draw.randint(-size, size), draw.randint(-(2**62), 2**62)])
        for size in [x.shape[dim] for dim in dims] or [x.numel()]
    ]
    return x, shifts, dims


def pads(draw, sizes, most):
    """From the last dimension. Each end of one takes from 1 - size to most(size)."""
    drawn = []
    for size in reversed(sizes):
        choices = [0, 1, 1, 2, 3, 8, -1, draw.randint(1 - size, most(size))]
        pair = [max(min(draw.choice(choices), most(size)), 1 - size) for _ in range(2)]
        drawn += pair if size + sum(pair) > 0 else [pair[0], 0]
    return drawn


@row(aten.constant_pad_nd.default, moves_only=True)
def constant_pad_nd(draw):
    rank, dtype = draw.rank(lowest=1), draw.dtype()
    x = draw.data(draw.shape(rank, empty=0), dtype)
    padding = pads(draw, x.shape[-draw.randint(1, min(rank, 3)) :], lambda size: size // 2 + 8)
    if max(padding) <= 0:  # that would be a clone
        padding[draw.randrange(len(padding))] = 1
    return x, padding, draw.scalar(dtype)


def add_padding_rows(kind, rank, most):
    name = f"{kind}_pad{rank}d"
    forward, backward = getattr(aten, name), getattr(aten, f"{name}_backward")

    def padded(draw, dtypes=ALL_DTYPES[1:]):
        leading = [*draw.choice([[], [1], [2], [5]]), draw.choice([1, 1, 2, 3, 8, 11])]
        draw.budget = max(draw.budget // math.prod(leading), 8)
        x = draw.data([*leading, *draw.shape(rank, empty=0)], draw.dtype(dtypes))
        return x, pads(draw, x.shape[-rank:], most)

    def with_gradient(draw):
        x, padding = padded(draw, [*FLOATING_DTYPES, torch.complex64])
        return draw.data(forward(x.to(torch.complex128), padding).shape, x.dtype), x, padding

    def reference(x, padding):
        """The CPU of torch 2.4 lacks float16."""
        return forward(x.float() if x.dtype == torch.float16 else x, padding).to(x.dtype)

    padded.__name__, with_gradient.__name__ = name, f"{name}_backward"
    row(forward.default, forward.out, reference=reference, moves_only=True, **AS_ON_CUDA)(padded)
    row(backward.default, backward.grad_input, **AS_ON_CUDA)(with_gradient)


for rank in 1, 2, 3:
    add_padding_rows("reflection", rank, lambda size: size - 1)
    add_padding_rows("replication", rank, lambda size, most=(70, 12, 5)[rank - 1]: most)
