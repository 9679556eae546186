"""cat, stack and padding."""

import math

import torch

import surefoot
from differential.row import row
from layouts import REAL_DTYPES

aten = torch.ops.aten
MOVES = {"moves_only": True, "ours_only": True}


def any_shape(draw, lowest_rank=0):
    """Unlike the indexing kernels, these take any number of dimensions."""
    return draw.shape(draw.randint(6, 11) if draw.chance(0.05) else draw.rank(lowest_rank))


def part_count(draw, shape):
    """A few, or now and then about as many as a table holds."""
    many = [count for count in (33, 49, 97, 513) if count * math.prod(shape) <= draw.budget]
    return draw.choice(many) if many and draw.chance(0.1) else draw.choice([1, 2, 2, 3, 4, 5])


def parts_of(draw, shapes, mixes=True):
    """Of one type or of several, and often all in one order of dimensions."""
    dtypes = REAL_DTYPES if mixes and draw.chance(0.25) else [draw.dtype()]
    parts = [draw.data(shape, draw.choice(dtypes)) for shape in shapes]
    if draw.chance(0.6):
        return parts
    dim = draw.choice([1, -1])
    return [
        part.movedim(dim, -1).contiguous().movedim(-1, dim)
        if part.dim() > 1 and part.numel()
        else part
        for part in parts
    ]


def ragged(draw, shape, dims):
    """Shapes that differ from `shape`, and from each other, in `dims`."""
    shapes = [list(shape) for _ in range(part_count(draw, shape))]
    for own in shapes:
        for dim in dims:
            own[dim] = draw.choice([own[dim], own[dim], draw.randint(0, own[dim] + 1)])
    return shapes


@row(aten.cat.default, aten.cat.out, **MOVES)
def cat(draw):
    shape = any_shape(draw, 1)
    dim = draw.dim(len(shape))
    shapes = ragged(draw, shape, [dim])
    if draw.chance(0.05):
        shapes.insert(draw.randint(0, len(shapes)), [0])  # accepted among inputs of any rank
    return parts_of(draw, shapes), dim


@row(aten.stack.default, aten.stack.out, reaches="aten::stack|aten::cat", **MOVES)
def stack(draw):
    shape = any_shape(draw)
    return parts_of(draw, ragged(draw, shape, [])), draw.dim(len(shape) + 1)


@row(aten.pad_sequence.default, **MOVES)
def pad_sequence(draw):
    sequences = parts_of(draw, ragged(draw, any_shape(draw, 1), [0]), mixes=False)
    if sequences[0].dtype in REAL_DTYPES[-4:] and draw.chance(0.2):
        sequences[1:] = [draw.data(each.shape, draw.dtype(REAL_DTYPES)) for each in sequences[1:]]
    return sequences, draw.chance(), draw.choice([0, 3]), draw.choice(["left", "right"])


def padded_by_hand(tensors, fill):
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
    dtype = torch.cat([tensor.new_empty(0) for tensor in tensors]).dtype
    batch = torch.full([len(tensors), *shape], fill, dtype=dtype)
    for i, tensor in enumerate(tensors):
        batch[(i, *map(slice, tensor.shape))] = tensor
    return batch


def padded_with_sizes(tensors, fill):
    return padded_by_hand(tensors, fill), torch.tensor([[*each.shape] for each in tensors]).long()


@row(
    torch.ops.surefoot.pad_stack.default,
    call=lambda _, tensors, fill: surefoot.pad_stack(tensors, fill),
    reference=padded_with_sizes,
    has_cpu_kernel=True,
    **MOVES,
)
def pad_stack(draw):
    shape = any_shape(draw)
    dims = [dim for dim in range(len(shape)) if draw.chance(0.7)]
    return parts_of(draw, ragged(draw, shape, dims)), draw.choice([0, 3])
