"""The ways of running a call that the benchmark compares."""

import importlib
import importlib.util
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal
from unittest import mock

import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator


def has_liger() -> bool:
    return importlib.util.find_spec("liger_kernel") is not None


def _liger_loss() -> Callable[..., Any]:
    """Liger Kernel's `cross_entropy` takes only a matrix, which it overwrites with its gradient."""
    stocks = F.cross_entropy
    ligers = importlib.import_module("liger_kernel.transformers.functional").liger_cross_entropy
    return lambda x, *args, **kwargs: (ligers if x.dim() == 2 else stocks)(x, *args, **kwargs)


@dataclass(frozen=True)
class Side:
    name: str
    mode: Literal["strict", "deferred"] | None = None
    is_compiled: bool = False
    tuning: tuple[tuple[str, int], ...] = ()
    uses_liger: bool = False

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
            if self.uses_liger:
                stack.enter_context(mock.patch.object(F, "cross_entropy", _liger_loss()))
            yield


STOCK = Side("stock")
DEFERRED = Side("deferred", "deferred")
STRICT = Side("strict", "strict")
COMPILED = Side("compiled", is_compiled=True)
CHECKED = Side("checked", "deferred", is_compiled=True)
LIGER = Side("liger", uses_liger=True)
ONLY_FOR_STEPS = CHECKED, LIGER
SIDES = {side.name: side for side in (STOCK, DEFERRED, STRICT, COMPILED, *ONLY_FOR_STEPS)}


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
