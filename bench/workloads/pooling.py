"""Large average pools."""

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, channels_last, contiguous_format

from bench.inputs import bytes_of, data
from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads.kinds import aten, images, pooled

workload = Family("pooling", is_swept=True)


def gradient(x: Tensor, window: tuple[int, int, int], layout: torch.memory_format) -> Problem:
    grad = data(*F.avg_pool2d(x.to("meta"), *window).shape, dtype=x.dtype, layout=layout)
    arguments = *([size, size] for size in window), False, True, None
    return Problem(
        lambda grad, x: aten.avg_pool2d_backward(grad, x, *arguments), [grad, x], bytes_of(grad, x)
    )


@workload
def pool_2x2(s: Shape) -> Problem:
    return pooled(F.avg_pool2d, images(s, 4, 128, 56, 56), *s.window(2, 2))


@workload
def pool_3x3_same(s: Shape) -> Problem:
    return pooled(F.avg_pool2d, images(s, 2, 256, 35, 35, dtype=bfloat16), *s.window(3, 1, 1))


@workload
def pool_channels_last(s: Shape) -> Problem:
    x = images(s, 4, 128, 56, 56, dtype=bfloat16, layout=channels_last)
    return pooled(F.avg_pool2d, x, *s.window(3, 2, 1))


@workload
def pool_backward(s: Shape) -> Problem:
    return gradient(images(s, 2, 128, 56, 56), s.window(2, 2), contiguous_format)


@workload
def pool_backward_channels_last(s: Shape) -> Problem:
    x = images(s, 2, 128, 56, 56, dtype=bfloat16, layout=channels_last)
    return gradient(x, s.window(3, 2, 1), channels_last)


@workload
def pool_1d(s: Shape) -> Problem:
    return pooled(F.avg_pool1d, images(s, 4, 256, 1500, dtype=bfloat16), *s.window(2, 2))


@workload
def pool_3d(s: Shape) -> Problem:
    return pooled(F.avg_pool3d, images(s, 2, 32, 16, 40, 40), *s.window(2, 2))


@workload
def pool_adaptive(s: Shape) -> Problem:
    return pooled(F.adaptive_avg_pool2d, images(s, 2, 256, 60, 60), 6)


@workload
def pool_global(s: Shape) -> Problem:
    return pooled(F.adaptive_avg_pool2d, images(s, 16, 2048, 7, 7, dtype=bfloat16), 1)
