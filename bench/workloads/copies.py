"""Strided copies, rolls and padding. Those that end in `_step` run forward and backward."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, channels_last, float16

from bench.inputs import bytes_of, data
from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads.kinds import stepped

workload = Family("copies", is_swept=True)
rolls_and_pads = Family("rolls_and_pads", is_swept=True)

Op = Callable[[Tensor], Tensor]


def copied(op: Op, x: Tensor) -> Problem:
    result = op(x.to("meta"))
    return Problem(op, [x], min(x.nbytes, result.nbytes) + result.nbytes)


def samples(s: Shape, named: int) -> int:
    return max(s.count(named), 1)


@workload
def copy_merge_heads(s: Shape) -> Problem:
    """ViT, after attention."""
    x = data(s.count(8), 12, s.side(197), s.width(64), dtype=s.dtype(bfloat16))
    return copied(lambda x: x.transpose(1, 2).flatten(2), x)


@workload
def copy_windows(s: Shape) -> Problem:
    """Swin."""
    window = s.side(7)
    x = data(s.count(4), 8, window, 8, window, s.width(96), dtype=s.dtype(bfloat16))
    return copied(lambda x: x.permute(0, 1, 3, 2, 4, 5).contiguous(), x)


@workload
def copy_tokens_to_image(s: Shape) -> Problem:
    """A true transpose."""
    x = data(s.count(4), s.side(32) * s.side(32), s.width(320), dtype=s.dtype(float16))
    return copied(lambda x: x.transpose(1, 2).contiguous(), x)


@workload
def copy_to_channels_last(s: Shape) -> Problem:
    x = data(s.count(6), 3, s.side(224), s.side(224), dtype=s.dtype())
    return copied(lambda x: x.contiguous(memory_format=channels_last), x)


@workload
def copy_shifted_logits(s: Shape) -> Problem:
    """Long rows that start at any alignment."""
    x = data(s.count(4), 9, s.width(50257), dtype=s.dtype(bfloat16))
    return copied(lambda x: x[:, :-1].contiguous(), x)


@workload
def copy_repeat_kv(s: Shape) -> Problem:
    """8 key heads for 32 query heads."""
    keys = data(samples(s, 1), 8, s.side(513), s.width(128), dtype=s.dtype(bfloat16))
    return copied(lambda keys: keys[:, :, None].expand(-1, -1, 4, -1, -1).flatten(1, 2), keys)


@rolls_and_pads
def roll_windows_step(s: Shape) -> Problem:
    x = data(s.count(4), s.side(56), s.side(56), s.width(96), dtype=s.dtype(bfloat16))
    return stepped(lambda x: x.roll((-3, -3), (1, 2)), x)


@rolls_and_pads
def pad_same(s: Shape) -> Problem:
    """Before a convolution of stride 2."""
    x = data(s.count(2), s.width(144), s.side(56), s.side(56), dtype=s.dtype(float16))
    return copied(lambda x: F.pad(x, (0, 1, 0, 1)), x)


@rolls_and_pads
def pad_reflect_step(s: Shape) -> Problem:
    x = data(samples(s, 1), s.width(128), s.side(64), s.side(64), dtype=s.dtype())
    return stepped(lambda x: F.pad(x, (1, 1, 1, 1), "reflect"), x)
