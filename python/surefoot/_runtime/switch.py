"""Turns Surefoot on and off, for a thread or for the process."""

import os
from collections.abc import Callable, Iterable
from contextlib import ContextDecorator
from types import TracebackType
from typing import Any, Literal, TypeVar, cast

from _surefoot.environment import Mode

from .._data import history
from .._hooks.table import When, install, uninstall
from .._library import SETTINGS, core, ops
from .._torch_internals import call_untraced, untraced
from . import endings, faults  # noqa: F401  (each takes effect as it is imported)
from . import stock as kernel_choice
from .scopes import INTERRUPTS, decorate, prepare, this_thread

_F = TypeVar("_F", bound=Callable[..., Any])


def _one_of(modes: tuple[str, ...], mode: str) -> str:
    if (plain := str(mode).strip().lower()) not in modes:
        listed = f"{', '.join(map(repr, modes[:-1]))} or {modes[-1]!r}"
        raise ValueError(f"Surefoot's mode must be {listed}, not {mode!r}")
    return plain


class guard(ContextDecorator):
    """Turns Surefoot on, or "off", in this thread and in the backward passes that it starts.

    Use it in a `with` statement, or to decorate a function, a generator or a coroutine. Guards
    nest, and a guard's mode overrides the process's. Leaving a deferred guard waits for this
    thread's checks, and raises if one failed.
    """

    __module__ = "surefoot"

    def __init__(self, mode: Mode | Literal["off"] = "strict") -> None:
        self._setting = SETTINGS[_one_of(("strict", "deferred", "off"), mode)]
        self._defers = self._setting == SETTINGS["deferred"]

    def __call__(self, function: _F) -> _F:
        guarded = super().__call__(function)
        return cast(_F, decorate(function, guarded, self._setting, self._defers))

    # Dynamo would trace through these two, and the guard would vanish.
    @untraced
    def __enter__(self) -> None:
        prepare(self._setting)
        this_thread.outer_settings.append(core.surefoot_swap_thread_setting(self._setting))

    @untraced
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        core.surefoot_swap_thread_setting(this_thread.outer_settings.pop())
        if self._defers and not isinstance(error, INTERRUPTS):
            call_untraced(ops._wait_for_own)


def is_on() -> bool:
    return bool(ops._is_on())


def enable(mode: Mode = "strict", stock: str | Iterable[str] | None = None) -> None:
    """Turns Surefoot on in every thread, and sets `SUREFOOT` for the processes that it spawns.

    `stock` names the families or ops that are to run stock's kernels, still checked. It replaces
    `SUREFOOT_STOCK` until `disable`.
    """
    plain = _one_of(("strict", "deferred"), mode)
    if stock is not None:
        kernel_choice.override(stock)
    prepare(SETTINGS[plain])
    ops.enable(plain)
    os.environ["SUREFOOT"] = plain
    install(When.ENABLED)


def disable() -> None:
    """Undoes `enable`. Raises if one of this thread's deferred checks failed."""
    os.environ.pop("SUREFOOT", None)
    kernel_choice.restore()
    uninstall(When.ENABLED)
    try:
        ops.disable()
    finally:
        history.forget()
