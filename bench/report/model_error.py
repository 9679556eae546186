"""The time model's error, against published times of stock's kernels and against a GPU's clock."""

from collections.abc import Iterator

from bench.published import POINTS, SOURCES
from bench.records import Record
from bench.report.markdown import figures, table
from bench.report.run import SETS, Run, mean
from surefoot_simulator.cards import CARDS


def against_published(records: list[Record]) -> Iterator[str]:
    replayed = {r.name: r.sides["stock"] for r in records if r.family == "published"}
    rows, errors = [], []
    for point in (point for point in POINTS if point.name in replayed):
        estimate = replayed[point.name].estimates[point.card]
        errors.append(point.microseconds / estimate)
        source = f"[{point.source}]({SOURCES[point.source]})"
        size = "full size" if point.factor == 1 else f"1/{point.factor:.0f}"
        times = f"{point.microseconds:g}", f"{estimate:.1f}", f"{errors[-1]:.2f}"
        rows.append([f"`{point.name}`", point.card, source, size, *times])
    if rows:
        yield f"The published times are {min(errors):.2f} to {max(errors):.2f} times the estimates."
        titles = ["call", "card", "source", "counted at", "published, µs", "estimated, µs", "ratio"]
        yield table(titles, rows, text_columns=3)


def against_clock(timed: Run, estimated: Run) -> Iterator[str]:
    """Both runs are at the same scale."""
    device = timed.records[0].device
    card = max((card for card in CARDS if card in device), key=len, default="H100")
    families = [family for members in SETS.values() for family in members]
    estimates = {(record.family, record.name): record for record in estimated.of(*families)}
    rows = []
    for side in "stock", "deferred":
        ratios = []
        for record in timed.of(*families):
            twin = estimates.get((record.family, record.name))
            estimate = twin and estimated.microseconds(twin, side, card)
            if estimate and (time := timed.microseconds(record, side)):
                ratios.append((time / estimate, record.name))
        if ratios:
            ends = (f"`{name}` {ratio:.2f}" for ratio, name in (min(ratios), max(ratios)))
            rows.append([side, *ends, len(ratios), figures([mean(r for r, _ in ratios)], ".2f")])
    if rows:
        yield f"Times over the model's estimates for an {card}.\n{timed.caption}."
        yield table(["side", "lowest", "highest", "calls", "geometric mean"], rows, text_columns=3)
