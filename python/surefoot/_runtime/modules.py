"""Finds the module that is running, from the frames of a call that has failed."""

import sys
import traceback
from contextlib import suppress

from torch import fx, nn

from .._torch_internals import MODULE_CALL


def _modules_on_stack() -> list[nn.Module]:
    """The outermost first. Reading a frame's variables keeps them alive, so few frames are read."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    owners = [
        frame.f_locals.get("self")
        for frame in reversed(frames)
        if frame.f_code.co_name in (MODULE_CALL, "forward")
    ]
    return [
        owner
        for owner in owners
        if isinstance(owner, nn.Module) and not isinstance(owner, fx.GraphModule)
    ]


def running_module() -> tuple[str, str]:
    """The path and the type of the innermost one that another holds, or else of the outermost."""
    with suppress(Exception):  # a module may have its own `named_modules`, which may fail
        modules, paths = _modules_on_stack(), dict[int, str]()
        for root in {id(module): module for module in modules}.values():
            if id(root) not in paths:
                paths = {id(each): path for path, each in root.named_modules()} | paths
        for module in reversed(modules):
            if paths[id(module)] or module is modules[0]:
                return paths[id(module)], type(module).__name__
    return "", ""
