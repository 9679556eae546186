"""Ops with a precondition. The check must let every good call through, unchanged."""

import importlib.util
import math

import torch

from differential.row import Route, row
from stand_ins import regions_on_the_cpu
from surefoot._torch_internals import TORCH_VERSION

aten = torch.ops.aten
DTYPES = [torch.float32, torch.float64]
CHECKED = {"route": Route.STOCK, "strides_as_on": None, "slack": 256}


def small_shape(draw, rank):
    return [draw.size(40, long=0.1, empty=0) for _ in range(rank)]


@row(aten._assert_async.default, strides_as_on=None)
def assert_async(draw):
    return [draw.among([1, 2], [1] * draw.rank(), draw.dtype())]


@row(aten._assert_async.msg, strides_as_on=None)
def assert_async_with_message(draw):
    return *assert_async(draw), "never shown"


@row(aten.multinomial.default, aten.multinomial.out, **CHECKED)
def multinomial(draw):
    """Each row has one weight that is not 0, so there is only one right sample."""
    *rows, classes = small_shape(draw, draw.choice([1, 2]))
    weights = torch.eye(classes, dtype=draw.dtype(DTYPES))[torch.randint(classes, rows)]
    samples = draw.choice([1, 3])
    return draw.exactly(weights * draw.choice([1e-30, 1, 1e30])), samples, samples > 1


def certainties(draw):
    """Probabilities with only one right sample."""
    return draw.among([0, -0.0, 1], draw.shape(draw.rank()), draw.dtype(DTYPES))


@row(aten.bernoulli.default, aten.bernoulli.out, **CHECKED)
def bernoulli(draw):
    return [certainties(draw)]


@row(aten.bernoulli.Tensor, aten.bernoulli_.Tensor, aten.bernoulli.Tensor_out, **CHECKED)
def bernoulli_with(draw):
    x = certainties(draw)
    return x, draw.among([0, 1], draw.broadcastable(x.shape), draw.dtype(DTYPES))


@row(aten.poisson.default, aten.poisson.out, **CHECKED)
def poisson(draw):
    return [draw.among([0, -0.0, 1e-30], small_shape(draw, draw.randint(0, 2)), draw.dtype(DTYPES))]


@row(aten.binomial.default, aten.binomial.out, **CHECKED)
def binomial(draw):
    certain = certainties(draw)
    return draw.among([0, 1, 40], certain.shape, certain.dtype), certain


@row(aten.histc.default, aten.histc.out, **CHECKED)
def histc(draw):
    x = draw.among([0, 1.25, 3, 7.5, 8], small_shape(draw, draw.randint(1, 2)), draw.dtype(DTYPES))
    return x, draw.choice([1, 4]), 0, draw.choice([0, 8])


@row(aten.mode.default, aten.mode.values, **CHECKED)
def mode(draw):
    """The least value is in each row once, and so is every other."""
    rows = torch.rand(draw.randint(1, 3), draw.choice([1, 9, 2049])).argsort()
    return draw.exactly(rows.to(draw.dtype(DTYPES))), 1, draw.chance()


@row(aten.lu_unpack.default, aten.lu_unpack.out, stand_in=lambda *arguments: 1, **CHECKED)
def lu_unpack(draw):
    *batch, rows, columns = (draw.randint(1, 4) for _ in range(draw.randint(2, 3)))
    pivots = torch.randint(1, rows + 1, [*batch, min(rows, columns)]).int()
    return draw.data([*batch, rows, columns], draw.dtype(DTYPES)), draw.as_index(pivots, rows + 1)


def quantized_bag_row(name):
    quantized = torch.ops.quantized

    def arguments(draw):
        rows, count, dtype = draw.randint(1, 9), draw.randint(1, 30), draw.index_dtype()
        table = getattr(quantized, f"embedding_bag_{name}_prepack")(torch.randn(rows, 8))
        ids = torch.randint(rows, [count], dtype=dtype)  # stock wants all three contiguous
        draw.indices.append((ids, rows))
        return table, ids, offsets_of(draw, draw.randint(1, 5), count, dtype)[:-1].clone()

    arguments.__name__ = f"quantized_bag_{name}"
    op = getattr(quantized, f"embedding_bag_{name}_rowwise_offsets").default
    row(op, dtype=torch.float32, **CHECKED)(arguments)


