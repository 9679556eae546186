"""The tables of one run."""

from collections.abc import Callable, Iterator

from bench.records import Figures, Record
from bench.report.markdown import code, figures, of_rows, table
from bench.report.run import LARGE, SETS, STEP_CALLS, WAIT_MICROSECONDS, Run, mean

SIDES = "stock", "compiled", "deferred", "strict"
WORST_CASES = 8
SECTOR_BYTES = 32

ORDER = "Figures with slashes are stock / `torch.compile` / deferred mode / strict mode."
ESTIMATED_KEY = f"""\
Strict mode is charged an assumed {WAIT_MICROSECONDS} µs for each wait that it adds.
Launches, waits, cost and DRAM are counted. The last two are multiples of the floor."""
TIMED_KEY = "The spread is the widest interquartile range of the sides' device times."
MARKS = """\
**Bold** is behind stock. † Stock's own result differs from the one in float64 by more than one
rounding, and ‡ `torch.compile`'s does."""


def each(record: Record, figure: Callable[[Figures], float], style: str, sides: int = 3) -> str:
    values = [figure(record.sides[s]) if s in record.sides else None for s in SIDES[:sides]]
    return figures(values, style)


def title(run: Run, record: Record) -> str:
    name = f"`{record.name}`"
    marks = {"stock": " †", "compiled": " ‡"}
    inexact = [
        mark for s, mark in marks.items() if s in record.sides and record.sides[s].is_inexact
    ]
    return (f"**{name}**" if run.is_behind(record) else name) + "".join(inexact)


def workload_row(run: Run, record: Record) -> dict[str, str]:
    row = {
        "workload": title(run, record),
        "device µs": figures((run.microseconds(record, side) for side in SIDES), ".1f"),
        "speed-up": figures([run.speed_up(record)], ".2f"),
    }
    if run.is_timed:
        copy = record.sides["copy"].device_microseconds
        row["of a copy's bandwidth"] = each(record, lambda f: copy / f.device_microseconds, ".0%")
        row["µs a call, in a row"] = each(record, lambda f: f.wall_microseconds, ".1f", 4)
        row["spread"] = f"{max(side.spread for side in record.sides.values()):.0%}"
    else:
        floor = record.floor_bytes / SECTOR_BYTES
        row["launches"] = each(record, lambda f: f.counts["launches"], ".0f")
        row["waits"] = each(record, lambda f: f.counts["host_waits"], ".0f", 4)
        row["cost"] = each(record, lambda f: f.counts["cost"] / floor, ".2f")
        row["DRAM"] = each(record, lambda f: f.counts["dram_sectors"] / floor, ".2f")
    row["scratch, KiB"] = each(record, lambda f: f.scratch_bytes / 1024, ".0f")
    return row


def summary_row(run: Run, name: str, records: list[Record]) -> dict[str, str]:
    def speed_up(side: str) -> str:
        return figures([mean(run.speed_up(r, side) for r in records)], ".2f")

    row = {"calls": name, "count": str(len(records)), "Surefoot": speed_up("deferred")}
    worst = min(filter(None, map(run.speed_up, records)), default=None)
    return row | {
        "worst": figures([worst], ".2f"),
        "behind stock": str(sum(map(run.is_behind, records))),
        "strict mode": speed_up("strict"),
        "`torch.compile`": speed_up("compiled"),
    }


def summary(run: Run) -> Iterator[str]:
    sets = {}
    for name, families in SETS.items():
        sets[name] = run.of(*families)
        if families is STEP_CALLS:
            sets |= {f"↳ {family.replace('_', ' ')}": run.of(family) for family in families}
    sets["variants of the steps' calls"] = run.of(*STEP_CALLS, swept=True)
    sets["variants of the large"] = run.of(*LARGE, "segments", swept=True)
    sets["grid of sizes"] = run.of("sizes", swept=True)
    if not (rows := [summary_row(run, name, records) for name, records in sets.items() if records]):
        return
    yield f"Speed-ups over stock, as geometric means.\n{run.caption}."
    yield of_rows(rows)
    for peer, words in ("stock", "stock"), ("compiled", "`torch.compile`"):
        if losers := run.losers(peer):
            yield f"Behind {words}, with Surefoot's speed over its: {', '.join(losers)}."


