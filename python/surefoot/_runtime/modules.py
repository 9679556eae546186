"""Names the module in which a call has failed."""

import ctypes
import sys
import traceback
from contextlib import suppress
from typing import Any

from torch import fx, nn

from .._library import core
from .._torch_internals import MODULE_CALL, MODULE_ENTRY


def _innermost(candidates: list[Any]) -> tuple[str, str]:
    """The path and the type of the innermost one that another holds, or else of the outermost."""
    modules = [
        each
        for each in candidates
        if isinstance(each, nn.Module) and not isinstance(each, fx.GraphModule)
    ]
    with suppress(Exception):  # a module may have its own `named_modules`, which may fail
        paths: dict[int, str] = {}
        for root in {id(module): module for module in modules}.values():
            if id(root) not in paths:
                paths = {id(each): path for path, each in root.named_modules()} | paths
        for module in reversed(modules):
            if paths[id(module)] or module is modules[0]:
                return paths[id(module)], type(module).__name__
    return "", ""


def running_module() -> tuple[str, str]:
    """Of this thread. Reading a frame's variables keeps them alive, so few frames are read."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    calls = [frame for frame in frames if frame.f_code.co_name in (MODULE_CALL, "forward")]
    return _innermost([frame.f_locals.get("self") for frame in reversed(calls)])


def innermost_module(addresses: list[int]) -> tuple[str, str]:
    """Of those that ran a deferred call, innermost first. The library holds them meanwhile."""
    return _innermost([ctypes.cast(each, ctypes.py_object).value for each in reversed(addresses)])


core.surefoot_set_module_call(ctypes.py_object(MODULE_ENTRY))