quantized_bag_row("byte")
quantized_bag_row("4bit")


@row(aten.binary_cross_entropy.default, strides_as_on="cuda", slack=256, uses_stock_kernels=True)
def binary_cross_entropy(draw):
    shape, dtype = small_shape(draw, draw.randint(0, 2)), draw.dtype(DTYPES)
    x, target, weight = (draw.among([0, -0.0, 1, 0.25, 0.5], shape, dtype) for _ in range(3))
    return x, target, weight if draw.chance() else None, draw.randrange(3)


@row(aten.binary_cross_entropy.out, reference=aten.binary_cross_entropy.default, **CHECKED)
def binary_cross_entropy_out(draw):
    return *binary_cross_entropy(draw)[:3], 0  # stock's out= form reduces wrongly


@row(aten.repeat_interleave.Tensor, call=lambda op, x, size: op(x, output_size=size), **CHECKED)
def repeat_interleave(draw):
    repeats = draw.among([0, 1, 2, 7], [draw.size(300)], draw.index_dtype())
    return repeats, int(repeats.sum()) if draw.chance() else None


def unpooled(draw, rank):
    """No index is used twice in a plane, and none is 0, which stands in for a bad one."""
    leading, pooled = small_shape(draw, 1), [draw.randint(1, 4) for _ in range(rank)]
    leading, sizes = [*[2] * draw.chance(), *leading], [2 * size for size in pooled]
    shuffled = torch.rand(*leading, math.prod(sizes) - 1).argsort() + 1
    indices = shuffled[..., : math.prod(pooled)].unflatten(-1, pooled)
    return (
        draw.data(indices.shape, draw.dtype(DTYPES)),
        draw.as_index(indices, math.prod(sizes)),
        sizes,
    )


@row(aten.max_unpool2d.default, aten.max_unpool2d.out, **CHECKED)
def max_unpool2d(draw):
    return unpooled(draw, 2)


@row(aten.max_unpool3d.default, aten.max_unpool3d.out, **CHECKED)
def max_unpool3d(draw):
    return *unpooled(draw, 3), [2] * 3, [0] * 3


def scores(draw):
    return draw.data(small_shape(draw, draw.choice([1, 2, 2])), draw.dtype(DTYPES), finite=True)


@row(aten.multi_margin_loss.default, aten.multi_margin_loss.out, **CHECKED)
def multi_margin_loss(draw):
    x = scores(draw)
    labels = draw.index(x.shape[:-1], x.size(-1), torch.int64)
    return x, labels, draw.choice([1, 2]), 1, None, draw.randrange(3)


@row(
    aten.multilabel_margin_loss_forward.default,
    aten.multilabel_margin_loss_forward.output,
    stand_in=lambda *arguments: -1,
    **CHECKED,
)
def multilabel_margin_loss(draw):
    x = scores(draw)
    labels = draw.index_values(x.shape, x.size(-1) + 1) - 1
    return x, draw.as_index(labels, x.size(-1)), draw.randrange(3)


@row(aten._ctc_loss.default, call=lambda op, *arguments: op(*arguments)[0], **CHECKED)
def ctc_loss(draw):
    """What lies past a target's length is out of bounds, and must not be looked at."""
    steps, samples, classes = draw.randint(8, 12), draw.randint(1, 3), draw.randint(2, 6)
    log_probs = torch.randn(steps, samples, classes, dtype=draw.dtype(DTYPES)).log_softmax(-1)
    lengths = torch.randint(5, [samples])
    is_label = torch.arange(5) < lengths[:, None]
    targets = torch.randint(1, classes, [samples, 5]).where(is_label, -100).to(draw.index_dtype())
    # Stock's kernel reads joined targets as though they were contiguous.
    targets = draw.exactly(targets) if draw.chance() else targets[is_label]
    return draw.exactly(log_probs), targets, [steps] * samples, lengths.tolist()


def offsets_of(draw, pieces, size, dtype=torch.int64):
    """From 0 to `size`."""
    cuts = torch.randint(size + 1, [pieces + 1]).sort().values
    cuts[0], cuts[-1] = 0, size
    return draw.exactly(cuts.to(dtype))


def segments_of(draw):
    data = draw.data([draw.size(40, empty=0), 3], draw.dtype(DTYPES), finite=True)
    offsets = offsets_of(draw, draw.randint(1, 9), len(data), draw.index_dtype())
    return (data, None, offsets) if draw.chance() else (data, draw.exactly(offsets.diff()), None)


