"""The kinds of problem that several families have."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.inputs import bytes_hit, bytes_of, data
from bench.shape import Shape
from bench.workload import Problem

aten = torch.ops.aten


def rows_read(call: Callable[..., Tensor], table: Tensor, ids: Tensor) -> Problem:
    return Problem(call, [table, ids], ids.nbytes + 2 * ids.numel() * table[0].nbytes)


def lookup(table: Tensor, ids: Tensor) -> Problem:
    return rows_read(lambda table, ids: F.embedding(ids, table), table, ids)


def lookup_gradient(grad: Tensor, ids: Tensor, rows: int) -> Problem:
    return Problem(
        lambda grad, ids: aten.embedding_dense_backward(grad, ids, rows, -1, False),
        [grad, ids],
        bytes_of(grad, ids) + rows * grad[0].nbytes,
    )


def rows_written(table: Tensor, ids: Tensor, rows: Tensor) -> Problem:
    return Problem(
        lambda table, ids, rows: table.index_put_((ids,), rows),
        [table, ids, rows],
        bytes_of(ids, rows, rows),
    )


def index_add(table: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    return table.index_add_(0, ids, rows)


def index_put_sum(table: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    return table.index_put_((ids,), rows, accumulate=True)


def scatter_add(table: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    return table.scatter_add_(0, ids[:, None].expand_as(rows), rows)


def rows_summed(
    call: Callable[..., Tensor], table: Tensor, ids: Tensor, rows: Tensor, passes: int = 2
) -> Problem:
    """In the floor, each row of the table that is hit crosses the bus `passes` times."""
    return Problem(call, [table, ids, rows], bytes_of(ids, rows) + passes * bytes_hit(table, ids))


def joined(join: Callable[..., Tensor], parts: Sequence[Tensor], dim: int) -> Problem:
    result = join([part.to("meta") for part in parts], dim)
    return Problem(lambda *parts: join(parts, dim), parts, bytes_of(*parts, result))


def pooled(pool: Callable[..., Tensor], x: Tensor, *arguments: object) -> Problem:
    result = pool(x.to("meta"), *arguments)
    return Problem(lambda x: pool(x, *arguments), [x], bytes_of(x, result))


def images(
    s: Shape,
    batch: int,
    channels: int,
    *sides: int,
    dtype: torch.dtype = torch.float32,
    layout: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    sizes = max(s.count(batch), 1), s.width(channels), *map(s.side, sides)
    return data(*sizes, dtype=s.dtype(dtype), layout=layout)


def stepped(op: Callable[[Tensor], Tensor], x: Tensor) -> Problem:
    """Forward and backward. The gradient arrives in the layout of the result."""

    def call(x: Tensor, grad: Tensor) -> Tensor:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(op(leaf), leaf, grad)[0]

    grad = torch.randn_like(op(x.to("meta")), device=x.device)
    return Problem(call, [x, grad], 2 * bytes_of(x, grad))
