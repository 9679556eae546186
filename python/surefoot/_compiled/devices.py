"""Moves an index to its tensor's device as Dynamo traces, where stock would refuse the mix."""

import re
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from _surefoot import DeviceMixWarning

from .calls import argument_at, op_name, places_of, replace_argument
from .sites import site_of

_SUBSCRIPTS = re.compile(r"[gs]etitem|index|index_put_?")  # where an index may be on the CPU
_OTHERS = re.compile(
    r"(index_(select|add|copy|fill|reduce)|gather|take(_along_dim)?|put|scatter(_add|_reduce)?"
    r"|masked_(select|fill|scatter)|embedding(_bag|_renorm)?|max_unpool\dd"
    r"|cross_entropy(_loss)?|nll_loss(_nd|2d)?|multi(label)?_margin_loss)_?"
)
_INDEX_NAMES = "self", "index", "indices", "mask", "offsets", "target"  # "self" for an embedding


def _is_misplaced(index: Any, home: torch.device, may_be_on_cpu: bool) -> bool:
    if not isinstance(index, Tensor) or index.is_floating_point() or index.device == home:
        return False
    is_legal = index.is_cpu and may_be_on_cpu
    return not is_legal and {index.device.type, home.type} <= {"cpu", "cuda"}


def _moved(node: Node, index: Node, value: Tensor, home: torch.device) -> Node:
    with node.graph.inserting_before(node):
        moved = node.graph.call_method("to", (index, home))
    moved.meta = {**node.meta, "example_value": value.to(home)}
    file, line = site_of(node)
    warnings.warn_explicit(
        f"aten::{op_name(node)}: the indexed tensor is on {home} but its index is on "
        f"{value.device}. The index was copied to {home}, where the result is. Move it yourself "
        "to save a copy per call.",
        DeviceMixWarning,
        file or "<unknown>",
        line,
    )
    return moved


def move_indices(node: Node, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
    """Is given the values of the node's arguments, and returns them with the indices moved."""
    is_subscript = bool(_SUBSCRIPTS.fullmatch(name := op_name(node)))
    if not is_subscript and not _OTHERS.fullmatch(name):
        return None
    if len({each.device for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)}) < 2:
        return None
    places = places_of(node)
    table_name = "weight" if name.startswith("embedding") and "weight" in places else "self"
    table = argument_at(places[table_name], args, kwargs) if table_name in places else None
    if not isinstance(table, Tensor):
        return None

    args, kwargs = list(args), dict(kwargs)
    for place in [places[each] for each in _INDEX_NAMES if each in places and each != table_name]:
        values, shape = tree_flatten(argument_at(place, args, kwargs))
        nodes, node_shape = tree_flatten(argument_at(place, node.args, node.kwargs))
        for i, value in enumerate(values):
            if _is_misplaced(value, table.device, is_subscript):
                nodes[i] = _moved(node, nodes[i], value, table.device)
                values[i] = nodes[i].meta["example_value"]
        replace_argument(node, place, tree_unflatten(nodes, node_shape))
        (args if isinstance(place, int) else kwargs)[place] = tree_unflatten(values, shape)
    return tuple(args), kwargs
