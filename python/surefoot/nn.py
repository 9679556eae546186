"""Layers over a sparse `[points, channels]` batch. Each takes `(x, segment_ids, num_segments)`."""

import torch
from torch import Tensor

from ._ops.segments import segment_instance_norm, segment_max, segment_mean, segment_sum

__all__ = ["SegmentAvgPool", "SegmentInstanceNorm", "SegmentMaxPool", "SegmentSumPool"]


class SegmentInstanceNorm(torch.nn.Module):
    """Normalizes each channel within each segment, then scales and shifts it.

    `weight` and `bias` have shape `[1, num_features]`, as in MinkowskiEngine's
    `MinkowskiInstanceNorm`, so its checkpoints load as they are.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-8,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.weight = torch.nn.Parameter(torch.empty(1, num_features, device=device, dtype=dtype))
        self.bias = torch.nn.Parameter(torch.empty_like(self.weight))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.ones_(self.weight)
        torch.nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
        return segment_instance_norm(x, segment_ids, num_segments, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}"


class SegmentAvgPool(torch.nn.Module):
    """Global average pooling of each segment, to `[num_segments, channels]`."""

    def forward(self, x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
        return segment_mean(x, segment_ids, num_segments)


class SegmentSumPool(torch.nn.Module):
    """Global sum pooling of each segment, to `[num_segments, channels]`."""

    def forward(self, x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
        return segment_sum(x, segment_ids, num_segments)


class SegmentMaxPool(torch.nn.Module):
    """Global max pooling of each segment, to `[num_segments, channels]`."""

    def forward(self, x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
        return segment_max(x, segment_ids, num_segments)
