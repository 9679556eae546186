"""The errors and warnings that the library raises, and the collection of deferred ones."""

import dis
import os
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from types import FrameType

import torch

import _surefoot

from .._data.samples import where_found
from .._data.views import BadIndex
from .._hooks.table import When, install
from .._library import LIBRARY_FOLDERS, ops
from .._torch_internals import call_after_backward, untraced
from .modules import innermost_module, running_module

BoundsError = _surefoot.AnyBoundsError
DeviceMixWarning = _surefoot.DeviceMixWarning
Error = _surefoot.Error

# Python's logging and a trial of `surefoot compare` swallow errors. The compiler reports them as
# its own, and its graph trees cannot go on after one.
_CARELESS_FILES = [
    "/logging/__init__.py",
    "/surefoot/_cli/compare/trial.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/compile_fx.py",
    "/torch/_inductor/cudagraph_trees.py",
    "/torch/_inductor/runtime/triton_heuristics.py",
]

_made = threading.local()


@untraced
def check() -> None:
    """Waits for the checked work of every thread, and raises a fault if one is pending."""
    ops.check()


def _is_fetching_item(frame: FrameType) -> bool:
    """Whether this is a `__getitem__` that was given a plain int, or has rebound its argument."""
    code = frame.f_code
    if code.co_name != "__getitem__":
        return False
    if code.co_argcount < 2:
        return True
    name = code.co_varnames[1]
    return type(frame.f_locals.get(name)) is int or any(
        "STORE_" in step.opname
        and "ATTR" not in step.opname
        and name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
        for step in dis.get_instructions(code)
    )


def _error_type(is_bounds_error: bool, is_late: bool, is_index_error_in_stock: bool) -> type[Error]:
    """Python takes an `IndexError` from a `__getitem__` for the end of the sequence."""
    if not is_bounds_error:
        return Error
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    if is_late or (not is_index_error_in_stock and any(map(_is_fetching_item, callers))):
        return BoundsError
    return _surefoot.BoundsError


def _make_error(
    message: str,
    is_bounds_error: bool,
    is_late: bool,
    is_index_error_in_stock: bool,
    op: str,
    value: float,
    size: int,
    dim: int,
    position: list[int],
    shape: list[int],
    fingerprint: int,
) -> None:
    if isinstance(value, int):
        index = BadIndex(value, size, tuple(position), tuple(shape), fingerprint)
        message = "\n  ".join([message, *where_found(index)])
    error = _error_type(is_bounds_error, is_late, is_index_error_in_stock)(message)
    vars(error).update(op=op, value=value, size=size, dim=dim, position=tuple(position))
    error.__context__ = sys.exc_info()[1]
    _made.error = error


def _frameless_raise() -> Callable[[], object]:
    """Raises the error that this thread has just made. A `raise` would end the traceback here, but
    a generator that has been closed throws with no frame."""
    (closed := (each for each in range(0))).close()
    return partial(next, map(closed.throw, iter(lambda: vars(_made).pop("error"), None)))


def _warn(message: str, file: str, line: int) -> None:
    warnings.warn_explicit(message, DeviceMixWarning, file or "<unknown>", line)


def _on_capture() -> None:
    install(When.PENDING)


def _on_pass(number: int) -> None:
    call_after_backward(ops._end_backward, number)


_callbacks = torch.library.Library("surefoot", "FRAGMENT")
for _callback in _make_error, _warn, _on_capture, _on_pass:
    _callbacks.impl(_callback.__name__, _callback, "CompositeExplicitAutograd")
_callbacks.impl("_raise", _frameless_raise(), "CompositeExplicitAutograd")
_callbacks.impl("_running_module", running_module, "CompositeExplicitAutograd")
_callbacks.impl("_innermost_module", innermost_module, "CompositeExplicitAutograd")
ops._attach(
    list(LIBRARY_FOLDERS),
    sysconfig.get_path("stdlib") + os.sep,
    _CARELESS_FILES,
)
