"""A subgraph that Inductor inlines into a kernel's template cannot hold an opaque op."""

from collections.abc import Iterator
from typing import Any

from torch.fx import GraphModule

_INLINING = {"associative_scan", "flex_attention", "flex_attention_backward", "foreach_map"}
_MARK = "surefoot_is_inlined"


def _subgraphs(module: GraphModule) -> Iterator[tuple[Any, bool]]:
    for node in module.graph.find_nodes(op="get_attr"):
        if isinstance(child := getattr(module, node.target, None), GraphModule):
            yield (
                child,
                any(getattr(user.target, "__name__", "") in _INLINING for user in node.users),
            )


def mark_inlined(module: GraphModule) -> None:
    """For a pass that is shown a subgraph without its parent."""
    for child, is_inlined_here in _subgraphs(module):
        if is_inlined_here or is_inlined(module):
            child.meta[_MARK] = True


def is_inlined(module: GraphModule | None) -> bool:
    return module is not None and _MARK in module.meta


def checkable_graphs(module: GraphModule) -> list[GraphModule]:
    """It, and those inside it that can hold a check."""
    inner = [child for child, is_inlined_here in _subgraphs(module) if not is_inlined_here]
    return list(dict.fromkeys([module, *(m for child in inner for m in checkable_graphs(child))]))
