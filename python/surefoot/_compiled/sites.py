"""What a check is told for its message: the index's role, and the user's line."""

import enum
import re
from typing import Any, NamedTuple

from torch.fx import Node
from torch.fx.traceback import get_current_meta

from .._library import LIBRARY_FOLDERS


class Role(enum.IntEnum):
    """As in backend/faults/message/fault.h."""

    INDEX = 0
    FLAT_INDEX = 1
    TOKEN = 2
    LABEL = 3
    MASK_COUNT = 6


class Site(NamedTuple):
    file: str = ""
    line: int = 0


def _site_in(meta: dict[str, Any]) -> Site:
    frames = re.findall(r'^\s*File "(.+)", line (\d+)', meta.get("stack_trace") or "", re.M)
    theirs = (
        Site(file, int(n)) for file, n in frames[::-1] if not file.startswith(LIBRARY_FOLDERS)
    )
    return next(theirs, Site())


def site_of(node: Node) -> Site:
    """The innermost frame outside torch, of those that Dynamo traced through to make the node."""
    return _site_in(node.meta)


def describe(op: str, node: Node) -> str:
    """For a warning."""
    file, line = site_of(node)
    return f"{op} at {file}:{line}" if file else op


def traced_site() -> Site:
    """That of the op that is being traced now. Empty in eager code."""
    return _site_in(get_current_meta())
