"""The counters and the modes: the same entry points that control.h calls."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Counts:
    """A sector is 32 aligned bytes of global memory. docs/simulator.md defines each figure."""

    launches: int = 0
    host_waits: int = 0
    instructions: int = 0
    dram_sectors: int = 0
    load_sectors: int = 0
    store_sectors: int = 0
    bank_conflicts: int = 0
    cost: float = 0.0


@dataclass(kw_only=True)
class Kernel(Counts):
    """One launch. Its name is demangled, or is "memcpy" or "memset"."""

    name: str


@dataclass(kw_only=True)
class Report(Counts):
    """The totals of a `counting` block, and its launches in the order in which they ran."""

    kernels: list[Kernel] = field(default_factory=list)


class _RawCounts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_double if isinstance(zero, float) else ctypes.c_uint64)
        for name, zero in vars(Counts()).items()
    ]

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(Counts())}


_process = ctypes.CDLL(None)
_open_reports = 0


def active() -> bool:
    """Whether this process runs on the simulator."""
    return hasattr(_process, "surefoot_simulator_counts")


def _call(name: str, result: Any, *arguments: object) -> Any:
    if not active():
        return None
    function = getattr(_process, f"surefoot_simulator_{name}")
    function.restype = result
    return function(*arguments)


def _totals() -> dict[str, Any]:
    raw = _RawCounts()
    _call("counts", None, ctypes.byref(raw))
    return raw.as_dict()


def _kernel(position: int) -> Kernel:
    raw = _RawCounts()
    name = _call("kernel", ctypes.c_char_p, ctypes.c_size_t(position), ctypes.byref(raw))
    return Kernel(name=name.decode(), **raw.as_dict())


@contextmanager
def counting() -> Iterator[Report]:
    """Counts the work of every thread. The report is filled in when the block ends."""
    global _open_reports
    if _open_reports == 0:
        _call("reset_counts", None)
    _open_reports += 1
    before = _totals()
    report = Report()
    try:
        yield report
    finally:
        after = _totals()
        for name, total in after.items():
            setattr(report, name, total - before[name])
        report.kernels = [_kernel(i) for i in range(before["launches"], after["launches"])]
        _open_reports -= 1
        if _open_reports == 0:
            _call("stop_counting", None)


@contextmanager
def _setting(name: str, kind: Any, value: object) -> Iterator[None]:
    previous = _call(name, kind, kind(value))
    try:
        yield
    finally:
        _call(name, kind, kind(previous or 0))


@contextmanager
def lazy() -> Iterator[None]:
    """Queues work on its stream until something waits for it, or the block ends."""
    with _setting("set_lazy", ctypes.c_bool, True):
        yield


@contextmanager
def shuffled(seed: int) -> Iterator[None]:
    """Interleaves blocks and warps in an order drawn from `seed`. Zero runs them in order."""
    with _setting("set_shuffle", ctypes.c_uint64, seed):
        yield


@contextmanager
def launches_off() -> Iterator[None]:
    """Kernel launches return at once and do nothing, so that host code can be timed."""
    with _setting("set_launches_run", ctypes.c_bool, False):
        yield
