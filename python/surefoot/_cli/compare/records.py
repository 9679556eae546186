"""What passes between the command and the program's processes, as JSON."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any


@dataclass
class Settings:
    folder: str  # where each process leaves its report
    max_signatures: int
    max_mib: float


class Agreement(str, Enum):
    """From the best to the worst."""

    SAME = "same bits"
    CLOSE = "within rounding"
    STOCK_OFF = "stock is off"
    UNJUDGED = "differ, no reference"
    BOTH_OFF = "both are off"
    WRONG = "SUREFOOT IS WRONG"


@dataclass
class Row:
    """The calls of one signature at one site."""

    site: str
    op: str
    is_backward: bool
    group: str  # the name that SUREFOOT_STOCK takes for it
    family: str
    arguments: str
    agreement: Agreement
    evidence: str  # the worst element, if a side is off
    stock_microseconds: float  # of one call
    surefoot_microseconds: float
    calls: int = 0
    is_deterministic: bool = False  # whether torch.use_deterministic_algorithms was on


@dataclass
class Skipped:
    site: str
    op: str
    reason: str
    calls: int = 0


@dataclass
class Report:
    """Of one process."""

    process: int
    rank: int | None
    method: str  # "timed" or "estimated"
    card: str
    is_complete: bool = False
    signatures: int = 0
    strict_waits: int = 0
    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    program_microseconds: float | None = None  # with Surefoot, from its first call on

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Report":
        rows = [Row(**{**row, "agreement": Agreement(row["agreement"])}) for row in fields["rows"]]
        skipped = [Skipped(**each) for each in fields["skipped"]]
        return cls(**{**fields, "rows": rows, "skipped": skipped})

    def is_wrong(self) -> bool:
        return any(row.agreement is Agreement.WRONG for row in self.rows)
