"""A backward pass, an optimizer's step and a save first wait for the pending checks.

These hooks stay once they are in, since a fault can outlive its mode. They do nothing while no
check is pending.
"""

import os
from typing import Any

from torch.compiler import is_dynamo_compiling

from .._library import ops
from .._torch_internals import (
    call_unseen,
    call_untraced,
    is_in_optimizer_step,
    is_tracing,
    may_break_graph,
)
from .mechanism import Function, Steps


def backward(*_: Any, **__: Any) -> Steps:
    if is_tracing():
        return
    call_unseen(ops._wait_around_backward)
    outcome = yield None
    if outcome.error is None and is_in_optimizer_step():  # so this is a closure's
        call_unseen(ops._wait_around_backward)


def _before_step(*_: Any) -> None:
    if not is_dynamo_compiling() or may_break_graph():
        call_untraced(ops._wait_for_step)


def watch_steps(register: Function) -> None:
    register(_before_step)


def save_to_path(file: Any) -> Steps:
    if isinstance(file, str | os.PathLike):
        call_unseen(ops._wait_for_own)
    yield None


def save_to_file(*_: Any, **__: Any) -> Steps:
    """A file that the program has opened has lost its old contents, so it is written first."""
    try:
        call_unseen(ops._wait_for_own)
    finally:
        yield None


def synchronize(*_: Any, **__: Any) -> Steps:
    if (yield None).error is None:
        call_unseen(ops._poll)


def capture_end(graph: Any, *_: Any, **__: Any) -> Steps:
    graph._surefoot_id = call_unseen(ops._track_capture)  # None if it holds no check
    yield None


def replay(graph: Any, *_: Any, **__: Any) -> Steps:
    if (graph_id := vars(graph).get("_surefoot_id")) is not None:
        call_unseen(ops._begin_replay, graph_id)
        yield None
        call_unseen(ops._end_replay, graph_id)


def watch_cells(get_shell: Function) -> None:
    if (shell := get_shell()) is None:
        return

    def report(result: Any) -> None:
        if result is None or isinstance(result.error_in_exec, KeyboardInterrupt | SystemExit):
            return
        call_unseen(ops._report_dead_context)
        try:
            call_unseen(ops._wait_for_step)
        except RuntimeError as error:
            result.error_in_exec = error  # so that a notebook stops here
            shell.showtraceback(exception_only=True)

    shell.events.register("post_run_cell", report)
