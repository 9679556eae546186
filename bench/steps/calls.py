"""A call without its data. Equal calls cost the same, so each is priced once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

LOSS = torch.ops.aten.cross_entropy_loss.default  # it stands for the backward pass as well
ALIGNMENT = 128  # in elements. No kernel tells offsets apart that differ by this.


@dataclass(frozen=True)
class Operand:
    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    device: str = "cuda"

    @staticmethod
    def of(x: Tensor) -> "Operand":
        offset = int(x.storage_offset()) % ALIGNMENT
        return Operand(x.dtype, tuple(x.shape), x.stride(), offset, x.device.type)

    @property
    def numel(self) -> int:
        return math.prod(self.sizes)

    @property
    def nbytes(self) -> int:
        """An expanded dimension counts once."""
        distinct = (size for size, stride in zip(self.sizes, self.strides, strict=True) if stride)
        return self.dtype.itemsize * math.prod(distinct)

    @property
    def storage_elements(self) -> int:
        steps = ((size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True))
        return self.offset + (1 + sum(steps) if self.numel else 0)

    def empty(self, device: str) -> Tensor:
        storage = torch.empty(self.storage_elements, dtype=self.dtype, device=device)
        return storage.as_strided(self.sizes, self.strides, self.offset)

    def __str__(self) -> str:
        x, layout = self.empty("meta"), ""
        if not x.is_contiguous():
            is_dense = x.is_contiguous(memory_format=suggest_memory_format(x))
            layout = " channels last" if is_dense else f" by {list(self.strides)}"
        return f"{str(self.dtype).removeprefix('torch.')} {list(self.sizes)}{layout}"


def frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    return Operand.of(value) if isinstance(value, Tensor) else value


def operands_in(value: Any) -> Iterator[Operand]:
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from operands_in(each)


@dataclass(frozen=True)
class Call:
    op: Any  # an overload of an ATen op
    arguments: tuple[tuple[str, Any], ...]  # by the schema's names, and frozen
    results: tuple[Operand, ...]
    autocasts: bool = False  # this and the next are only for the loss
    labelled: float = 1

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def operands(self) -> list[Operand]:
        return list(operands_in(self.arguments))

    def __getitem__(self, name: str) -> Any:
        return dict(self.arguments).get(name)

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.operands[:2]))
        more = f" and {len(self.operands) - 2} more" * (len(self.operands) > 2)
        return f"{self.name} {shown}{more} → {self.results[0] if self.results else 'nothing'}"
