"""Reports the faults that are still pending when a process or an IPython cell ends."""

import atexit
import os
import sys
from multiprocessing import util
from typing import Any

from ._library import ops
from ._torch_internals import call_unseen

_LAST = -(2**31)  # as the priority of a finalizer


def _report_at_exit() -> None:
    if message := ops._wait_at_exit():
        text = f"Surefoot: a fault was still pending at exit.\n{message}"
        print(text, file=sys.stderr, flush=True)
        # The library's exit handler makes the status 1, but a child of `fork` or `forkserver`
        # leaves through os._exit, which runs none.
        stock_exit = os._exit
        os._exit = lambda status: stock_exit(status or 1)


def _watch_child(_: object = None) -> None:
    util.Finalize(None, _report_at_exit, exitpriority=_LAST)


def watch_cells() -> None:
    ipython = sys.modules.get("IPython")
    if ipython is None or (shell := ipython.get_ipython()) is None:
        return

    def report(result: Any) -> None:
        if result is None or isinstance(result.error_in_exec, KeyboardInterrupt | SystemExit):
            return
        try:
            call_unseen(ops._wait_for_step)
        except RuntimeError as error:
            result.error_in_exec = error  # so that a notebook stops here
            shell.showtraceback(exception_only=True)

    shell.events.register("post_run_cell", report)


atexit.register(_report_at_exit)
_watch_child()  # this may be a child already
util.register_after_fork(_watch_child, _watch_child)
