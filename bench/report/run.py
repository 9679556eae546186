"""The records that were made by one method, on one device and at one scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from bench.records import Record
from surefoot_simulator.time_model import LAUNCH_MICROSECONDS

BEHIND_FACTOR = 1.15
WAIT_MICROSECONDS = 5  # assumed: the device idles until the host has woken and launched again

LARGE = "indexing", "stacking", "pooling"
STEP_CALLS = "upsampling", "max_pools", "losses", "copies", "rolls_and_pads"
SETS = {
    "steps' calls": STEP_CALLS,
    "large": LARGE,
    "segment ops": ("segments",),
    "everyday": ("everyday",),
    "sums with the other ids": ("other_ids",),
    "small": ("small",),
}


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return geometric_mean(known) if known else None


def extra_waits(record: Record, side: str) -> float:
    ours, stocks = (record.sides[name].counts.get("host_waits", 0) for name in (side, "stock"))
    return max(0, ours - stocks)


@dataclass
class Run:
    records: list[Record]

    @property
    def is_timed(self) -> bool:
        return self.records[0].method == "timed"

    @property
    def card(self) -> str:
        return self.records[0].card

    @property
    def caption(self) -> str:
        return self.caption_with(f"scale {self.records[0].scale}, ")

    def caption_with(self, scale: str = "") -> str:
        first = self.records[0]
        setting = f"{scale}torch {first.torch}"
        if not self.is_timed:
            card = f"{'a' if self.card.startswith(('T', 'B', 'G')) else 'an'} {self.card}"
            return f"Estimated for {card} from the simulator's counts, not timed ({setting})"
        if first.device == "simulator":
            return f"A rehearsal on the simulator: these figures mean nothing ({setting})"
        return f"Timed on {first.device} ({setting})"

    def of(self, *families: str, swept: bool = False) -> list[Record]:
        """The workloads that have figures of stock's to compare with."""
        return [
            record
            for record in self.records
            if record.family in families
            and ("~" in record.name) == swept
            and "stock" in record.sides
        ]

    def microseconds(self, record: Record, side: str, card: str | None = None) -> float | None:
        """The device's. Strict mode's estimate also has the waits that it adds."""
        if side not in record.sides:
            return None
        if self.is_timed:
            return record.sides[side].device_microseconds
        waits = extra_waits(record, side) if side == "strict" else 0
        return record.sides[side].estimates[card or self.card] + WAIT_MICROSECONDS * waits

    def speed_up(self, record: Record, side: str = "deferred", over: str = "stock") -> float | None:
        theirs, ours = (self.microseconds(record, name) for name in (over, side))
        return theirs / ours if theirs and ours else None

    def is_behind(self, record: Record, peer: str = "stock") -> bool:
        theirs, ours = (self.microseconds(record, name) for name in (peer, "deferred"))
        if not theirs or not ours:
            return False
        is_slower = ours > BEHIND_FACTOR * theirs + LAUNCH_MICROSECONDS
        return is_slower or (
            peer == "stock" and extra_waits(record, "deferred") > record.allowed_waits
        )

    def losers(self, peer: str = "stock") -> list[str]:
        """The named workloads that are behind, each with its speed over the peer's."""
        return [
            f"`{r.name}`{' with the other ids' * (r.family == 'other_ids')} "
            f"{self.speed_up(r, over=peer):.2f}"
            for families in SETS.values()
            for r in self.of(*families)
            if self.is_behind(r, peer)
        ]


def runs_in(records: list[Record]) -> list[Run]:
    runs: dict[tuple[str, str, int, str], Run] = {}
    for record in records:
        if record.method != "timed on the host":
            key = record.method, record.device, record.scale, record.card
            runs.setdefault(key, Run([])).records.append(record)
    return list(runs.values())
