"""The named workloads on each simulated card, whose limits the planners and stock both saw."""

from collections.abc import Iterator

from bench.report.markdown import figures, table
from bench.report.run import SETS, Run, mean
from surefoot_simulator.cards import PROFILES


def behind(run: Run) -> list[str]:
    slower = run.losers(by_waits=False)
    waiting = [loser for loser in run.losers() if loser not in slower]
    return [run.card, *(", ".join(losers) or "None" for losers in (slower, waiting))]


def cards(runs: list[Run]) -> Iterator[str]:
    by_card = {run.card: run for run in runs if not run.is_timed}
    shown = [by_card[card] for card in PROFILES if card in by_card]
    if len(shown) < 2:
        return
    rows = [
        [name, *(figures([mean(map(run.speed_up, run.of(*families)))], ".2f") for run in shown)]
        for name, families in SETS.items()
        if any(run.of(*families) for run in shown)
    ]
    first = shown[0].records[0]
    yield (
        "Speed-ups over stock on each card, as geometric means.\nEstimated from the simulator's "
        f"counts under that card's limits, not timed (scale {first.scale}, torch {first.torch})."
    )
    yield table(["calls", *(run.card for run in shown)], rows)
    yield "The named workloads that are behind stock, with Surefoot's speed over its."
    titles = ["card", "slower", "not slower, but waits more often"]
    yield table(titles, map(behind, shown), text_columns=3)
