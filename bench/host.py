"""Work on the host, which is timed on any machine."""

import functools
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from statistics import median

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

import surefoot
import surefoot_simulator
from bench.inputs import data, distinct, uniform
from bench.measure import WrongError, noting_errors
from bench.records import Figures, Record
from bench.sides import DEFERRED, STOCK, STRICT, Side, tally
from bench.workload import Problem, describe
from bench.workloads import kinds

TURNS, SECONDS_IN_A_TURN = 101, 0.001
FRAMES = 40  # about as deep as a layer of a real model runs


def _seconds(call: Callable[[], object], calls: int, frames: int = FRAMES) -> float:
    if frames:
        return _seconds(call, calls, frames - 1)
    return timeit.timeit(call, number=calls, timer=time.process_time) / calls


def time_on_host(make: Callable[[], Problem], on_device: bool, record: Record) -> None:
    """On one thread, as in a loader's worker. Calls on the device launch nothing."""
    torch.manual_seed(0)
    problem = make()
    record.method, record.inputs = "timed on the host", describe(problem.inputs)
    place = problem.fresh_inputs if on_device else lambda: [x.clone() for x in problem.inputs]
    expected = problem.call(*place()).cpu()
    works: dict[Side, Callable[[], torch.Tensor]] = {}
    for side in (STOCK, DEFERRED, STRICT) if on_device else (STOCK, DEFERRED):
        with noting_errors(record, side):
            work = functools.partial(
                (side.mode and problem.surefoot_call) or problem.call, *place()
            )
            with side.active(), tally() as calls:
                if not work().cpu().allclose(expected, atol=1e-5):
                    raise WrongError("the result differs from stock's")
            if on_device and side.mode and not calls["surefoot"] and not problem.is_mixed:
                raise WrongError("no Surefoot op ran")
            works[side] = work

    threads, times = torch.get_num_threads(), {side: list[float]() for side in works}
    torch.set_num_threads(1)
    with surefoot_simulator.launches_off() if on_device else nullcontext():
        in_a_turn = 1 + int(SECONDS_IN_A_TURN / _seconds(works[STOCK], 5))
        for _ in range(TURNS):
            for side in works:
                with side.active():
                    times[side].append(_seconds(works[side], in_a_turn))
    torch.set_num_threads(threads)
    for side, turns in times.items():
        # The ratio is taken within each turn, so that a busy spell falls on both of its sides.
        ratio = median(ours / theirs for ours, theirs in zip(turns, times[STOCK], strict=True))
        record.sides[side.name] = Figures(wall_microseconds=1e6 * ratio * median(times[STOCK]))


def _padded(sequence: Callable[[int], torch.Tensor]) -> Problem:
    return Problem(
        lambda *parts: pad_sequence(list(parts), True, -1),
        [sequence(50 + length) for length in uniform(350, 64).tolist()],
        0,
        lambda *parts: surefoot.pad_stack(list(parts), -1)[0],
    )


def _read(count: int, *row: int) -> Problem:
    return kinds.rows_read(lambda x, ids: x[ids], data(count, *row), uniform(count, count))


def _write(count: int, *row: int) -> Problem:
    return kinds.rows_written(data(count, *row), distinct(count, count), data(count, *row))


_ON_DEVICE: dict[str, Callable[[], Problem]] = {
    "index": lambda: _read(57, 4),
    "cat": lambda: kinds.joined(torch.cat, [data(1, 8, 15, 64), data(1, 8, 1, 64)], 2),
    "avg_pool2d": lambda: kinds.pooled(F.avg_pool2d, data(1, 16, 8, 8), 2),
    "contiguous": lambda: Problem(torch.Tensor.contiguous, [data(1, 8, 15, 64).transpose(1, 2)], 0),
    "clone": lambda: Problem(torch.clone, [data(1, 8, 15, 64)], 0, is_mixed=True),  # stock's memcpy
}
_ON_CPU: dict[str, Callable[[], Problem]] = {
    "pad_features": lambda: _padded(lambda length: data(length, 80)),
    "pad_tokens": lambda: _padded(lambda length: uniform(50000, length)),
    "index_elements": lambda: _read(10_000),
    "index_rows": lambda: _read(10_000, 16),
    "embedding": lambda: kinds.lookup(data(10_000, 16), uniform(10_000, 10_000)),
    "index_select": lambda: kinds.rows_read(
        lambda x, ids: x.index_select(0, ids), data(10_000), uniform(10_000, 100_000)
    ),
    "gather": lambda: Problem(
        lambda x, ids: x.gather(1, ids), [data(100, 1000), uniform(1000, 100, 1000)], 0
    ),
    "index_put": lambda: _write(100_000),
    "index_add": lambda: kinds.rows_summed(
        kinds.index_add, data(1000), uniform(1000, 100_000), data(100_000)
    ),
    "scatter": lambda: Problem(
        lambda x, ids, new: x.scatter_(1, ids, new),
        [data(100, 1000), uniform(1000, 100, 1000), data(100, 1000)],
        0,
    ),
}


def host_jobs() -> Iterator[tuple[str, str, Callable[[Record], None]]]:
    if surefoot_simulator.active():  # a GPU cannot switch its launches off
        for name, make in _ON_DEVICE.items():
            yield "dispatch", name, functools.partial(time_on_host, make, True)
    for name, make in _ON_CPU.items():
        yield "host", name, functools.partial(time_on_host, make, False)
