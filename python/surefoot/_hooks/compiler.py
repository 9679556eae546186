"""The ways into `_compiled`, which imports Inductor. That takes seconds, so it is left till now."""

import sys
from typing import Any

from .._compiled import warn_unchecked
from .._compiled.devices import move_indices
from .._compiled.subgraphs import mark_inlined
from .._library import core
from .._torch_internals import COMPILED_CHECKS_FROM
from .mechanism import Function, Steps

ENTRY = "torch._inductor.compile_fx"

_has_warned = False


def compile_fx(model_: Any, *args: Any, **kwargs: Any) -> Steps:
    from .._compiled.inductor import compile_with_checks

    yield from compile_with_checks(model_, args, kwargs)


def compile_fx_on_old_torch(*_: Any, **__: Any) -> Steps:
    global _has_warned
    if core.surefoot_current_setting() and not _has_warned:
        _has_warned = True
        warn_unchecked("those checks need torch {}.{} or later".format(*COMPILED_CHECKS_FROM))
    yield None


def joint_passes(gm: Any, *_: Any, **__: Any) -> Steps:
    mark_inlined(gm)
    yield None


def run_node(tracer: Any, node: Any, args: Any, kwargs: Any, nnmodule: Any) -> Steps:
    if core.surefoot_current_setting() and (moved := move_indices(node, args, kwargs)):
        yield (tracer, node, *moved, nnmodule), {}


def drop_compiled_code(reset: Function) -> None:
    """What Inductor has compiled so far has neither checks nor a guard."""
    if ENTRY in sys.modules:
        reset()
