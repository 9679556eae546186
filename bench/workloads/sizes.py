"""Each kind of call over a grid of sizes, to find the cliffs between a planner's paths.

The cases ignore the scale, and are numbered as variants.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, channels_last, contiguous_format, float32

from bench.inputs import bytes_of, data, distinct, uniform
from bench.shape import Shape
from bench.workload import Family, Problem, Workload
from bench.workloads import kinds
from bench.workloads.graphs import reduced
from bench.workloads.language import add_along_rows
from bench.workloads.pooling import gradient

FEWEST_ELEMENTS, MOST_ELEMENTS = 250, 2_500_000  # 1 KB to 10 MB of float32
MOST_TAPS = 40_000_000  # which stock's pools read one by one, on the simulator too

LISTS = [
    (count, width)
    for count in (4, 100, 1000, 5000, 20_000, 100_000, 1_000_000)
    for width in (1, 3, 16, 100, 4096)
    if FEWEST_ELEMENTS <= count * width <= MOST_ELEMENTS
]
WINDOWS = [
    (shape, kernel, stride)
    for shape in ((1, 1, 64, 64), (1, 3, 200, 200), (2, 32, 64, 64), (8, 64, 70, 70))
    for kernel in (2, 3, 7, 15, 31, 63)
    for stride in (1, kernel)
    if math.prod(shape) * (kernel // stride) ** 2 <= MOST_TAPS
]
LAYOUTS = (float32, contiguous_format), (bfloat16, channels_last)

workload = Family("sizes")


Sized = Callable[..., Problem]


def over(cases: Iterable[tuple[Any, ...]]) -> Callable[[Sized], Sized]:
    def add(make: Sized) -> Sized:
        workload.workloads += [
            Workload(workload.name, make.__name__, functools.partial(make, *case), variant)
            for variant, case in enumerate(cases, 1)
        ]
        return make

    return add


def messages(count: int, width: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Four rows to a target, on average."""
    table = data(count // 4, width, dtype=dtype)
    return table, uniform(len(table), count), data(count, width, dtype=dtype)


@over(LISTS)
def read(count: int, width: int, s: Shape) -> Problem:
    ids = uniform(count, count)
    return kinds.rows_read(lambda x, ids: x.index_select(0, ids), data(count, width), ids)


@over(LISTS)
def write(count: int, width: int, s: Shape) -> Problem:
    return kinds.rows_written(data(count, width), distinct(count, count), data(count, width))


@over((*sizes, dtype) for dtype in (float32, bfloat16) for sizes in LISTS)
def add(count: int, width: int, dtype: torch.dtype, s: Shape) -> Problem:
    return kinds.rows_summed(kinds.index_add, *messages(count, width, dtype))


@over(LISTS)
def add_in_order(count: int, width: int, s: Shape) -> Problem:
    return kinds.rows_summed(kinds.index_put_sum, *messages(count, width, float32))


@over(itertools.product(("amax", "mean"), LISTS))
def reduce(how: str, sizes: tuple[int, int], s: Shape) -> Problem:
    s.notes += f", {how}"
    return reduced(how, *messages(*sizes, float32))


@over(LISTS)
def add_along_last(rows: int, width: int, s: Shape) -> Problem:
    table, values = (data(rows, columns, dtype=bfloat16) for columns in (2 * width, width))
    inputs = table, uniform(2 * width, rows, width), values
    return Problem(add_along_rows, inputs, bytes_of(values, *inputs))


def image(sizes: tuple[Any, ...], layout: tuple[Any, ...], s: Shape) -> tuple[Tensor, Any]:
    shape, kernel, stride = sizes
    s.notes += f", kernel {kernel} stride {stride}"
    padding = kernel // 2 if stride == 1 else 0
    return data(*shape, dtype=layout[0], layout=layout[1]), (kernel, stride, padding)


@over(itertools.product(WINDOWS, LAYOUTS))
def pool(sizes: tuple[Any, ...], layout: tuple[Any, ...], s: Shape) -> Problem:
    x, window = image(sizes, layout, s)
    return kinds.pooled(F.avg_pool2d, x, *window)


@over(itertools.product(WINDOWS, LAYOUTS[:1]))
def pool_gradient(sizes: tuple[Any, ...], layout: tuple[Any, ...], s: Shape) -> Problem:
    return gradient(*image(sizes, layout, s), layout[1])
