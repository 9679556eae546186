"""One call of one overload, as the dispatcher gave it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..._torch_internals import Overload, autograd_restored, parameters_of

VECTOR_BYTES = 16  # kernels tell no greater alignments apart
BLOCK_BYTES = 512  # the allocator's alignment
_MAX_DESCRIBED = 4  # items of a list


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list):
        return [mapped(function, item) for item in value]
    return function(value) if isinstance(value, Tensor) else value


def span_of(tensor: Tensor) -> int:
    """The elements from its first to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0


def _twin(tensor: Tensor) -> Tensor:
    """A copy with the same strides and alignment."""
    span, offset = span_of(tensor), tensor.storage_offset() % (BLOCK_BYTES // tensor.itemsize)
    storage = tensor.new_empty(offset + span)
    storage[offset:].copy_(tensor.as_strided([span], [1]))
    return storage.as_strided(tensor.shape, tensor.stride(), offset)


def signature_of(value: Any) -> Hashable:
    """All that may change which kernel runs. A floating number is only data."""
    if isinstance(value, Tensor):
        misalignment = value.storage_offset() * value.itemsize % VECTOR_BYTES
        return value.shape, value.stride(), value.dtype, value.device, misalignment
    if isinstance(value, list):
        return tuple(map(signature_of, value))
    return type(value).__name__ if isinstance(value, float | complex) else value


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        strides = "" if value.is_contiguous() else f" strides {list(value.stride())}"
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{strides}"
    if isinstance(value, list):
        more = [f"and {len(value) - _MAX_DESCRIBED} more"] * (len(value) > _MAX_DESCRIBED)
        return f"[{', '.join([*map(_describe, value[:_MAX_DESCRIBED]), *more])}]"
    return repr(value)


@dataclass(frozen=True)
class Call:
    op: Overload
    name: str  # "aten::index_add_"
    arguments: dict[str, Any]
    # The fused loss and its gradient have no separate counterparts in stock, so they run together.
    has_gradient: bool = False

    @classmethod
    def of(cls, name: str, overload: str, values: list[Any]) -> "Call":
        op = getattr(getattr(torch.ops.aten, name.removeprefix("aten::")), overload or "default")
        is_trained = name == "aten::cross_entropy_loss" and values[0].requires_grad
        arguments = dict(zip(parameters_of(op), values, strict=True))
        return cls(op, name, arguments, is_trained and torch.is_grad_enabled())

    def __str__(self) -> str:
        return ", ".join(map(_describe, self.arguments.values()))

    def replacing(self, arguments: dict[str, Any]) -> "Call":
        return replace(self, arguments={**self.arguments, **arguments})

    def written(self) -> list[str]:
        return [name for name, is_written in parameters_of(self.op).items() if is_written]

    def on_copies(self) -> "Call":
        """The call, with a copy of each tensor that it writes."""
        return self.replacing({name: _twin(self.arguments[name]) for name in self.written()})

    def run(self) -> list[Tensor]:
        if self.has_gradient:
            with autograd_restored():
                logits = self.arguments["self"].detach().requires_grad_()
                loss = self.op(**{**self.arguments, "self": logits})
                return [loss.detach(), *torch.autograd.grad(loss, logits, torch.ones_like(loss))]
        results = list(tensors_in(self.op(**self.arguments)))
        # A bag's other results are for its gradient, and each implementation has its own.
        return results[:1] if self.name.startswith("aten::_embedding_bag") else results
