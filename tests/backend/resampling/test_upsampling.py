"""Upsampling gives stock CUDA's values, and their true gradient."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

import surefoot
from late_faults import capture, enabled
from layouts import IMAGE_LAYOUTS
from opinfo import compare_with_cpu, full_name, op_infos
from support import at_offset, served
from surefoot_simulator import shuffled

aten = torch.ops.aten
RANKS = {"nearest": "123", "nearest-exact": "123", "linear": "1", "bilinear": "2", "trilinear": "3"}
MODES = [(mode, int(rank)) for mode, ranks in RANKS.items() for rank in ranks]


def op_of(mode, rank, antialias=False):
    name = f"upsample_{mode.replace('-', '_')}{rank}d" + "_aa" * antialias
    return f"aten::{'_' * ('exact' in mode or antialias)}{name}"


def weights_like(y):
    return (torch.arange(y.numel()) % 7 / 7 + 0.5).view(y.shape).to(y)


def gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return torch.autograd.grad(y, x, weights_like(y))[0].cpu()


@pytest.mark.parametrize(("dtype", "offset"), [(torch.float32, 1), (torch.bfloat16, 0)], ids=str)
@pytest.mark.parametrize("op", op_infos("nn.functional.interpolate"), ids=full_name)
def test_opinfo_samples(op, dtype, offset):
    if op.variant_test_name == "area":
        kernels = ["aten::_adaptive_avg_pool2d"]
    else:
        rank = {"linear": 1, "trilinear": 3}.get(op.variant_test_name, 2)
        kernels = [op_of(op.variant_test_name, rank) + "_backward"]
    with served(*kernels):
        compare_with_cpu(op, dtype, offset, gradients=True)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("factors", [(1.1, 1.1, 1.1), (2.1, 1.1, 0.6), (1.7, 3, 1.1)], ids=str)
@pytest.mark.parametrize(("mode", "rank"), MODES)
def test_values_and_strides_are_stocks(mode, rank, factors, layout):
    """A factor of 1.1 changes no size here, which each of stock's kernels takes its own way."""
    x = at_offset(IMAGE_LAYOUTS[layout](torch.randn(2, 16, *[9, 7, 8][:rank])), 0)
    resize = partial(F.interpolate, x, scale_factor=factors[:rank], mode=mode)
    with surefoot.guard(), served(op_of(mode, rank)):
        ours = resize()
    tolerance = 0 if "nearest" in mode else 1e-6
    torch.testing.assert_close(ours, resize(), rtol=0, atol=tolerance, check_stride=True)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_an_antialiased_gradient_has_stocks_strides(mode, layout):
    grad = at_offset(IMAGE_LAYOUTS[layout](torch.randn(2, 16, 5, 4)), 0)
    op = getattr(aten, f"_upsample_{mode}2d_aa_backward")
    backward = partial(op, grad, [5, 4], [2, 16, 9, 7], False)
    with surefoot.guard(), served(op_of(mode, 2, antialias=True) + "_backward"):
        ours = backward()
    torch.testing.assert_close(ours, backward(), check_stride=True)


