"""Prints the tables for some files of records, and leaves them in a file with a chart beside it."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench.records import Record, read_records
from bench.report import model_error, steps, tables, worst_cases
from bench.report.cards import cards
from bench.report.chart import chart
from bench.report.kernels import kernels
from bench.report.markdown import table
from bench.report.run import Run, runs_in
from surefoot_simulator.cards import DEFAULT_CARD

DOCS = Path(__file__).resolve().parents[2] / "docs"


def key_off(file: Path | None) -> Iterator[str]:
    """From Google Benchmark's JSON, which is an empty file if the filter matched nothing."""
    if file and (text := file.read_text()):
        rows = [
            [f"`{run['name'].split('/')[1]}`", f"{run['direct_ns']:.0f}", f"{run['added_ns']:.0f}"]
            for run in json.loads(text)["benchmarks"]
        ]
        yield "Calls while Surefoot is off. Timed on the host, with the simulator's launches off."
        yield table(["call", "stock's kernel alone, ns", "added by Surefoot, ns"], rows)


def details(run: Run) -> list[str]:
    launched = [] if run.is_timed else kernels(run.records)
    worst = [*tables.sweep(run), *worst_cases.cliffs(run), *worst_cases.faults(run)]
    return [*steps.served_ops(run), *tables.workloads(run), *worst, *launched]


def overview(run: Run) -> list[str]:
    return [*steps.steps(run), *tables.summary(run), *tables.thresholds(run)]


def clock_error(runs: list[Run]) -> Iterator[str]:
    for timed in (run for run in runs if run.is_timed):
        for estimated in (run for run in runs if not run.is_timed):
            if timed.records[0].scale == estimated.records[0].scale:
                yield from model_error.against_clock(timed, estimated)


def refresh(page: str, section: str, blocks: Iterable[str]) -> None:
    start, end = f"<!-- {section} -->\n", f"<!-- end of {section} -->\n"
    before, rest = (DOCS / page).read_text().split(start)
    text = "\n\n".join(blocks) + "\n"
    (DOCS / page).write_text(before + start + text + end + rest.split(end)[1])


def refresh_docs(records: list[Record], on_host: list[str], by_card: list[str]) -> None:
    """Times and estimates have their own sections, so neither replaces the other."""
    runs = [run for run in runs_in(records) if run.card == DEFAULT_CARD]
    timed = [run for run in runs if run.is_timed]
    if any(run.records[0].device == "simulator" for run in timed):
        sys.exit("dev: a rehearsal's figures mean nothing, so they stay out of the docs")
    section, shown = ("timed", timed) if timed else ("estimated", runs)
    (DOCS / f"{section}.svg").write_text(chart(shown[-1]))
    figure = f"![Each workload's time on each side, {section}]({section}.svg)"
    refresh("performance.md", section, [*(b for run in shown for b in overview(run)), figure])
    refresh("figures.md", section, [block for run in shown for block in details(run)])
    if timed:
        refresh("dev/time-model.md", "timed", clock_error(runs))
    else:
        refresh("dev/time-model.md", "published", model_error.against_published(records))
        refresh("performance.md", "host", on_host)
        refresh("performance.md", "cards", by_card)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="+", type=Path)
    parser.add_argument("--key-off", type=Path, help="the output of key_off.cpp")
    parser.add_argument("--cards", type=Path, help="records of the other simulated cards")
    parser.add_argument("--write", type=Path, required=True, help="the Markdown file")
    parser.add_argument("--docs", action="store_true", help="also refresh the docs")
    parser.add_argument("--verbose", action="store_true", help="list the steps' costliest calls")
    options = parser.parse_args()

    records = [record for file in options.records for record in read_records(file)]
    runs, on_host = (
        runs_in(records),
        [*tables.host(records), *tables.hooks(records), *key_off(options.key_off)],
    )
    others = read_records(options.cards) if options.cards else []
    by_card = list(cards([*runs, *runs_in(others)]))
    blocks = [block for run in runs if options.verbose for block in steps.costliest_calls(run)]
    blocks += [block for run in runs for block in details(run)]
    blocks += [*model_error.against_published(records), *clock_error(runs), *on_host]
    blocks += [block for run in runs for block in overview(run)]
    if not (text := "\n\n".join([*blocks, *by_card, *tables.errors([*records, *others])])):
        sys.exit("dev: nothing was measured. Does the filter match any family/workload?")
    print(text)
    options.write.write_text(text + "\n")
    if runs:
        options.write.with_suffix(".svg").write_text(chart(runs[-1]))
    if options.docs:
        refresh_docs(records, on_host, by_card)


if __name__ == "__main__":
    main()
