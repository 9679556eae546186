import pytest
import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator
from support import assert_mentions, at_offset, determinism, served
from surefoot_simulator import active, counting, shuffled


def skewed(count, bound):
    return torch.multinomial(1 / torch.arange(1.0, bound + 1), count, replacement=True)


SUMS = {
    "index_add_": lambda x, i, v: x.index_add_(0, i, v),
    "scatter_add_": lambda x, i, v: x.scatter_add_(0, i[:, None].expand_as(v), v),
    "index_put_": lambda x, i, v: x.index_put_((i,), v, accumulate=True),
    "put_": lambda x, i, v: x.put_(i, v[:, 0], accumulate=True),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("width", [7, 9, 44, 48])
@pytest.mark.parametrize("count", [3072, 6144])  # by sorting, and through a float copy
@pytest.mark.parametrize("op", SUMS)
def test_half_types_accumulate_in_float(op, count, width, dtype, enabled):
    total = torch.zeros(2, width, dtype=dtype, device="cuda")
    with served(f"aten::{op}"):
        SUMS[op](total, torch.zeros(count, dtype=torch.long).cuda(), total.new_ones(count, width))
    assert total[0, 0].item() == count


@pytest.mark.parametrize("count", [31, 32, 33, 256, 257, 2048, 2049, 32768, 32769])
@pytest.mark.parametrize(
    ("dtype", "width"), [(torch.bfloat16, 16), (torch.half, 6), (torch.float, 5)]
)
def test_long_runs_are_split_and_joined(count, dtype, width):
    """The counts lie on either side of a chunk, a span, a tile of the sort, and a third pass."""
    x, index = torch.randn(40, width).to(dtype), skewed(count, 37)
    source = torch.randn(count, width).to(dtype)
    for reduce in "sum", "mean", "amax":
        wide = index[:, None].expand_as(source)
        expected = x.double().scatter_reduce(0, wide.contiguous(), source.double(), reduce)
        with served("aten::scatter_reduce"), determinism(True), surefoot.guard():
            actual = x.cuda().scatter_reduce(0, at_offset(wide, 0), source.cuda(), reduce)
        torch.testing.assert_close(
            actual.cpu(), expected.to(dtype), atol=1e-4, rtol=torch.finfo(dtype).eps * 2
        )


@pytest.mark.parametrize("op", [*SUMS, "index_copy_"])
def test_deterministic_whatever_the_order_of_warps(op, deterministic, enabled):
    write = SUMS.get(op, lambda x, i, v: x.index_copy_(0, i, v))
    index, source = skewed(2000, 50).cuda(), torch.randn(2000, 4).cuda()
    results = []
    for seed in 1, 2, 3:
        with served(f"aten::{op}"), surefoot_simulator.shuffled(seed):
            results.append(write(torch.zeros(50, 4).cuda(), index, source).cpu())
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_wins_an_extreme(reduce, dtype, enabled):
    source = torch.tensor([1, float("nan"), 3, float("-inf"), float("inf")], dtype=dtype)
    index, x = torch.tensor([0, 0, 0, 1, 2]), torch.zeros(4, dtype=dtype)
    with served("aten::scatter_reduce"):
        actual = x.cuda().scatter_reduce(0, index.cuda(), source.cuda(), reduce, include_self=False)
    expected = torch.tensor([float("nan"), float("-inf"), float("inf"), 0], dtype=dtype)
    torch.testing.assert_close(actual.cpu(), expected, equal_nan=True)


def test_complex_products_are_checked_and_left_to_stock(enabled):
    x, source = torch.randn(4, dtype=torch.cfloat), torch.randn(3, dtype=torch.cfloat)
    index = torch.tensor([3, 0, 3])
    with served(stock=["aten::index_add"]):
        actual = x.cuda().index_add(0, index.cuda(), source.cuda(), alpha=2j)
    torch.testing.assert_close(actual.cpu(), x.index_add(0, index, source, alpha=2j))
    with pytest.raises(surefoot.BoundsError), surefoot.guard("deferred"):
        x.cuda().index_add(0, index.cuda() + 1, source.cuda(), alpha=2j)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_loss_over_several_blocks(reduction, enabled):
    scores, labels, weight = torch.randn(3, 5, 30, 41), torch.randint(5, (3, 30, 41)), torch.rand(5)
    labels[:, 0] = 255

    def loss_and_gradient(scores, labels, weight):
        scores = scores.requires_grad_()
        loss = F.nll_loss(scores, labels, weight, ignore_index=255, reduction=reduction)
        return loss.double(), torch.autograd.grad(loss.square().sum(), scores)[0].double()

    with served("aten::nll_loss2d_forward", "aten::nll_loss2d_backward"), determinism(True):
        actual = loss_and_gradient(scores.cuda(), labels.cuda(), weight.cuda())
    expected = loss_and_gradient(scores.double(), labels, weight.double())
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("width", "offset"), [(8, 0), (200, 0), (7, 1)])
def test_bags_of_every_size(mode, width, offset, enabled):
    table, ids = torch.randn(30, width), skewed(200, 30).int()
    offsets = torch.tensor([0, 0, 1, 6, 150, 200, 200], dtype=torch.int)

    def bags_and_gradient(table, ids, offsets):
        table = table.requires_grad_()
        bags = F.embedding_bag(
            ids, table, offsets, mode=mode, include_last_offset=True, padding_idx=2
        )
        return bags.double(), torch.autograd.grad(bags.square().sum(), table)[0].double()

    with served("aten::_embedding_bag", "aten::_embedding_bag_backward"):
        actual = bags_and_gradient(at_offset(table, offset), ids.cuda(), offsets.cuda())
    expected = bags_and_gradient(table.double(), ids, offsets)
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mode", [0, 1, 2], ids=["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("dtype", "width"), [(torch.float, 64), (torch.half, 64), (torch.double, 3)]
)
@pytest.mark.parametrize(("count", "launches"), [(15, 1), (120, 1), (9000, 2)])
def test_bags_that_are_cut_into_pieces(count, launches, dtype, width, mode, enabled):
    """Stock's CUDA kernel decides ties and NaNs, and the sums of small integers are exact."""
    table = torch.randint(-3, 4, (40, width)).to(dtype)
    if mode == 2:
        table[::4, ::2] = torch.nan
    ids, offsets = torch.randint(40, (count,)), torch.tensor([0, 0, count // 5])
    ids[:2] = torch.tensor([2, 4])  # padding, and then a first row with NaNs
    on_device = table.cuda(), ids.cuda(), offsets.cuda(), False, mode, False, None, False, 2
    with served("aten::_embedding_bag"), shuffled(1), counting() as report:
        actual = torch.ops.aten._embedding_bag(*on_device)
    assert report.launches == launches * active()
    with surefoot.guard("off"):
        expected = torch.ops.aten._embedding_bag(*on_device)
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_a_bad_id_in_one_piece_of_a_bag_acts_as_0():
    ids = torch.zeros(9000, dtype=torch.long)
    ids[8000] = 7
    arguments = ids.cuda(), torch.ones(7, 8).cuda(), torch.tensor([0, 4000]).cuda()
    with pytest.raises(RuntimeError) as caught, surefoot.guard("deferred"):
        bags = F.embedding_bag(*arguments, mode="sum")
    assert caught.value.position == (8000,)
    assert bags[0].eq(4000).all() and bags[1].eq(5000).all()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize(
    ("offsets", "value", "position"),
    [([0, 12], 12, 1), ([0, 7, 4], 4, 2), ([1, 3], 1, 0), ([0, -(2**63)], -(2**63), 1)],
)
def test_bad_offsets(offsets, value, position, mode, device):
    table, ids = torch.randn(5, 4, device=device, requires_grad=True), torch.zeros(11).long()
    with pytest.raises(RuntimeError) as caught, surefoot_simulator.lazy(), surefoot.guard(mode):
        F.embedding_bag(ids.to(device), table, torch.tensor(offsets).to(device)).sum().backward()
    assert (caught.value.value, caught.value.position) == (value, (position,))
    assert_mentions(caught.value, "offset", value, 11)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_masked_scatter_needs_enough_source(mode, device):
    target, mask = torch.zeros(6, 4, device=device), torch.arange(6, device=device)[:, None] < 3
    with pytest.raises(RuntimeError) as caught, surefoot.guard(mode):
        target.masked_scatter_(mask, torch.ones(11, device=device))
    assert (caught.value.value, caught.value.size) == (12, 11)
    assert not target.any()
    with surefoot.guard(mode):
        assert target.masked_scatter_(mask, torch.ones(12, device=device)).sum() == 12
