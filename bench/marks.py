"""What strict mode's marks add to a call, on the host. It launches nothing."""

import functools
import time
import timeit
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch
from torch import Tensor

import surefoot
import surefoot_simulator
from bench.records import Figures, Record
from surefoot._hooks.table import HOOKS, When

TURNS, CALLS_IN_A_TURN = 201, 200


class _Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        return x + y


def _custom_op() -> Callable[[Tensor, Tensor], object]:
    @torch.library.custom_op("bench::shift", mutates_args=())
    def shift(x: Tensor, y: Tensor) -> Tensor:
        return x + y

    return shift


_CALLS: dict[str, tuple[str, Callable[[], Callable[[Tensor, Tensor], object]]]] = {
    "aten": ("`x + y`, which is one launch and has no marks", lambda: torch.add),
    "function": ("The same in an `autograd.Function`", lambda: _Shift.apply),
    "custom_op": ("The same in a custom op", _custom_op),
}


def time_marks(name: str, record: Record) -> None:
    """Stock's side has the hooks taken out."""
    record.inputs, make = _CALLS[name]
    record.method = "timed on the host"
    call = functools.partial(make(), torch.ones(8).cuda(), torch.ones(8).cuda())
    hooks = [hook for hook in HOOKS if hook.when is When.STRICT and hook.applies]

    def seconds() -> float:
        return timeit.timeit(call, number=CALLS_IN_A_TURN, timer=time.process_time)

    stock, ratios = [], []
    with surefoot_simulator.launches_off():
        for _ in range(TURNS):
            for hook in hooks:
                hook.uninstall()
            stock.append(seconds())
            for hook in hooks:
                hook.install()
            with surefoot.guard():
                ratios.append(seconds() / stock[-1])
    microseconds = 1e6 * median(stock) / CALLS_IN_A_TURN
    record.sides["stock"] = Figures(wall_microseconds=microseconds)
    record.sides["strict"] = Figures(wall_microseconds=microseconds * median(ratios))


def mark_jobs() -> Iterator[tuple[str, str, Callable[[Record], None]]]:
    if surefoot_simulator.active():  # a GPU cannot switch its launches off
        for name in _CALLS:
            yield "marks", name, functools.partial(time_marks, name)