@row(aten.segment_reduce.default, **CHECKED)
def segment_reduce(draw):
    data, lengths, offsets = segments_of(draw)
    return data, "sum", lengths, None, offsets, 0, draw.chance()


@row(aten._segment_reduce_backward.default, **CHECKED)
def segment_reduce_backward(draw):
    data, lengths, offsets = segments_of(draw)
    sums = torch.segment_reduce(data, "sum", lengths=lengths, offsets=offsets)
    return draw.exactly(torch.randn_like(sums)), sums, data, "sum", lengths, offsets


@row(aten._jagged_to_padded_dense_forward.default, **CHECKED)
def jagged_to_padded(draw):
    values = torch.randn(draw.size(40, empty=0), 3, dtype=draw.dtype(DTYPES))
    return values, [offsets_of(draw, draw.randint(1, 5), len(values))], [draw.randint(1, 9)], 2.0


@row(aten._padded_dense_to_jagged_forward.default, **CHECKED)
def padded_to_jagged(draw):
    total, pieces = draw.randint(1, 9), draw.randint(1, 5)
    dense = torch.randn(pieces, total, 3, dtype=draw.dtype(DTYPES))
    return dense, [offsets_of(draw, pieces, total)], total if draw.chance() else None


def plain_grouped_mm(rows, matrices, ends):
    groups = torch.bucketize(torch.arange(len(rows)), ends, right=True)
    return (rows[:, None] @ matrices[groups])[:, 0]


def grouped_mm(draw):
    """In float32, stock loops over the groups on any device."""
    rows, groups = draw.randint(1, 20), draw.randint(1, 4)
    ends = offsets_of(draw, groups, rows, torch.int32)[1:]
    return torch.randn(rows, 8), torch.randn(groups, 8, 4), ends


if TORCH_VERSION >= (2, 8):
    row(aten._grouped_mm.default, reference=plain_grouped_mm, **CHECKED)(grouped_mm)


def densified(op, *arguments):
    return op(*arguments).to_dense()


def new_coo(op, where, values, size):
    options = {"device": values.device, "dtype": values.dtype, "layout": torch.sparse_coo}
    return op(where, values, size, **options).to_dense()


@row(aten.sparse_coo_tensor.indices_size, call=new_coo, **CHECKED)
def sparse_coo(draw):
    rank, count, size = draw.choice([1, 2, 3, 7]), draw.randint(1, 30), draw.randint(1, 3)
    where = draw.index([rank, count], size, torch.int64)
    return where, torch.randn(count, dtype=draw.dtype(DTYPES)), [size] * rank


def compressed_parts(draw):
    dense = torch.randn(small_shape(draw, 2), dtype=draw.dtype(DTYPES)).relu()
    dense[-1, -1] = 1  # so that the size can be inferred
    x, dtype = dense.to_sparse_csr(), draw.index_dtype()
    return x.crow_indices().to(dtype), x.col_indices().to(dtype), x.values().clone(), [*x.shape]


def new_csr(op, *arguments):
    options = {"device": arguments[2].device, "dtype": arguments[2].dtype}
    return op(*arguments, layout=torch.sparse_csr, **options).to_dense()


@row(aten.sparse_compressed_tensor.comp_plain_value_size, call=new_csr, **CHECKED)
def sparse_compressed(draw):
    return compressed_parts(draw)


@row(aten.sparse_compressed_tensor.comp_plain_value, call=new_csr, **CHECKED)
def sparse_compressed_of_any_size(draw):
    return compressed_parts(draw)[:3]


@row(aten.embedding_sparse_backward.default, call=densified, **CHECKED)
def sparse_embedding_gradient(draw):
    count, rows = draw.size(40, empty=0), draw.randint(1, 9)
    grad = draw.data([count, 3], draw.dtype(DTYPES), finite=True)
    return grad, draw.index([count], rows), rows, -1, False


@row(aten._gather_sparse_backward.default, call=densified, **CHECKED)
def sparse_gather_gradient(draw):
    x, count = torch.randn(small_shape(draw, 2), dtype=draw.dtype(DTYPES)), draw.randint(1, 9)
    index = draw.index([len(x), count], x.size(1), torch.int64)
    return x, 1, index, torch.randn(index.shape, dtype=x.dtype)


