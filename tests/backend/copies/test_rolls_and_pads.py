"""`roll` and `pad`. In the first two tests, users have found stock 2.10 refusing, or wrong."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
from layouts import assert_same, values
from support import assert_mentions, served
from surefoot_simulator import active, counting, shuffled
from tuning import tuned

aten = torch.ops.aten
KINDS = {"reflect": "reflection", "replicate": "replication"}


def op_of(mode, padding):
    if mode == "constant":
        return "aten::constant_pad_nd"
    return f"aten::{KINDS[mode]}_pad{len(padding) // 2}d"


def gradient(x, padding, mode):
    x = x.detach().requires_grad_()
    y = F.pad(x, padding, mode)
    weights = (torch.arange(y.numel()) % 7 / 7 + 0.5).view(y.shape).to(y)
    return torch.autograd.grad(y, x, weights)[0].cpu()


@pytest.mark.parametrize(
    ("shape", "padding"), [((2, 3, 9), (4, 6)), ((2, 3, 4, 5, 6), (1, 2, 3, 0, 2, 2))], ids=str
)
def test_a_gradient_that_stock_refuses_in_deterministic_mode_is_right_and_repeatable(
    shape, padding, deterministic, enabled
):
    x, runs = torch.randn(shape), []
    for seed in 1, 2:
        with served(f"{op_of('reflect', padding)}_backward"), shuffled(seed):
            runs.append(gradient(x.cuda(), padding, "reflect"))
    assert torch.equal(*runs)
    torch.testing.assert_close(runs[0], gradient(x.double(), padding, "reflect").float())


@pytest.mark.parametrize(
    ("side", "padding"), [(3, (1, 1, 1, 1)), (7, (3, 3, 3, 3)), (12, (-1, 2, 1, -2))], ids=str
)
def test_the_deterministic_gradient_of_a_reflection_is_right_on_a_small_map_and_with_a_crop(
    side, padding, deterministic, enabled
):
    """Stock's is wrong where one pixel is mirrored to both sides, and where a pad is negative."""
    x = torch.randn(2, 3, side, side)
    with served("aten::reflection_pad2d_backward"):
        ours = gradient(x.cuda(), padding, "reflect")
    torch.testing.assert_close(ours, gradient(x, padding, "reflect"))


@pytest.mark.ours_only
@pytest.mark.parametrize(("mode", "own_taps"), [("reflect", 1), ("replicate", 1), ("replicate", 9)])
def test_every_padding_of_a_short_row(mode, own_taps, enabled):
    """With crops that remove all of the row, and leave only a part of its border."""
    x = torch.arange(8.0).view(2, 4)
    for padding in [(left, right) for left in range(-6, 4) for right in range(-6, 4)]:
        if sum(padding) <= -4:
            continue
        at = torch.arange(4 + sum(padding)) - padding[0]
        at = at.clamp(0, 3) if mode == "replicate" else 3 - (3 - at.abs()).abs()
        grad = torch.randint(99, (2, len(at))).float()
        name = op_of(mode, padding)
        backward = getattr(aten, f"{name.removeprefix('aten::')}_backward")
        with served(name, f"{name}_backward"), tuned(fold_max_own_taps=own_taps):
            assert_same(F.pad(x.cuda(), padding, mode), x[:, at].contiguous())
            folded = backward(grad.cuda(), x.cuda(), padding)
        assert_same(folded, torch.zeros(2, 4).index_add(1, at, grad))


@pytest.mark.ours_only
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("padding", [(0, 59, 59, 0), (3599, 0, 0, 0), (0, 0, 0, 3599)], ids=str)
def test_the_gradient_of_a_wide_border_is_rounded_once(padding, dtype, enabled):
    """Stock adds in the half type, where a sum of ones stops at 2,048 or 256."""
    x = torch.ones(1, 2, 1, 1, dtype=dtype)
    grad = torch.ones_like(F.pad(x.float(), padding, "replicate"), dtype=dtype)
    with served("aten::replication_pad2d_backward"):
        folded = aten.replication_pad2d_backward(grad.cuda(), x.cuda(), padding)
    assert folded.cpu().flatten().tolist() == [3600, 3600]


@pytest.mark.ours_only
def test_a_gradient_of_another_batch_is_an_error(enabled):
    x, grad = torch.ones(2, 3, 4, 4).cuda(), torch.ones(1, 3, 6, 6).cuda()
    with pytest.raises(RuntimeError) as caught:
        aten.reflection_pad2d_backward(grad, x, (1, 1, 1, 1))
    assert_mentions(caught.value, "[1, 3, 6, 6]", "[2, 3, 4, 4]")


@pytest.mark.ours_only
@pytest.mark.parametrize("dims", [(), (3,), (1, 2), (0, 1, 2, 3), (1, -1, 1)], ids=str)
def test_a_roll_is_one_launch(dims, enabled):
    x, shifts = values((3, 4, 5, 24), torch.float16), [-3, 2, 7, 1][: len(dims) or 1]
    on_cuda = x.cuda()
    with served("aten::roll"), counting() as report:
        result = on_cuda.roll(shifts, dims)
    assert_same(result, x.roll(shifts, dims))
    assert report.launches == active()


LARGE = {
    "aten::roll": lambda x: x.roll((1, -700), (1, 2)),
    "aten::constant_pad_nd": lambda x: F.pad(x, (1100, -3, 1, 2), value=7),
    "aten::reflection_pad2d": lambda x: F.pad(x, (1200, 5, 2, 1), "reflect"),
    "aten::replication_pad2d": lambda x: F.pad(x, (-1, 1500, 2, -1), "replicate"),
}


@pytest.mark.ours_only
@pytest.mark.parametrize("op", LARGE)
def test_a_call_that_is_too_large_for_one_launch(op, enabled):
    """Both passes take the way of a tensor of over 2^30 elements."""

    def both_ways(x, grad):
        result = LARGE[op](x.requires_grad_())
        return result.detach(), torch.autograd.grad(result, x, grad)[0]

    x = torch.randint(99, (2, 3, 1301)).float()
    grad = torch.randint_like(LARGE[op](x), 99)
    with tuned(copy_max_launch_kibi_items=1), served(op):
        ours = both_ways(x.cuda(), grad.cuda())
    for actual, expected in zip(ours, both_ways(x, grad), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("mode", ["constant", *KINDS])
def test_second_derivatives(mode):
    x = torch.randn(1, 2, 3, dtype=torch.float64).cuda().requires_grad_()
    with surefoot.guard(), served(op_of(mode, (2, 1))):
        assert torch.autograd.gradgradcheck(lambda x: F.pad(x, (2, 1), mode), x, fast_mode=True)
