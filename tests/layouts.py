"""Tensors in any memory layout, for the tests of ops that only move data."""

import torch
from hypothesis import strategies as st

from support import at_offset

REAL_DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
]
ALL_DTYPES = [*REAL_DTYPES, torch.complex64, torch.complex128]


def values(shape, dtype=torch.float32):
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(max(torch.iinfo(dtype).min, -(2**40)), 128, shape, dtype=dtype)


@st.composite
def laid_out(draw, shape, dtype):
    """A CPU tensor at some offset: contiguous, or else permuted, sliced and expanded at random."""
    order, odd = range(len(shape)), draw(st.booleans())
    if odd and draw(st.booleans()):
        order = draw(st.permutations(order))
    strides, span = [0] * len(shape), 1
    for dim in reversed(order):
        step = draw(st.sampled_from([1, 1, 1, 2, 0])) if odd else 1
        strides[dim] = span * step
        span += strides[dim] * max(shape[dim] - 1, 0) + (draw(st.integers(0, 1)) if odd else 0)
    offset = draw(st.sampled_from([0, 0, 1, 2, 5]))
    return values([offset + span], dtype).as_strided(shape, strides, offset)


def on_cuda(tensor):
    """A copy with the same strides and the same alignment."""
    return at_offset(tensor, tensor.storage_offset() % 32)


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.stride() == expected.stride()
    assert torch.equal(actual.cpu(), expected)
