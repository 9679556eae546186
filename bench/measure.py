"""Runs one workload on each side, checks the result, and estimates or times it."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

import surefoot
import surefoot_simulator
from bench.records import Figures, Record
from bench.sides import Side, tally
from bench.stopwatch import Work, time_sides
from bench.workload import Problem, Workload
from surefoot_simulator.cards import CARDS

SUMMING_ERROR = 1e-4  # of summing in float, relative to the largest value
FLOOR = Side("copy")


class WrongError(Exception):
    """A side's figures would not be about the right work."""


@contextmanager
def noting_errors(record: Record, side: Side) -> Iterator[None]:
    """A side that fails has no figures, and stops no other."""
    try:
        yield
    except Exception as error:
        record.sides.pop(side.name, None)
        record.errors[side.name] = f"{type(error).__name__}: {error}".splitlines()[0]


def figures_of(report: surefoot_simulator.Report) -> Figures:
    return Figures(
        counts={name: getattr(report, name) for name in vars(surefoot_simulator.Counts())},
        estimates={card: report.microseconds(card) for card in CARDS},
        kernels=[kernel.name for kernel in report.kernels],
    )


def reference_of(problem: Problem) -> Tensor:
    """Stock's result in float64, on the device of the inputs.

    They are made contiguous, since stock's channels-last gradient of a padded pool is wrong.
    """
    torch.manual_seed(0)
    if problem.is_random:
        return problem.call(*problem.fresh_inputs())
    widened = [
        x.to(
            torch.float64 if x.is_floating_point() else x.dtype,
            memory_format=torch.contiguous_format,
            copy=True,
        )
        for x in problem.inputs
    ]
    return problem.call(*widened)


def agrees(result: Tensor, reference: Tensor) -> bool:
    """Allows one rounding to the result's type, and the error of summing in float."""
    result = result.to(reference.device)
    if result.shape != reference.shape or not result.is_floating_point():
        return result.equal(reference)
    rounding = torch.finfo(result.dtype).eps / 2
    return result.double().allclose(
        reference, rounding, SUMMING_ERROR * reference.abs().max().item()
    )


@functools.cache
def make_fault_slots() -> None:
    """The first checked call of a process does, and no workload should pay for it."""
    with surefoot.guard():
        torch.zeros(1).cuda()[torch.zeros(1, dtype=torch.long).cuda()]


def requested_bytes(which: str) -> int:
    return int(torch.cuda.memory_stats()[f"requested_bytes.all.{which}"])


def _run_once(problem: Problem, side: Side, reference: Tensor) -> tuple[Figures, Work]:
    call = side.wrap(problem.surefoot_call if side.mode and problem.surefoot_call else problem.call)
    if side.is_compiled:  # the first call compiles and tunes
        call(*problem.fresh_inputs())
    inputs = problem.fresh_inputs()
    torch.manual_seed(0)
    torch.cuda.reset_peak_memory_stats()
    with side.active(), tally() as calls, surefoot_simulator.counting() as report:
        result = call(*inputs)
    figures = figures_of(report)
    figures.scratch_bytes = requested_bytes("peak") - requested_bytes("current")

    if bool(calls) != bool(side.mode):
        raise WrongError("no Surefoot op ran" if side.mode else "Surefoot ran on a peer's side")
    if side.mode and not problem.is_mixed:
        if calls["stock"]:
            raise WrongError("Surefoot left the call to stock")
        if theirs := [name for name in figures.kernels if "at::" in name]:
            raise WrongError(f"a stock kernel ran: {theirs[0]}")
    # The peers round after each step of some sums, and have bugs. That is noted by their figures.
    figures.is_inexact = not agrees(result, reference)
    if figures.is_inexact and side.mode:
        raise WrongError("the result differs from stock's in float64")
    return figures, functools.partial(call, *inputs)


def measure(workload: Workload, sides: Sequence[Side], record: Record, samples: int) -> None:
    """A GPU makes its own inputs and references. On the simulator the CPU is much the faster."""
    make_fault_slots()
    problem = workload.problem(record.scale, "cpu" if surefoot_simulator.active() else "cuda")
    record.inputs, record.floor_bytes = problem.description, problem.floor_bytes
    record.allowed_waits = problem.allowed_waits
    reference, works = reference_of(problem), {}
    for side in sides:
        with noting_errors(record, side):
            record.sides[side.name], work = _run_once(problem, side, reference)
            if record.method == "timed":
                works[side] = work
    if works:
        target, source = torch.empty(2, problem.floor_bytes // 2, dtype=torch.uint8, device="cuda")
        record.sides[FLOOR.name], works[FLOOR] = Figures(), lambda: target.copy_(source)
        time_sides(works, record.sides, samples)
