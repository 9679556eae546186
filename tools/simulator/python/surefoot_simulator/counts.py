"""What the simulator counts. simulator.md and time-model.md in docs/dev define each figure."""

from dataclasses import dataclass, field

from surefoot_simulator import time_model
from surefoot_simulator.cards import card_named, simulated_card


@dataclass(kw_only=True)
class Counts:
    """A sector is 32 aligned bytes of global memory."""

    launches: int = 0
    host_waits: int = 0
    instructions: int = 0
    dram_sectors: int = 0
    load_sectors: int = 0
    store_sectors: int = 0
    bank_conflicts: int = 0
    cost: float = 0.0


@dataclass(kw_only=True)
class Profile:
    """What else the time model needs to know about a kernel. All zero for a copy or a memset."""

    blocks: int = 0
    threads: int = 0
    shared_bytes: int = 0
    registers: int = 0
    lines: int = 0
    fill_sectors: int = 0
    parameter_replays: int = 0
    double_instructions: int = 0
    hottest_atomics: int = 0
    path_instructions: int = 0
    longest_instructions: int = 0
    path_trips: float = 0.0
    longest_trips: float = 0.0


@dataclass(kw_only=True)
class Kernel(Counts):
    """One launch. Its name is demangled, or is "memcpy", "memset" or "library <op>"."""

    name: str
    profile: Profile = field(default_factory=Profile)

    def limits(self, card: str | None = None) -> dict[str, float]:
        """The estimated microseconds that each resource needs. The largest is the one to tune."""
        return time_model.limits(self, card_named(card) if card else simulated_card())

    def microseconds(self, card: str | None = None) -> float:
        """An estimate, never a time. It is for the simulated card, unless another is named."""
        return time_model.launch_microseconds(self.limits(card))


@dataclass(kw_only=True)
class Report(Counts):
    """The totals of a `counting` block, and its launches in the order in which they ran."""

    kernels: list[Kernel] = field(default_factory=list)

    def microseconds(self, card: str | None = None) -> float:
        """An estimate of the device's time, which leaves out the host and its waits."""
        return sum(kernel.microseconds(card) for kernel in self.kernels)
