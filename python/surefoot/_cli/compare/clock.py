"""The time that the program itself takes, without the trials."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ..stopwatch import simulator

SIMULATED_CARD = "H100"


class ProgramClock:
    """On a GPU it is the wall clock. The simulator's means nothing, so there it adds up the
    estimates of all that runs on the device."""

    def __init__(self) -> None:
        self._start, self._trials_microseconds = time.perf_counter(), 0.0
        self._counting = ExitStack()
        self._counts = simulator() and self._counting.enter_context(simulator().counting())

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if self._counts:
            try:
                with simulator().counting() as report:
                    yield
            finally:
                self._trials_microseconds += report.microseconds(SIMULATED_CARD)
            return
        torch.cuda.current_stream().synchronize()  # what is queued is the program's own
        start = time.perf_counter()
        try:
            yield
        finally:
            self._trials_microseconds += 1e6 * (time.perf_counter() - start)

    def microseconds(self, is_last: bool) -> float | None:
        """The simulator can tell only at the end."""
        if not self._counts:
            return 1e6 * (time.perf_counter() - self._start) - self._trials_microseconds
        if not is_last:
            return None
        self._counting.close()
        return float(self._counts.microseconds(SIMULATED_CARD)) - self._trials_microseconds
