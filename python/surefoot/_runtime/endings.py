"""Reports the faults that are still pending when a process ends, and a dead context."""

import atexit
import os
import sys
from multiprocessing import util

from .._library import ops

_LAST = -(2**31)  # as the priority of a finalizer


def _report_at_exit() -> None:
    ops._report_dead_context()
    if message := ops._wait_at_exit():
        text = f"Surefoot: a fault was still pending at exit.\n{message}"
        print(text, file=sys.stderr, flush=True)
        # The library's exit handler makes the status 1, but a child of `fork` or `forkserver`
        # leaves through os._exit, which runs none.
        stock_exit = os._exit
        os._exit = lambda status: stock_exit(status or 1)


def _watch_child(_: object = None) -> None:
    util.Finalize(None, _report_at_exit, exitpriority=_LAST)


atexit.register(_report_at_exit)
_watch_child()  # this may be a child already
util.register_after_fork(_watch_child, _watch_child)
