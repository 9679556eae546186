"""The benchmark's results as Markdown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from statistics import geometric_mean

from .bench_results import Results, Row


@dataclass
class Column:
    """One or more figures, shown with a slash between them."""

    title: str
    figures: Callable[[Row], list[float]]
    style: str
    has_mean: bool = False

    def cell(self, figures: Iterable[float]) -> str:
        return " / ".join(map(self.style.format, figures))

    def mean(self, rows: list[Row]) -> str:
        if not self.has_mean:
            return ""
        return f"**{self.cell(map(geometric_mean, zip(*map(self.figures, rows), strict=True)))}**"


def of(counter: str, *sides: str) -> Callable[[Row], list[float]]:
    return lambda row: [row.sides[side][counter] for side in sides or ("stock", "deferred")]


def speed_up(row: Row) -> list[float]:
    stock, *ours = of("median_us", "stock", "deferred", "strict")(row)
    return [stock / time for time in ours]


def copy_share(row: Row) -> list[float]:
    return [row.sides[side]["floor_us"] / row.sides[side]["median_us"] for side in row.sides]


LAUNCHES = Column("launches", of("launches"), "{:.0f}")
WAITS = Column(
    "waits: stock / deferred / strict", of("waits", "stock", "deferred", "strict"), "{:.0f}"
)
SCRATCH = Column("scratch, KiB", lambda row: [n / 1024 for n in of("scratch_bytes")(row)], "{:.0f}")
COUNTED = [
    Column("stock's cost", of("cost", "stock"), "{:.2f}", has_mean=True),
    Column("Surefoot's cost", of("cost", "deferred"), "{:.2f}", has_mean=True),
    Column("DRAM", of("dram"), "{:.2f}"),
    Column("instructions", of("instructions"), "{:.1f}"),
    Column("bank conflicts", of("bank_conflicts"), "{:.2f}"),
    LAUNCHES,
    WAITS,
    SCRATCH,
]
TIMED = [
    Column(
        "µs: stock / deferred / strict", of("median_us", "stock", "deferred", "strict"), "{:.1f}"
    ),
    Column("speed-up: deferred / strict", speed_up, "{:.2f}", has_mean=True),
    Column("copy bandwidth: stock / deferred / strict", copy_share, "{:.0%}", has_mean=True),
    SCRATCH,
]
HOST = [
    Column("`pad_sequence`, µs", of("cpu_time", "stock"), "{:.0f}"),
    Column("`pad_stack`, µs", of("cpu_time", "surefoot"), "{:.0f}"),
]
KEY_OFF = [
    Column("stock's kernel alone, ns", of("direct_ns", "both"), "{:.0f}"),
    Column("added by Surefoot, ns", of("added_ns", "both"), "{:.0f}"),
]

WORST_CASES = 8
COUNTED_KEY = """\
A pair is stock / Surefoot in deferred mode; strict mode differs only in its waits.
Cost and DRAM are multiples of the floor. Instructions and bank conflicts are per floor sector."""
INEXACT_KEY = "† Stock's own result differs from the CPU's in float64 by more than one rounding."


def markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def is_inexact(row: Row) -> bool:
    return bool(row.sides.get("stock", {}).get("inexact"))


def table(rows: list[Row], columns: list[Column], with_means: bool = False) -> str:
    lines = [["workload", *(column.title for column in columns)], ["---", *["--:"] * len(columns)]]

    def add_mean(name: str, members: list[Row]) -> None:
        title = f"**{name}: geometric mean of {len(members)}**"
        lines.append([title, *(column.mean(members) for column in columns)])

    families = {name: list(members) for name, members in groupby(rows, lambda row: row.family)}
    for family, members in families.items():
        for row in members:
            name = row.name + (" †" if is_inexact(row) else "")
            lines.append([name, *(column.cell(column.figures(row)) for column in columns)])
        if with_means:
            add_mean(family, members)
    if with_means and len(families) > 1:
        add_mean("all", rows)
    return markdown(lines)


def sweep(results: Results) -> list[str]:
    def costs(row: Row) -> tuple[float, float]:
        return results.over_floor(row, "stock"), results.over_floor(row, "deferred")

    def is_above_stock(row: Row) -> bool:
        stock, ours = costs(row)
        waits = [row.sides[side].get("waits", 0) for side in ("stock", "deferred")]
        return round(ours, 2) > round(stock, 2) or waits[1] > waits[0]

    def summary(name: str, rows: list[Row]) -> list[str]:
        stock, ours = zip(*map(costs, rows), strict=True)
        figures = [f"{value:.2f}" for value in (*map(geometric_mean, (stock, ours)), max(ours))]
        return [name, str(len(rows)), *figures, str(sum(map(is_above_stock, rows)))]

    rows = results.variants
    means = [
        ["family", "cases", "stock, geometric mean", "Surefoot", "worst", "above stock"],
        ["---", *["--:"] * 5],
        *(summary(name, list(group)) for name, group in groupby(rows, lambda row: row.family)),
        [f"**{cell}**" for cell in summary("all", rows)],
    ]
    cases = [["case", "inputs", "stock", "Surefoot"], ["---", "---", "--:", "--:"]]
    for rank, row in enumerate(sorted(rows, key=lambda row: -costs(row)[1])):
        if rank < WORST_CASES or is_above_stock(row):
            name = f"`{row.name}`" + (" (above stock)" if is_above_stock(row) else "")
            cases.append([name, row.inputs, *(f"{cost:.2f}" for cost in costs(row))])
    return [
        f"The sweep: multiples of the floor, in deferred mode.\n{results.caption}.",
        markdown(means),
        "The sweep's worst cases, and every case above stock.",
        markdown(cases),
    ]


def tables(results: Results) -> str:
    is_counted = results.method == "counted"
    blocks = []
    if rows := results.workloads:
        blocks.append(f"{results.caption}." + (f"\n{COUNTED_KEY}" if is_counted else ""))
        blocks.append(table(rows, COUNTED if is_counted else TIMED, with_means=True))
    if any(map(is_inexact, results.rows)):
        blocks.append(INEXACT_KEY)
    if results.variants:
        blocks += sweep(results)
    if rows := results.family("small"):
        blocks.append(f"Small calls, which are bound by their launches. {results.caption}.")
        blocks.append(table(rows, [LAUNCHES, WAITS] if is_counted else TIMED[:2]))
    if rows := results.family("host"):
        cpu = f"{results.context['mhz_per_cpu'] / 1000:.1f} GHz CPU"
        blocks.append(f"Padding 64 sequences in host memory. Timed on one thread of a {cpu}.")
        blocks.append(table(rows, HOST))
    if rows := results.family("key_off"):
        blocks.append(
            "Calls while Surefoot is off. Timed on the host, with the simulator's launches off."
        )
        blocks.append(table(rows, KEY_OFF))
    return "\n\n".join(blocks) + "\n"
