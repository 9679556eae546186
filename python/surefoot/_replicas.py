"""Lets a DataParallel replica list its own parameters.

A replica's copies are not leaves, so PyTorch keeps them out of `_parameters`, and stock's
`parameters()` yields nothing. They are in `_former_parameters`.
"""

from collections.abc import Iterator
from functools import wraps
from typing import Any

from torch import nn

_stock_named_parameters = nn.Module.named_parameters


def _own_copies(module: nn.Module) -> Any:
    return getattr(module, "_former_parameters", module._parameters).items()


@wraps(_stock_named_parameters)
def _named_parameters(
    self: nn.Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, nn.Parameter]]:
    if getattr(self, "_is_replica", False):
        yield from self._named_members(_own_copies, prefix, recurse, remove_duplicate)
    else:
        yield from _stock_named_parameters(self, prefix, recurse, remove_duplicate)


def install() -> None:
    nn.Module.named_parameters = _named_parameters  # type: ignore[method-assign]


def uninstall() -> None:
    if nn.Module.named_parameters is _named_parameters:
        nn.Module.named_parameters = _stock_named_parameters  # type: ignore[method-assign]
