"""The ways of running a call that the benchmark compares."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch

import surefoot
import surefoot_simulator


@dataclass(frozen=True)
class Side:
    name: str
    mode: Literal["strict", "deferred"] | None = None
    is_compiled: bool = False
    tuning: tuple[tuple[str, int], ...] = ()

    def wrap(self, call: Callable[..., Any]) -> Callable[..., Any]:
        if not self.is_compiled:
            return call
        surefoot_simulator.autotune_by_estimate()
        torch.compiler.reset()
        return torch.compile(call, dynamic=False)

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name, value in self.tuning:
                stack.callback(torch.ops.surefoot._set_tuning, name, thresholds()[name])
                torch.ops.surefoot._set_tuning(name, value)
            if self.mode:
                stack.enter_context(surefoot.guard(self.mode))
            yield


STOCK = Side("stock")
DEFERRED = Side("deferred", "deferred")
STRICT = Side("strict", "strict")
COMPILED = Side("compiled", is_compiled=True)
CHECKED = Side("checked", "deferred", is_compiled=True)  # only for whole steps
SIDES = {side.name: side for side in (STOCK, DEFERRED, STRICT, COMPILED, CHECKED)}


def thresholds() -> dict[str, int]:
    """The fields of the planners' `Tuning`."""
    return dict(torch.ops.surefoot._tuning())


def tuned(name: str, value: int) -> Side:
    return Side(f"{name}={value}", "deferred", tuning=((name, value),))


@contextmanager
def tally() -> Iterator[Counter[str]]:
    """How many of the block's calls "surefoot" served, and how many it left to "stock"."""

    def totals() -> Counter[str]:
        return sum(map(Counter, surefoot.stats().values()), Counter[str]())

    before, calls = totals(), Counter[str]()
    yield calls
    calls.update(totals() - before)
