"""The check of an index alone, for use before a kernel that Surefoot does not know."""

from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._torch_internals import register_vmap


def check_index(index: Tensor, size: int) -> Tensor:
    """Checks that every entry of an int32 or int64 tensor is in `[0, size)`.

    Returns a contiguous copy that is safe to index with. A bad entry is reported as any op's is,
    strictly if Surefoot is off. Until a deferred error is raised, the copy has 0 in its place.
    """
    safe: Tensor = torch.ops.surefoot.check_index(index, size)
    return safe


def _fake(index: Tensor, size: int) -> Tensor:
    return index.new_empty(index.shape)


def _batched(info: Any, dims: tuple[int, None], index: Tensor, size: int) -> tuple[Tensor, int]:
    return check_index(index.movedim(dims[0], 0), size), 0


_library = torch.library.Library("surefoot", "FRAGMENT")
torch.library.register_fake(ops.check_index.default, _fake, lib=_library)
register_vmap(ops.check_index.default, _batched, lib=_library)
