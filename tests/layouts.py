"""Tensors in any memory layout."""

import torch

from support import at_offset, span_of

INTEGER_DTYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATING_DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
REAL_DTYPES = [torch.bool, *INTEGER_DTYPES, *FLOATING_DTYPES]
ALL_DTYPES = [*REAL_DTYPES, torch.complex64, torch.complex128]


def values(shape, dtype=torch.float32):
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.empty(shape, dtype=dtype).random_(torch.iinfo(dtype).min, None)


def random_strides(rng, shape, may_repeat=False):
    """Contiguous, channels-last or permuted, often with gaps. `may_repeat` lets elements meet."""
    order, style = list(range(len(shape))), rng.random()  # outermost first
    if style < 0.25:
        rng.shuffle(order)
    elif style < 0.45 and len(shape) > 2:
        order.append(order.pop(1))
    has_gaps, has_repeats = rng.random() < 0.35, may_repeat and rng.random() < 0.25
    strides, span = [0] * len(shape), 1
    for dim in reversed(order):
        stride = span
        if has_gaps:
            stride = rng.choice([span, span, span, span + 1, 2 * span, -(-span // 16) * 16])
        if has_repeats:
            stride = rng.choice([stride, stride, 0, 0, rng.randint(1, span)])
        strides[dim] = stride
        span = max(span + stride * (shape[dim] - 1), stride * shape[dim], 1)
    return strides


def poisoned(count, dtype):
    """NaN in every floating type, and out of bounds as an index."""
    pairs = torch.full([(count * dtype.itemsize + 1) // 2], 0x7FF7, dtype=torch.int16)
    return pairs.view(torch.uint8)[: count * dtype.itemsize].view(dtype)


def noise(count, dtype):
    return torch.empty(count * dtype.itemsize, dtype=torch.uint8).random_().view(dtype)


def placed(tensor, storage, strides, offset):
    """A view of `storage`, filled from `tensor`. Where elements meet, one of their values stays."""
    view = storage.as_strided(tensor.shape, strides, offset)
    if 0 not in strides:
        return view.copy_(tensor)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    view[distinct] = tensor[distinct]
    return view


def laid_out(rng, tensor, may_repeat=False, filler=poisoned):
    """`tensor` with random strides, at a random offset in a storage that is otherwise `filler`."""
    strides = random_strides(rng, tensor.shape, may_repeat)
    offset, tail = rng.choice([0, 0, 0, 1, 16, rng.randrange(16)]), rng.choice([0, 0, 1, 19])
    count = max(offset + span_of(tensor.shape, strides) + tail, 1)
    return placed(tensor, filler(count, tensor.dtype), strides, offset)


def on_cuda(tensor):
    """A copy with the same strides and the same alignment."""
    return at_offset(tensor, tensor.storage_offset() % 32)


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.stride() == expected.stride()
    assert torch.equal(actual.cpu(), expected)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def every_other(x):
    return torch.stack([x, x], -1)[..., 0]


IMAGE_LAYOUTS = {
    "contiguous": torch.Tensor.contiguous,
    "channels_last": channels_last,
    "channels_last_slice": lambda x: channels_last(torch.cat([x, x], 1))[:, : x.shape[1]],
    "every_other": every_other,
}
