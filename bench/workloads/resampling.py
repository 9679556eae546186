"""Upsampling. Autocast runs it in float32, so the half types are those of converted models."""

from functools import partial

import torch.nn.functional as F
from torch import bfloat16, channels_last, float16

from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads.kinds import images, pooled, stepped

workload = Family("upsampling", is_swept=True)

nearest = partial(F.interpolate, mode="nearest")
bilinear = partial(F.interpolate, mode="bilinear")


@workload
def upsample_nearest_diffusion(s: Shape) -> Problem:
    return pooled(partial(nearest, scale_factor=2), images(s, 1, 640, 32, 32, dtype=float16))


@workload
def upsample_nearest_pyramid(s: Shape) -> Problem:
    """To the size of the level below, which is not quite double."""
    x = images(s, 2, 256, 25, 38, dtype=bfloat16, layout=channels_last)
    return pooled(nearest, x, (2 * x.size(2), 2 * x.size(3) - 1))


@workload
def upsample_nearest_yolo_step(s: Shape) -> Problem:
    return stepped(partial(nearest, scale_factor=2), images(s, 2, 256, 20, 20))


@workload
def upsample_bilinear_logits(s: Shape) -> Problem:
    x = images(s, 1, 19, 64, 64)
    return pooled(bilinear, x, [4 * side for side in x.shape[2:]])


@workload
def upsample_bilinear_deeplab(s: Shape) -> Problem:
    x = images(s, 2, 48, 33, 33, dtype=float16, layout=channels_last)
    return pooled(partial(bilinear, align_corners=True), x, [4 * side - 3 for side in x.shape[2:]])


@workload
def upsample_bilinear_head_step(s: Shape) -> Problem:
    """SegFormer: tokens seen as an image are channels last."""
    x = images(s, 1, 256, 16, 16, layout=channels_last)
    return stepped(partial(bilinear, size=[4 * side for side in x.shape[2:]]), x)


@workload
def upsample_bilinear_unet_step(s: Shape) -> Problem:
    x = images(s, 1, 64, 64, 64, dtype=bfloat16)
    return stepped(partial(bilinear, scale_factor=2, align_corners=True), x)
