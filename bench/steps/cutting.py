"""Cuts a call down along its batch or rows, and keeps its op, types, layouts and widths."""

import dataclasses
import math
from typing import Any

from bench.steps.calls import Call, Operand


def cut_sizes(sizes: tuple[int, ...], factor: int, *, is_index: bool = False) -> tuple[int, ...]:
    """The first dimension gives what it can, and the next ones the rest.

    A row of data keeps its length, and an image its channels. `factor` is a power of two.
    """
    left = list(sizes)
    for dim in range(len(sizes) if is_index or len(sizes) < 2 else len(sizes) - 1):
        if dim == 1 and len(sizes) >= 4:
            continue
        share = min(factor, 1 << (max(sizes[dim], 1).bit_length() - 1))
        left[dim], factor = math.ceil(sizes[dim] / share), factor // share
    return tuple(left)


def resized(x: Operand, sizes: tuple[int, ...]) -> Operand:
    """The dimensions keep their order in memory, and the gaps between them."""
    strides = list(x.strides)
    old_extent = new_extent = 0
    for dim in sorted(range(len(sizes)), key=lambda dim: (x.strides[dim], x.sizes[dim] > 1)):
        if x.strides[dim] >= max(old_extent, 1):
            copies, gap = divmod(x.strides[dim], old_extent) if old_extent else (0, x.strides[dim])
            strides[dim] = copies * new_extent + gap
            old_extent, new_extent = x.strides[dim] * x.sizes[dim], strides[dim] * sizes[dim]
    return dataclasses.replace(x, sizes=sizes, strides=tuple(strides))


def cut(call: Call, factor: int) -> Call:
    """A table loses rows as its index tensor does, so each row is hit as often as before."""

    def smaller(value: Any) -> Any:
        if isinstance(value, Operand):
            is_index = not value.dtype.is_floating_point and len(value.sizes) == 2
            return resized(value, cut_sizes(value.sizes, factor, is_index=is_index))
        return tuple(map(smaller, value)) if isinstance(value, tuple) else value

    def cut_argument(name: str, value: Any) -> Any:
        if name == "num_weights":
            return math.ceil(value / factor)
        if name == "input_size":
            return cut_sizes(value, factor)
        if name == "output_size":  # which leaves out the batch and the channels
            return cut_sizes((*call.operands[0].sizes[: -len(value)], *value), factor)[
                -len(value) :
            ]
        if name == "indices" and isinstance(value, tuple) and value[0] is None:
            return value  # as in x[:, i], where each sample uses all of them
        return smaller(value)

    arguments = tuple((name, cut_argument(name, value)) for name, value in call.arguments)
    return dataclasses.replace(call, arguments=arguments, results=smaller(call.results))
