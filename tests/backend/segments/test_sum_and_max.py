"""`segment_sum` and `segment_max`, which like `segment_mean` need no guard."""

import pytest
import torch

import surefoot
from late_faults import fault

DEVICES = pytest.mark.parametrize("device", ["cpu", "cuda"])
OPS = pytest.mark.parametrize("op", ["segment_sum", "segment_max"])


def by_hand(op, x, ids, segments):
    """On the CPU, `max` gives its gradient to the first maximal row."""
    reduce = {
        "segment_sum": lambda rows: rows.sum(0),
        "segment_max": lambda rows: rows.max(0).values,
    }[op]
    return torch.stack(
        [
            reduce(x[ids == i]) if (ids == i).any() else x.new_zeros(x.shape[1:])
            for i in range(segments)
        ]
    )


@OPS
@DEVICES
@pytest.mark.parametrize(
    ("channels", "offset", "dtype"),
    [(1, 0, torch.float64), (7, 1, torch.float32), (32, 3, torch.float32), (33, 1, torch.half)],
)
def test_a_segment_op_and_its_gradient_at_any_width_and_offset(op, device, channels, offset, dtype):
    """Small whole numbers add up exactly, and tie often. Segments 1 and 4 are empty."""
    torch.manual_seed(0)
    flat, ids = (
        torch.randint(-4, 5, (offset + 37 * channels,)),
        torch.tensor([0, 2, 3])[torch.randint(3, (37,))],
    )
    x, exact = (
        each[offset:].view(37, channels).requires_grad_()
        for each in (flat.to(device, dtype), flat.double())
    )
    upstream = torch.randint(1, 5, (5, channels))
    actual, expected = getattr(surefoot, op)(x, ids.to(device), 5), by_hand(op, exact, ids, 5)
    actual.backward(upstream.to(actual))
    expected.backward(upstream.double())
    assert (actual.dtype, actual.device) == (dtype, x.device)
    assert actual.tolist() == expected.tolist() and x.grad.tolist() == exact.grad.tolist()


@DEVICES
def test_the_max_of_negative_rows_is_negative_and_that_of_no_rows_is_zero(device):
    x, ids = (
        torch.tensor([[-3.0], [-2.0], [-torch.inf]]).to(device),
        torch.tensor([0, 0, 2], dtype=torch.int32).to(device),
    )
    assert surefoot.segment_max(x, ids, 3).tolist() == [[-2], [0], [-torch.inf]]


@DEVICES
def test_the_gradient_of_a_tied_max_goes_to_the_first_row(device):
    x = torch.tensor([[1.0, 7], [5, 0], [3, 7], [3, 2], [5, 0]]).to(device).requires_grad_()
    surefoot.segment_max(x, torch.tensor([1, 0, 1, 1, 0]).to(device), 2).sum().backward()
    assert x.grad.tolist() == [[0, 1], [1, 1], [1, 0], [0, 0], [0, 0]]


@OPS
@DEVICES
def test_a_segment_op_on_no_rows_gives_zeros(op, device):
    assert (
        getattr(surefoot, op)(
            torch.ones(0, 3).to(device), torch.ones(0).long().to(device), 2
        ).tolist()
        == [[0] * 3] * 2
    )


@OPS
@DEVICES
@pytest.mark.parametrize("bad", [3, -1])
def test_a_bad_segment_id_is_a_bounds_error(op, device, bad):
    reduce = getattr(surefoot, op)
    with fault(bad, op, kind=surefoot.BoundsError) as caught:
        reduce(torch.ones(3, 5).to(device), torch.tensor([0, bad, 2]).to(device), 3)
    assert (caught.value.value, caught.value.size, caught.value.position) == (bad, 3, (1,))


@DEVICES
@pytest.mark.parametrize("rows", [5, 3000])
def test_the_first_nan_wins(device, rows):
    x = torch.randn(rows, 8)
    x[0], x[2:4, :4] = torch.inf, torch.nan
    x = x.to(device).requires_grad_()
    result = surefoot.segment_max(x, torch.zeros(rows).long().to(device), 1)
    result.backward(torch.ones_like(result))
    assert result[0, :4].isnan().all() and result[0, 4:].isposinf().all()
    assert x.grad.argmax(0).tolist() == [2] * 4 + [0] * 4 and x.grad.sum() == 8


@pytest.mark.parametrize("op", [surefoot.segment_sum, surefoot.segment_max])
def test_items_of_a_vmap_that_share_their_ids_take_one_call_each_way(op):
    x, ids = torch.randn(6, 9, 2).cuda(), torch.randint(3, (9,)).cuda()
    surefoot.stats(reset=True)
    torch.func.vmap(torch.func.grad(lambda x: op(x, ids, 3).sum()))(x)
    calls = [each["surefoot"] for name, each in surefoot.stats().items() if "segment" in name]
    assert calls == [1, 1]
