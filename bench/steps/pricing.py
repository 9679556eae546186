"""The price of a call that Surefoot serves, on one side.

The whole call runs with the simulator's launches off, which gives its kernels, grids, waits and
memory. Two smaller calls that launch the same kernels run in full, and give the counts.
"""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

import torch

import surefoot_simulator
from bench.measure import requested_bytes
from bench.sides import DEFERRED, STRICT, Side
from bench.steps import growth
from bench.steps.arguments import arguments_for
from bench.steps.calls import LOSS, Call, Operand
from bench.steps.cutting import cut
from surefoot_simulator import Kernel

CUT_BYTES = 8 << 20  # of a call's tensors
MOST_CUT_BYTES = 160 << 20  # if no smaller call launches the kernels of the whole one


@dataclass
class Pass:
    """A call has one, and the loss has a forward and a backward one."""

    kernels: list[Kernel] = field(default_factory=list)
    waits: int = 0
    peak_bytes: int = 0  # over what was held before it
    kept_bytes: int = 0
    gradient: Operand | None = None  # from the loss's backward pass


@dataclass(frozen=True)
class Price:
    microseconds: float
    whole: Pass
    is_rough: bool  # the counts are those of other kernels than the whole call's


@contextmanager
def observed(passes: list[Pass]) -> Iterator[None]:
    torch.cuda.reset_peak_memory_stats()
    before = requested_bytes("current")
    with surefoot_simulator.counting() as report:
        yield
    peak, kept = (requested_bytes(which) - before for which in ("peak", "current"))
    passes.append(Pass(report.kernels, report.host_waits, peak, kept))


@functools.cache
def run(call: Call, side: Side, *, is_dry: bool) -> list[Pass]:
    arguments, passes = arguments_for(call, has_values=not is_dry), list[Pass]()
    with surefoot_simulator.launches_off() if is_dry else nullcontext(), side.active():
        with observed(passes), torch.autocast("cuda", torch.bfloat16, enabled=call.autocasts):
            result = call.op(**arguments)
        if call.op is LOSS:
            with observed(passes):
                (gradient,) = torch.autograd.grad(result, arguments["self"])
            passes[-1].gradient = Operand.of(gradient)
    return passes


def gradient_of(loss: Call, side: Side) -> Operand | None:
    return run(loss, side, is_dry=True)[-1].gradient


def plan_of(call: Call, side: Side) -> set[tuple[str, int]]:
    """The kernels that it launches, each with the size of its blocks."""
    kernels = (kernel for each in run(call, side, is_dry=True) for kernel in each.kernels)
    return {(kernel.name, kernel.profile.threads) for kernel in kernels}


@functools.cache
def _is_registered(op: str) -> bool:
    return bool(re.search(r"registered at \S*registration/\w+\.cpp", torch._C._dispatch_dump(op)))


def is_served(call: Call) -> bool:
    """Whether the library has a kernel for the op, and launches one of its own for this call."""
    return _is_registered(call.op.name()) and any(
        "surefoot::" in name for name, _ in plan_of(call, DEFERRED)
    )


def work_of(call: Call) -> int:
    """A measure that the counts grow in step with."""
    return max(1, *(x.numel for x in call.operands))


def bytes_of(call: Call) -> int:
    return sum(x.nbytes for x in (*call.operands, *call.results))


def choose_factor(call: Call, side: Side) -> int:
    """The smallest cut that is worth counting, or a larger one if only that has the same plan."""
    first = 1
    while bytes_of(cut(call, first)) > max(CUT_BYTES, bytes_of(cut(call, 2 * first))):
        first *= 2
    factor = first
    while factor >= 1 and bytes_of(cut(call, factor)) <= MOST_CUT_BYTES:
        if plan_of(cut(call, factor), side) == plan_of(call, side):
            return factor
        factor //= 2
    return first


@functools.cache
def prices(call: Call, side: Side) -> list[Price]:
    """One for each pass."""
    wholes = run(call, side, is_dry=True)
    if side is STRICT and plan_of(call, side) == plan_of(call, DEFERRED):
        side = DEFERRED  # whose counts are the same
    factor = choose_factor(call, side)
    larger, smaller = cut(call, factor), cut(call, 2 * factor)
    plan = plan_of(larger, side)
    counted = run(larger, side, is_dry=False)
    size, larger_size, smaller_size = map(work_of, (call, larger, smaller))
    if size > larger_size > smaller_size and plan_of(smaller, side) == plan:
        starts = run(smaller, side, is_dry=False)
    else:  # the counts grow in proportion
        starts, smaller_size = [Pass()] * len(wholes), 0
    sizes, is_rough = (smaller_size, larger_size, size), plan != plan_of(call, side)
    return [
        Price(
            growth.microseconds(start.kernels, end.kernels, whole.kernels, sizes), whole, is_rough
        )
        for start, end, whole in zip(starts, counted, wholes, strict=True)
    ]
