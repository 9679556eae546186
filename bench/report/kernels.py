"""What each kernel asks of a multiprocessor, and which slow instructions it has."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby

from bench.machine_code import MachineCode, machine_code
from bench.records import Record
from bench.report.markdown import table
from surefoot_simulator.cards import CARDS, WARP_THREADS


def occupancy(kernel: MachineCode) -> int:
    card = CARDS["H100"]
    blocks = card.resident_blocks(kernel.threads, kernel.registers, kernel.shared_bytes)
    return round(100 * blocks * math.ceil(kernel.threads / WARP_THREADS) / card.warps)


COLUMNS: dict[str, Callable[[MachineCode], int]] = {
    "threads": lambda kernel: kernel.threads,
    "registers": lambda kernel: kernel.registers,
    "local bytes": lambda kernel: kernel.local_bytes,
    "shared bytes": lambda kernel: kernel.shared_bytes,
    "occupancy, %": occupancy,
    "generic loads": lambda kernel: kernel.count("LD"),
    "returning atomics": lambda kernel: kernel.count("ATOM", "ATOMG"),
    "`RED`": lambda kernel: kernel.count("RED", "REDG"),
}


def span(values: list[int]) -> str:
    return str(values[0]) if len(set(values)) == 1 else f"{min(values)} to {max(values)}"


def kernels(records: list[Record]) -> Iterator[str]:
    """Only the simulator names the kernels that were launched."""
    sides = [record.sides["deferred"] for record in records if "deferred" in record.sides]
    names = {name for side in sides for name in side.kernels if "surefoot::" in name}
    if not names:
        return
    launched = sorted((machine_code()[name] for name in names), key=lambda kernel: kernel.template)
    rows = []
    for template, members in groupby(launched, lambda kernel: kernel.template):
        group = list(members)
        spans = [span(list(map(figure, group))) for figure in COLUMNS.values()]
        rows.append([f"`{template}`", len(group), *spans])
    yield "### Kernels"
    yield "Those that were launched, as compiled for sm_90. Occupancy is computed for an H100."
    yield table(["kernel", "instances", *COLUMNS], rows)
