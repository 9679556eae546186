"""Reads, writes, reductions and masks."""

import math

import torch

from differential.case import OnHost
from differential.row import Route, row
from layouts import ALL_DTYPES, FLOATING_DTYPES, REAL_DTYPES
from support import ALONG_DIM_WRAPS
from surefoot._torch_internals import TORCH_VERSION

aten = torch.ops.aten
# The CPU counts a mean's terms in their own type, where a narrow integer overflows.
MEAN_DTYPES = [torch.int32, torch.int64, *FLOATING_DTYPES]


def table(draw, dtype=None, lowest_rank=0):
    return draw.data(draw.shape(draw.rank(lowest_rank)), dtype or draw.dtype())


def size_along(x, dim):
    return x.size(dim) if x.dim() else 1


def resized_along(draw, x, dim):
    """The shape of `x`, with a number of indices in place of `dim`."""
    shape = list(x.shape)
    if shape:
        shape[dim] = 1
        shape[dim] = draw.count(x.size(dim), math.prod(shape))
    return shape


def slices(draw, x, dtype=None, wraps=False):
    """A dimension, a vector that indexes it, and the shape of what that selects."""
    dim = draw.dim(x.dim())
    shape = resized_along(draw, x, dim)
    count = shape[dim] if shape else 1
    own = [] if count == 1 and draw.chance(0.3) else [count]
    return dim, draw.index(own, size_along(x, dim), dtype, wraps), shape


# Before 2.8, gather and scatter take no int32 index.
ALONG_DIM_DTYPE = None if TORCH_VERSION >= (2, 8) else torch.int64


def along_dim(draw, x):
    """A dimension and an index as gather takes them. The index is often one expanded vector."""
    dim = draw.dim(x.dim())
    shape = resized_along(draw, x, dim)
    for d in range(x.dim()):
        if d != dim % x.dim() and shape[d] and draw.chance(0.15):
            shape[d] = draw.randint(1, shape[d])
    own = list(shape)
    if draw.chance(0.4):
        own = [size if d == dim % x.dim() else min(size, 1) for d, size in enumerate(shape)]
    return dim, draw.index(own, size_along(x, dim), ALONG_DIM_DTYPE).expand(shape)


def at_least(draw, shape):
    if not shape and draw.chance():
        return [2]
    return [size + draw.chance(0.1) for size in shape]


def flat_index(draw, x, wraps=True):
    shape = draw.shape(draw.choice([0, 1, 1, 2, 3])) if x.numel() else [0]
    return draw.index(shape, x.numel(), torch.int64, wraps=wraps)


def subscripts(draw, x):
    """Integer indices that broadcast together, whole dimensions, and perhaps a mask."""
    dims = sorted(draw.sample(range(x.dim()), draw.choice([1, draw.randint(1, x.dim())])))
    chosen, batch = dict.fromkeys(range(dims[-1] + 1)), []
    if draw.chance(0.3):
        first = draw.choice(dims)
        last = draw.randint(first + 1, x.dim())
        mask = draw.mask(x.shape[first:last])
        chosen = {dim: None for dim in chosen if not first < dim < last}
        chosen[first] = draw.exactly(mask.byte()) if draw.chance(0.1) else mask
        dims = [dim for dim in dims if not first <= dim < last and x.size(dim)]
        batch = [*[2] * draw.chance(0.2), int(mask.sum())]
    else:
        each = math.prod(size for dim, size in enumerate(x.shape) if dim not in dims)
        batch = [draw.size(4) for _ in range(draw.choice([0, 0, 1, 2]))]
        bound = min(x.size(dim) for dim in dims)
        batch.insert(draw.randint(0, len(batch)), draw.count(bound, each * math.prod(batch)))
    for dim in dims:
        chosen[dim] = draw.index(draw.broadcastable(batch), x.size(dim), wraps=True)
    return list(chosen.values())


# Reads


@row(
    aten.index.Tensor,
    aten.index.Tensor_out,
    moves_only=True,
    strides_as_on="cuda",
    uses_stock_kernels=True,
)
def index(draw):
    x = table(draw, lowest_rank=1)
    return x, subscripts(draw, x)


@row(aten.index_select.default, aten.index_select.out, moves_only=True)
def index_select(draw):
    x = table(draw)
    return x, *slices(draw, x)[:2]


@row(aten.gather.default, aten.gather.out, moves_only=True)
def gather(draw):
    x = table(draw)
    return x, *along_dim(draw, x)


@row(aten.take.default, aten.take.out, moves_only=True, uses_stock_kernels=True)
def take(draw):
    x = table(draw)
    return x, flat_index(draw, x)


def plain_take_along_dim(x, indices, dim):
    """Stock's own takes a negative index only in some releases, and only with a `dim`."""
    if dim is None:
        return x.take(indices.flatten())
    return x.take_along_dim(indices.where(indices >= 0, indices + x.size(dim)), dim)


