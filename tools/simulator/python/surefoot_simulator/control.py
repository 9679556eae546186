"""The counters and the modes: the same entry points that control.h calls."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from surefoot_simulator.counts import Counts, Kernel, Profile, Report

_FASTEST_CLOCK_HERTZ = 3e9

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


def _mirror(record: object) -> type[ctypes.Structure]:
    """The structure in control.h that has the same fields as this dataclass."""
    fields = [
        (name, ctypes.c_double if isinstance(zero, float) else ctypes.c_uint64)
        for name, zero in vars(record).items()
    ]
    return type("Mirror", (ctypes.Structure,), {"_fields_": fields})


_RawCounts, _RawProfile = _mirror(Counts()), _mirror(Profile())


def _fields(raw: ctypes.Structure) -> dict[str, Any]:
    return {name: getattr(raw, name) for name, *_ in raw._fields_}


def _totals() -> dict[str, Any]:
    counts = _RawCounts()
    _call("counts", None, ctypes.byref(counts))
    return _fields(counts)


def _kernel(position: int) -> Kernel:
    counts, profile = _RawCounts(), _RawProfile()
    name = _call("kernel", ctypes.c_char_p, ctypes.c_size_t(position), ctypes.byref(counts))
    _call("profile", None, ctypes.c_size_t(position), ctypes.byref(profile))
    return Kernel(name=name.decode(), profile=Profile(**_fields(profile)), **_fields(counts))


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
def uncounted() -> Iterator[None]:
    """Leaves the block's work out of the reports that are open."""
    with _setting("set_counting", ctypes.c_bool, False) if _open_reports else nullcontext():
        yield


def count_as_copy(name: str, read_bytes: int, written_bytes: int) -> None:
    """Adds a launch that does not run on the simulator to the reports that are open."""
    if _open_reports:
        sizes = map(ctypes.c_size_t, (read_bytes, written_bytes))
        _call("add_launch", None, name.encode(), *sizes)


@contextmanager
def lazy(gpu_seconds: float = 0.2) -> Iterator[None]:
    """Queues work on its stream until something waits for it, or the block ends.

    On a GPU, the current stream starts the block asleep for at least `gpu_seconds`.
    """
    if active():
        with _setting("set_lazy", ctypes.c_bool, True):
            yield
        return
    torch.cuda.init()
    torch._C._cuda_synchronize()
    torch.cuda._sleep(int(gpu_seconds * _FASTEST_CLOCK_HERTZ))
    try:
        yield
    finally:
        torch._C._cuda_synchronize()  # unlike the public function, this raises no pending fault


@contextmanager
def shuffled(seed: int) -> Iterator[None]:
    """Interleaves blocks and warps in an order drawn from `seed`. Zero runs them in order."""
    with _setting("set_shuffle", ctypes.c_uint64, seed):
        yield


@contextmanager
def launches_off() -> Iterator[None]:
    """Kernel launches return at once and do nothing, so that host code can be timed.

    So do memsets and device-to-device copies of over 1 MiB. A report still lists each launch, with
    its name and its grid, so a call of any size can be asked what it would launch.
    """
    with _setting("set_launches_run", ctypes.c_bool, False):
        yield
