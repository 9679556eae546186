"""The errors and warnings that the library raises, and the collection of deferred ones."""

import atexit
import os
import sys
import warnings

import torch
from torch._compile import _disable_dynamo

from ._library import ops


class BoundsError(IndexError, RuntimeError):
    """An index was out of bounds. Nothing was written, and CUDA is still usable.

    Stock PyTorch raises either base class, depending on the op, so this is both.
    """

    __module__ = "surefoot"

    op: str
    """The op that was given the index, such as "aten::index"."""
    value: int
    """The first bad index."""
    size: int
    """The size that it was checked against."""
    dim: int
    """The dimension that was indexed."""
    position: tuple[int, ...]
    """Where `value` stands in the index tensor."""


class DeviceMixWarning(UserWarning):
    """An index was on another device than the indexed tensor, and was copied there."""

    __module__ = "surefoot"


@_disable_dynamo
def check() -> None:
    """Waits for the checked work of every thread, and raises a fault if one is pending."""
    ops.check()


def _raise(
    message: str, late: bool, op: str, value: int, size: int, dim: int, position: list[int]
) -> None:
    __tracebackhide__ = True
    # A late IndexError could surface in some __getitem__, and end a `for` loop in silence.
    error = RuntimeError(message) if late else BoundsError(message)
    vars(error).update(op=op, value=value, size=size, dim=dim, position=tuple(position))
    try:
        raise error
    finally:
        del error  # or this frame and the error keep each other, and the caller's tensors, alive


def _warn(message: str, file: str, line: int) -> None:
    warnings.warn_explicit(message, DeviceMixWarning, file or "<unknown>", line)


def _report_at_exit() -> None:
    if message := ops._settle_at_exit():
        print(f"Surefoot: a fault was still pending at exit.\n{message}", file=sys.stderr)


_callbacks = torch.library.Library("surefoot", "FRAGMENT")
for _callback in _raise, _warn:
    _callbacks.impl(_callback.__name__, _callback, "CompositeExplicitAutograd")
ops._attach([os.path.dirname(file) + os.sep for file in (torch.__file__, __file__)])
atexit.register(_report_at_exit)
