"""What a call costs when it has a fault to report.

The dearest report is that of one warp on the longest argument that it is left with. Longer ones get
a report pass, which reads them at the speed of the whole device.
"""

import functools
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import surefoot
import surefoot_simulator
from bench.measure import WrongError, figures_of, make_fault_slots
from bench.records import Record
from bench.sides import thresholds

# A call of some values, how often a report may read each, and a good and a bad value.
CALLS: dict[str, tuple[Callable[[Tensor], object], int, float, float]] = {
    "index": (lambda ids: torch.zeros(1, device="cuda")[ids], 1, 0, 1),
    "bernoulli": (torch.bernoulli, 1, 0.5, 2.0),
    "binary_cross_entropy": (lambda y: F.binary_cross_entropy(y.clamp(0, 1), y), 2, 0.5, 2.0),
    "multinomial": (lambda weights: weights.view(2, -1).multinomial(2, True), 2, 0.5, -1.0),
    "multinomial_rows": (lambda weights: weights.view(-1, 1).multinomial(1), 8, 0.5, 0.0),
}


def estimate(name: str, entries: int, record: Record) -> None:
    """Only Surefoot's kernels count."""
    call, _, good, bad = CALLS[name]
    make_fault_slots()
    record.inputs = f"{entries:,} values"
    for side, bad_entries in ("healthy", 0), ("one bad", 1), ("all bad", entries):
        values = torch.full([entries], good)
        values[:bad_entries] = bad
        values, has_raised = values.cuda(), False
        with surefoot_simulator.counting() as report:
            try:
                with surefoot.guard("deferred"):
                    call(values)
            except surefoot.Error:
                has_raised = True
        if has_raised != bool(bad_entries):
            raise WrongError(f"{name} with {bad_entries} bad values")
        report.kernels[:] = [kernel for kernel in report.kernels if "surefoot::" in kernel.name]
        record.sides[side] = figures_of(report)


def fault_jobs() -> Iterator[tuple[str, str, Callable[[Record], None]]]:
    for name, (_, readings, _, _) in CALLS.items():
        longest = thresholds()["check_max_entries_per_warp"] // readings
        yield "faults", f"{name}_by_a_warp", functools.partial(estimate, name, longest)
        yield "faults", f"{name}_by_a_pass", functools.partial(estimate, name, longest + 256)
