"""Max pools give the CPU's values and indices, with stock CUDA's strides."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad

import surefoot
from late_faults import capture, enabled, fault, waits_of
from layouts import IMAGE_LAYOUTS
from opinfo import compare_with_cpu, full_name, op_infos
from support import at_offset, served
from surefoot_simulator import shuffled
from tuning import tuned

aten = torch.ops.aten
POOLS = [f"nn.functional.{kind}max_pool{rank}d" for kind in ("", "adaptive_") for rank in "123"]
ANY_GRADIENT = "|".join(
    f"aten::{op}_backward"
    for rank in "23"
    for op in (f"max_pool{rank}d_with_indices", f"adaptive_max_pool{rank}d")
)


def gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    weights = (torch.arange(y.numel()) % 4 - 1.5).view(y.shape).to(y)
    return torch.autograd.grad(y, x, weights)[0].cpu()


@pytest.mark.parametrize("op", op_infos(*POOLS), ids=full_name)
def test_opinfo_samples(op):
    with served(ANY_GRADIENT):
        compare_with_cpu(op, torch.float32, 1, gradients=True, most=60)


LARGE = {
    "stem": ((6, 32, 41, 37), partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)),
    "same_5": ((9, 21, 21, 19), partial(F.max_pool2d, kernel_size=5, stride=1, padding=2)),
    "gaps": ((9, 48, 37, 41), partial(F.max_pool2d, kernel_size=2, stride=3, ceil_mode=True)),
    "dilated": (
        (6, 40, 40, 41),
        partial(F.max_pool2d, kernel_size=3, stride=2, padding=1, dilation=(4, 3)),
    ),
    "volume": (
        (3, 24, 6, 17, 18),
        partial(F.max_pool3d, kernel_size=3, stride=(2, 1, 2), padding=1),
    ),
    "points": ((3, 24, 1201), partial(F.adaptive_max_pool1d, output_size=1)),
    "global": ((2, 9, 5, 9, 11), partial(F.adaptive_max_pool3d, output_size=1)),
    "enlarging": ((1, 8, 3, 2), partial(F.adaptive_max_pool2d, output_size=(40, 29))),
}


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("warps", [1, 16], ids=["strips", "teams"])
@pytest.mark.parametrize("case", LARGE)
def test_ties_and_nans_go_where_the_cpus_do(case, warps, layout):
    shape, pool = LARGE[case]
    choices = torch.tensor([-torch.inf] * 40 + [0] * 20 + [1] * 3 + [torch.nan])
    x = choices[torch.randint(len(choices), shape)]
    on_cuda = at_offset(IMAGE_LAYOUTS[layout](x.half()), 0)
    with enabled(), served(ANY_GRADIENT), tuned(plane_min_warps_per_multiprocessor=warps):
        values, indices = pool(on_cuda, return_indices=True)
        ours = values.cpu().float(), indices.cpu(), pool(on_cuda).cpu().float()
        ours += (gradient(pool, on_cuda).float(),)
    expected = *pool(x, return_indices=True), pool(x), gradient(pool, x)
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "channels_last_slice"])
@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("is_batched", [False, True])
def test_strides_are_stocks(is_batched, rank, adaptive, layout):
    x = at_offset(IMAGE_LAYOUTS[layout](torch.randn(2, 8, *[6] * rank)), 0)
    x = (x if is_batched else x[0]).requires_grad_()
    pool = getattr(F, f"{'adaptive_' * adaptive}max_pool{rank}d")

    def strides():
        y, indices = pool(x, 2, return_indices=True)
        results = y, indices, pool(x.detach(), 2), *torch.autograd.grad(y, x, torch.empty_like(y))
        return [each.stride() for each in results]

    stock = strides()
    with surefoot.guard(), served(ANY_GRADIENT):
        assert strides() == stock


def test_a_window_of_minus_infinity_points_into_itself_in_channels_last():
    """Stock gives index 0 there, so unpooling overwrites the first pixel."""
    x = torch.randn(2, 8, 4, 4).contiguous(memory_format=torch.channels_last)
    x[:, :, 2:] = -torch.inf  # masked rows
    with enabled():
        _, indices = F.max_pool2d(x.cuda(), 2, return_indices=True)
        got = gradient(nn.MaxPool2d(2), x.cuda())
    assert torch.equal(indices.cpu(), F.max_pool2d(x, 2, return_indices=True)[1])
    assert torch.equal(got, gradient(nn.MaxPool2d(2), x))


def test_a_volume_trains_in_deterministic_mode(deterministic):
    x, runs, pool = torch.randn(2, 3, 5, 6, 7), [], nn.MaxPool3d(3, 2, 1)
    with enabled():
        for seed in 1, 2:
            with shuffled(seed):
                runs.append(gradient(pool, x.cuda()))
    assert torch.equal(*runs) and torch.equal(runs[0], gradient(pool, x))


HUGE = 2**31 - 1


@pytest.mark.parametrize(
    ("window", "columns"),
    [
        ({"kernel_size": (1, HUGE), "padding": (0, HUGE // 2), "stride": 1}, [4, 4, 4, 4, 4]),
        ({"kernel_size": 1, "stride": (1, HUGE)}, [0]),
        ({"kernel_size": 1, "dilation": HUGE}, [0, 1, 2, 3, 4]),
        (
            {
                "kernel_size": (1, 3),
                "dilation": (1, 2**30 - 1),
                "stride": (1, HUGE),
                "ceil_mode": True,
            },
            [0],
        ),
    ],
    ids=["kernel", "stride", "dilation", "ceil_mode"],
)
def test_windows_near_the_limit_of_an_int_stay_inside_the_plane(window, columns):
    x = torch.arange(5.0).repeat(1, 4, 1, 1).cuda().requires_grad_()
    with enabled(), served(ANY_GRADIENT):
        y, indices = F.max_pool2d(x, **window, return_indices=True)
        y.sum().backward()
    assert y[0, 3, 0].tolist() == indices[0, 3, 0].tolist() == columns
    assert x.grad[0, 3, 0].tolist() == [columns.count(column) for column in range(5)]


def test_a_window_that_dilation_leaves_empty_has_no_gradient():
    """Its taps are -1 and 1. Stock's index is then 1, which lies in the next plane."""
    x = torch.ones(1, 4, 1, 1, 1).cuda().requires_grad_()
    with enabled():
        y, indices = F.max_pool3d(x, 2, 1, 1, 2, return_indices=True)
        y.backward(torch.ones_like(y))
        direct = aten.max_pool3d_with_indices_backward(
            torch.ones_like(y), x, 2, 1, 1, 2, False, indices
        )
    assert y.eq(-torch.inf).all() and not (indices.any() or x.grad.any() or direct.any())


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_bad_index_is_named(mode):
    x = torch.randn(1, 2, 4, 6).cuda()
    y, indices = F.adaptive_max_pool2d(x, 2, return_indices=True)
    indices[0, 1, 1, 0] = 24
    with fault("aten::adaptive_max_pool2d_backward", 24) as caught, enabled(mode):
        aten.adaptive_max_pool2d_backward(y, x, indices)
    assert caught.value.position == (0, 1, 1, 0)


