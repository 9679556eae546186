"""Surefoot's exceptions. This package holds what needs neither torch nor the library.

A bad index that is raised at its call has a class of its own, which is also an `IndexError`. Pickle
finds a class by its module and its name, and a traceback should name the one to catch. So that
class is `_surefoot.BoundsError`, as the standard library's `queue.Empty` is `_queue.Empty`.
"""


class Error(RuntimeError):
    """A check has found a fault. CUDA is still usable, and no in-place write is half done."""

    __module__ = "surefoot"

    op: str
    """The op that was given the value, such as "aten::index"."""
    value: float
    """The first bad value."""
    size: int
    """The size that it was checked against."""
    dim: int
    """The dimension that was indexed."""
    position: tuple[int, ...]
    """Where `value` stands in its tensor."""


class AnyBoundsError(Error):
    """An index was out of bounds."""

    __module__ = "surefoot"

    value: int


AnyBoundsError.__name__ = AnyBoundsError.__qualname__ = "BoundsError"


class BoundsError(AnyBoundsError, IndexError):
    """Stock raises an `IndexError` or a `RuntimeError`, depending on the op, so this is both."""


class DeviceMixWarning(UserWarning):
    """An index was on another device than the indexed tensor, and was copied there."""

    __module__ = "surefoot"
