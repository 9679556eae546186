"""Looks for sizes at which a planner's change of mind makes the estimate jump.

A line is one kind of call with one size left free. Its estimate is taken at each doubling of that
size, and every interval that could hide a jump is halved until its ends are neighbours.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import bfloat16, channels_last, float32

import surefoot
import surefoot_simulator
from bench.inputs import data, uniform
from bench.measure import figures_of, make_fault_slots
from bench.records import Figures, Record
from bench.shape import Shape
from bench.workload import Problem
from bench.workloads import kinds, sizes
from bench.workloads.losses import loss_step
from surefoot_simulator.cards import DEFAULT_CARD

NOTABLE_STEP = 1.3
MOST_ELEMENTS = 1 << 21


@dataclass(frozen=True)
class Line:
    make: Callable[[int], Problem]
    first: int
    last: int
    unit: int = 1  # sizes are its multiples, so that their alignment stays the same


def list_lines() -> Iterator[tuple[str, Line]]:
    s = Shape("", 1)
    calls: dict[str, Callable[[int, int], Problem]] = {
        "read": lambda *both: sizes.read(*both, s),
        "write": lambda *both: sizes.write(*both, s),
        "add": lambda *both: sizes.add(*both, float32, s),
        "add_bfloat16": lambda *both: sizes.add(*both, bfloat16, s),
        "add_in_order": lambda *both: sizes.add_in_order(*both, s),
        "amax": lambda *both: sizes.reduce("amax", both, s),
        "mean": lambda *both: sizes.reduce("mean", both, s),
        "add_along_last": lambda *both: sizes.add_along_last(*both, s),
        "embedding_gradient": lambda count, width: kinds.lookup_gradient(
            data(count, width), uniform(1000, count), 1000
        ),
        "bags": bags,
        "segment_mean": segment_means,
        "loss": lambda rows, width: loss_step(data(rows, width), uniform(width, rows)),
        "cat": lambda rows, width: kinds.joined(torch.cat, list(data(3, rows, width)), 1),
        "transpose": lambda *both: kinds.pooled(lambda x: x.T.contiguous(), data(*both)),
    }
    for name, make in calls.items():
        for width in 4, 64:
            by_rows = functools.partial(lambda m, w, rows: m(rows, w), make, width)
            yield f"{name}_rows_of_{width}", Line(by_rows, 64, MOST_ELEMENTS // width, 8)
        for rows in 32, 6000:
            by_width = functools.partial(make, rows)
            yield f"{name}_width_of_{rows}", Line(by_width, 16, MOST_ELEMENTS // rows, 4)


def bags(count: int, width: int) -> Problem:
    inputs = uniform(1000, 8, count // 8), data(1000, width)
    return Problem(lambda ids, table: F.embedding_bag(ids, table), inputs, 0)


def segment_means(count: int, width: int) -> Problem:
    inputs = data(count, width), uniform(8, count)
    return Problem(lambda x, ids: surefoot.segment_mean(x, ids, 8), inputs, 0)


def image_lines() -> Iterator[tuple[str, Line]]:
    ops: dict[str, Callable[[torch.Tensor, int], torch.Tensor]] = {
        "avg_pool": F.avg_pool2d,
        "avg_pool_same": lambda x, size: F.avg_pool2d(x, size, 1, size // 2),
        "max_pool": F.max_pool2d,
        "bilinear": lambda x, size: F.interpolate(x, 16 * size, mode="bilinear"),
        "replicate": lambda x, size: F.pad(x, [size] * 4, "replicate"),
    }

    def make(op: str, layout: torch.memory_format, channels: int, side: int, size: int) -> Problem:
        return kinds.stepped(
            lambda x: ops[op](x, size), data(1, channels, side, side, layout=layout)
        )

    layouts = {"": torch.contiguous_format, "_channels_last": channels_last}
    for op, (suffix, layout) in itertools.product(ops, layouts.items()):
        image = functools.partial(make, op, layout)
        yield f"{op}{suffix}_channels", Line(functools.partial(image, side=64, size=3), 8, 256, 4)
        yield f"{op}{suffix}_side", Line(functools.partial(image, 16, size=3), 16, 256)
        yield f"{op}{suffix}_window", Line(functools.partial(image, 32, 96), 4, 16)


def _ratio(a: Figures, b: Figures) -> float:
    low, high = sorted(each.estimates[DEFAULT_CARD] for each in (a, b))
    return high / low


def find_largest_step(line: Line, record: Record) -> None:
    @functools.cache
    def at(units: int) -> Figures:
        torch.manual_seed(0)
        problem = line.make(units * line.unit)
        inputs = problem.fresh_inputs()
        with surefoot.guard("deferred"), surefoot_simulator.counting() as report:
            problem.call(*inputs)
        return figures_of(report)

    def steps_within(low: int, high: int) -> Iterator[int]:
        """Each is the size below one. Work that grows with the size may hide a step downwards."""
        if at(low).kernels == at(high).kernels and _ratio(at(low), at(high)) < NOTABLE_STEP:
            return
        if high == low + 1:
            yield low
        else:
            yield from steps_within(low, (low + high) // 2)
            yield from steps_within((low + high) // 2, high)

    make_fault_slots()
    rungs = [line.first // line.unit]
    while 2 * rungs[-1] * line.unit <= line.last:
        rungs.append(2 * rungs[-1])
    steps = [step for ends in itertools.pairwise(rungs) for step in steps_within(*ends)]
    if steps:
        below = max(steps, key=lambda units: _ratio(at(units), at(units + 1)))
        record.inputs = f"{below * line.unit:,} to {(below + 1) * line.unit:,}"
        record.sides = {"below": at(below), "above": at(below + 1)}


def cliff_jobs() -> Iterator[tuple[str, str, Callable[[Record], None]]]:
    for name, line in itertools.chain(list_lines(), image_lines()):
        yield "cliffs", name, functools.partial(find_largest_step, line)
