"""Embeddings, bags and losses."""

import math

import torch

from differential.row import row
from layouts import FLOATING_DTYPES

aten = torch.ops.aten
SUM, MEAN, MAX = range(3)


def tokens(draw, dtype, wraps=False):
    """A table, and ids of any rank."""
    rows, width = draw.shape(2)
    shape = [draw.size(3) for _ in range(draw.choice([0, 0, 1, 2]))]
    shape.append(draw.count(rows, width * math.prod(shape)))
    if shape == [1] and draw.chance():
        shape = []
    return draw.data([rows, width], dtype), draw.index(shape, rows, wraps=wraps)


def padding_row(draw, rows):
    return draw.choice([-1, -1, 0, draw.randrange(rows)]) if rows else -1


@row(aten.embedding.default, aten.embedding.out, moves_only=True)
def embedding(draw):
    return tokens(draw, draw.dtype())


def plain_token_gradient(grad, ids, rows, padding, scale_by_frequency):
    ids, grad = ids.flatten(), grad.reshape(ids.numel(), grad.size(-1))
    used = ids != padding
    total = grad.new_zeros(rows, grad.size(1)).index_add(0, ids[used], grad[used])
    return (
        total / ids.bincount(minlength=rows).clamp(min=1)[:, None] if scale_by_frequency else total
    )


@row(
    aten.embedding_dense_backward.default,
    aten.embedding_dense_backward.out,
    reference=plain_token_gradient,
    uses_stock_kernels=True,
    sorts=True,
    strides_as_on=None,
)
def embedding_backward(draw):
    weight, ids = tokens(draw, draw.dtype(FLOATING_DTYPES))
    grad = draw.data([*ids.shape, weight.size(1)], weight.dtype)
    return grad, ids, len(weight), padding_row(draw, len(weight)), draw.chance(0.3)


def plain_renorm(weight, ids, max_norm, norm_type):
    """The CPU's own scales a row twice if it is named from both ends."""
    return aten.embedding_renorm(weight, ids % max(len(weight), 1), max_norm, norm_type)


@row(
    aten.embedding_renorm.default,
    aten.embedding_renorm_.default,
    aten.embedding_renorm.out,
    reference=plain_renorm,
    sorts=True,
    slack=64,
)
def embedding_renorm(draw):
    weight, ids = tokens(draw, draw.dtype(FLOATING_DTYPES), wraps=True)
    norm_types = [2, 2, 1, 0, 1.5, 3, *[math.inf] * bool(weight.numel())]
    return weight, ids, draw.choice([0.3, 1.7, 9.1]), draw.choice(norm_types)


