"""Lets a DataParallel replica list its own parameters.

A replica's copies are not leaves, so PyTorch keeps them out of `_parameters`, and stock's
`parameters()` yields nothing. They are in `_former_parameters`.
"""

from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn

from .._torch_internals import NO_TORCH_FUNCTION
from .mechanism import Steps

_requires_grad = cast(Any, Tensor.requires_grad).__get__


class ReplicaParameter(Tensor):
    """Only a leaf can be frozen. Freezing this does nothing, as stock's loop over none does."""

    __torch_function__ = NO_TORCH_FUNCTION
    requires_grad = cast(Any, property(_requires_grad, lambda self, value: None))

    def requires_grad_(self, mode: bool = True, **_: Any) -> "ReplicaParameter":
        return self


def _as_parameter(copy: Tensor) -> Tensor:
    """The same memory, as no view: autograd forbids a write to one of a broadcast's views."""
    if "_surefoot" not in vars(copy):  # or it is tied to one that has been listed
        with torch.enable_grad():
            alias = vars(copy)["_surefoot"] = torch.ops.aten._unsafe_view(copy, copy.shape)
        alias.__class__ = ReplicaParameter
    return cast(Tensor, vars(copy)["_surefoot"])


def _own_copies(module: nn.Module) -> Iterable[tuple[str, Tensor | None]]:
    copies: dict[str, Tensor | None] = vars(module).get("_former_parameters", module._parameters)
    for name, copy in list(copies.items()):
        is_plain = type(copy) is Tensor and copy.layout == torch.strided
        if copy is not None and is_plain and not copy.is_leaf:
            copies[name] = _as_parameter(copy)
            if vars(module).get(name) is copy:
                vars(module)[name] = copies[name]
    return copies.items()


def named_parameters(module: nn.Module, *args: Any, **kwargs: Any) -> Steps:
    if vars(module).get("_is_replica"):
        outcome = yield None
        if outcome.error is None:
            outcome.result = module._named_members(_own_copies, *args, **kwargs)
