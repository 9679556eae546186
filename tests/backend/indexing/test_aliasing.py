"""Calls that write to memory which they also read."""

import pytest
import torch

import surefoot
from support import served
from surefoot_simulator import shuffled

aten = torch.ops.aten
ROWS = 2000  # enough for several blocks


def backwards(x):
    return torch.arange(len(x) - 1, -1, -1).to(x.device)


def masked_scatter_from_itself(x, read):
    flat = x.view(-1)
    flat.masked_scatter_((torch.arange(len(flat)) % 3 != 0).to(x.device), read(flat))


def loss_gradient_over_its_weights(x, read):
    labels, one = backwards(x) % 2, x.new_ones([])
    aten.nll_loss_backward(one, read(x), labels, read(x[1]), 2, -100, one, grad_input=x)


def index_in_the_target(x, read):
    column = x.view(torch.int64)[:, 0].copy_(backwards(x))
    column.scatter_(0, read(column[1:]), 7)


# Each takes a [ROWS, 2] tensor, and passes through `read` the inputs that are in its memory. Stock
# refuses none of them: it cannot tell, or it does not look, or it computes before it writes.
CALLS = {
    "index_select": lambda x, read: torch.index_select(read(x[:, 0]), 0, backwards(x), out=x[:, 0]),
    "index_put_": lambda x, read: x[:, 0].index_put_([backwards(x)], read(x[:, 0])),
    "index_add_": lambda x, read: x[:, 0].index_add_(0, backwards(x), read(x[:, 0])),
    "index_copy": lambda x, read: torch.index_copy(
        read(x[:-1, 0]), 0, backwards(x)[-1:], x.new_ones(1), out=x[1:, 0]
    ),
    "scatter_": index_in_the_target,
    "masked_scatter_": masked_scatter_from_itself,
    "masked_scatter": lambda x, read: aten.masked_scatter.out(-x, x > 4, read(x), out=x),
    "put": lambda x, read: aten.put.out(-x, backwards(x.view(-1)), read(x), out=x),
    "index_put": lambda x, read: aten.index_put.out(-x, [backwards(x)], read(x), out=x),
    "embedding": lambda x, read: aten.embedding.out(read(x), backwards(x), out=x),
    "embedding_dense_backward": lambda x, read: aten.embedding_dense_backward.out(
        read(x), backwards(x), ROWS, -1, False, out=x
    ),
    "nll_loss_backward": loss_gradient_over_its_weights,
    "cat": lambda x, read: torch.cat([read(x[500:, 0]), read(x[:500, 0])], out=x[:, 0]),
    "avg_pool2d": lambda x, read: aten.avg_pool2d.out(read(x[None]), [3], [1], [1], out=x[None]),
}


@pytest.mark.parametrize("op", CALLS)
def test_an_input_is_read_as_it_was_before_the_call(op):
    expected = torch.randint(1, 9, (ROWS, 2)).double()
    actual = expected.cuda()
    CALLS[op](expected, torch.clone)
    with served(f"aten::{op}"), shuffled(1), surefoot.guard():
        CALLS[op](actual, lambda view: view)
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-15, atol=0)


def test_an_out_that_is_copied_on_write_leaves_its_twin_alone(enabled):
    scores, labels, twin = (
        torch.ones(3, 2).cuda(),
        torch.ones(3).long().cuda(),
        torch.zeros([]).cuda(),
    )
    outs = {"output": torch._lazy_clone(twin), "total_weight": torch._lazy_clone(twin)}
    with served("aten::nll_loss_forward"):
        aten.nll_loss_forward(scores, labels, None, 2, -100, **outs)
    assert [each.item() for each in (twin, *outs.values())] == [0, -3, 3]


def test_a_mask_is_read_as_it_was_before_the_call():
    flags = (torch.arange(8 * ROWS) < 2 * ROWS).cuda()[::2]
    with served("aten::index_put_"), shuffled(1), surefoot.guard():
        flags[ROWS:][flags[:-ROWS]] = True
    assert torch.equal(flags.cpu(), torch.arange(4 * ROWS) < 2 * ROWS)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: aten.index_put.out(x, [backwards(x)], x, out=out),
        lambda x, out: aten.index_fill.int_Scalar_out(x, 0, backwards(x), 1, out=out),
        lambda x, out: aten.embedding_renorm.out(x, backwards(x), 1.0, 2.0, out=out),
        lambda x, out: aten.embedding_dense_backward.out(x, backwards(x), 3, -1, False, out=out),
        lambda x, out: aten.nll_loss_backward(
            x[0, 0], x, backwards(x) % 2, None, 2, -100, x[0, 0], grad_input=out
        ),
    ],
    ids=["index_put", "index_fill", "embedding_renorm", "embedding_dense_backward", "nll_loss"],
)
def test_an_expanded_out_is_refused(call, enabled):
    out = torch.zeros(1, 2).cuda()
    with pytest.raises(RuntimeError, match="single memory location"):
        call(torch.ones(3, 2).cuda(), out.expand(3, 2))
    assert not out.any()
