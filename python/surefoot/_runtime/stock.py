"""Keeps the library's choice of kernels in step with SUREFOOT_STOCK, which children inherit."""

import os
from collections.abc import Iterable

from .._library import ops

VARIABLE = "SUREFOOT_STOCK"

_chosen = ""
_users_value: list[str | None] = []  # while `override` has replaced it


def _choose(names: str) -> None:
    global _chosen
    ops._choose_stock(names)
    _chosen = names


def follow_variable() -> None:
    if (names := os.environ.get(VARIABLE, "")) != _chosen:
        _choose(names)


def override(stock: str | Iterable[str]) -> None:
    names = list(stock) if isinstance(stock, Iterable) and not isinstance(stock, str) else [stock]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"stock= takes names, such as ['pooling', 'index_add'], not {stock!r}")
    _choose(",".join(names))
    if not _users_value:
        _users_value.append(os.environ.get(VARIABLE))
    os.environ[VARIABLE] = _chosen


def restore() -> None:
    if not _users_value:
        return
    if (names := _users_value.pop()) is None:
        os.environ.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = names
