"""The tables of whole steps."""

from collections.abc import Iterator

from bench.records import Record
from bench.report.markdown import code, figures, of_rows, table
from bench.report.run import WAIT_MICROSECONDS, Run
from surefoot_simulator.cards import DEFAULT_CARD

MODES = "deferred", "strict"
PEERS = {"compiled": "`torch.compile`", "checked": "compiled and deferred", "liger": "Liger's loss"}


def milliseconds(run: Run, record: Record, side: str) -> float | None:
    if not (found := record.sides.get(side)):
        return None
    if run.is_timed:
        return found.wall_microseconds / 1000
    return (found.estimates[DEFAULT_CARD] + WAIT_MICROSECONDS * found.counts["host_waits"]) / 1000


def step_row(run: Run, record: Record, peers: list[str]) -> dict[str, str]:
    stocks = milliseconds(run, record, "stock")

    def speed_up(side: str) -> str:
        time = milliseconds(run, record, side)
        return figures([stocks and time and stocks / time], ".2f")

    sides = [record.sides.get(side) for side in ("stock", *MODES, *peers)]
    row = {
        "step": f"`{record.name}`",
        "batch": record.inputs,
        "stock, ms": figures([stocks], ".1f"),
        **{PEERS.get(side, side): speed_up(side) for side in (*MODES, *peers)},
        "peak GiB": figures((side.peak_bytes / 2**30 if side else None for side in sides), ".1f"),
    }
    if run.is_timed:
        return row | {"spread": f"{max(side.spread for side in record.sides.values()):.0%}"}
    stock = record.sides["stock"]
    return row | {
        "served": f"{sum(stock.served.values()) / stock.estimates[DEFAULT_CARD]:.0%}",
        "added waits": figures(
            (side.counts["host_waits"] if side else None for side in sides[1:]), ".0f"
        ),
    }


def steps(run: Run) -> Iterator[str]:
    """A step that does not fit the card on stock may have been timed on other sides."""
    timed = [r for r in run.records if r.family == "steps" and r.sides]
    if not (records := timed if run.is_timed else run.of("steps")):
        return
    peers = [side for side in PEERS if any(side in record.sides for record in records)]
    key = "Peak memory is stock's, and then that of each side in the order of the columns."
    if not run.is_timed:
        key += "\n*Served* is the share of stock's time that goes on calls which Surefoot serves."
    yield f"Whole steps: each side's speed-up over stock.\n{run.caption_with()}.\n{key}"
    yield of_rows([step_row(run, record, peers) for record in records], text_columns=2)


def served_ops(run: Run) -> Iterator[str]:
    """Where each step's gain comes from. Ops under a thousandth of it are left out."""
    rows = []
    for record in (each for each in run.of("steps") if "deferred" in each.sides):
        stock, ours = record.sides["stock"], record.sides["deferred"]
        for op, time in sorted(stock.served.items(), key=lambda item: -item[1]):
            if (share := time / stock.estimates[DEFAULT_CARD]) >= 0.001:
                our_time = ours.served.get(op)  # its step may have no such call
                times = figures([time / 1000, our_time and our_time / 1000], ".2f")
                speed_up = figures([our_time and time / our_time], ".2f")
                rows.append([f"`{record.name}`", f"`{op}`", f"{share:.1%}", times, speed_up])
    if rows:
        yield "### Whole steps"
        yield f"The ops that Surefoot serves in each.\n{run.caption_with()}."
        titles = ["step", "op", "share of stock's step", "ms: stock / deferred", "speed-up"]
        yield table(titles, rows, text_columns=2)


def costliest_calls(run: Run) -> Iterator[str]:
    """Strict mode launches what deferred mode does."""
    for record in run.of("steps"):
        for side in "stock", "deferred":
            if (found := record.sides.get(side)) and found.costliest:
                rows = [
                    [
                        code(call),
                        count,
                        f"{time:.0f}",
                        f"{time / found.estimates[DEFAULT_CARD]:.1%}",
                    ]
                    for call, count, time in found.costliest
                ]
                caption = f"The costliest calls of `{record.name}`, {side}."
                yield f"{caption} Estimated for an {DEFAULT_CARD}."
                yield table(["call", "times", "µs in all", "share"], rows)
