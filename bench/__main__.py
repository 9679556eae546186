"""Compares Surefoot with stock and torch.compile. A GPU is timed, and the simulator estimates."""

import argparse
import functools
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import surefoot_simulator
from bench import sides
from bench.cliffs import cliff_jobs
from bench.faults import fault_jobs
from bench.host import host_jobs
from bench.loaders import loader_jobs
from bench.marks import mark_jobs
from bench.measure import measure
from bench.published import POINTS, Point
from bench.records import Figures, Record, read_records
from bench.steps.jobs import FULL_SCALE, measure_step
from bench.steps.models import MODELS
from bench.workloads import WORKLOADS
from surefoot_simulator.cards import DEFAULT_CARD, simulated_card

EPILOG = """--docs runs everything and refreshes the docs. --from DIR reports on what `./dev gpu`
left in DIR, with the time model's error. --cards also estimates the named workloads on each of the
other simulated cards, as --docs does. -v also lists each step's costliest calls."""

Job = tuple[str, str, Callable[[Record], None]]  # a family, a name, and what fills in its record


def positive(text: str) -> int:
    if int(text) <= 0:
        raise ValueError(text)
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text.strip(), re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def side_list(text: str) -> list[sides.Side]:
    names = text.lower().replace(",", " ").split()
    if not names or not set(names) <= set(sides.SIDES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of: {', '.join(sides.SIDES)}")
    return [sides.SIDES[name] for name in names]


def tuned_sides(text: str) -> list[sides.Side]:
    thresholds = sides.thresholds()
    name, _, value = "".join(text.lower().split()).partition("=")
    if name not in {"all", *thresholds}:
        raise argparse.ArgumentTypeError(f"{name!r} is none of: all, {', '.join(thresholds)}")
    names = thresholds if name == "all" else [name]
    if value:
        return [sides.tuned(name, int(value)) for name in names]
    return [sides.tuned(n, v) for n in names for v in (thresholds[n] // 4 or 1, thresholds[n] * 4)]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=EPILOG)
    add = parser.add_argument
    add("filters", nargs="*", type=pattern, help="regular expressions for family/workload")
    add("--scale", type=positive, help="multiplies the sizes: 32 when timing, and otherwise 1")
    add("--samples", type=positive, default=31, help="how many times make a median")
    add("--named", action="store_true", help="only the named workloads, without their variants")
    add("--timed", action="store_true", help="rehearse the timing code on the simulator")
    add("--sides", type=side_list, default=list(sides.SIDES.values()), help=", ".join(sides.SIDES))
    add(
        "--tune",
        type=tuned_sides,
        action="extend",
        default=[],
        metavar="FIELD[=N]",
        help="also run with a threshold at N, or at a quarter and four times; FIELD may be `all`",
    )
    add(
        "--keep",
        action="store_true",
        help="keep the earlier runs' figures; with no filter, run only what has none",
    )
    add("--records", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.timed |= not surefoot_simulator.active()
    options.scale = options.scale or (FULL_SCALE if options.timed else 1)
    return options


def replay(point: Point, record: Record) -> None:
    record.sides["stock"] = Figures(estimates={point.card: point.estimate()})


def jobs(options: argparse.Namespace) -> Iterator[Job]:
    """In order of worth, for a run that is cut off."""
    chosen = [*options.sides, *options.tune]
    named = [side for side in chosen if side not in sides.ONLY_FOR_STEPS]
    swept = [side for side in named if side not in (sides.STRICT, sides.COMPILED)]
    # The census and the published times are for the default card.
    only_calls = options.named or simulated_card().name != DEFAULT_CARD
    for name in [] if only_calls else MODELS:
        yield "steps", name, functools.partial(measure_step, name, chosen, samples=options.samples)
    for workload in sorted(WORKLOADS, key=lambda workload: workload.variant > 0):
        if workload.variant and options.named:
            break
        run = functools.partial(measure, workload, swept if workload.variant else named)
        yield workload.family, workload.title, functools.partial(run, samples=options.samples)
    if only_calls:
        return
    for point in [] if options.timed else POINTS:
        yield "published", point.name, functools.partial(replay, point)
    if not options.timed:
        yield from cliff_jobs()
        yield from fault_jobs()
    yield from host_jobs()
    yield from mark_jobs()
    yield from loader_jobs()


def has_failed(record: Record) -> bool:
    """A peer's failure is not ours, and nor is a step that is too large for the card."""
    return any(
        side not in (sides.COMPILED.name, sides.LIGER.name) and "OutOfMemory" not in message
        for side, message in record.errors.items()
    )


def main() -> None:
    options = parse()
    method = "timed" if options.timed else "estimated"
    device = "simulator" if surefoot_simulator.active() else torch.cuda.get_device_name()
    card = simulated_card().name
    kept = read_records(options.records) if options.keep and not options.filters else []
    done = {
        (record.family, record.name)
        for record in kept
        if record.card == card and not has_failed(record)
    }
    status = 0
    for family, name, run in jobs(options):
        title = f"{family}/{name}"
        if (family, name) in done or not all(each.search(title) for each in options.filters):
            continue
        record = Record(family, name, options.scale, method, device, torch.__version__, card=card)
        run(record)
        record.append_to(options.records)
        print(title, *(f"\n  {side}: {text}" for side, text in record.errors.items()), flush=True)
        status |= has_failed(record)
    sys.exit(status)


if __name__ == "__main__":
    main()
