"""Calls so small that the host and the launch decide their time. They ignore the scale."""

import torch
import torch.nn.functional as F
from torch import bfloat16

from bench.inputs import bytes_of, data, distinct, uniform
from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads.kinds import joined, pooled, rows_read, rows_written

everyday = Family("everyday")
workload = Family("small")


@everyday
def stack_scalars(s: Shape) -> Problem:
    """The norms in `clip_grad_norm_`."""
    return joined(torch.stack, [data() for _ in range(300)], 0)


@everyday
def append_token(s: Shape) -> Problem:
    return joined(torch.cat, [uniform(32000, 8, 101), uniform(32000, 8, 1)], -1)


@everyday
def tiny_write(s: Shape) -> Problem:
    return rows_written(data(1000), distinct(300, 1000), data(300))


@everyday
def tiny_scatter_functional(s: Shape) -> Problem:
    inputs = data(32, 64), uniform(64, 32, 16), data(32, 16)
    floor = bytes_of(inputs[0], *inputs)
    return Problem(lambda x, ids, values: x.scatter_add(1, ids, values), inputs, floor)


@everyday
def tiny_multinomial(s: Shape) -> Problem:
    weights = torch.rand(4, 1000)
    return Problem(
        lambda weights: weights.multinomial(1),
        [weights],
        weights.nbytes,
        is_mixed=True,
        is_random=True,
    )


@everyday
def tiny_bce(s: Shape) -> Problem:
    inputs = torch.rand(4096), torch.rand(4096)
    return Problem(F.binary_cross_entropy, inputs, bytes_of(*inputs), is_mixed=True)


@workload
def label_lookup(s: Shape) -> Problem:
    return rows_read(lambda x, labels: x[labels], data(80, 4), uniform(80, 57))


@workload
def one_token_write(s: Shape) -> Problem:
    cache, new = (data(tokens, 8, 128, dtype=bfloat16) for tokens in (256, 1))
    return rows_written(cache, uniform(256, 1), new)


@workload
def one_token_cat(s: Shape) -> Problem:
    return joined(torch.cat, [data(1, 8, tokens, 64, dtype=bfloat16) for tokens in (15, 1)], 2)


@workload
def small_pool(s: Shape) -> Problem:
    return pooled(F.avg_pool2d, data(1, 16, 8, 8), 2)