@row(
    aten.take_along_dim.default,
    aten.take_along_dim.out,
    reference=plain_take_along_dim,
    uses_stock_kernels=True,
    moves_only=True,
    strides_as_on=None,
)
def take_along_dim(draw):
    x = table(draw, lowest_rank=1)
    if draw.chance(0.2):
        return x, flat_index(draw, x, ALONG_DIM_WRAPS), None
    dim = draw.dim(x.dim())
    shape = resized_along(draw, x, dim)
    for d in range(x.dim()):
        if d != dim % x.dim() and draw.chance(0.3):
            shape[d] = 3 if shape[d] == 1 else 1
    return x, draw.index(shape, x.size(dim), torch.int64, wraps=ALONG_DIM_WRAPS), dim


@row(aten.masked_select.default, aten.masked_select.out, moves_only=True)
def masked_select(draw):
    shape = draw.shape(draw.rank())
    return draw.data(draw.broadcastable(shape), draw.dtype()), draw.mask(draw.broadcastable(shape))


@row(
    aten.one_hot.default,
    moves_only=True,
    uses_stock_kernels=True,
    stand_in=lambda *arguments: -1,
    late_reference=lambda labels, classes: (labels[..., None] == torch.arange(classes)).long(),
)
def one_hot(draw):
    *shape, classes = draw.shape(draw.rank(1), empty=0)
    if draw.chance(0.2):
        return draw.like(draw.index_values(shape, classes)), -1
    return draw.index(shape, classes, torch.int64), classes


# Writes


def index_put_arguments(draw, accumulate):
    x = table(draw, lowest_rank=1)
    indices = subscripts(draw, x)
    shape = [] if draw.chance(0.25) else draw.broadcastable(aten.index(x, indices).shape)
    values = draw.data(shape, x.dtype)
    if values.numel() == 1:  # the CPU then refuses a mask of bytes
        indices = [i.bool() if i is not None and i.dtype == torch.uint8 else i for i in indices]
    return x, indices, OnHost(values) if not shape and draw.chance() else values, accumulate


def index_put_rivals(numbers, indices, values, _accumulate):
    return torch.broadcast_tensors(aten.index(numbers, indices), values)


INDEX_PUT = (
    aten.index_put.default,
    aten.index_put_.default,
    aten.index_put.out,
    aten._index_put_impl_.default,
)


@row(*INDEX_PUT, moves_only=True, rivals=index_put_rivals)
def index_put(draw):
    return index_put_arguments(draw, accumulate=False)


@row(
    aten.index_copy.default,
    aten.index_copy_.default,
    aten.index_copy.out,
    moves_only=True,
    rivals=lambda numbers, dim, index, source: (numbers.index_select(dim, index), source),
)
def index_copy(draw):
    x = table(draw)
    dim, index, shape = slices(draw, x, torch.int64)
    return x, dim, index, draw.data(shape, x.dtype)


@row(
    aten.index_fill.int_Scalar,
    aten.index_fill_.int_Scalar,
    aten.index_fill.int_Scalar_out,
    moves_only=True,
)
def index_fill(draw):
    x = table(draw)
    return x, *slices(draw, x, torch.int64, wraps=True)[:2], draw.scalar(x.dtype)


@row(
    aten.index_fill.int_Tensor,
    aten.index_fill_.int_Tensor,
    aten.index_fill.int_Tensor_out,
    moves_only=True,
)
def index_fill_with_tensor(draw):
    x, dim, index, _ = index_fill(draw)
    value = draw.data([], draw.choice([x.dtype, x.dtype, torch.bool]))
    return x, dim, index, OnHost(value) if draw.chance(0.3) else value


def put_arguments(draw, accumulate):
    x = table(draw)
    index = flat_index(draw, x)
    shape = draw.choice([index.shape, index.shape[::-1], [index.numel()]])
    return x, index, draw.data(shape, x.dtype), accumulate


PUT = aten.put.default, aten.put_.default, aten.put.out


@row(
    *PUT,
    uses_stock_kernels=True,
    moves_only=True,
    rivals=lambda numbers, index, source, _: (numbers.take(index), source),
)
def put(draw):
    return put_arguments(draw, accumulate=False)


def scatter_rivals(numbers, dim, index, source):
    return numbers.gather(dim, index), source[tuple(map(slice, index.shape or [1] * source.dim()))]


@row(
    aten.scatter.src,
    aten.scatter_.src,
    aten.scatter.src_out,
    moves_only=True,
    rivals=scatter_rivals,
)
def scatter(draw):
    x = table(draw)
    dim, index = along_dim(draw, x)
    return x, dim, index, draw.data(at_least(draw, index.shape), x.dtype)


@row(aten.scatter.value, aten.scatter_.value, aten.scatter.value_out, moves_only=True)
def scatter_value(draw):
    x = table(draw)
    return x, *along_dim(draw, x), draw.scalar(x.dtype)


