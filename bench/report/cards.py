"""The named workloads on each simulated card, whose limits the planners and stock both saw."""

from collections.abc import Iterator

from bench.report.markdown import figures, table
from bench.report.run import SETS, Run, mean
from surefoot_simulator.cards import PROFILES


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
    losers = [[run.card, ", ".join(run.losers()) or "None"] for run in shown]
    yield table(["card", "behind"], losers, text_columns=2)