def workloads(run: Run) -> Iterator[str]:
    sets = {name: records for name, families in SETS.items() if (records := run.of(*families))}
    if sets:
        yield f"{run.caption}.\n{ORDER}\n{TIMED_KEY if run.is_timed else ESTIMATED_KEY}\n{MARKS}"
    for name, records in sets.items():
        yield f"### {name.capitalize()}"
        yield of_rows([workload_row(run, record) for record in records])


def sweep(run: Run) -> Iterator[str]:
    swept = run.of(*STEP_CALLS, *LARGE, "segments", "sizes", swept=True)
    cases = [r for r in swept if run.speed_up(r)]
    cases.sort(key=lambda record: run.speed_up(record) or 0)
    rows = [
        {
            "case": title(run, record),
            "inputs": record.inputs,
            "device µs: stock / Surefoot": figures(
                (run.microseconds(record, side) for side in ("stock", "deferred")), ".1f"
            ),
            "speed-up": figures([run.speed_up(record)], ".2f"),
        }
        for rank, record in enumerate(cases)
        if rank < WORST_CASES or run.is_behind(record)
    ]
    if rows:
        yield "### The sweep"
        yield f"Its worst cases, and every one that is behind stock.\n{run.caption}."
        yield of_rows(rows, text_columns=2)


def thresholds(run: Run) -> Iterator[str]:
    """For each threshold that was moved, the workloads that it helped and hurt the most."""
    ratios: dict[str, list[tuple[float, str]]] = {}
    for record in run.records:
        for side in filter(lambda side: "=" in side, record.sides):
            if ratio := run.speed_up(record, side, over="deferred"):
                ratios.setdefault(side, []).append((ratio, record.name))
    rows = [
        [
            f"`{side}`",
            *(f"`{name}` {ratio:.2f}" for ratio, name in (max(cases), min(cases))),
            figures([mean(ratio for ratio, _ in cases)], ".3f"),
        ]
        for side, cases in ratios.items()
    ]
    if rows:
        yield f"Speed-ups from moving one threshold.\n{run.caption}."
        yield table(["setting", "best", "worst", "geometric mean"], rows, text_columns=3)


def host(records: list[Record]) -> Iterator[str]:
    captions = {
        "dispatch": "Small calls. Timed on the host, with the simulator's launches off.",
        "host": "Calls on CPU tensors, on one thread. Timed on the host.",
    }
    for family, caption in captions.items():
        rows = []
        for record in (r for r in records if r.family == family and "deferred" in r.sides):
            times = [side.wall_microseconds for side in record.sides.values()]
            rows.append(
                [
                    f"`{record.name}`",
                    record.inputs,
                    figures(times, ".1f"),
                    f"{times[1] / times[0]:.2f}",
                ]
            )
            sides = " / ".join(record.sides)
        if rows:
            yield caption
            yield table(["call", "inputs", f"µs: {sides}", "time over stock's"], rows, 2)


def hooks(records: list[Record]) -> Iterator[str]:
    """What they add on the host."""
    titles = {
        "marks": ("call", "is", "Strict mode's marks, with the simulator's launches off."),
        "loader": ("batch", "holds", "A `DataLoader` hands out a batch that is ready made."),
    }
    for family, (subject, verb, caption) in titles.items():
        rows = []
        for record in (each for each in records if each.family == family and each.sides):
            stock, ours = (side.wall_microseconds for side in record.sides.values())
            rows.append([f"`{record.name}`", record.inputs, f"{stock:.1f}", f"{ours - stock:.1f}"])
        if rows:
            yield f"{caption} Timed on the host."
            yield table([subject, verb, "stock, µs", "added, µs"], rows, 2)


def errors(records: list[Record]) -> Iterator[str]:
    rows = [
        [f"`{record.family}/{record.name}`", side, code(message)]
        for record in records
        for side, message in record.errors.items()
    ]
    if rows:
        yield "These failed, and have no figures."
        yield table(["workload", "side", "error"], rows, text_columns=3)
