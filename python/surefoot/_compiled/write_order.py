"""Keeps a write to a graph's input behind the checks that come before it in the program.

Strict mode raises from a check, so such a write then does not happen. Nothing else orders the two,
unless the write uses what was read.
"""

from typing import Any

import torch
from torch._inductor.virtualized import V
from torch.fx import Graph, Node

from .._library import ops
from .audit import runs_eagerly, takes_indices
from .checks import OPAQUE


def _result_if_it_checks(node: Node) -> Node | None:
    is_eager = takes_indices(node.target) and runs_eagerly(node.target)
    if node.target not in OPAQUE and not is_eager:
        return None
    return node if isinstance(node.meta.get("val"), torch.Tensor) else next(iter(node.users), None)


def order_writes(graph: Graph) -> None:
    """A mark holds each check in its place. The last one has them all, for the lowering."""
    forward = list(graph.nodes)
    if any(node.meta.get("partitioner_tag") == "is_backward" for node in forward):
        forward = [n for n in forward if "backward" not in n.meta.get("partitioner_tag", "")]
    writes = [node for node in forward if node.target is torch.ops.aten.copy_.default]
    results = [*filter(None, map(_result_if_it_checks, forward))]
    if not writes or not results:
        return
    for place, after in [*((each, [each]) for each in results), (max(writes + results), results)]:
        with graph.inserting_after(place):
            mark = graph.call_function(ops._order_writes.default, (after, after is results))
        mark.meta.update(val=None, partitioner_tag="must_be_in_forward")


def lower_order(after: list[Any], is_last: bool) -> None:
    if not is_last:
        return
    awaited, earlier = {result.get_name() for result in after}, list[str]()
    for operation in V.graph.operations:
        outputs = operation.get_outputs()
        if any(
            name in V.graph.graph_inputs for each in outputs for name in each.get_mutation_names()
        ):
            V.graph.additional_buffer_deps[operation.get_operation_name()].update(earlier)
        earlier += [each.get_name() for each in outputs if each.get_name() in awaited]
