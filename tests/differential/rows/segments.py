"""The segment ops and their gradients, against plain formulations."""

import torch

import surefoot
from differential.row import row
from layouts import FLOATING_DTYPES, values

ops = torch.ops.surefoot


def plain_sum(x, ids, segments):
    return x.new_zeros(segments, x.shape[1]).index_add(0, ids, x)


def after_zeros(x):
    return torch.cat([x.new_zeros(1, x.shape[1]), x])


def plain_max(x, ids, segments):
    """Row 0 is for the empty segments. The sort puts NaN, and the first of equals, last."""
    channels = torch.arange(x.shape[1])
    by_value = len(x) - 1 - x.detach().flip(0).sort(dim=0, stable=True).indices
    ranks = torch.arange(1, len(x) + 1)[:, None].expand_as(x)
    best = ranks.new_zeros(segments, x.shape[1]).scatter_reduce(
        0, ids.long()[by_value], ranks, "amax"
    )
    rows = after_zeros(by_value + 1)[best, channels]
    return after_zeros(x)[rows, channels]


def plain_mean(x, ids, segments):
    sizes = torch.bincount(ids, minlength=segments).clamp(min=1)
    return plain_sum(x, ids, segments) / sizes[:, None]


def plain_pool(x, in_rows, out_rows, num_out):
    return plain_mean(x[in_rows], out_rows, num_out)


def plain_norm(x, ids, segments, weight=None, bias=None, eps=1e-8):
    centred = x - plain_mean(x, ids, segments)[ids]
    normed = centred / (plain_mean(centred**2, ids, segments) + eps).sqrt()[ids]
    return normed * (1 if weight is None else weight) + (0 if bias is None else bias)


def with_gradients(function):
    """Takes the gradient of the result first, and returns those of the inputs after the result."""

    def run(grad, *arguments):
        leaves = [each for each in arguments if torch.is_tensor(each) and each.is_floating_point()]
        for leaf in leaves:
            leaf.requires_grad_()
        result = function(*arguments)
        # As from C++ or in a CUDA graph, no wait comes before this pass.
        run_backward = torch.autograd.Variable._execution_engine.run_backward
        return result.detach(), *run_backward(
            (result,), (grad,), False, False, (*leaves,), False, False
        )

    return run


def segment_row(name, plain, **options):
    ours = with_gradients(getattr(surefoot, name))
    return row(
        getattr(ops, f"_{name}").default,
        getattr(ops, f"_{name}_backward").default,
        call=lambda _, *arguments: ours(*arguments),
        reference=with_gradients(plain),
        reaches=f"surefoot::{name}_backward",
        strides_as_on=None,
        has_cpu_kernel=True,
        **options,
    )


def batch(draw):
    """Points, and a number of segments on either side of what a counting sort takes."""
    channels = draw.size(min(draw.budget // 8, 600), long=0.4)
    points = draw.size(draw.budget // max(channels, 1), long=0.8)
    x = draw.data([points, channels], draw.dtype(FLOATING_DTYPES))
    many = [255, 256, 300] if channels < 20 else []
    return x, draw.choice([1, 2, 2, 3, 5, 5, 33, *many])


def by_segment(draw):
    x, segments = batch(draw)
    return draw.data([segments, x.size(1)], x.dtype), x, draw.index([len(x)], segments), segments


@segment_row("segment_mean", plain_mean)
def segment_mean(draw):
    return by_segment(draw)


@segment_row("segment_sum", plain_sum)
def segment_sum(draw):
    return by_segment(draw)


@segment_row("segment_max", plain_max)
def segment_max(draw):
    return by_segment(draw)


@segment_row("sparse_avg_pool", plain_pool, slack=1024)
def sparse_avg_pool(draw):
    x, segments = batch(draw)
    pairs = [draw.count(len(x), x.size(1))]
    in_rows, out_rows = draw.index(pairs, len(x)), draw.index(pairs, segments)
    return draw.data([segments, x.size(1)], x.dtype), x, in_rows, out_rows, segments


@segment_row("segment_instance_norm", plain_norm, slack=1024, uses_stock_kernels=True)
def segment_instance_norm(draw):
    x, segments = batch(draw)
    weight, bias = (
        draw.data([*[1] * draw.chance(), x.size(1)], x.dtype, True) if draw.chance(0.7) else None
        for _ in range(2)
    )
    ids = draw.index([len(x)], segments)
    # Rows that are all alike cancel in the weight's gradient, which for many leaves only rounding.
    lay_out = draw.like if len(x) < 200 else draw.exactly
    return lay_out(values(x.shape, x.dtype)), x, ids, segments, weight, bias, 0.1
