"""Arguments for a recorded call, with values like those of a real step."""

from typing import Any

import torch
from torch import Tensor

from bench.inputs import uniform, zipf
from bench.steps.calls import LOSS, Call, Operand


def pooled_indices(call: Call) -> Tensor:
    """Those that the forward pass of a max pool gives."""
    forward = getattr(torch.ops.aten, call.name.removesuffix("_backward"))
    others = {k: v for k, v in call.arguments if not isinstance(v, Operand)}
    indices: Tensor = forward(torch.randn(call["self"].sizes), **others)[1]
    return indices


def integers(call: Call, name: str, position: int, x: Operand) -> Tensor | None:
    """Tokens and a bag's ids are Zipf, bags are of one length, and other indices are uniform.

    It is None for integers that the call only moves.
    """
    if name == "target":
        labels = uniform(call["self"].sizes[1], *x.sizes)
        is_labelled = torch.arange(x.numel).view(x.sizes) * call.labelled % 1 < call.labelled
        return labels.where(is_labelled, call["ignore_index"] or -100)
    if name == "indices" and "pool" in call.name:
        return pooled_indices(call)
    if name == "indices" and "embedding" in call.name:
        return zipf(x.numel, call["num_weights"] or call["weight"].sizes[0]).view(x.sizes)
    if name in ("index", "indices"):
        return uniform(call["self"].sizes[call["dim"] or position], *x.sizes)
    if name in ("offsets", "offset2bag", "bag_size"):
        length, count = call["indices"].numel // call["offsets"].numel, torch.arange(x.numel)
        by_name: dict[str, Tensor] = {"offsets": count * length, "offset2bag": count // length}
        return by_name.get(name, torch.full(x.sizes, length))
    return None


def filled(x: Operand, values: Tensor | None) -> Tensor:
    """It is made on the CPU, which is much faster than the simulator."""
    draw = torch.randn if x.dtype.is_floating_point else torch.zeros
    storage = draw(x.storage_elements).to(x.dtype)
    if values is not None:  # of which an expanded dimension takes the first
        distinct = tuple(slice(None if stride else 1) for stride in x.strides)
        storage.as_strided(x.sizes, x.strides, x.offset)[distinct] = values[distinct]
    return storage.to(x.device).as_strided(x.sizes, x.strides, x.offset)


def arguments_for(call: Call, *, has_values: bool) -> dict[str, Any]:
    """Seeded. Without values they cost nothing, whatever their size."""

    def make(name: str, value: Any, position: int = 0) -> Any:
        if isinstance(value, tuple):
            return [make(name, each, i) for i, each in enumerate(value)]
        if not isinstance(value, Operand):
            return value
        if value.device == "cuda" and not has_values:
            return value.empty("cuda")
        is_index = not value.dtype.is_floating_point and value.dtype != torch.bool
        return filled(value, integers(call, name, position, value) if is_index else None)

    torch.manual_seed(0)
    arguments = {name: make(name, value) for name, value in call.arguments}
    if call.op is LOSS:
        arguments["self"].requires_grad_()
    return arguments
