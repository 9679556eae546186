"""What a graph of ATen ops shows about the values of an index, before it runs."""

import operator
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

aten, prims = torch.ops.aten, torch.ops.prims

Range = tuple[Any, Any]  # the least value and the greatest, each an int, a SymInt or unknown

_REARRANGE = {
    aten._unsafe_view.default,
    aten.alias.default,
    aten.clone.default,
    aten.expand.default,
    aten.permute.default,
    aten.repeat.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
    aten.view.default,
}
_SELECT = {aten.gather.default, aten.index.Tensor, aten.select.int, aten.slice.Tensor}
# Ops whose second result is positions along a dimension, and where among the arguments that is.
_POSITIONS = {
    aten.max.dim: 1,
    aten.min.dim: 1,
    aten.sort.default: 1,
    aten.sort.stable: 1,
    aten.topk.default: 2,
}


def value_of(argument: Any) -> Any:
    """The fake tensor or symbol that a node stands for."""
    return argument.meta["val"] if isinstance(argument, Node) else argument


def argument(node: Node, position: int, name: str, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else node.kwargs.get(name, default)


def extent(tensor: Node, dim: int) -> Any:
    return value_of(tensor).shape[dim] if value_of(tensor).dim() else 1


def is_at_most(low: Any, high: Any) -> bool:
    return low is not None and high is not None and statically_known_true(low <= high)


def origin(index: Any) -> Any:
    """The earliest node that has the same set of values."""
    while index.target in _REARRANGE or (
        index.target is prims.convert_element_type.default
        and value_of(index.args[0]).dtype in (torch.int32, torch.int64)
        and index.args[1] == torch.int64
    ):
        index = index.args[0]
    return index


def _is_held(bounds: Range, node: Node) -> bool:
    limits = torch.iinfo(value_of(node).dtype)
    return is_at_most(limits.min, bounds[0]) and is_at_most(bounds[1], limits.max)


def _unless_overflowing(bounds: Range, node: Node) -> Range:
    """Arithmetic wraps around. In int64 that cancels out if the result fits a size, as it must."""
    is_of_sizes = value_of(node).dtype == torch.int64 and any(
        isinstance(bound, torch.SymInt) for bound in bounds
    )
    return bounds if is_of_sizes or _is_held(bounds, node) else (None, None)


def _arithmetic(node: Any) -> Range:
    (low, high), (least, most) = map(range_of, node.args[:2])
    if node.kwargs or any(bound is None for bound in (low, high, least, most)):
        return None, None
    if node.target is aten.add.Tensor:
        return low + least, high + most
    if node.target is aten.sub.Tensor:
        return low - most, high - least
    return (
        (low * least, high * most) if is_at_most(0, low) and is_at_most(0, least) else (None, None)
    )


def _clamped(node: Any) -> Range:
    (low, high), limit = range_of(node.args[0]), value_of(node.args[1])
    if low is not None and high is not None and not _is_held((low, high), node):
        low = high = None  # a product of sizes may have wrapped, and a clamp would hide that
    if node.target is aten.clamp_min.default:
        return limit, high if is_at_most(limit, high) else None
    return low if is_at_most(low, limit) else None, limit


def _shrunk(node: Any) -> Range:
    """By `abs`, or by a division that rounds down. As with a clamp, nothing may have wrapped."""
    low, high = range_of(node.args[0])
    if low is None or high is None or not _is_held((low - 1, high), node):
        return None, None
    if node.target is aten.abs.default:
        return 0, torch.sym_max(-low, high)
    divisor = value_of(node.args[1])
    is_known = node.kwargs["rounding_mode"] == "floor" and isinstance(divisor, int)
    return (low // divisor, high // divisor) if is_known and 0 < divisor < 2**31 else (None, None)


def _of_literal(tensor: torch.Tensor) -> Range:
    """Such as the list in `boxes[:, [0, 2]]`."""
    if is_fake(tensor) or not tensor.numel():
        return None, None
    with _disable_current_modes():
        on_host = tensor.cpu()
        return int(on_host.min()), int(on_host.max())


def range_of(index: Any) -> Range:
    if isinstance(value := value_of(index), int | torch.SymInt):
        return value, value
    if not isinstance(value, torch.Tensor) or value.dtype not in (torch.int32, torch.int64):
        return None, None
    node = origin(index)
    if node.target in _SELECT:
        return range_of(node.args[0])
    if node.target is prims.iota.default:
        start, step = (value_of(node.kwargs[name]) for name in ("start", "step"))
        last = start + step * (value_of(node.args[0]) - 1)
        ends = (start, last) if is_at_most(0, step) else (last, start)
        is_known = is_at_most(0, step) or is_at_most(step, 0)
        return _unless_overflowing(ends, node) if is_known else (None, None)
    if node.target is aten.lift_fresh_copy.default and node.args[0].op == "get_attr":
        return _of_literal(getattr(node.graph.owning_module, node.args[0].target))
    if node.target is aten.full.default:
        return range_of(node.args[1])
    if node.target in (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor):
        return _unless_overflowing(_arithmetic(node), node)
    if node.target in (aten.clamp_min.default, aten.clamp_max.default):
        return _clamped(node)
    if node.target in (aten.abs.default, aten.div.Tensor_mode):
        return _shrunk(node)
    if node.target is aten.remainder.Scalar and is_at_most(1, modulus := value_of(node.args[1])):
        return 0, modulus - 1
    if node.target in (aten.argmax.default, aten.argmin.default):
        x, dim = node.args[0], argument(node, 1, "dim")
        return 0, (value_of(x).numel() if dim is None else extent(x, dim)) - 1
    if node.target is operator.getitem and node.args[1] == 1 and node.args[0].target in _POSITIONS:
        search = node.args[0]
        return 0, extent(search.args[0], argument(search, _POSITIONS[search.target], "dim", -1)) - 1
    return None, None


def provably_fits(index: Node, size: Any, wraps: bool) -> bool:
    low, high = range_of(index)
    return is_at_most(-size if wraps else 0, low) and is_at_most(high, size - 1)