def test_a_gradient_of_another_batch_size_is_refused():
    x = torch.randn(4, 8, 6, 6).cuda()
    y, indices = F.max_pool2d(x, 2, return_indices=True)
    with enabled(), fault("[2, 8, 3, 3]", "[4, 8, 6, 6]"):
        aten.max_pool2d_with_indices_backward(y[:2], x, 2, 2, 0, 1, False, indices)
    with enabled(), fault("[2, 8, 3, 3]", "[4, 8, 6, 6]"):
        aten.adaptive_max_pool2d_backward(y, x, indices[:2])


def test_a_pools_own_backward_pass_adds_no_wait():
    x = torch.randn(2, 8, 6, 6).cuda().requires_grad_()
    ones = torch.ones(2, 8, 3, 3).cuda()
    with enabled("strict"), served(ANY_GRADIENT):
        assert waits_of(lambda: torch.autograd.grad(F.max_pool2d(x, 2), x, ones)) == 0


@pytest.mark.parametrize("scope", [torch.no_grad, torch.inference_mode])
def test_inference_makes_no_indices(scope):
    x = torch.randn(2, 8, 32, 32).cuda().requires_grad_()
    with enabled(), served("aten::max_pool2d"), scope():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        y = F.max_pool2d(x, 2)
    assert torch.cuda.max_memory_allocated() - before == y.nbytes


def test_a_tangent_still_passes_through():
    x, tangent = torch.randn(2, 2, 8, 6, 6)

    def pushed(device):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x.to(device), tangent.to(device))
            return forward_ad.unpack_dual(F.max_pool2d(dual, 2)).tangent.cpu()

    with enabled(), served("aten::max_pool2d_with_indices"):
        assert pushed("cuda").equal(pushed("cpu"))


def test_a_captured_step_follows_new_inputs():
    x = torch.randn(2, 8, 6, 5).cuda().requires_grad_()

    def step():
        y = F.max_pool2d(x, 3, 2, 1)
        return torch.autograd.grad(y, x, y)[0]

    with enabled("deferred"), served(ANY_GRADIENT):
        graph, result = capture(step)
        x.detach().normal_()
        graph.replay()
    torch.testing.assert_close(result, step())
