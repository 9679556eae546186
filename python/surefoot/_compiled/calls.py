"""Reads a call in Dynamo's graph by its schema, however the program has spelled it."""

import inspect
from types import FunctionType
from typing import Any

import torch
from torch.fx import Node

from .._torch_internals import Overload, parameters_of

# Torch's functions also take NumPy's names.
_NAMES = {"a": "self", "axis": "dim", "input": "self", "x": "self", "x1": "self"}


def op_name(node: Node) -> str:
    """As in `torch.ops.aten`, for a function or a method of torch's. Otherwise empty."""
    if node.op == "call_method":
        return str(node.target)
    module = getattr(node.target, "__module__", None) or ""
    is_torchs = node.op == "call_function" and module.partition(".")[0] in ("torch", "_operator")
    is_foreign = module.startswith("torch._ops.") and not module.endswith(".aten")
    name = getattr(node.target, "__name__", "").partition(".")[0]
    return name if is_torchs and not is_foreign else ""


def _parameters(node: Node) -> list[str]:
    if isinstance(node.target, FunctionType):
        return list(inspect.signature(node.target).parameters)
    if isinstance(node.target, Overload):
        return list(parameters_of(node.target))
    if op_name(node) in ("getitem", "setitem"):
        return ["self", "indices"]
    # Overloads agree on where the tensor, its dimension and its index stand.
    packet = getattr(torch.ops.aten, op_name(node))
    return list(parameters_of(getattr(packet, packet.overloads()[0])))


def places_of(node: Node) -> dict[str, int | str]:
    """For each argument's name, its position or the keyword by which it was given."""
    positions = zip(_parameters(node), range(len(node.args)), strict=False)
    places: dict[str, int | str] = {**dict(positions), **{name: name for name in node.kwargs}}
    return {_NAMES.get(name, name): place for name, place in places.items()}


def argument_at(place: int | str, args: Any, kwargs: Any) -> Any:
    return args[place] if isinstance(place, int) else kwargs[place]


def replace_argument(node: Node, place: int | str, value: Any) -> None:
    if isinstance(place, int):
        node.update_arg(place, value)
    else:
        node.update_kwarg(place, value)