@row(
    torch.ops.surefoot.check_index.default,
    reference=lambda index, size: index,
    moves_only=True,
    has_cpu_kernel=True,
    strides_as_on=None,
)
def check_index(draw):
    size = draw.size(5000, empty=0)
    return draw.index(draw.shape(draw.rank()), size), size


def region_rows():
    import torchvision  # noqa: F401  (defines the ops)

    ops = torch.ops.torchvision

    def call(op, *arguments):
        with regions_on_the_cpu():
            return op(*arguments)

    def regions(draw):
        images, count, dtype = draw.randint(1, 3), draw.randint(1, 9), draw.dtype(DTYPES)
        corners = torch.tensor([0, 1, 5, 7]).expand(count, 4)
        boxes = torch.cat([torch.randint(images, [count, 1]), corners], 1).to(dtype)
        return torch.randn(images, 2, 8, 8, dtype=dtype), draw.exactly(boxes), 1.0, 2, 2

    @row(ops.roi_align.default, call=call, **CHECKED)
    def roi_align(draw):
        return *regions(draw), 2, False

    @row(ops.roi_pool.default, call=call, **CHECKED)
    def roi_pool(draw):
        return regions(draw)

    @row(ops._roi_align_backward.default, call=call, **CHECKED)
    def roi_align_backward(draw):
        x, boxes, *options = regions(draw)
        return torch.randn(len(boxes), 2, 2, 2, dtype=x.dtype), boxes, *options, *x.shape, 2, False

    @row(ops._roi_pool_backward.default, call=call, **CHECKED)
    def roi_pool_backward(draw):
        x, boxes, *options = regions(draw)
        pooled, chosen = ops.roi_pool(x, boxes, *options)
        return torch.randn_like(pooled), boxes, chosen, *options, *x.shape


if importlib.util.find_spec("torchvision"):
    region_rows()


# These count as nothing.
PASSED_ON = {**CHECKED, "route": Route.PASSED_ON}


def loss_gradient(draw, x, reduction):
    return draw.exactly(torch.randn(x.shape[:-1] if reduction == 0 else [], dtype=x.dtype))


@row(aten.binary_cross_entropy_backward.default, **PASSED_ON)
def binary_cross_entropy_backward(draw):
    x, target = (draw.among([0.25, 0.5], [3, 5], torch.float64) for _ in range(2))
    return draw.data([3, 5], x.dtype, finite=True), x, target, None, 0


@row(aten.multi_margin_loss_backward.default, **CHECKED)
def multi_margin_loss_backward(draw):
    x = draw.data(small_shape(draw, 2), draw.dtype(DTYPES), finite=True)
    labels, reduction = draw.index(x.shape[:1], x.size(1), torch.int64), draw.randrange(3)
    return loss_gradient(draw, x, reduction), x, labels, 2, 1, None, reduction


@row(aten.multilabel_margin_loss_backward.default, **CHECKED)
def multilabel_margin_loss_backward(draw):
    x = draw.exactly(torch.randn(small_shape(draw, 2), dtype=draw.dtype(DTYPES)))
    labels, reduction = draw.exactly(torch.randint(-1, x.size(1), x.shape)), draw.randrange(3)
    _, is_target = aten.multilabel_margin_loss_forward(x, labels, reduction)
    return loss_gradient(draw, x, reduction), x, labels, reduction, is_target


@row(aten._ctc_loss_backward.default, **CHECKED)
def ctc_loss_backward(draw):
    arguments = ctc_loss(draw)
    losses, alphas = aten._ctc_loss(*arguments)
    return torch.randn_like(losses), *arguments, losses, alphas, 0


def ignoring(op):
    """A bad label is ignored, and a mean of none is 0."""

    def reference(*arguments):
        return op(*arguments).nan_to_num()

    return {**PASSED_ON, "stand_in": lambda *arguments: -100, "late_reference": reference}


@row(aten.nll_loss_nd.default, **ignoring(aten.nll_loss_nd))
def loss_of_any_rank(draw):
    x = draw.data(small_shape(draw, draw.randint(2, 5)), draw.dtype(DTYPES), finite=True)
    labels = draw.index([x.size(0), *x.shape[2:]], x.size(1), torch.int64)
    return x, labels, None, draw.randrange(3), -100
