"""Lengths, offsets and boxes."""

import pytest
import torch

import surefoot
from late_faults import capture, cuda, fault, lagging
from stand_ins import regions_on_the_cpu, replaced
from support import needs_torch, served
from surefoot_simulator import shuffled

# On either side of each change of plan: lanes in a team, parts in a row, and blocks in the grid.
SHAPES = [(1, 1), (70, 4), (9, 5), (3, 64), (3, 65), (2, 1023), (2, 1024), (1, 9000), (11, 2100)]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(("rows", "length"), SHAPES)
def test_only_the_bad_row_is_replaced_however_rows_are_shared_out(rows, length, dtype):
    lengths = torch.ones(rows, length, dtype=dtype)
    lengths[-1, -1] = 8
    data, lengths = torch.ones(rows, length + 5).cuda(), lengths.cuda()
    with lagging(), shuffled(length):
        for _ in range(2):  # the second call finds the slot as the first has left it
            with fault(f"row {rows - 1}", length + 7):
                sums = torch.segment_reduce(data, "sum", lengths=lengths, axis=1, unsafe=True)
                surefoot.check()
    assert sums[:-1].eq(1).all() and sums[-1].tolist() == [6] + [1] * (length - 1)


@pytest.mark.parametrize("column", [1, 31, 32, 543, 544, 545, 2099])
def test_a_descent_is_found_across_the_parts_of_a_row(column):
    offsets = torch.arange(1, 2101)
    offsets[column] -= 2
    with surefoot.guard(), fault("1 of 2100") as caught:
        torch.segment_reduce(torch.ones(2100).cuda(), "sum", offsets=offsets.cuda())
    assert isinstance(caught.value, surefoot.BoundsError)
    assert (caught.value.value, caught.value.position) == (column - 1, (column,))


def test_repeats_whose_sum_wraps_around():
    with surefoot.guard(), fault("output_size is 3"):
        torch.repeat_interleave(cuda([2**63 - 1, 2**63 - 1, 5]), output_size=3)


def test_where_stock_waits_anyway_the_error_comes_at_the_call():
    data = torch.ones(6).cuda()
    with lagging():
        with fault(5, 6, "test_ragged.py"):
            torch.segment_reduce(data, "sum", lengths=cuda([4, 1]))
        with fault(-2, "test_ragged.py"):
            data[:2].repeat_interleave(cuda([5, -2]))


@pytest.mark.parametrize(
    ("cuts", "facts"),
    [
        ({"offsets": torch.tensor([0, 4, 12])}, [12, 6, "[2]"]),
        ({"lengths": torch.tensor([4, 8]), "unsafe": True}, [12, 6]),
    ],
)
def test_on_the_cpu_where_stock_reads_past_the_end(cuts, facts):
    with surefoot.guard("deferred"), fault(*facts, "cpu"):
        torch.segment_reduce(torch.ones(6), "sum", **cuts)


@needs_torch(2, 6)
@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_jagged_tensor(mode):
    def padded(offsets):
        x = torch.nested.nested_tensor_from_jagged(torch.ones(6, 2).cuda(), cuda(offsets))
        return x.to_padded_tensor(0.0)

    with lagging(mode):
        assert padded([0, 2, 6]).sum([1, 2]).tolist() == [4, 8]
        with fault(9, 6, "[2]", "test_ragged.py"):
            padded([0, 2, 9])
            surefoot.check()


# The kernels of the rest cannot run on the simulator. Their stand-ins return what they were given.


@needs_torch(2, 8)
@pytest.mark.parametrize(
    ("first", "second", "size"),
    [((6, 8), (2, 8, 4), 6), ((2, 4, 8), (8, 12), 12), ((4, 8), (8, 4), 8)],
)
def test_the_offsets_of_a_grouped_product(first, second, size):
    a, b, ends = torch.ones(first).cuda(), torch.ones(second).cuda(), cuda([2, size]).int()
    with replaced("aten", _grouped_mm=lambda a, b, ends: ends.clone()), lagging():
        with served(stock=["aten::_grouped_mm"]):
            graph, given = capture(lambda: torch._grouped_mm(a, b, ends))
        for bad, value in ([2, size + 1], size + 1), ([3, 2], 2), ([-1, 2], -1):
            ends.copy_(torch.tensor(bad))
            for call in graph.replay, lambda: given.copy_(torch._grouped_mm(a, b, ends)):
                with fault(value, size, "_grouped_mm", "test_ragged.py"):
                    call()
                    surefoot.check()
                assert given.tolist() == [size, size]
        ends.copy_(torch.tensor([2, size]))
        graph.replay()
        assert given.tolist() == [2, size]


@pytest.mark.parametrize("bad", [2, -1, float("nan")])
@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
def test_the_image_of_a_box_in_both_passes(op, bad):
    import torchvision

    seen = []

    def forward(x, boxes, *options):
        seen.append(boxes.clone())
        result = x.new_ones(len(boxes), 1, 2, 2)
        return (result, result.int()) if op == "roi_pool" else result

    def backward(grad, boxes, *options):
        seen.append(boxes.clone())
        return grad.new_ones(2, 1, 8, 8)

    def step():
        seen.clear()
        torch.autograd.grad(getattr(torchvision.ops, op)(x, boxes, 2).sum(), x)

    x = torch.ones(2, 1, 8, 8).cuda().requires_grad_()
    boxes = cuda([[1, -3, 0, 50, 7.0], [1, 0, 1, 5, 7]])
    with replaced("torchvision", **{op: forward, f"_{op}_backward": backward}), lagging():
        graph, _ = capture(step)
        boxes[1, 0] = bad
        with fault(bad, "[1, 0]", f"torchvision::{op}", "1 later"):
            graph.replay()
            surefoot.check()
    assert [each.tolist() for each in seen] == [[[1, -3, 0, 50, 7], [0, 0, 1, 5, 7]]] * 2


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_box_in_strict_mode(device):
    import torchvision

    x, boxes = torch.ones(2, 1, 8, 8).to(device), torch.tensor([[2.0, 0, 0, 4, 4]]).to(device)
    with regions_on_the_cpu(), surefoot.guard(), pytest.raises(surefoot.BoundsError) as caught:
        torchvision.ops.roi_align(x, boxes, 2)
    assert (caught.value.value, caught.value.size, caught.value.position) == (2, 2, (0, 0))
