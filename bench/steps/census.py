"""Estimates a step on each side, as the sum of the prices of its calls."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch

from bench.measure import make_fault_slots, noting_errors
from bench.records import Figures, Record
from bench.sides import DEFERRED, STOCK, STRICT, Side
from bench.steps import roofline
from bench.steps.calls import LOSS
from bench.steps.pricing import Price, gradient_of, is_served, prices
from bench.steps.recording import Event, record_step
from bench.steps.step import Model

CARD = "H100"


def price_of(event: Event, side: Side) -> Price:
    return prices(event.call, side)[-1 if event.is_backward else 0]


def added_waits(served: Sequence[Event], side: Side, trains: bool) -> int:
    """Beyond stock's. A checked call is one after which strict mode waits, and deferred does not.

    Within a backward pass both modes defer, and wait once after it. Deferred mode also waits before
    it, for the checks of the forward pass.
    """

    def waits(event: Event, side: Side) -> int:
        if event.call.op is LOSS and event.is_backward and side is DEFERRED:
            return 0  # it ran as a whole backward pass, and so had the wait before one
        return price_of(event, side).whole.waits

    checked = {e.is_backward for e in served if waits(e, STRICT) > waits(e, DEFERRED)}
    own = sum(waits(e, DEFERRED if e.is_backward else side) - waits(e, STOCK) for e in served)
    return own + (True in checked) + (False in checked and trains and side is DEFERRED)


def figures_on(side: Side, events: Sequence[Event]) -> Figures:
    figures, saved_bytes = Figures(), 0
    times, counts = Counter[str](), Counter[str]()
    served = [event for event in events if event.call.op is LOSS or is_served(event.call)]
    for event in events:
        call, new_bytes = event.call, event.new_bytes
        held_bytes = event.held_bytes + saved_bytes
        if call.op is LOSS or is_served(call):
            price = price_of(event, side)
            microseconds, new_bytes = price.microseconds, price.whole.peak_bytes
            if call.op is LOSS:
                saved_bytes += (-1 if event.is_backward else 1) * prices(call, side)[
                    0
                ].whole.kept_bytes
            title = f"{call}{' (rough)' * price.is_rough}"
            figures.served[call.name] = figures.served.get(call.name, 0) + microseconds
        else:
            microseconds, title = roofline.microseconds(call), f"{call} (not served)"
        figures.peak_bytes = max(figures.peak_bytes, held_bytes + new_bytes)
        times[title] += microseconds  # type: ignore[assignment]
        counts[title] += 1
    trains = any(event.is_backward for event in events)
    figures.estimates[CARD] = times.total()
    figures.counts["host_waits"] = added_waits(served, side, trains) if side.mode else 0
    figures.costliest = [(title, counts[title], time) for title, time in times.most_common(40)]
    return figures


def events_on(side: Side, build: Callable[[], Model], stocks: list[Event]) -> list[Event]:
    """A side that lays out the loss's gradient in another way makes other calls after it."""
    gradients = {e.call: gradient_of(e.call, side) for e in stocks if e.call.op is LOSS}
    if all(call.results == (gradient,) for call, gradient in gradients.items()):
        return stocks
    return record_step(build, gradients)


def take_census(build: Callable[[], Model], sides: Sequence[Side], record: Record) -> None:
    """Only stock and the two modes have one: nothing here knows what a compiler would fuse."""
    make_fault_slots()
    stocks = []
    with noting_errors(record, STOCK):
        stocks = record_step(build)
    for side in (STOCK, DEFERRED, STRICT) if stocks else ():
        if side is STOCK or side in sides:
            with noting_errors(record, side):
                events = events_on(side, build, stocks)
                launching = [e for e in events if not roofline.launches_nothing(e.call)]
                record.sides[side.name] = figures_on(side, launching)
    torch.cuda.empty_cache()
