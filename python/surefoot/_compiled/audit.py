"""Finds what indexes by data and was left unchecked, by schemas and not by a list of forms."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from torch import Tensor
from torch._inductor.lowering import lowerings
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from .._library import ops
from .._torch_internals import Overload, call_unseen, parameters_of
from .ranges import is_at_most
from .sites import describe

_INDEX_NAMES = {"index", "indices", "lengths", "offsets", "repeats", "sorter"}
_OTHERS = "aten::binary_cross_entropy", "aten::masked_scatter", "aten::nll_loss"


@cache
def takes_indices(op: Any) -> bool:
    """Or values that eager code checks. A gradient's were checked in the forward pass."""
    if not isinstance(op, Overload) or op.namespace != "aten":
        return False
    if "backward" in op.name() or op.name().startswith("aten::binary_cross_entropy_with"):
        return False
    tensors = {each.name for each in op._schema.arguments if "Tensor" in str(each.type)}
    is_ruled = op.name().startswith(_OTHERS) or call_unseen(ops._has_rule, op.name())
    return is_ruled or any(not parameters_of(op)[name] for name in tensors & _INDEX_NAMES)


def runs_eagerly(op: Any) -> bool:
    return op not in lowerings or hasattr(lowerings[op], "_is_fallback_handler")


def original_of(node: Node) -> Any:
    """The op that the program called, of which this node may be a piece."""
    original = node.meta.get("original_aten")
    return original if isinstance(original, Overload) else node.target


def _base_name(name: str) -> str:
    return name.partition(".")[0].removesuffix("_")


def _has_device_work(node: Node) -> bool:
    results = [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, Tensor)]
    return any(each.is_cuda and not is_at_most(each.numel(), 0) for each in results)


def _names_checked_by(node: Node) -> Iterator[str]:
    if node.target is ops._check_probabilities.default:
        yield "aten::binary_cross_entropy"
    elif getattr(node.target, "namespace", None) == "surefoot":
        yield from (each for each in node.args if isinstance(each, str))


def unchecked(graph: Graph, handled: Collection[Node]) -> list[str]:
    """`handled` are the nodes whose indices have been checked, or proved to fit."""
    names = {name for node in graph.nodes for name in _names_checked_by(node)}
    whole = [
        node for node in graph.nodes if takes_indices(node.target) and runs_eagerly(node.target)
    ]
    names.update(original_of(node).name() for node in [*handled, *whole])
    covered = set(map(_base_name, names))

    def is_unchecked(node: Node) -> bool:
        original = original_of(node)
        if node.target is not original and takes_indices(original):
            is_gradient = node.meta.get("partitioner_tag") == "is_backward"
            return not is_gradient and _base_name(original.name()) not in covered
        if node in handled or not takes_indices(node.target) or runs_eagerly(node.target):
            return False
        # A decomposition of an op that takes no index has made this one itself.
        return node.target is original or "_unsafe" not in str(node.target)

    found = (node for node in graph.nodes if is_unchecked(node) and _has_device_work(node))
    return [describe(original_of(node).name(), node) for node in found]
