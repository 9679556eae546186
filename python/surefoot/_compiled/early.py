"""Checks for ops that are decomposed, and lose their rules, before the ATen graph is made.

These go into Dynamo's graph. Each is a composite op, which returns the argument that it checked,
with stand-ins for its bad entries.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from .._library import ops
from .checks import MAKES_NEW_TENSOR, Role, library, site_of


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
    is_good = ops._check_compiled(labels, *about, classes, False, Role.LABEL, None, *site)
    return labels.where(is_good | (labels < classes), -1)


@_composite("Tensor indices, Tensor source, int? dim")
def take_along_dim(indices: Tensor, source: Tensor, dim: int | None, *site: object) -> Tensor:
    size, role = (
        (source.numel(), Role.FLAT_INDEX) if dim is None else (source.size(dim), Role.INDEX)
    )
    about = "aten::take_along_dim", source.dtype, source.shape, (dim or 0) % max(source.dim(), 1)
    is_good = ops._check_compiled(indices, *about, size, True, role, None, *site)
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
    parameters: list[str]  # of the checked function, in order
    given: list[str]  # to the check. It replaces the first.


_TAKE = [_Rule(take_along_dim, ["input", "indices", "dim"], ["indices", "input", "dim"])]
_SCATTER = [_Rule(masked_scatter, ["input", "mask", "source"], ["mask", "input", "source"])]
_ENTROPY = [
    _Rule(binary_cross_entropy, ["input", "target"], ["target", "input"]),
    _Rule(probabilities, ["input"], ["input"]),
]
_RULES: dict[object, list[_Rule]] = {  # by function, or by a method's name
    F.one_hot: [_Rule(one_hot, ["input", "num_classes"], ["input", "num_classes"])],
    torch.take_along_dim: _TAKE,
    "take_along_dim": _TAKE,
    torch.masked_scatter: _SCATTER,
    "masked_scatter": _SCATTER,
    "masked_scatter_": _SCATTER,
    F.binary_cross_entropy: _ENTROPY,
    torch._C._nn.binary_cross_entropy: _ENTROPY,
}
# In the ATen graph, nothing else tells these from their in-place forms.
_WRITES = re.compile(r"index_(add|copy|fill|put|reduce)|put|scatter(_add|_reduce)?")


def _check(node: Node, rule: _Rule) -> None:
    arguments = {**dict(zip(rule.parameters, node.args, strict=False)), **node.kwargs}
    given = [arguments.get(name) for name in rule.given]
    values = [each.meta.get("example_value") for each in given if isinstance(each, Node)]
    if not all(value.is_cuda for value in values if isinstance(value, Tensor)):
        return
    with node.graph.inserting_before(node):
        checked = node.graph.call_function(rule.check, (*given, *site_of(node)))
    checked.meta = {**node.meta, "example_value": values[0]}
    if rule.given[0] in node.kwargs:
        node.update_kwarg(rule.given[0], checked)
    else:
        node.update_arg(rule.parameters.index(rule.given[0]), checked)


def add_early_checks(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.op not in ("call_function", "call_method"):
            continue
        for rule in _RULES.get(node.target, []):
            _check(node, rule)
        name = getattr(node.target, "__name__", str(node.target))
        if _WRITES.fullmatch(name) and node.kwargs.get("out") is None:
            node.meta["custom"] = {**node.meta.get("custom", {}), MAKES_NEW_TENSOR: True}
    module.recompile()
