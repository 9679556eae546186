"""Max pools. The caller asks for no indices, so the floor has none."""

import torch.nn.functional as F
from torch import bfloat16, channels_last, float16, nn

from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads.kinds import images, pooled, stepped

workload = Family("max_pools", is_swept=True)


@workload
def max_pool_stem(s: Shape) -> Problem:
    x = images(s, 2, 64, 112, 112, dtype=float16, layout=channels_last)
    return pooled(F.max_pool2d, x, *s.window(3, 2, 1))


@workload
def max_pool_stem_step(s: Shape) -> Problem:
    x = images(s, 2, 64, 112, 112, dtype=bfloat16)
    return stepped(nn.MaxPool2d(*s.window(3, 2, 1)), x)


@workload
def max_pool_vgg(s: Shape) -> Problem:
    return pooled(F.max_pool2d, images(s, 1, 128, 112, 112), *s.window(2, 2))


@workload
def max_pool_unet_step(s: Shape) -> Problem:
    x = images(s, 1, 64, 160, 160, dtype=bfloat16, layout=channels_last)
    return stepped(nn.MaxPool2d(*s.window(2, 2)), x)


@workload
def max_pool_yolo(s: Shape) -> Problem:
    return pooled(F.max_pool2d, images(s, 8, 256, 20, 20, dtype=float16), *s.window(5, 1, 2))
