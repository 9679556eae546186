"""The fused cross entropy."""

import torch

from differential.row import row
from layouts import FLOATING_DTYPES

aten = torch.ops.aten
IGNORED = -100


def loss_arguments(draw):
    shape = draw.shape(draw.choice([1, 2, 2, 2, 2, 3, 4, 5]), empty=0)
    if len(shape) > 1 and draw.chance(0.6):
        shape.insert(1, shape.pop())  # many classes
    classes = shape[min(len(shape) - 1, 1)]
    x = draw.data(shape, draw.dtype(FLOATING_DTYPES), finite=True)
    labels = draw.index_values(shape[:1] + shape[2:] if len(shape) > 1 else [], classes)
    if labels.numel() > 1 and draw.chance():
        labels.view(-1)[1:][torch.rand(labels.numel() - 1) < draw.random()] = IGNORED
    weight = draw.among([0.25, 1, 1.5], [classes], x.dtype) if draw.chance(0.4) else None
    return x, labels, weight, draw.randrange(3), IGNORED, draw.choice([0, 0, 0.125, 1])


def without_bad_labels(*arguments):
    """A mean of none is 0."""
    return aten.cross_entropy_loss(*arguments).nan_to_num()


@row(
    aten.cross_entropy_loss.default,
    stand_in=lambda *arguments: IGNORED,
    late_reference=without_bad_labels,
)
def cross_entropy(draw):
    x, labels, *options = loss_arguments(draw)
    return x, draw.as_index(labels, x.size(min(x.dim() - 1, 1))), *options


def gradient(op, upstream, x, *arguments):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(op(x, *arguments), x, upstream)[0]


@row(
    aten.cross_entropy_loss.default,
    call=gradient,
    reaches="surefoot::cross_entropy_backward",
    strides_as_on=None,
)
def cross_entropy_gradient(draw):
    x, labels, weight, reduction, *options = loss_arguments(draw)
    upstream = draw.data([] if reduction else labels.shape, x.dtype, finite=True)
    return upstream, x, draw.exactly(labels), weight, reduction, *options
