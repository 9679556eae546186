"""What each kernel asks of a multiprocessor, read from the library's machine code."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import dataclass
from itertools import groupby

from .bench_results import Results
from .bench_tables import markdown
from .shell import output
from .workspace import Workspace

# A multiprocessor of an H100.
WARPS, BLOCKS, SCHEDULERS = 64, 32, 4
REGISTERS_PER_SCHEDULER, REGISTER_GRANULE = 16384, 256
SHARED_BYTES, RESERVED_SHARED_BYTES = 228 * 1024, 1024
UNBOUNDED_THREADS = 256  # assumed for a kernel with no launch bound

USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+) LOCAL:(\d+)")
BOUND = re.compile(r"EIATTR_MAX_THREADS\s+Format:\s+\w+\s+Value:\s+(\w+)")


@dataclass
class Kernel:
    name: str
    registers: int
    local_bytes: int  # the stack, which holds any spills, and local arrays
    shared_bytes: int
    threads: int

    @property
    def template(self) -> str:
        name = self.name.removeprefix("void ").replace("(anonymous namespace)::", "")
        return re.split(r"[<(]", name)[0].removeprefix("surefoot::").removeprefix("kernels::")

    @property
    def occupancy(self) -> float:
        warps = -(-self.threads // 32)
        warp_registers = -(-32 * self.registers // REGISTER_GRANULE) * REGISTER_GRANULE
        by_registers = REGISTERS_PER_SCHEDULER // warp_registers * SCHEDULERS // warps
        by_shared = SHARED_BYTES // (self.shared_bytes + RESERVED_SHARED_BYTES)
        return min(BLOCKS, WARPS // warps, by_registers, by_shared) * warps / WARPS


def read_kernels(workspace: Workspace) -> list[Kernel]:
    library = workspace.folder / "python/surefoot/lib/libsurefoot_core.so"
    dump = output(["cuobjdump", "-arch=sm_90", "-res-usage", "-elf", library], workspace.env)
    bounds = {}
    for section in dump.split("\n.nv.info.")[1:]:
        symbol, _, attributes = section.partition("\n\n")[0].partition("\n")
        if bound := BOUND.search(attributes):
            bounds[symbol] = int(bound[1], 16)
    usages = USAGE.findall(dump)
    symbols = "\n".join(symbol for symbol, *_ in usages)
    names = subprocess.check_output(["c++filt", "--no-verbose"], input=symbols, text=True)
    kernels = []
    for name, (symbol, *figures) in zip(names.splitlines(), usages, strict=True):
        registers, stack, shared, local = map(int, figures)
        threads = bounds.get(symbol, UNBOUNDED_THREADS)
        kernels.append(Kernel(name, registers, stack + local, shared, threads))
    return kernels


def span(values: list[int]) -> str:
    return str(values[0]) if len(set(values)) == 1 else f"{min(values)} to {max(values)}"


def kernel_table(workspace: Workspace, results: Results) -> str:
    """The kernels that were launched. Only the simulator names them, so a GPU lists every one."""
    if not all(shutil.which(tool, path=workspace.env["PATH"]) for tool in ("cuobjdump", "c++filt")):
        return "The table of kernels needs cuobjdump and c++filt.\n"
    kernels = read_kernels(workspace)
    if not kernels:
        return "The table of kernels needs a build for sm_90.\n"
    if workspace.simulated:
        launched = results.launched - {"memcpy", "memset"}
        if missing := launched - {kernel.name for kernel in kernels}:
            raise LookupError(f"the library has no machine code for {min(missing)}")
        kernels = [kernel for kernel in kernels if kernel.name in launched]
    titles = ["instances", "threads", "registers", "spills and local bytes", "shared bytes"]
    lines = [["kernel", *titles, "lowest occupancy"], ["---", *["--:"] * 6]]
    kernels.sort(key=lambda kernel: kernel.template)
    for template, members in groupby(kernels, lambda kernel: kernel.template):
        group = list(members)
        figures = [(k.threads, k.registers, k.local_bytes, k.shared_bytes) for k in group]
        spans = [span(list(column)) for column in zip(*figures, strict=True)]
        lowest = min(kernel.occupancy for kernel in group)
        lines.append([f"`{template}`", str(len(group)), *spans, f"{lowest:.0%}"])
    which = "The kernels that were launched" if workspace.simulated else "Every kernel"
    return (
        f"{which}, as compiled for sm_90. Occupancy is computed for an H100, not measured.\n\n"
        f"{markdown(lines)}\n"
    )