def bags(draw, modes):
    """The arguments of _embedding_bag."""
    rows, width = draw.shape(2, empty=0)
    weight = draw.data([rows, width], draw.dtype(FLOATING_DTYPES))
    count, has_last = draw.count(rows, width), draw.chance()
    starts = draw.index_values([draw.size(draw.budget // width, 0.2, 0) - 1], count + 1)
    starts = [0, *sorted(starts.tolist())]
    offsets = torch.tensor([*starts, *[draw.choice([count, count, starts[-1]])] * has_last])
    ids = draw.index([count], rows)
    mode = draw.choice(modes)
    factors = None
    if mode == SUM and draw.chance():
        factors = draw.among([1, 0, -1, 0.5, 2, -1.5], [count], weight.dtype)
    offsets = draw.exactly(offsets.to(draw.choice([ids.dtype, ids.dtype, draw.index_dtype()])))
    by_frequency = mode != MAX and draw.chance(0.3)
    padding = padding_row(draw, rows)
    return weight, ids, offsets, by_frequency, mode, False, factors, has_last, padding


def to_the_end(reference):
    """On CUDA the last bag ends with the ids, whatever the last offset. On the CPU it varies."""

    def run(*arguments):
        *_, ids, offsets, _, _, _, _, has_last, _ = arguments
        if has_last:
            offsets[-1] = len(ids)
        return reference(*arguments)

    return run


def bag_of_each(ids, offsets):
    return torch.searchsorted(offsets.long(), torch.arange(len(ids)), right=True) - 1


def with_gradient(draw, arguments):
    weight, _, offsets, *_, has_last, _ = arguments
    return draw.data([len(offsets) - has_last, weight.size(1)], weight.dtype), *arguments


@row(
    aten._embedding_bag.default,
    aten._embedding_bag_forward_only.default,
    uses_stock_kernels=True,
    call=lambda op, *arguments: op(*arguments)[0],  # the other results differ between devices
    reference=to_the_end(lambda *arguments: aten._embedding_bag(*arguments)[0]),
    strides_as_on=None,
)
def embedding_bag(draw):
    return bags(draw, [SUM, MEAN, MAX])


def bag_gradient(op, grad, *arguments):
    weight, ids, offsets, by_frequency, mode, sparse, factors, _, padding = arguments
    books = aten._embedding_bag(*arguments)[1:]
    common = len(weight), by_frequency, mode
    if op is aten._embedding_bag_backward.default:
        return op(grad, ids, offsets, *books, *common, sparse, factors, padding)
    return op(grad, ids, *books, *common, factors, padding)


def plain_bag_gradient(grad, *arguments):
    """The CPU's own takes the wrong counts for scale_grad_by_freq."""
    weight, ids, offsets, by_frequency, mode, _, factors, _, padding = arguments
    bag = bag_of_each(ids, offsets)
    sizes = bag[ids != padding].bincount(minlength=len(grad))[:, None]
    if mode == MAX:
        winners = aten._embedding_bag(*arguments)[3].where(sizes > 0, 0)
        return torch.zeros_like(weight).scatter_add(0, winners.long(), grad.where(sizes > 0, 0))
    each = (grad / sizes if mode == MEAN else grad)[bag]
    each = each if factors is None else each * factors[:, None]
    return plain_token_gradient(each, ids, len(weight), padding, by_frequency)


@row(
    aten._embedding_bag_backward.default,
    aten._embedding_bag_dense_backward.default,
    call=bag_gradient,
    uses_stock_kernels=True,
    reference=to_the_end(plain_bag_gradient),
    sorts=True,
    strides_as_on=None,
    slack=1024,
)
def embedding_bag_backward(draw):
    return with_gradient(draw, bags(draw, [SUM, MEAN, MAX]))


def factor_gradient(op, grad, *arguments):
    weight, ids, offsets, *_, padding = arguments
    return op(grad, weight, ids, offsets, aten._embedding_bag(*arguments)[1], SUM, padding)


def plain_factor_gradient(grad, weight, ids, offsets, *rest):
    return (grad[bag_of_each(ids, offsets)] * weight[ids]).sum(1).where(ids != rest[-1], 0)


@row(
    aten._embedding_bag_per_sample_weights_backward.default,
    call=factor_gradient,
    uses_stock_kernels=True,
    reference=to_the_end(plain_factor_gradient),
    strides_as_on=None,
    slack=256,
)
def embedding_bag_weights_backward(draw):
    return with_gradient(draw, bags(draw, [SUM]))


def labelled(draw, rank):
    """The arguments of a loss's forward pass, for scores of this rank."""
    shape = draw.shape(rank)
    dim = min(rank - 1, 1)
    classes = shape[dim] = max(shape[dim], 1)
    scores = draw.data(shape, draw.dtype(FLOATING_DTYPES))
    del shape[dim]
    ignored = draw.choice([-100, 0, 255])
    if draw.chance():
        labels = draw.index_values(shape, classes)
        labels[torch.rand(shape) < draw.choice([0.1, 0.5, 1])] = ignored
        fits_a_byte = rank < 4 and classes <= 256 and ignored >= 0
        labels = draw.like(labels.byte() if fits_a_byte and draw.chance() else labels)
    else:
        labels, ignored = draw.index(shape, classes, torch.int64), -(2**40)
    weight = draw.among([1, 0.5, 2, 0.25, 0], [classes], scores.dtype) if draw.chance() else None
    return scores, labels, weight, draw.randrange(3), ignored


def loss_gradient(draw, rank):
    scores, labels, weight, reduction, ignored = labelled(draw, rank)
    grad = draw.data(labels.shape if reduction == 0 else [], scores.dtype)
    total_weight = draw.among([1, 3, 0.75, 40], [], scores.dtype)
    return grad, scores, labels, weight, reduction, ignored, total_weight


def late_loss(op):
    """A bad label is ignored, and a mean of no weight is then taken over 1."""

    def reference(scores, labels, weight, reduction, ignored):
        loss, total = op(scores, labels, weight, reduction, ignored)
        if reduction == 1 and total == 0:
            return op(scores, labels, weight, 2, ignored)[0], total + 1
        return loss, total

    return {"stand_in": lambda *arguments: arguments[4], "late_reference": reference}


IGNORED_IN_GRADIENT = {"stand_in": lambda *arguments: arguments[5]}


@row(
    aten.nll_loss_forward.default, aten.nll_loss_forward.output, **late_loss(aten.nll_loss_forward)
)
def nll_loss(draw):
    return labelled(draw, draw.choice([1, 2, 2, 2, 2]))


@row(
    aten.nll_loss2d_forward.default,
    aten.nll_loss2d_forward.output,
    **late_loss(aten.nll_loss2d_forward),
)
def nll_loss2d(draw):
    return labelled(draw, 4)


@row(aten.nll_loss_backward.default, aten.nll_loss_backward.grad_input, **IGNORED_IN_GRADIENT)
def nll_loss_backward(draw):
    return loss_gradient(draw, draw.choice([1, 2, 2, 2, 2]))


@row(
    aten.nll_loss2d_backward.default,
    aten.nll_loss2d_backward.grad_input,
    strides_as_on=None,
    **IGNORED_IN_GRADIENT,
)
def nll_loss2d_backward(draw):
    return loss_gradient(draw, 4)
