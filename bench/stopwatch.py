"""Times several sides of one call by turns, so that a drift of the clock falls on all of them."""

import functools
import time
from collections.abc import Mapping
from statistics import median, quantiles

from bench.records import Figures
from bench.sides import Side
from surefoot._cli.stopwatch import Stopwatch, Work, wall_seconds

__all__ = ["Work", "time_sides"]

WARM_UP_SECONDS = 0.5
IDLE_SECONDS = 1  # after which a card may have lowered its clock
SECONDS_IN_A_ROW, MOST_IN_A_ROW = 0.002, 100

_last_busy = 0.0
_stopwatch = functools.cache(Stopwatch)


def _raise_clock() -> None:
    start = time.monotonic()
    while start - _last_busy > IDLE_SECONDS and time.monotonic() - start < WARM_UP_SECONDS:
        _stopwatch().evict()


def time_sides(
    works: Mapping[Side, Work], figures: Mapping[str, Figures], samples: int, on_device: bool = True
) -> None:
    """Fills in each side's times. Each work has already run once."""
    global _last_busy
    _raise_clock()
    sides, once = list(works), {}
    for side in sides:
        with side.active():
            once[side] = wall_seconds(works[side])
    device: dict[Side, list[float]] = {side: [] for side in sides}
    wall: dict[Side, list[float]] = {side: [] for side in sides}
    for turn in range(samples):
        first = turn % len(sides)
        for side in sides[first:] + sides[:first]:
            with side.active():
                if on_device:
                    device[side].append(_stopwatch().device_seconds(works[side], once[side]))
                calls = min(1 + int(SECONDS_IN_A_ROW / once[side]), MOST_IN_A_ROW)
                wall[side].append(wall_seconds(works[side], calls))
    for side in sides:
        result, times = figures[side.name], device[side] or wall[side]
        result.wall_microseconds = 1e6 * median(wall[side])
        result.device_microseconds = 1e6 * median(device[side] or [0])
        low, middle, high = quantiles(times) if samples > 1 else times * 3
        result.spread = (high - low) / middle
    _last_busy = time.monotonic()
