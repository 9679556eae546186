"""The cards of cards.csv. `./dev` reads this file too, so it needs only the standard library."""

import ast
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

VARIABLE = "SUREFOOT_SIM_CARD"
DEFAULT_CARD = "H100"
# Those that the tests and the benchmark go through.
PROFILES = "T4", "A100 MIG", "A100", "RTX 4090", DEFAULT_CARD

WARP_THREADS = 32
SCHEDULERS, REGISTERS_PER_SCHEDULER, REGISTER_GRANULE = 4, 16384, 8


class Card(NamedTuple):
    name: str
    capability: int  # 75 for 7.5
    multiprocessors: int
    # What one multiprocessor holds.
    threads: int
    blocks: int
    shared_kib: int
    # A block's shared memory: the most that it may ask for, and what the system adds.
    block_shared_kib: int
    reserved_shared_kib: int
    l2_mib: int
    gigahertz: float
    terabytes_per_second: float  # of a large copy
    doubles_per_cycle: int  # results on one multiprocessor

    @property
    def warps(self) -> int:
        return self.threads // WARP_THREADS

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many blocks with these needs fit on one multiprocessor."""
        warps = math.ceil(threads / WARP_THREADS)
        granted = max(1, math.ceil(registers / REGISTER_GRANULE)) * REGISTER_GRANULE * WARP_THREADS
        warps_by_registers = REGISTERS_PER_SCHEDULER // granted * SCHEDULERS
        taken_bytes = max(1, shared_bytes + 1024 * self.reserved_shared_kib)
        by_shared = 1024 * self.shared_kib // taken_bytes
        return max(1, min(self.blocks, min(self.warps, warps_by_registers) // warps, by_shared))


def _read_table() -> dict[str, Card]:
    lines = Path(__file__).with_suffix(".csv").read_text().splitlines()
    cards = [Card(*ast.literal_eval(line)) for line in lines if line.startswith('"')]
    return {card.name: card for card in cards}


CARDS = _read_table()


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def card_named(name: str) -> Card:
    """Ignores letter case and separators."""
    for card in CARDS.values():
        if _plain(card.name) == _plain(name):
            return card
    raise ValueError(f"there is no card {name!r}. The cards are {', '.join(CARDS)}")


def simulated_card() -> Card:
    return card_named(os.environ.get(VARIABLE) or DEFAULT_CARD)
