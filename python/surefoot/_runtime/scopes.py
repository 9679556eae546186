"""Carries a guard through a generator or a coroutine: on while its body runs, and off between."""

import ctypes
import inspect
import itertools
import sys
import threading
import types
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from .._hooks.table import When, install
from .._library import SETTINGS, core, ops
from .._torch_internals import call_untraced, untraced
from . import stock

# A guard lets these through without a wait. Its checks stay pending. GeneratorExit may come from
# the garbage collector, which would swallow a fault.
INTERRUPTS = KeyboardInterrupt, SystemExit, GeneratorExit

_Function = Callable[..., Any]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.outer_settings: list[int] = []  # one for each `with` block that is open
        self.task = 0  # the coroutine that is running, which owns the checks that it starts


this_thread = _ThreadState()
_task_numbers = itertools.count(1)


def prepare(setting: int) -> None:
    """What must be in place before a thread or the process takes that setting."""
    if setting != SETTINGS["off"]:
        stock.follow_variable()
        install(When.ON)
    if setting == SETTINGS["strict"]:
        install(When.STRICT)
    if setting == SETTINGS["deferred"]:
        install(When.PENDING)


class _Scope:
    """The state of a body while it is suspended, and its caller's while it runs."""

    def __init__(self, setting: int, defers: bool, is_task: bool) -> None:
        prepare(setting)
        self._setting = setting
        self._outer_settings: list[int] = []
        self._task = (this_thread.task or next(_task_numbers)) if is_task else None
        # Any task may leave a check pending, and nothing after it would look.
        self._waits = defers or is_task

    @untraced
    def _swap(self) -> None:
        self._setting = core.surefoot_swap_thread_setting(self._setting)
        self._outer_settings, this_thread.outer_settings = (
            this_thread.outer_settings,
            self._outer_settings,
        )
        if self._task is not None:
            self._task, this_thread.task = this_thread.task, self._task
            core.surefoot_set_task(ctypes.c_uint64(this_thread.task))

    def run(self, function: _Function, *args: Any) -> Any:
        self._swap()
        try:
            return function(*args)
        finally:
            self._swap()

    def wait(self) -> None:
        if self._waits:
            self.run(call_untraced, ops._wait_for_own)

    @contextmanager
    def waiting_at_end(self) -> Iterator[None]:
        try:
            yield
        except INTERRUPTS:
            raise
        except BaseException:
            self.wait()
            raise
        self.wait()


def _resume(scope: _Scope, body: Any, before_yield: Callable[[], None]) -> Generator[Any, Any, Any]:
    """As `yield from body`. What `before_yield` raises is thrown into the body."""
    step, argument = body.send, None
    while True:
        try:
            item = scope.run(step, argument)
        except StopIteration as stop:
            return stop.value
        finally:
            argument = None  # or an error and this frame keep each other alive
        try:
            before_yield()
            step, argument = body.send, (yield item)
        except GeneratorExit:
            scope.run(body.close)
            raise
        except BaseException as error:
            step, argument = body.throw, error


@types.coroutine
def _await(scope: _Scope, body: Any) -> Generator[Any, Any, Any]:
    """An `await` does not wait for the device: the task's checks stay its own meanwhile."""
    return (yield from _resume(scope, body, lambda: None))


def _generator(function: _Function, setting: int, defers: bool) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        scope = _Scope(setting, defers, is_task=False)
        with scope.waiting_at_end():
            return (yield from _resume(scope, function(*args, **kwargs), scope.wait))

    return wrapper


def _coroutine(function: _Function, setting: int, defers: bool) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        scope = _Scope(setting, defers, is_task=True)
        with scope.waiting_at_end():
            return await _await(scope, function(*args, **kwargs))

    return wrapper


def _first_step(body: AsyncGenerator[Any, Any]) -> Any:
    """Hides the body from the event loop, which would close it while its wrapper is doing so."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return body.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: _Function, setting: int, defers: bool) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        scope, body = _Scope(setting, defers, is_task=True), function(*args, **kwargs)
        step = _first_step(body)
        with scope.waiting_at_end():
            while True:
                try:
                    item = await _await(scope, step)
                except StopAsyncIteration:
                    return
                try:
                    scope.wait()
                    step = body.asend((yield item))
                except GeneratorExit:
                    await _await(scope, body.aclose())
                    raise
                except BaseException as error:
                    step = body.athrow(error)

    return wrapper


# How to know each kind of function and its result, and its wrapper.
_KINDS: list[tuple[Callable[[Any], bool], type, Callable[[_Function, int, bool], _Function]]] = [
    (inspect.isgeneratorfunction, types.GeneratorType, _generator),
    (inspect.iscoroutinefunction, types.CoroutineType, _coroutine),
    (inspect.isasyncgenfunction, types.AsyncGeneratorType, _async_generator),
]


def decorate(function: _Function, guarded: _Function, setting: int, defers: bool) -> _Function:
    """`guarded` calls `function` in a `with` block, which is enough if its body runs there."""
    for is_kind, _, wrap in _KINDS:
        if is_kind(function):
            return wraps(function)(wrap(function, setting, defers))

    # Another decorator may hide the kind, as torch.no_grad() does that of an `async def`.
    hidden = [kind for kind in _KINDS if kind[0](inspect.unwrap(function))]
    if not hidden:
        return guarded
    _, result_type, wrap_result = hidden[0]

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = guarded(*args, **kwargs)
        if not isinstance(result, result_type):
            return result
        return wrap_result(lambda: result, setting, defers)()

    return wrapper
