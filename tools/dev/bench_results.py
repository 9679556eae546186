"""What the benchmark measured, from Google Benchmark's JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

Figures = dict[str, Any]


@dataclass
class Row:
    family: str
    name: str
    sides: dict[str, Figures] = field(default_factory=dict)  # stock, deferred, strict

    @property
    def is_variant(self) -> bool:
        return "~" in self.name

    @property
    def inputs(self) -> str:
        return str(self.sides["stock"]["label"])

    @property
    def is_whole(self) -> bool:
        sides = {"key_off": 1, "host": 2}.get(self.family, 2 if self.is_variant else 3)
        return len(self.sides) == sides


@dataclass
class Results:
    context: dict[str, Any]
    rows: list[Row]  # only the workloads that every side completed
    variants: list[Row]  # the sweep
    errors: list[str]

    @staticmethod
    def of(report: dict[str, Any]) -> Results:
        rows: dict[str, Row] = {}
        errors = []
        for run in report["benchmarks"]:
            family, name, side = run["name"].split("/")[:3]
            if run.get("error_occurred"):
                errors.append(f"{family}/{name}/{side}: {run['error_message']}")
            elif run.get("aggregate_name", "median") == "median":
                rows.setdefault(name, Row(family, name)).sides[side] = run
        whole = [row for row in rows.values() if row.is_whole]
        named = [row for row in whole if not row.is_variant]
        return Results(report["context"], named, [row for row in whole if row.is_variant], errors)

    @property
    def method(self) -> str:
        return str(self.context["method"])

    def family(self, name: str) -> list[Row]:
        return [row for row in self.rows if row.family == name]

    @property
    def workloads(self) -> list[Row]:
        """Those that are bound by memory, and so have a floor and enter the means."""
        return [row for row in self.rows if row.family not in ("small", "host", "key_off")]

    @property
    def launched(self) -> set[str]:
        """The names of Surefoot's launches, in the workloads and in the sweep."""
        labels = [row.sides["deferred"]["label"] for row in self.workloads + self.variants]
        return {name for label in labels for name in label.splitlines()[1:]}

    @property
    def caption(self) -> str:
        setting = f"scale {self.context['scale']}, torch {self.context['torch']}"
        if self.method == "counted":
            return f"Counted on the simulator, not timed ({setting})"
        if self.context["device"] == "simulator":
            return f"A rehearsal on the simulator: these figures mean nothing ({setting})"
        return f"Timed on {self.context['device']} ({setting})"

    def over_floor(self, row: Row, side: str) -> float:
        figures = row.sides[side]
        if self.method == "counted":
            return float(figures["cost"])
        return float(figures["median_us"] / figures["floor_us"])
