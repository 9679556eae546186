"""Pooling and normalization over the rows of a sparse `[points, ...]` batch.

These run on Surefoot's kernels whether or not it is switched on. They sum half types in float32
and keep the dtype of `x`, so autocast has nothing to cast and passes them by. TorchScript compiles
these functions, so they spell out `torch.ops`.
"""

import torch
from torch import Tensor

from . import segment_rules  # noqa: F401  (registers them)


def segment_mean(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The mean of each segment's rows: `[points, ...]` to `[num_segments, ...]`.

    `segment_ids` gives each row's segment, in any order, as int32 or int64. An empty segment's mean
    is 0. An id outside `[0, num_segments)` raises `BoundsError`.
    """
    means: Tensor = torch.ops.surefoot.segment_mean(x, segment_ids, num_segments)
    return means


def segment_sum(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The sum of each segment's rows. The rest is as in `segment_mean`."""
    sums: Tensor = torch.ops.surefoot.segment_sum(x, segment_ids, num_segments)
    return sums


def segment_max(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    """The maximum of each segment's rows, or NaN if one is. The rest is as in `segment_mean`.

    An empty segment's is 0. The gradient goes to the first row that has the maximum.
    """
    maxima: Tensor = torch.ops.surefoot.segment_max(x, segment_ids, num_segments)
    return maxima


def segment_instance_norm(
    x: Tensor,
    segment_ids: Tensor,
    num_segments: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-8,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, for each segment and channel.

    The variance is biased, and the rows keep their order. `weight` and `bias` have shape
    `[channels]` or `[1, channels]`, or that of a row, and may be float32 when `x` is a half type.
    """
    normalized: Tensor = torch.ops.surefoot.segment_instance_norm(
        x, segment_ids, num_segments, weight, bias, eps
    )
    return normalized


def sparse_avg_pool(x: Tensor, in_rows: Tensor, out_rows: Tensor, num_out: int) -> Tensor:
    """Output row `r` is the mean of `x[in_rows[out_rows == r]]`, or 0 if no pair names it.

    The pairs may come in any order, and an input row may be in any number of them.
    """
    pooled: Tensor = torch.ops.surefoot.sparse_avg_pool(x, in_rows, out_rows, num_out)
    return pooled
