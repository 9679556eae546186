"""Times one call on the current stream, for `surefoot compare` and for the benchmark."""

import importlib
import importlib.util
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

Work = Callable[[], object]

CYCLES_PER_SECOND = 3e9  # at most
LONGEST_SLEEP_SECONDS = 0.02
SIMULATED_CACHE_BYTES = 1 << 16  # the simulator has no cache, and is slow


@cache
def simulator() -> Any:
    """Its package, if this process runs on it. An installed Surefoot has none."""
    if importlib.util.find_spec("surefoot_simulator") is None:
        return None
    package = importlib.import_module("surefoot_simulator")
    return package if package.active() else None


def wall_seconds(work: Work, calls: int = 1) -> float:
    """For each of so many calls in a row. The slower of the host and the device decides."""
    stream = torch.cuda.current_stream()
    stream.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    stream.synchronize()
    return (time.perf_counter() - start) / calls


class Stopwatch:
    """Holds twice as much device memory as the L2 cache has."""

    def __init__(self) -> None:
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        cache_bytes = SIMULATED_CACHE_BYTES if simulator() else card.L2_cache_size
        self._evictor = torch.zeros(cache_bytes // 2, dtype=torch.int32, device="cuda")

    def evict(self) -> None:
        """By reading, since the timed kernel would pay for writing dirty lines back."""
        self._evictor.max()

    def device_seconds(self, work: Work, host_seconds: float) -> float:
        """With a cold cache. The device sleeps while the call is queued, so it sees no gap."""
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.evict()
        asleep = 0 if simulator() else min(3 * host_seconds, LONGEST_SLEEP_SECONDS)
        torch.cuda._sleep(int(asleep * CYCLES_PER_SECOND))
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1000
