"""One process's report, as text."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from .records import Agreement, Report, Row

MAX_SITES = 30  # apart from those that disagree
MAX_LISTED = 10
MARGIN = 1.05  # a smaller loss may be noise

_ORDER = list(Agreement)


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _stock(rows: list[Row]) -> float:
    return sum(row.calls * row.stock_microseconds for row in rows)


def _ours(rows: list[Row]) -> float:
    return sum(row.calls * row.surefoot_microseconds for row in rows)


def _worst(rows: list[Row]) -> Agreement:
    return max((row.agreement for row in rows), key=_ORDER.index)


def _duration(microseconds: float) -> str:
    for unit, size in ("s", 1e6), ("ms", 1e3):
        if abs(microseconds) >= size:
            return f"{microseconds / size:.2f} {unit}"
    return f"{round(microseconds, 1) or 0:.1f} us"  # never -0.0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _printable(text: str) -> str:
    """A file's name may hold anything."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _op(row: Row) -> str:
    is_plain = not row.is_backward or "backward" in row.op
    return row.op.removeprefix("aten::") + ("" if is_plain else " (backward)")


def _cells(site: str, op: str, rows: list[Row]) -> list[str]:
    times = map(_duration, (_stock(rows), _ours(rows), _stock(rows) - _ours(rows)))
    return [_printable(site), op, f"{sum(row.calls for row in rows):,}", *times, _worst(rows).value]


def _table(rows: list[Row]) -> Iterator[str]:
    sites = _grouped(rows, lambda row: (row.site, _op(row)))
    sites.sort(key=lambda site: -max(_stock(site), _ours(site)))
    lines = [["call site", "op", "calls", "stock", "Surefoot", "saved", "agreement"]]
    others = []
    for number, site in enumerate(sites):
        if number < MAX_SITES or _worst(site) not in (Agreement.SAME, Agreement.CLOSE):
            lines.append(_cells(site[0].site, _op(site[0]), site))
        else:
            others.append(site)
    if others:
        rest = [row for site in others for row in site]
        lines.append(_cells(_counted(len(others), "other site"), "", rest))
    lines.append(_cells("total", "", rows))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, "<<>>>><", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _listed(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield title
        yield from (f"  {_printable(line)}" for line in lines[:MAX_LISTED])
    if len(lines) > MAX_LISTED:
        yield f"  and {len(lines) - MAX_LISTED} more, which --json lists"


def _way_back(groups: Iterable[str]) -> str:
    return f"SUREFOOT_STOCK={','.join(sorted(set(groups)))}"


def _headline(report: Report) -> Iterator[str]:
    saved = _stock(report.rows) - _ours(report.rows)
    if report.rows and report.program_microseconds:
        on_stock = max(report.program_microseconds, _ours(report.rows)) + saved
        verb = "saves" if saved >= 0 else "adds"
        whole = "time, if the device is its limit" if report.method == "timed" else "device time"
        yield (
            f"Surefoot {verb} {abs(saved) / on_stock:.1%} of this program's {whole}: "
            f"{_duration(abs(saved))} of {_duration(on_stock)} ({report.method})."
        )
    if calls := sum(row.calls for row in report.rows if row.is_deterministic):
        yield (
            f"Deterministic algorithms were on for {_counted(calls, 'call')}. They slow stock down "
            "more than Surefoot, so expect a smaller gain without them."
        )


def _conclusions(report: Report) -> Iterator[str]:
    if report.rows and _ours(report.rows):
        speed = _stock(report.rows) / _ours(report.rows)
        yield f"On these calls, Surefoot has {speed:.2f} times stock's speed ({report.method})."
    waits = _counted(report.strict_waits, "wait")
    yield f"Strict mode adds {waits} for the device (counted), which these times leave out."
    groups = _grouped(report.rows, lambda row: row.group)
    losers = [rows[0] for rows in groups if _ours(rows) > MARGIN * _stock(rows)]
    if losers:
        yield f"Stock is faster at some ops: {_way_back(row.group for row in losers)}"
    if any(row.family == "indexing" for row in losers):
        yield "  An indexing op on stock gets a check first, and may wait for it. Time your step."
    if wrong := [row.group for row in report.rows if row.agreement is Agreement.WRONG]:
        yield f"SUREFOOT IS WRONG. Please report the calls above, and set {_way_back(wrong)}"


def render(report: Report) -> str:
    who = f"process {report.process}" if report.rank is None else f"rank {report.rank}"
    calls = _counted(sum(row.calls for row in report.rows), "call")
    lines = [f"surefoot compare, {who}: {calls} of {_counted(report.signatures, 'signature')}"]
    lines += _headline(report)
    if report.method == "timed":
        lines.append(f"Device time, timed on {report.card}.")
    else:
        lines.append(f"Device time on the simulator: estimated for an {report.card}, not timed.")
    if not report.is_complete:
        lines.append("The process did not exit normally, so its last calls may be missing.")
    if report.rows:
        lines += _table(report.rows)
    off = sorted(report.rows, key=lambda row: -_ORDER.index(row.agreement))
    lines += _listed(
        "Judged against the CPU in float64:",
        [
            f"{row.agreement.value}: {_op(row)}({row.arguments}) at {row.site}: {row.evidence}"
            for row in off
            if row.evidence
        ],
    )
    lines += _listed(
        "Not compared:",
        [
            f"{_counted(each.calls, 'call')} of {each.op.removeprefix('aten::')} at {each.site}: "
            + each.reason
            for each in sorted(report.skipped, key=lambda each: -each.calls)
        ],
    )
    return "\n".join([*lines, *_conclusions(report)])
