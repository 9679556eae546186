"""Runs one call on both sides, and leaves the program's tensors as they were.

The library raises none of the program's pending faults under a frame of this file.
"""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from ..._library import SETTINGS, core, ops
from ..._runtime.faults import BoundsError
from ..stopwatch import Stopwatch, Work, simulator, wall_seconds
from .call import Call, span_of, tensors_in
from .clock import SIMULATED_CARD, ProgramClock
from .records import Agreement
from .verdict import judge

TURNS = 7


class Compared(NamedTuple):
    agreement: Agreement
    evidence: str
    stock_microseconds: float
    surefoot_microseconds: float


class NotCompared(NamedTuple):
    reason: str  # empty if the call is not Surefoot's, or only through the ops that it calls
    is_lasting: bool = True  # whether that holds for the signature, and not only for these values


def method() -> tuple[str, str]:
    """Where the times come from, and for which card."""
    if simulator():
        return "estimated", SIMULATED_CARD
    return "timed", torch.cuda.get_device_name()


def _run(mode: str, call: Call) -> list[Tensor]:
    outer = core.surefoot_swap_thread_setting(SETTINGS[mode])
    try:
        return call.run()
    finally:
        core.surefoot_swap_thread_setting(outer)


def _estimate(work: Work) -> float:
    stream = torch.cuda.current_stream()
    stream.synchronize()
    with simulator().counting() as report:
        work()
        stream.synchronize()
    return float(report.microseconds(SIMULATED_CARD))


def _time(works: list[Work]) -> list[float]:
    """By turns, so that a drift of the clock falls on both sides."""
    stopwatch, sides = Stopwatch(), [(work, wall_seconds(work)) for work in works]
    turns = [[stopwatch.device_seconds(*side) for side in sides] for _ in range(TURNS)]
    return [1e6 * median(times) for times in zip(*turns, strict=True)]


def _microseconds(call: Call) -> list[float]:
    works: list[Work] = [partial(_run, mode, call.on_copies()) for mode in ("off", "deferred")]
    return _time(works) if method()[0] == "timed" else list(map(_estimate, works))


def _bytes_in(tensors: list[Tensor]) -> int:
    return sum(max(span_of(tensor), tensor.numel()) * tensor.itemsize for tensor in tensors)


@contextmanager
def _waits_allowed() -> Iterator[None]:
    if outer := torch.cuda.get_sync_debug_mode():
        torch.cuda.set_sync_debug_mode(0)
    try:
        yield
    finally:
        if outer:
            torch.cuda.set_sync_debug_mode(outer)


def _first_line(error: Exception) -> str:
    return textwrap.shorten(f"{type(error).__name__}: {error}".splitlines()[0], 120)


def _would_kill_stock(call: Call) -> bool:
    """Surefoot counts these ops' negative indices from the end, and stock's kernels do not."""
    is_flat = call.name == "aten::take_along_dim" and call.arguments["dim"] is None
    is_unwrapped = is_flat or call.name.startswith("aten::embedding_renorm")
    return is_unwrapped and bool(call.arguments["indices"].cpu().lt(0).any())


def _compare(call: Call, max_mib: float) -> Compared | NotCompared:
    too_large = NotCompared(f"more than --max-mib {max_mib:g}")
    operands = list(tensors_in(list(call.arguments.values())))
    is_too_large = _bytes_in(operands) > max_mib * 2**20
    if is_too_large and call.written():  # any other is run once, to see whether it is ours at all
        return too_large
    # Stock takes a subscript or a single value from the CPU, and nothing else.
    plain = [value for value in call.arguments.values() if isinstance(value, Tensor)]
    placed = [each for each in plain if each.dim()] + [each for each in operands if each.is_cuda]
    if len({tensor.device for tensor in placed}) > 1:
        return NotCompared("its tensors are on several devices")

    try:  # Surefoot goes first, and waits for its check, so that no bad index reaches stock.
        ours = _run("strict", call.on_copies())
    except torch.cuda.OutOfMemoryError:
        raise
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        cause = "a bad index" if isinstance(error, BoundsError) else "an error"
        return NotCompared(f"{cause} in the call", is_lasting=False)
    if (server := ops._server_of_trial()) != "surefoot":
        return NotCompared("left to stock" if server else "")
    if is_too_large or _bytes_in(ours) > max_mib * 2**20:
        return too_large
    if _would_kill_stock(call):
        return NotCompared("stock cannot take its negative index", is_lasting=False)
    ours = [result.cpu() for result in ours]
    try:
        stock = [result.cpu() for result in _run("off", call.on_copies())]
    except torch.cuda.OutOfMemoryError:
        raise
    except RuntimeError as error:
        return NotCompared(f"stock refuses it with {_first_line(error)}")
    return Compared(*judge(call, ours, stock), *_microseconds(call))


def try_out(call: Call, max_mib: float, clock: ProgramClock) -> Compared | NotCompared:
    try:
        with _waits_allowed(), clock.stopped():
            return _compare(call, max_mib)
    except Exception as error:  # such as a lack of memory, which must not end the program
        return NotCompared(f"the comparison failed with {_first_line(error)}")
