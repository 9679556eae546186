"""For the tour: a kernel that takes alignment for granted, as MinkowskiEngine's does."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit  # type: ignore[untyped-decorator]
def sum_in_fours(cloud: tl.tensor, sums: tl.tensor) -> None:
    """Each thread loads 16 bytes at once."""
    block = tl.program_id(0)
    tl.store(
        sums + block, tl.sum(tl.load(tl.multiple_of(cloud + block * 128 + tl.arange(0, 128), 16)))
    )


class SumOfClouds(torch.autograd.Function):
    """Sums the whole blocks of 128 features in each cloud."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, sizes: list[int]) -> Tensor:
        sums = features.new_zeros(len(sizes), features.numel() // 128)
        for cloud, own in zip(features.split(sizes), sums, strict=True):
            sum_in_fours[(cloud.numel() // 128,)](cloud, own, num_warps=1)
        return sums.sum(1)