@pytest.mark.parametrize("factors", [(1.1, 1.1, 1.1), (1.3, 1.1, 0.6), (0.3, 2.5, 1.1)], ids=str)
@pytest.mark.parametrize(
    ("mode", "rank", "antialias"),
    [(*each, False) for each in [*MODES, ("bicubic", 2)]]
    + [("bilinear", 2, True), ("bicubic", 2, True)],
)
def test_the_gradient_is_the_transpose_of_the_forward_pass(mode, rank, antialias, factors):
    """Stock's two passes disagree at some of these sizes, on the CPU too."""
    sides = [7, 3, 4][:rank]
    resize = partial(F.interpolate, scale_factor=factors[:rank], mode=mode, antialias=antialias)
    pixels = torch.Size(sides).numel()
    basis = torch.eye(pixels, dtype=torch.float64).view(1, pixels, *sides).cuda()
    with enabled(), served(op_of(mode, rank, antialias) + "_backward"):
        matrix = resize(basis).cpu()[0]
        ours = gradient(resize, basis[:, :1])
    torch.testing.assert_close(
        ours.flatten(), matrix.flatten(1) @ weights_like(matrix[0]).flatten()
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_gradient_is_true_where_a_float_cannot_tell_neighbours_apart(mode):
    """Past 2^24 the forward pass reads only every other input. Those between get nothing."""
    size, step = 2**24 + 4096, 2**8 + 1
    x = torch.zeros(1, 1, size, dtype=torch.float16).cuda().requires_grad_()
    x.detach()[..., 2**24 + 1 :: 2] = 1
    with enabled(), served(op_of(mode, 1) + "_backward"):
        y = F.interpolate(x, size // step, mode=mode)
        (ours,) = torch.autograd.grad(y, x, torch.ones_like(y))
    assert not y.cpu().any() and not ours.cpu()[..., 2**24 + 1 :: 2].any()
    assert ours.cpu().double().sum() == pytest.approx(y.numel(), rel=1e-3)


REFUSED = {
    "linear": ((2, 3, 7), partial(F.interpolate, size=17, mode="linear")),
    # As C++ calls it. In Python, the flag selects a decomposition.
    "bilinear": ((2, 3, 5, 4), lambda x: aten.upsample_bilinear2d(x, (9, 11), False)),
    "bicubic": (
        (2, 3, 5, 4),
        partial(F.interpolate, size=(9, 11), mode="bicubic", align_corners=True),
    ),
    "antialiased": (
        (2, 3, 11, 9),
        partial(F.interpolate, size=(4, 5), mode="bilinear", antialias=True),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_gradient_that_stock_refuses_in_deterministic_mode_is_right_and_repeatable(
    name, deterministic
):
    shape, function = REFUSED[name]
    x, runs = torch.randn(shape), []
    with enabled():
        for seed in 1, 2:
            with shuffled(seed):
                runs.append(gradient(function, x.cuda()))
    assert torch.equal(*runs)
    torch.testing.assert_close(
        runs[0], gradient(function, x.double()).float(), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_the_gradient_of_nearest_goes_to_the_pixels_that_were_read(mode):
    """The factor leaves the height at 3."""
    positions = torch.arange(30.0).view(1, 2, 3, 5).cuda().requires_grad_()
    with enabled(), served(op_of(mode, 2) + "_backward"):
        read = F.interpolate(positions, scale_factor=1.3, mode=mode)
        read.backward(weights_like(read))
    read = read.detach().cpu().flatten()
    expected = torch.zeros(30).index_add(0, read.long(), weights_like(read))
    torch.testing.assert_close(positions.grad.cpu().flatten(), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_gradient_of_a_large_enlargement_is_rounded_once(mode, dtype):
    """Stock adds in the half type, where a sum of ones stops at 2,048 or 256."""
    pooled = torch.ones(1, 2, 1, 1, dtype=dtype).cuda().requires_grad_()
    with enabled():
        F.interpolate(pooled, (60, 60), mode=mode).sum().backward()
    assert pooled.grad.flatten().tolist() == [3600, 3600]


@pytest.mark.parametrize("factor", [1e-300, 1e-9, 0.01, 1e9, 1e300])
@pytest.mark.parametrize(
    "op", ["upsample_bilinear2d", "upsample_bicubic2d", "_upsample_bicubic2d_aa"]
)
def test_a_factor_that_does_not_fit_the_sizes_touches_nothing_else(op, factor):
    """Stock's linear kernels read and write past the tensor with such a factor."""
    padded = torch.full([3, 4, 5, 6], torch.nan).cuda()
    ones = torch.ones(1, 4, 9, 9).cuda()
    with enabled(), served(f"aten::{op}_backward"):
        backward = getattr(aten, f"{op}_backward")
        backward(ones, [9, 9], [1, 4, 5, 6], False, factor, factor, grad_input=padded[1:2])
        assert padded[::2].isnan().all()
        if op == "upsample_bilinear2d" and factor > 1e-30:
            assert (
                aten.upsample_bilinear2d(padded[1:2], [9, 9], False, factor, factor)
                .isfinite()
                .all()
            )


def test_a_captured_step_follows_new_inputs():
    x = torch.randn(2, 8, 6, 5).cuda().requires_grad_()

    def step():
        y = F.interpolate(
            F.interpolate(x, (13, 9), mode="bilinear"), 4, mode="bicubic", antialias=True
        )
        return torch.autograd.grad(y, x, y)[0]

    with enabled("deferred"), served("aten::upsample_bilinear2d_backward"):
        graph, result = capture(step)
        x.detach().normal_()
        graph.replay()
    torch.testing.assert_close(result, step())


def test_bytes_are_left_to_stock():
    image = torch.randint(256, [1, 3, 4, 5], dtype=torch.uint8)
    with enabled(), served(stock=["aten::upsample_nearest2d"]):
        assert F.interpolate(image.cuda(), (8, 10)).cpu().equal(F.interpolate(image, (8, 10)))
