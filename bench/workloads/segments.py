"""Stock has no segment ops, so its side is the usual formulation with a scatter."""

from collections.abc import Callable

from torch import Tensor

import surefoot
from bench.inputs import bytes_of, data, uniform
from bench.shape import Shape
from bench.workload import Family, Problem

CLOUDS, EPS = 8, 1e-8

workload = Family("segments", is_swept=True)


def clouds(s: Shape) -> tuple[Tensor, Tensor]:
    x = data(s.count(32771), s.width(32), dtype=s.dtype())
    return x, uniform(CLOUDS, len(x)).sort().values


def stock_sum(x: Tensor, ids: Tensor) -> Tensor:
    return x.new_zeros(CLOUDS, x.shape[1]).index_add_(0, ids, x)


def stock_max(x: Tensor, ids: Tensor) -> Tensor:
    maxima = x.new_zeros(CLOUDS, x.shape[1])
    return maxima.scatter_reduce_(0, ids[:, None].expand_as(x), x, "amax", include_self=False)


def stock_mean(x: Tensor, ids: Tensor) -> Tensor:
    counts = x.new_zeros(CLOUDS).index_add_(0, ids, x.new_ones(len(x)))
    return stock_sum(x, ids) / counts[:, None]


def stock_norm(x: Tensor, ids: Tensor) -> Tensor:
    centred = x - stock_mean(x, ids)[ids]
    return centred * (stock_mean(centred * centred, ids) + EPS).rsqrt()[ids]


def pooled(s: Shape, stock: Callable[..., Tensor], ours: Callable[..., Tensor]) -> Problem:
    x, ids = clouds(s)
    return Problem(stock, [x, ids], bytes_of(x, ids), lambda x, ids: ours(x, ids, CLOUDS))


@workload
def segment_mean(s: Shape) -> Problem:
    return pooled(s, stock_mean, surefoot.segment_mean)


@workload
def segment_sum(s: Shape) -> Problem:
    return pooled(s, stock_sum, surefoot.segment_sum)


@workload
def segment_max(s: Shape) -> Problem:
    return pooled(s, stock_max, surefoot.segment_max)


@workload
def segment_instance_norm(s: Shape) -> Problem:
    x, ids = clouds(s)
    return Problem(
        stock_norm,
        [x, ids],
        3 * x.nbytes + 2 * ids.nbytes,
        lambda x, ids: surefoot.segment_instance_norm(x, ids, CLOUDS, eps=EPS),
    )
