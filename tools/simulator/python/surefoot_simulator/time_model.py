"""Estimates a launch's time from its counts. docs/dev/time-model.md has the formula."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from surefoot_simulator.cards import WARP_THREADS, Card

if TYPE_CHECKING:
    from surefoot_simulator.counts import Kernel

# Fitted to published times of stock's kernels, as is the way in which the limits combine.
LAUNCH_MICROSECONDS = 2.0
INSTRUCTIONS_PER_CYCLE = 2.5
CYCLES_PER_DEPENDENT_INSTRUCTION = 4
HOT_ATOMIC_MICROSECONDS = 0.005
# Timed on a GH200 by github.com/RRZE-HPC/gpu-benches.
TRIP_MICROSECONDS = 0.35
BLOCK_TURNOVER_MICROSECONDS = 0.28
# An H100's L1 and L2 bandwidth, for each multiprocessor.
LOAD_SECTORS_PER_CYCLE = 4.05
STORE_SECTORS_PER_CYCLE = 0.81
# Guesses.
CYCLES_PER_REPLAY = 2
BLOCKS_PER_CYCLE = 1

SECTOR_BYTES = 32


def _latency(kernel: Kernel, card: Card) -> float:
    """The blocks' lives, as many side by side as fit, but never less than the longest."""
    profile = kernel.profile
    if profile.blocks == 0:
        return 0

    def life(trips: float, instructions: int) -> float:
        cycles = instructions * CYCLES_PER_DEPENDENT_INSTRUCTION
        return trips * TRIP_MICROSECONDS + cycles / (1000 * card.gigahertz)

    fit = card.resident_blocks(profile.threads, profile.registers, profile.shared_bytes)
    resident = min(profile.blocks, fit * card.multiprocessors)
    turnover = (profile.blocks - resident) * BLOCK_TURNOVER_MICROSECONDS
    lives = life(profile.path_trips, profile.path_instructions) + turnover
    return max(lives / resident, life(profile.longest_trips, profile.longest_instructions))


def limits(kernel: Kernel, card: Card) -> dict[str, float]:
    profile, cycles_per_microsecond = kernel.profile, 1000 * card.gigahertz
    dram_bytes = (kernel.dram_sectors + profile.fill_sectors) * SECTOR_BYTES
    busy_cycles = max(
        kernel.instructions / INSTRUCTIONS_PER_CYCLE,
        profile.lines,
        kernel.load_sectors / LOAD_SECTORS_PER_CYCLE,
        kernel.store_sectors / STORE_SECTORS_PER_CYCLE,
        profile.parameter_replays * CYCLES_PER_REPLAY,
        profile.double_instructions * WARP_THREADS / card.doubles_per_cycle,
    )
    is_kernel = profile.blocks > 0
    return {
        "dram": dram_bytes / (1e6 * card.terabytes_per_second),
        "sm": busy_cycles / card.multiprocessors / cycles_per_microsecond if is_kernel else 0,
        "latency": _latency(kernel, card),
        "hot": profile.hottest_atomics * HOT_ATOMIC_MICROSECONDS,
        "dispatch": profile.blocks / BLOCKS_PER_CYCLE / cycles_per_microsecond,
    }


def launch_microseconds(limits: dict[str, float]) -> float:
    """Limits overlap, but not perfectly."""
    return LAUNCH_MICROSECONDS + math.hypot(*limits.values())
