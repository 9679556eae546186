"""Bad values that would reach a stock kernel's assert, or memory outside a tensor."""

import pytest
import torch

import surefoot
from late_faults import capture, cuda, fault
from surefoot_simulator import active, counting, lazy

modes = pytest.mark.parametrize("mode", ["strict", "deferred"])


@modes
@pytest.mark.parametrize("bad", [float("nan"), 1.5])
def test_bernoulli_of_a_diverged_model(bad, mode):
    """https://github.com/horenbergerb/BernoulliDiffusion/issues/22"""
    chances = torch.ones(4, 16)
    chances[2, 5] = bad
    with fault(bad, "2, 5"), surefoot.guard(mode):
        torch.bernoulli(chances.cuda())


def test_the_stand_in_of_a_bad_read_trips_no_later_assert():
    table, bad = torch.rand(4, 3).cuda(), cuda([9])
    with fault("index 9") as caught, lazy(), surefoot.guard("deferred"):
        torch.bernoulli(table[bad])
    assert "later call" not in str(caught.value)


def test_a_fully_masked_row_in_a_captured_sampler():
    """https://github.com/vllm-project/vllm-omni/pull/4261"""
    logits = torch.randn(2, 32).cuda()
    with surefoot.guard():
        graph, token = capture(lambda: logits.softmax(-1).multinomial(1))
    logits[1] = -float("inf")
    with fault("nan"):
        graph.replay()
        surefoot.check()
    logits[1, 7] = 0
    graph.replay()
    surefoot.check()
    assert token[1].item() == 7


@modes
def test_weights_whose_sum_overflows(mode):
    weights = torch.ones(70_000, dtype=torch.half).cuda()
    with fault(70_000, "overflow") as caught, surefoot.guard(mode):
        weights.multinomial(3, True)
    assert type(caught.value) is surefoot.Error


@modes
@pytest.mark.parametrize(
    "draw",
    [
        torch.bernoulli,
        torch.poisson,
        lambda p: torch.binomial(p * 90, p),
        lambda p: p.multinomial(2),
        lambda p: p.multinomial(9, True),
    ],
)
def test_a_seed_gives_stocks_samples(draw, mode):
    weights = torch.rand(3, 50).cuda()
    torch.manual_seed(1)
    expected = draw(weights)
    torch.manual_seed(1)
    with surefoot.guard(mode):
        assert draw(weights).equal(expected)


@modes
def test_only_strict_mode_waits_for_a_check_of_values(mode):
    p, counts = torch.rand(2, 5).cuda(), cuda([3, 1])

    def calls():
        p.multinomial(1), torch.nn.functional.binary_cross_entropy(p, p), torch.bernoulli(p)
        torch.repeat_interleave(counts, output_size=4), torch._assert_async(counts[0])

    with surefoot.guard(mode):
        calls()
        with counting() as report:
            calls()
    assert report.host_waits == (5 if mode == "strict" and active() else 0)  # a GPU counts nothing


@modes
def test_a_sparse_column_past_the_size(mode):
    """It lands in the next row: https://github.com/pytorch/pytorch/issues/120902"""
    where, values = cuda([[0, 1], [1, 6]]), cuda([1.0, 2.0])
    with fault(6, 5), surefoot.guard(mode):
        torch.sparse_coo_tensor(where, values, (3, 5)).to_dense()


@modes
def test_a_segment_offset_past_the_end(mode):
    with fault(12, 6), surefoot.guard(mode):
        torch.segment_reduce(torch.rand(6, 2).cuda(), "sum", offsets=cuda([0, 4, 12]))


def test_a_sparse_gradient_holds_no_bad_id():
    layer, bad = torch.nn.Embedding(4, 3, sparse=True).cuda(), cuda([10**9])
    with fault(10**9), lazy(), surefoot.guard("deferred"):
        (layer(bad).sum() + layer.weight.square().sum()).backward()


def test_a_count_of_nan_does_not_hang_the_cpu_either():
    with fault("nan", "[1]", kind=surefoot.Error), surefoot.guard():
        torch.binomial(torch.tensor([3, float("nan")]), torch.full([2], 0.3))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_too_few_pivots_and_one_too_large(device):
    factors, pivots = torch.eye(3, device=device), torch.tensor([1, 4, 3]).int().to(device)
    with surefoot.guard():
        with fault("needs 3 pivots", "[1]"):
            torch.lu_unpack(factors, pivots[:1])
        with fault(4, "[1]", kind=surefoot.BoundsError):
            torch.lu_unpack(factors, pivots)
        assert torch.lu_unpack(factors, pivots, unpack_pivots=False)[2].equal(factors)


def test_the_ids_of_a_pruned_table_point_into_its_mapping():
    table = torch.ops.quantized.embedding_bag_byte_prepack(torch.ones(2, 4))
    pruned = {
        "pruned_weights": True,
        "compressed_indices_mapping": torch.tensor([0, -1, -1, 1]).int(),
    }
    bags = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
    with surefoot.guard():
        assert bags(table, torch.tensor([[3, 1, 0]]), **pruned).tolist() == [[2] * 4]
        with fault("index 4", "size 4", kind=surefoot.BoundsError):
            bags(table, torch.tensor([[3, 4]]), **pruned)
        with fault("2 indices", "1 per_sample_weights"):
            bags(table, torch.tensor([[0, 1]]), per_sample_weights=torch.ones(1))
