"""A workload is one call from a real model, with the bytes that any implementation must move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bench.shape import Shape

VARIANTS = 4
SHOWN_INPUTS = 3


@dataclass
class Problem:
    call: Callable[..., Tensor]  # takes the inputs, and may write to them
    inputs: Sequence[Tensor]
    floor_bytes: int
    surefoot_call: Callable[..., Tensor] | None = None  # only where Surefoot has an op of its own
    is_mixed: bool = False  # part of the call is outside Surefoot's ops, so stock's kernels run too
    is_random: bool = False
    allowed_waits: int = 0  # beyond stock's: a late fault must not reach a backward pass
    storage_offset: int = 0  # of each floating-point input
    description: str = ""

    def fresh_inputs(self) -> list[Tensor]:
        """Copies on the device, with the same strides."""

        def copy(tensor: Tensor) -> Tensor:
            offset = self.storage_offset if tensor.is_floating_point() else 0
            storage = torch.empty(offset + tensor.numel(), dtype=tensor.dtype, device="cuda")
            return storage.as_strided(tensor.shape, tensor.stride(), offset).copy_(tensor)

        return [copy(tensor) for tensor in self.inputs]


Make = Callable[[Shape], Problem]


@dataclass(frozen=True)
class Workload:
    family: str
    name: str
    make: Make
    variant: int = 0

    @property
    def title(self) -> str:
        return f"{self.name}~{self.variant}" if self.variant else self.name

    def problem(self, scale: int, device: str) -> Problem:
        """Seeded, with its inputs on `device`."""
        torch.manual_seed(0)
        shape = Shape(self.name, scale, self.variant, other_ids=self.family == "other_ids")
        with torch.device(device):
            problem = self.make(shape)
        problem.storage_offset = shape.storage_offset()
        offset = f", offset {problem.storage_offset}" if problem.storage_offset else ""
        problem.description = describe(problem.inputs) + offset + shape.notes
        return problem


def describe(inputs: Sequence[Tensor]) -> str:
    words = [f"{str(x.dtype).removeprefix('torch.')} {list(x.shape)}" for x in inputs]
    if len(words) > SHOWN_INPUTS:
        return f"{words[0]} and {len(words) - 1} more"
    return ", ".join(words)


class Family:
    """Decorates the functions that make its workloads."""

    def __init__(self, name: str, *, is_swept: bool = False):
        self.name = name
        self.workloads: list[Workload] = []
        self._variants = range(1 + VARIANTS * is_swept)

    def __call__(self, make: Make) -> Make:
        self.workloads += [Workload(self.name, make.__name__, make, i) for i in self._variants]
        return make

    def summing(self, make: Make) -> Make:
        """For a workload that calls `Shape.targets`. It gets a twin with the other kind of ids."""
        self.workloads.append(Workload("other_ids", make.__name__, make))
        return self(make)
