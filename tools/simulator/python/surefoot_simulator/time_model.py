"""Estimates a launch's time from its counts. docs/time-model.md has the formula and its error."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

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

SECTOR_BYTES, WARP_THREADS = 32, 32
SCHEDULERS, REGISTERS_PER_SCHEDULER, REGISTER_GRANULE = 4, 16384, 8


@dataclass(frozen=True)
class Card:
    multiprocessors: int
    gigahertz: float
    terabytes_per_second: float  # of a large copy
    doubles_per_cycle: int  # results on one multiprocessor
    # What one multiprocessor holds.
    warps: int = 64
    blocks: int = 32
    shared_bytes: int = 228 * 1024
    reserved_shared_bytes: int = 1024  # for each block

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many blocks with these needs fit on one multiprocessor."""
        warps = math.ceil(threads / WARP_THREADS)
        granted = max(1, math.ceil(registers / REGISTER_GRANULE)) * REGISTER_GRANULE * WARP_THREADS
        warps_by_registers = REGISTERS_PER_SCHEDULER // granted * SCHEDULERS
        by_shared = self.shared_bytes // max(1, shared_bytes + self.reserved_shared_bytes)
        return max(1, min(self.blocks, min(self.warps, warps_by_registers) // warps, by_shared))


# Clocks and bandwidths are assumed. The rates for doubles are from the table of arithmetic
# throughput in NVIDIA's CUDA guides, but for the H20's and the B300's, which are guesses.
CARDS = {
    "H100": Card(132, 1.755, 3.0, 64),
    "T4": Card(40, 1.59, 0.25, 2, 32, 16, 64 * 1024, reserved_shared_bytes=0),
    "A100": Card(108, 1.41, 1.7, 32, shared_bytes=164 * 1024),
    "A100 MIG": Card(14, 1.41, 1.7 / 8, 32, shared_bytes=164 * 1024),
    "RTX 4090": Card(128, 2.7, 0.92, 2, warps=48, blocks=24, shared_bytes=100 * 1024),
    "RTX 4080": Card(76, 2.7, 0.65, 2, warps=48, blocks=24, shared_bytes=100 * 1024),
    "H200": Card(132, 1.5, 4.2, 64),
    "H20": Card(78, 1.98, 4.2, 2),
    "B200": Card(148, 1.965, 6.8, 64),
    "GB200": Card(152, 2.06, 6.8, 64),
    "B300": Card(148, 2.03, 6.8, 2),
}


def card_named(name: str) -> Card:
    for known, card in CARDS.items():
        if known.replace(" ", "") == "".join(name.upper().split()):
            return card
    raise ValueError(f"the time model has no card {name!r}. It has {', '.join(CARDS)}")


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
