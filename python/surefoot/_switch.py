"""Turns Surefoot on and off, for a thread or for the process."""

import os
import threading
from contextlib import ContextDecorator
from types import TracebackType

from torch._compile import _disable_dynamo
from torch.optim.optimizer import register_optimizer_step_pre_hook

from _surefoot_autoload import Mode

from . import _faults, _loaders, _replicas  # noqa: F401  (_faults attaches the package to the library)
from ._library import core, ops

_SETTINGS = {"strict": 1, "deferred": 2}  # Setting, in backend/key.h


def _setting_of(mode: Mode) -> int:
    if mode not in _SETTINGS:
        raise ValueError(f"Surefoot's mode must be 'strict' or 'deferred', not {mode!r}")
    return _SETTINGS[mode]


@_disable_dynamo
def _settle_step() -> None:
    ops._settle_step()


class _StepBarrier:
    """While anything holds it, optimizers wait for deferred checks before they touch a weight."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holds = 0
        self._is_hooked = False

    def change(self, holds: int) -> None:
        with self._lock:
            self._holds += holds
            # The hook stays for good: another thread's step() may be iterating over the hooks.
            if self._holds and not self._is_hooked:
                register_optimizer_step_pre_hook(self._before_step)
                self._is_hooked = True

    def _before_step(self, *_: object) -> None:
        if self._holds:
            _settle_step()


class _OuterSettings(threading.local):
    def __init__(self) -> None:
        self.stack: list[int] = []


_step_barrier = _StepBarrier()
_outer_settings = _OuterSettings()
_process_mode: Mode | None = None


class guard(ContextDecorator):
    """Turns Surefoot on in this thread, and in the backward passes that it starts.

    Use it in a `with` statement or as a decorator. Guards nest, and a guard's mode overrides the
    process's. Leaving a deferred guard waits for this thread's checks, and raises if one failed.
    """

    __module__ = "surefoot"

    def __init__(self, mode: Mode = "strict") -> None:
        self._setting = _setting_of(mode)
        self._defers = mode == "deferred"

    # Dynamo would trace through these two, and the guard would vanish. This is
    # torch.compiler.disable, without its import of Dynamo at decoration time.
    @_disable_dynamo
    def __enter__(self) -> None:
        _outer_settings.stack.append(core.surefoot_swap_thread_setting(self._setting))
        if self._defers:
            _step_barrier.change(+1)

    @_disable_dynamo
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        core.surefoot_swap_thread_setting(_outer_settings.stack.pop())
        if self._defers:
            _step_barrier.change(-1)
            ops._settle_own()


def _set_process_mode(mode: Mode | None) -> None:
    global _process_mode
    _step_barrier.change((mode == "deferred") - (_process_mode == "deferred"))
    _process_mode = mode
    if mode is None:
        os.environ.pop("SUREFOOT", None)
        _loaders.uninstall()
        _replicas.uninstall()
    else:
        os.environ["SUREFOOT"] = mode
        _loaders.install()
        _replicas.install()


def enable(mode: Mode = "strict") -> None:
    """Turns Surefoot on in every thread, and sets `SUREFOOT` for the processes that it spawns."""
    ops.enable(mode)
    _set_process_mode(mode)


def disable() -> None:
    """Undoes `enable`. Raises if one of this thread's deferred checks failed."""
    _set_process_mode(None)
    ops.disable()
