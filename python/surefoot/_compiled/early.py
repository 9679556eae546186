"""Checks for ops that are decomposed, and lose their rules, before the ATen graph is made.

These go into Dynamo's graph. Each is a composite op, which returns the argument that it checked,
with stand-ins for its bad entries.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from .._library import ops
from .calls import argument_at, op_name, places_of, replace_argument
from .checks import MAKES_NEW_TENSOR, library
from .sites import Role, describe, site_of


def _is_whole(tensor: Any) -> bool:
    """Whether it is a DTensor whose local entries are its true ones, and not terms of a sum."""
    is_distributed = type(tensor).__name__ == "DTensor"
    return is_distributed and not any(each.is_partial() for each in tensor.placements)


def _verdict(checked: Any, *details: Any) -> Any:
    """Of a DTensor, each rank checks its own part."""
    if not _is_whole(checked):
        return ops._check_compiled(checked, *details)
    is_good = ops._check_compiled(checked.to_local(), *details)
    return checked.from_local(is_good, checked.device_mesh, run_check=False)


def _composite(schema: str) -> Callable[[Callable[..., Tensor]], Any]:
    def register(body: Callable[..., Tensor]) -> Any:
        name = f"_before_{body.__name__}"
        library.define(f"{name}({schema}, str file, int line) -> Tensor")
        library.impl(name, body, "CompositeImplicitAutograd")
        return getattr(ops, name).default

    return register


@_composite("Tensor labels, SymInt? classes")
def one_hot(labels: Tensor, classes: int | None, *site: object) -> Tensor:
    if classes is None or classes == -1:  # the largest label decides, and Dynamo leaves it to eager
        return labels
    about = "aten::one_hot", labels.dtype, [*labels.shape, classes], labels.dim()
    is_good = _verdict(labels, *about, classes, False, Role.LABEL, None, *site)
    return labels.where(is_good | (labels < classes), -1)


@_composite("Tensor indices, Tensor source, int? dim")
def take_along_dim(indices: Tensor, source: Tensor, dim: int | None, *site: object) -> Tensor:
    size, role = (
        (source.numel(), Role.FLAT_INDEX) if dim is None else (source.size(dim), Role.INDEX)
    )
    about = "aten::take_along_dim", source.dtype, source.shape, (dim or 0) % max(source.dim(), 1)
    is_good = _verdict(indices, *about, size, True, role, None, *site)
    return indices.where(is_good | (indices >= -size) & (indices < size), 0) % size


@_composite("Tensor mask, Tensor target, Tensor source")
def masked_scatter(mask: Tensor, target: Tensor, source: Tensor, *site: object) -> Tensor:
    count = torch.broadcast_tensors(mask, target)[0].sum()
    about = "aten::masked_scatter", target.dtype, target.shape, 0, source.numel()
    is_good: Tensor = ops._check_compiled(count, *about, False, Role.MASK_COUNT, None, *site)
    return mask & is_good


@_composite("Tensor target, Tensor input")
def binary_cross_entropy(target: Tensor, input: Tensor, *site: object) -> Tensor:
    if target.shape == input.shape and target.dtype == input.dtype:  # or the loss itself objects
        ops._check_probabilities(input.detach(), target.detach(), *site)
    return _as_probabilities(target)


@_composite("Tensor input")
def probabilities(input: Tensor, *site: object) -> Tensor:
    return _as_probabilities(input)


def _as_probabilities(x: Tensor) -> Tensor:
    return x.where((x >= 0) & (x <= 1), 0.5) if x.is_floating_point() else x


class _Rule(NamedTuple):
    check: Any
    given: list[str]  # to the check, as the schema names them. It replaces the first.


_RULES = {
    "one_hot": [_Rule(one_hot, ["self", "num_classes"])],
    "take_along_dim": [_Rule(take_along_dim, ["indices", "self", "dim"])],
    "masked_scatter": [_Rule(masked_scatter, ["mask", "self", "source"])],
    "binary_cross_entropy": [
        _Rule(binary_cross_entropy, ["target", "self"]),
        _Rule(probabilities, ["self"]),
    ],
}
# In the ATen graph, nothing else tells these from their in-place forms.
_WRITES = re.compile(r"index_(add|copy|fill|put|reduce)|put|scatter(_add|_reduce)?")


class EarlyChecks:
    """Adds them to some graphs, and can take them out again."""

    def __init__(self, modules: list[GraphModule]) -> None:
        self._modules = modules
        self._added: list[Node] = []
        self.unchecked: list[str] = []

    def add(self) -> None:
        for module in self._modules:
            for node in list(module.graph.nodes):
                name = op_name(node)
                for rule in _RULES.get(name.removesuffix("_"), []):
                    self._check(node, rule)
                if _WRITES.fullmatch(name) and node.kwargs.get("out") is None:
                    node.meta["custom"] = {**node.meta.get("custom", {}), MAKES_NEW_TENSOR: True}
            module.recompile()

    def remove(self) -> None:
        for checked in reversed(self._added):
            checked.replace_all_uses_with(checked.all_input_nodes[0])
            checked.graph.erase_node(checked)
        for module in self._modules:
            module.recompile()

    def _check(self, node: Node, rule: _Rule) -> None:
        places = places_of(node)
        given = [
            argument_at(places[name], node.args, node.kwargs) if name in places else None
            for name in rule.given
        ]
        metas = [each.meta for each in given if isinstance(each, Node)]
        values = [meta.get("example_value", meta.get("val")) for meta in metas]
        tensors = [value for value in values if isinstance(value, Tensor)]
        if not tensors or not all(tensor.is_cuda for tensor in tensors):
            return
        is_distributed = rule.check in (one_hot, take_along_dim) and _is_whole(tensors[0])
        if any(map(is_traceable_wrapper_subclass, tensors)) and not is_distributed:
            self.unchecked.append(describe(f"aten::{op_name(node)}", node))
            return
        with node.graph.inserting_before(node):
            checked = node.graph.call_function(rule.check, (*given, *site_of(node)))
        checked.meta = node.meta | {k: values[0] for k in ("example_value", "val") if k in metas[0]}
        replace_argument(node, places[rule.given[0]], checked)
        self._added.append(checked)
