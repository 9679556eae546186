"""Upsampling, and its gradients. The rows share two kernels, so each takes a share of the cases."""

import math
from functools import partial

import torch

from differential.row import ROWS, Row
from layouts import FLOATING_DTYPES

aten = torch.ops.aten
NEAREST = [
    f"{op}{rank}d" for op in ("upsample_nearest", "_upsample_nearest_exact") for rank in "123"
]
LINEAR = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"]
GRADIENT_ONLY = ["upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"]
# A position in float32 is off by its size times epsilon, and the reference's is not.
LONGEST_BLENDED_SIDE = 48


def rank_of(name):
    return int(next(filter(str.isdigit, name)))


def geometry(draw, name):
    """The input's shape, the output's sides, and the options."""
    rank = rank_of(name)
    channels = draw.choice([1, 2, 3, 4, 5, 8, 8, 9, 16, 19, 24, 72])
    batch = 0 if draw.chance(0.02) else draw.choice([1, 1, 2, 3])
    room = 4 * min(draw.budget, 20_000) // (channels * max(batch, 1))
    longest = max(round(room ** (1 / rank)), 2)
    longest = longest if name in NEAREST else min(longest, LONGEST_BLENDED_SIDE)
    inputs, outputs, factors = [], [], []
    for _ in range(rank):
        factor = draw.choice([2, 2, 3, 4, 8, 0.5, 1.3, 2.1, 0.7, 0.15, draw.uniform(0.1, 9)])
        size = draw.randint(1, max(int(longest / max(factor, 1)), 1))
        scaled = math.floor(size * factor)
        # The CPU and CUDA disagree on a factor that changes nothing: test_upsampling.py has those.
        by_factor = draw.chance() and scaled not in (0, size)
        inputs.append(size)
        outputs.append(scaled if by_factor else draw.choice([size, draw.randint(1, longest)]))
        factors.append(float(factor) if by_factor else None)
    corners = [] if name in NEAREST else [draw.chance(0.3)]
    return [batch, channels, *inputs], outputs, [*corners, *factors]


def forward(name, draw):
    shape, outputs, options = geometry(draw, name)
    x = draw.data(shape, draw.dtype(FLOATING_DTYPES), finite=name not in NEAREST)
    return x, outputs, *options


def backward(name, draw):
    shape, outputs, options = geometry(draw, name)
    grad = draw.data(shape[:2] + outputs, draw.dtype(FLOATING_DTYPES), finite=name not in NEAREST)
    return grad, outputs, shape, *options


def sources(name, inputs, outputs, factor):
    """CUDA's choice of pixels. The CPU has shortcuts that round otherwise."""
    scale = torch.tensor(1 / factor) if factor else torch.tensor(inputs) / torch.tensor(outputs)
    centers = torch.arange(outputs) + (0.5 if "exact" in name else 0.0)
    return (centers * scale).long().clamp(max=inputs - 1)


def nearest(name, x, outputs, *factors):
    for dim, (size, factor) in enumerate(zip(outputs, factors, strict=True), 2):
        x = x.index_select(dim, sources(name, x.size(dim), size, factor))
    return x


def nearest_gradient(name, grad, outputs, shape, *factors):
    x = grad.new_zeros(shape, requires_grad=True)
    return torch.autograd.grad(nearest(name, x, outputs, *factors), x, grad)[0]


def add_row(name, op, out, arguments, reference):
    ROWS[op] = Row(
        partial(arguments, name),
        (getattr(aten, op).default, getattr(getattr(aten, op), out)),
        partial(reference, name) if name in NEAREST else None,
        moves_only=op in NEAREST,
        slack=16 if name in NEAREST else 8 * LONGEST_BLENDED_SIDE,
        # The CPU cannot antialias half types. Those strides are in backend/resampling/.
        strides_as_on=None if name.endswith("aa") else "cpu",
        share=0.3,
    )


for each in NEAREST + LINEAR:
    add_row(each, each, "out", forward, nearest)
for each in NEAREST + LINEAR + GRADIENT_ONLY:
    add_row(each, f"{each}_backward", "grad_input", backward, nearest_gradient)
