"""What the benchmark measured. Each record is a line of JSON, written as soon as it is known."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from surefoot_simulator.cards import DEFAULT_CARD


@dataclass
class Figures:
    """One side's. Counts and estimates come from the simulator, and times from a clock."""

    is_inexact: bool = False
    scratch_bytes: int = 0
    counts: dict[str, float] = field(default_factory=dict)
    estimates: dict[str, float] = field(default_factory=dict)  # microseconds, by card
    kernels: list[str] = field(default_factory=list)
    device_microseconds: float = 0
    spread: float = 0  # the interquartile range of those, over their median
    wall_microseconds: float = 0
    # The rest are only for a whole step.
    peak_bytes: int = 0
    served: dict[str, float] = field(default_factory=dict)  # microseconds, by op
    costliest: list[tuple[str, int, float]] = field(default_factory=list)  # a call, how often, µs


@dataclass
class Record:
    family: str
    name: str
    scale: int
    method: str  # "estimated", "timed" or "timed on the host"
    device: str
    torch: str
    inputs: str = ""
    floor_bytes: int = 0
    allowed_waits: int = 0
    sides: dict[str, Figures] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by side
    card: str = DEFAULT_CARD  # the simulated one

    def append_to(self, file: Path) -> None:
        with file.open("a") as lines:
            lines.write(json.dumps(asdict(self)) + "\n")


def read_records(file: Path) -> list[Record]:
    """Runs of one workload are merged, and a side's last figures, or its last error, stand."""
    records: dict[tuple[object, ...], Record] = {}
    for line in file.read_text().split("\n")[:-1]:  # the last is empty, or was cut off
        fields = json.loads(line)
        fields["sides"] = {name: Figures(**side) for name, side in fields["sides"].items()}
        new = Record(**fields)
        key = new.family, new.name, new.scale, new.method, new.device, new.card
        record = records.setdefault(key, new)
        record.inputs, record.floor_bytes = new.inputs, new.floor_bytes
        record.sides = {k: v for k, v in record.sides.items() if k not in new.errors} | new.sides
        record.errors = {k: v for k, v in record.errors.items() if k not in new.sides} | new.errors
    return list(records.values())