@row(
    aten.masked_scatter.default,
    aten.masked_scatter_.default,
    aten.masked_scatter.out,
    moves_only=True,
)
def masked_scatter(draw):
    shape = draw.shape(draw.rank())
    x = draw.data(shape if draw.in_place else draw.broadcastable(shape), draw.dtype())
    mask = draw.mask(draw.broadcastable(shape))
    needed = int(torch.broadcast_tensors(mask, x)[0].sum())
    supply = draw.choice([[needed], [needed + 3], [2, (needed + 1) // 2], shape])
    return x, mask, draw.data(supply, x.dtype)


# Reductions


def operand(draw, shape, dtype, reduce):
    """Values whose reduction is the same in any order, and does not overflow."""
    if reduce == "mean" and not dtype.is_floating_point:
        return draw.among([0, 1, 2, 50, -1, -30], shape, dtype)
    if reduce in ("prod", "multiply") and dtype.is_floating_point:
        factors = [1, -1, *[2, 0.5, -2] * (math.prod(shape) < 100)]
        special = [0, math.inf, math.nan] * draw.has_special_values
        return draw.among(factors * 9 + special, shape, dtype)
    return draw.data(shape, dtype)


@row(*INDEX_PUT, sorts=True)
def index_put_accumulate(draw):
    return index_put_arguments(draw, accumulate=True)


@row(*PUT, uses_stock_kernels=True, sorts=True)
def put_accumulate(draw):
    return put_arguments(draw, accumulate=True)


@row(aten.index_add.default, aten.index_add_.default, aten.index_add.out, sorts=True)
def index_add(draw):
    x = table(draw)
    dim, index, shape = slices(draw, x)
    # Stock's complex product with alpha turns an infinite part into a NaN in the other.
    source = draw.data(shape, x.dtype, finite=x.is_complex())
    alphas = [1, 1, 2, 0, 0.5, *[-1] * x.dtype.is_signed]
    return x, dim, index, source, draw.choice(alphas)


# The CPU is not asked for its strides, since its product of half types fails for some layouts.
@row(
    aten.index_reduce.default,
    aten.index_reduce_.default,
    aten.index_reduce.out,
    sorts=True,
    strides_as_on=None,
)
def index_reduce(draw):
    reduce = draw.choice(["prod", "mean", "amax", "amin"])
    dtype = draw.dtype(MEAN_DTYPES if reduce == "mean" else REAL_DTYPES[1:])
    x = operand(draw, draw.shape(draw.rank()), dtype, reduce)
    dim, index, shape = slices(draw, x)
    return x, dim, index, operand(draw, shape, dtype, reduce), reduce, draw.chance()


def scatter_with(draw, names):
    reduce = draw.choice(names)
    dtypes = {"sum": ALL_DTYPES, "add": ALL_DTYPES, "mean": MEAN_DTYPES}
    dtype = draw.dtype(dtypes.get(reduce, REAL_DTYPES))
    x = operand(draw, draw.shape(draw.rank()), dtype, reduce)
    dim, index = along_dim(draw, x)
    return x, dim, index, operand(draw, at_least(draw, index.shape), dtype, reduce), reduce


# The CPU's own path for an expanded index fails for int32, so it is not asked for its strides.
@row(
    aten.scatter_add.default,
    aten.scatter_add_.default,
    aten.scatter_add.out,
    strides_as_on=None,
    sorts=True,
)
def scatter_add(draw):
    return scatter_with(draw, ["sum"])[:-1]


@row(
    aten.scatter_reduce.two,
    aten.scatter_reduce_.two,
    aten.scatter_reduce.two_out,
    strides_as_on=None,
    sorts=True,
)
def scatter_reduce(draw):
    return *scatter_with(draw, ["sum", "prod", "mean", "amax", "amin"]), draw.chance()


@row(aten.scatter.reduce, aten.scatter_.reduce, aten.scatter.reduce_out, sorts=True)
def scatter_with_op(draw):
    return scatter_with(draw, ["add", "multiply"])


@row(
    aten.scatter.value_reduce, aten.scatter_.value_reduce, aten.scatter.value_reduce_out, sorts=True
)
def scatter_value_with_op(draw):
    x, dim, index, _, reduce = scatter_with(draw, ["add", "multiply"])
    values = [1, *[2] * (index.numel() < 100), *[-1] * x.dtype.is_signed]
    return x, dim, index, draw.choice(values), reduce


# These are bound only for the device mix rule, or to look for a deferred fault.


@row(aten.masked_fill_.Scalar, moves_only=True, route=Route.PASSED_ON)
def masked_fill(draw):
    x = table(draw)
    return x, draw.mask(draw.broadcastable(x.shape)), draw.scalar(x.dtype)


@row(aten.masked_fill_.Tensor, moves_only=True, route=Route.PASSED_ON)
def masked_fill_with_tensor(draw):
    x, mask, _ = masked_fill(draw)
    return x, mask, draw.data([], x.dtype)


@row(aten.copy_.default, moves_only=True, route=Route.PASSED_ON)
def copy(draw):
    x = table(draw)
    return x, draw.data(draw.broadcastable(x.shape), x.dtype)


@row(aten._local_scalar_dense.default, moves_only=True, route=Route.PASSED_ON)
def item(draw):
    return [draw.data([1] * draw.rank(), draw.dtype())]
