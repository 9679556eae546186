"""The tables of the planners' steps, and of the fault path."""

from collections.abc import Iterator

from bench.records import Record
from bench.report.markdown import figures, table
from bench.report.run import Run

SHOWN_STEPS = 6
MAX_STEP = 1.5


def _sides(record: Record) -> list[float]:
    return [side.estimates[record.card] for side in record.sides.values()]


def _step(record: Record) -> float:
    return max(_sides(record)) / min(_sides(record))


def cliffs(run: Run) -> Iterator[str]:
    lines = [record for record in run.records if record.family == "cliffs"]
    found = sorted((record for record in lines if record.sides), key=_step, reverse=True)
    rows = [
        [f"`{record.name}`", record.inputs, figures(_sides(record), ".1f"), f"{_step(record):.2f}"]
        for rank, record in enumerate(found)
        if rank < SHOWN_STEPS or _step(record) > MAX_STEP
    ]
    if rows:
        yield "### Steps between neighbouring sizes"
        yield f"The largest on {len(lines)} lines, and every one over {MAX_STEP}.\n{run.caption}."
        yield table(["line", "sizes", "device µs: below / above", "step"], rows, text_columns=2)


def faults(run: Run) -> Iterator[str]:
    rows = [
        [f"`{record.name}`", record.inputs, *(f"{each / 1000:.3f}" for each in _sides(record))]
        for record in run.records
        if record.family == "faults"
    ]
    if rows:
        yield "### Reporting a fault"
        yield f"Milliseconds in Surefoot's kernels.\n{run.caption}."
        yield table(["call", "argument", "healthy", "one bad", "all bad"], rows, text_columns=2)
