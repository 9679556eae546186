"""Estimates the kernels of a call that is too large to run, from the counts of smaller ones."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from surefoot_simulator import Kernel
from surefoot_simulator.time_model import LAUNCH_MICROSECONDS

# What is summed over a kernel's threads or blocks.
TOTALS = "instructions", "dram_sectors", "load_sectors", "store_sectors"
PROFILE_TOTALS = (
    "blocks",
    "lines",
    "fill_sectors",
    "parameter_replays",
    "double_instructions",
    "hottest_atomics",
    "path_instructions",
    "path_trips",
)


def names(kernels: Sequence[Kernel]) -> list[str]:
    return [kernel.name for kernel in kernels]


def extended(kernel: Kernel, before: Kernel, steps: float) -> Kernel:
    """Goes on along the line through two sizes' counts, so work of a fixed size stays fixed."""

    def totals(last: object, first: object, fields: Sequence[str]) -> dict[str, Any]:
        pairs = ((field, getattr(last, field), getattr(first, field)) for field in fields)
        return {field: now + steps * max(now - then, 0) for field, now, then in pairs}

    profile = totals(kernel.profile, before.profile, PROFILE_TOTALS)
    return dataclasses.replace(
        kernel,
        profile=dataclasses.replace(kernel.profile, **profile),
        **totals(kernel, before, TOTALS),
    )


def spread(kernel: Kernel, counted: Kernel, blocks: float) -> Kernel:
    """Shares the work among so many blocks. The longest grows as their mean does."""
    now, then = kernel.profile, counted.profile
    if not blocks or not then.blocks:
        return kernel
    longest: dict[str, Any] = {
        f"longest_{unit}": getattr(then, f"longest_{unit}")
        * (getattr(now, f"path_{unit}") / blocks)
        / (getattr(then, f"path_{unit}") / then.blocks or 1)
        for unit in ("instructions", "trips")
    }
    return dataclasses.replace(
        kernel, profile=dataclasses.replace(now, blocks=round(blocks), **longest)
    )


def microseconds(
    smaller: Sequence[Kernel],
    counted: Sequence[Kernel],
    listed: Sequence[Kernel],
    sizes: tuple[int, int, int],
) -> float:
    """The launches of three calls of those sizes. Those of the last have grids, but no counts."""
    start, end, size = sizes
    if names(smaller) != names(counted):
        start, smaller = 0, [Kernel(name=kernel.name) for kernel in counted]
    steps = (size - end) / (end - start)
    grown = [extended(*pair, steps) for pair in zip(counted, smaller, strict=True)]

    # Stock cuts a call past 32-bit offsets into several launches, so grids are matched by name.
    real, guessed = Counter[str](), Counter[str]()
    for blocks, kernels in (real, listed), (guessed, grown):
        for kernel in kernels:
            blocks[kernel.name] += kernel.profile.blocks
    total = LAUNCH_MICROSECONDS * len(listed)
    for kernel, original in zip(grown, counted, strict=True):
        correction = real[kernel.name] / (guessed[kernel.name] or 1) or 1
        whole = spread(kernel, original, kernel.profile.blocks * correction)
        total += whole.microseconds() - LAUNCH_MICROSECONDS
    return total
