"""Faster, checked indexing, pooling and other memory-bound ops for PyTorch on CUDA.

Importing the package loads the library and changes nothing else. Turn it on with `guard` or
`enable`.
"""

import torch  # noqa: F401  (first: torch's autoload imports this package in turn)

from . import _library  # noqa: F401  (next: on a torch that it does not serve, it says so)

# isort: split
from . import nn
from ._data.padding import Collate, pad_stack
from ._library import library_path, stats
from ._ops.check_index import check_index
from ._ops.segments import (
    segment_instance_norm,
    segment_max,
    segment_mean,
    segment_sum,
    sparse_avg_pool,
)
from ._runtime.faults import BoundsError, DeviceMixWarning, Error, check
from ._runtime.switch import disable, enable, guard

__all__ = [
    "BoundsError",
    "Collate",
    "DeviceMixWarning",
    "Error",
    "check",
    "check_index",
    "disable",
    "enable",
    "guard",
    "library_path",
    "nn",
    "pad_stack",
    "segment_instance_norm",
    "segment_max",
    "segment_mean",
    "segment_sum",
    "sparse_avg_pool",
    "stats",
]
