"""A backward pass, an optimizer's step and a save first wait for the pending checks.

These hooks go in when a check can first be pending: as deferred mode begins, or at the capture of a
check. They stay, since a fault can outlive its mode, and do nothing while no check is pending.
"""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from . import _endings
from ._library import ops
from ._once import once
from ._torch_internals import (
    BACKWARD_ENTRIES,
    DEVICE_WAITS,
    SAVE_ENTRY,
    SAVE_WRITERS,
    call_unseen,
    is_tracing,
    untraced,
)

_Function = Callable[..., Any]


def _checked_path(stock: _Function) -> _Function:
    def wrapper(file: Any) -> Any:
        if isinstance(file, str | os.PathLike):
            call_unseen(ops._wait_for_own)
        return stock(file)

    return wrapper


def _checked_writer(stock: _Function) -> _Function:
    """A file that the program has opened has lost its old contents, so it is written first."""

    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            call_unseen(ops._wait_for_own)
        finally:
            stock(*args, **kwargs)

    return wrapper


def _polling_after(stock: _Function) -> _Function:
    @untraced
    def wrapper(*args: Any, **kwargs: Any) -> None:
        stock(*args, **kwargs)
        call_unseen(ops._poll)

    return wrapper


def _checked_backward(stock: _Function) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            call_unseen(ops._begin_backward)
        return stock(*args, **kwargs)

    return wrapper


class _CheckedClosure:
    """An optimizer may look at more of its closure than the call."""

    def __init__(self, closure: _Function) -> None:
        self.__wrapped__ = closure

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        loss = self.__wrapped__(*args, **kwargs)
        call_unseen(ops._wait_for_step)
        return loss


def _checked_closure(closure: Any) -> Any:
    is_closure = callable(closure) and not isinstance(closure, torch.nn.Module)
    return _CheckedClosure(closure) if is_closure and call_unseen(ops._is_on) else closure


def _before_step(
    _: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    call_unseen(ops._wait_for_step)
    if "closure" in kwargs:
        return args, {**kwargs, "closure": _checked_closure(kwargs["closure"])}
    if len(args) > 1:  # the first is the optimizer
        return (args[0], _checked_closure(args[1]), *args[2:]), kwargs
    return None


def _tracking_capture(stock: _Function) -> _Function:
    def wrapper(graph: Any, *args: Any, **kwargs: Any) -> Any:
        graph._surefoot_id = call_unseen(ops._track_capture)
        return stock(graph, *args, **kwargs)

    return wrapper


def _tracked_replay(stock: _Function) -> _Function:
    def wrapper(graph: Any, *args: Any, **kwargs: Any) -> Any:
        if (graph_id := getattr(graph, "_surefoot_id", None)) is None:  # it holds no check
            return stock(graph, *args, **kwargs)
        call_unseen(ops._begin_replay, graph_id)
        try:
            return stock(graph, *args, **kwargs)
        finally:
            call_unseen(ops._end_replay, graph_id)

    return wrapper


_HOOKS: list[tuple[tuple[Any, str], Callable[[_Function], _Function]]] = [
    *((entry, _checked_backward) for entry in BACKWARD_ENTRIES),
    (SAVE_ENTRY, _checked_path),
    *((writer, _checked_writer) for writer in SAVE_WRITERS),
    *((wait, _polling_after) for wait in DEVICE_WAITS),
    ((torch.cuda.Stream, "synchronize"), _polling_after),
    ((torch.cuda.Event, "synchronize"), _polling_after),
    ((torch.cuda.CUDAGraph, "capture_end"), _tracking_capture),
    ((torch.cuda.CUDAGraph, "replay"), _tracked_replay),
]


@once
def install() -> None:
    for (owner, name), wrap in _HOOKS:
        stock = getattr(owner, name)
        setattr(owner, name, wraps(stock, ["__name__", "__doc__"])(wrap(stock)))
    register_optimizer_step_pre_hook(_before_step)
    _endings.watch_cells()


_callbacks = torch.library.Library("surefoot", "FRAGMENT")
_callbacks.impl("_on_capture", install, "CompositeExplicitAutograd")
