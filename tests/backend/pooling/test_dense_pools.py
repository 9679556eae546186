"""Dense average pools against the CPU in float64, forward and backward."""

import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.common_methods_invocations import op_db

import surefoot
from layouts import FLOATING_DTYPES, IMAGE_LAYOUTS
from support import at_offset, served
from surefoot._torch_internals import TORCH_VERSION
from surefoot_simulator import active, counting, shuffled
from tuning import tuned

aten = torch.ops.aten
ALL_DTYPES = pytest.mark.parametrize("dtype", FLOATING_DTYPES, ids=str)
SLIDING = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}
ADAPTIVE = {1: F.adaptive_avg_pool1d, 2: F.adaptive_avg_pool2d, 3: F.adaptive_avg_pool3d}


def assert_rounded_once(actual, exact):
    """Half types may be off by one rounding, the others by the error of a short sum."""
    rtol = max(torch.finfo(actual.dtype).eps, 1e-5 if actual.dtype != torch.float64 else 1e-13)
    atol = 1e-5 if actual.dtype != torch.float64 else 1e-13
    torch.testing.assert_close(actual.cpu().double(), exact, rtol=rtol, atol=atol)


def assert_served_once(function):
    """Calls `function`, which must reach exactly one of Surefoot's pools."""

    def calls():
        stats = surefoot.stats().items()
        return sum(count["surefoot"] for op, count in stats if re.search("avg_pool|::mean", op))

    before = calls()
    with surefoot.guard(), served():
        result = function()
    assert calls() == before + 1
    return result


def is_mean(node):
    """Autograd differentiates a mean by itself, with no pooling op."""
    return node is not None and (
        "Mean" in node.name() or any(is_mean(n) for n, _ in node.next_functions)
    )


def check_pool(pool, x, offset=0):
    exact = x.double().contiguous().requires_grad_()
    on_cuda = at_offset(x, offset).requires_grad_()
    expected = pool(exact)
    actual = assert_served_once(lambda: pool(on_cuda))
    assert actual.dtype == x.dtype
    assert_rounded_once(actual, expected.detach())

    upstream = torch.empty_like(actual, device="cpu").normal_()
    (reference,) = torch.autograd.grad(expected, exact, upstream.double())
    backward = partial(torch.autograd.grad, actual, on_cuda, at_offset(upstream, offset))
    (gradient,) = backward() if is_mean(actual.grad_fn) else assert_served_once(backward)
    assert_rounded_once(gradient, reference)


POOL_OPS = [op for op in op_db if re.fullmatch(r"nn.functional.(adaptive_)?avg_pool.d", op.name)]


@ALL_DTYPES
@pytest.mark.parametrize("offset", [0, 1, 3])
@pytest.mark.parametrize(
    "op",
    # The gradient of a global adaptive pool is stock's division.
    [
        pytest.param(op, marks=() if "adaptive" in op.name else pytest.mark.ours_only)
        for op in POOL_OPS
    ],
    ids=lambda op: op.name.split(".")[-1],
)
def test_opinfo_samples(op, offset, dtype):
    for sample in op.sample_inputs("cpu", dtype):

        def pool(x, sample=sample):
            return op(x, *sample.args, **sample.kwargs)

        if sample.input.numel() and pool(sample.input.double()).numel():
            check_pool(pool, sample.input / 9, offset)
        else:
            with surefoot.guard():
                assert pool(sample.input.cuda()).shape == pool(sample.input.double()).shape


def sliding(*arguments, **options):
    return lambda x: SLIDING[x.dim() - 2](x, *arguments, **options)


def adaptive(size):
    return lambda x: ADAPTIVE[x.dim() - 2](x, size)


# Large enough for the plans that small inputs never get: strips with rings, teams and parts.
LARGE = {
    "same_3": ((2, 72, 37, 33), sliding(3, 1, 1)),
    "same_3_without_padding": ((2, 72, 37, 33), sliding(3, 1, 1, count_include_pad=False)),
    "same_7": ((1, 64, 40, 40), sliding(7, 1, 3, count_include_pad=False)),
    "ring_of_32": ((1, 8, 80, 70), sliding((31, 2), 1, (15, 1))),
    "too_tall_for_a_ring": ((1, 8, 75, 70), sliding((70, 1), 1)),
    "overlap_by_one": ((2, 64, 37, 41), sliding(3, 2, 1, ceil_mode=True)),
    "gaps": ((2, 64, 37, 41), sliding(2, 3)),
    "volume": ((1, 16, 6, 30, 30), sliding(3, (2, 1, 1), 1, count_include_pad=False)),
    "signal": ((5, 24, 1201), sliding(3, 1, 1)),
    "moving_average": ((2, 19, 333), sliding(51, 1)),
    "moving_average_padded": ((3, 7, 701), sliding(50, 3, 25, True, False)),
    "moving_average_of_one_signal": ((1, 1, 2999), sliding(51, 1, 25)),
    "three_planes": ((1, 3, 150, 151), sliding(3, 2, 1)),
    "one_plane_in_parts": ((1, 1, 401, 399), adaptive(2)),
    "one_plane": ((1, 1, 150, 151), sliding(3, 1, 1)),
    "adaptive_narrow": ((2, 64, 47, 45), adaptive((31, 37))),
    "adaptive_wide": ((2, 19, 47, 61), adaptive((4, 5))),
    "adaptive_up": ((2, 64, 11, 13), adaptive((29, 40))),
    "adaptive_volume": ((1, 9, 9, 20, 30), adaptive(2)),
    "adaptive_in_parts": ((1, 9, 40000), adaptive(2)),
    "global_small": ((3, 77, 7, 7), adaptive(1)),
    "global_large": ((2, 72, 33, 31), adaptive(1)),
    "global_in_parts": ((1, 9, 201, 199), adaptive(1)),
    "global_volume": ((2, 16, 5, 9, 11), adaptive(1)),
}


@pytest.mark.parametrize(("dtype", "offset"), [(torch.bfloat16, 0), (torch.float32, 1)], ids=str)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("case", LARGE)
@pytest.mark.parametrize(
    "tuning", [{}, {"pool_min_warps_per_multiprocessor": 1}], ids=["", "walks"]
)
def test_large_inputs(case, layout, dtype, offset, tuning):
    shape, pool = LARGE[case]
    with shuffled(seed=1), tuned(**tuning):
        check_pool(pool, IMAGE_LAYOUTS[layout](torch.randn(shape).to(dtype)), offset)


@pytest.mark.skipif(not active(), reason="counts the simulator's instructions")
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_the_work_grows_with_a_windows_side_and_not_its_area(layout, enabled):
    x, work = IMAGE_LAYOUTS[layout](torch.randn(1, 16, 128, 128)).cuda(), []
    for side in 15, 63:
        with served("aten::avg_pool2d"), counting() as report:
            sliding(side, 1, side // 2)(x)
        work.append(report.instructions / side)
    assert work[1] < 1.5 * work[0]


@pytest.mark.skipif(not active(), reason="counts the simulator's loads")
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_moving_average_does_not_load_a_sample_for_each_window(layout, enabled):
    x = IMAGE_LAYOUTS[layout](torch.randn(2, 32, 720)).cuda()
    with served("aten::avg_pool2d"), counting() as report:
        sliding(51, 1)(x)
    assert ["share_strips" in kernel.name for kernel in report.kernels] == [True]
    assert report.load_sectors < 6 * x.nbytes / 32


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_adaptive_bounds_past_32_bits(layout):
    """Position times length overflows an int, and the two lengths have no common factor."""
    check_pool(adaptive(46351), IMAGE_LAYOUTS[layout](torch.randn(1, 4, 50021)))


@ALL_DTYPES
@pytest.mark.parametrize("pool", [sliding(7, 1, 3, count_include_pad=False), adaptive((1, 3))])
def test_mean_of_ones_is_exactly_one(pool, dtype):
    """Masks are eroded with `avg_pool2d(mask) == 1`."""
    ones = torch.ones(1, 8, 41, 47, dtype=dtype).cuda()
    assert assert_served_once(lambda: pool(ones)).cpu().eq(1).all()


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_infinities_stay_in_their_windows(layout):
    x = IMAGE_LAYOUTS[layout](torch.randn(2, 64, 40, 40))
    x[:, :, 0, 0], x[:, :, 17, 39], x[:, :, 30, 5] = torch.inf, torch.nan, -torch.inf
    actual = assert_served_once(lambda: F.avg_pool2d(x.cuda(), 3, 1, 1))
    torch.testing.assert_close(actual.cpu(), F.avg_pool2d(x, 3, 1, 1), equal_nan=True)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "channels_last_slice"])
@pytest.mark.parametrize("pool", [sliding(2), adaptive(3), adaptive(1)])
@pytest.mark.parametrize("shape", [(2, 8, 6), (2, 8, 6, 6), (2, 1, 6, 6), (2, 8, 4, 6, 6)], ids=str)
def test_strides_are_stocks(shape, pool, layout):
    x = at_offset(IMAGE_LAYOUTS[layout](torch.randn(shape)), 0).requires_grad_()

    def strides():
        y = pool(x)
        return y.stride(), torch.autograd.grad(y, x, torch.empty_like(y))[0].stride()

    stock = strides()
    with surefoot.guard():
        assert strides() == stock


def out_calls():
    x2, g2 = torch.randn(2, 8, 6, 6), torch.randn(2, 8, 3, 3)
    x3, g3 = torch.randn(2, 8, 4, 6, 6), torch.randn(2, 8, 2, 3, 3)
    windows = [2], [2], [0], False, True, None
    return [
        *([(aten.avg_pool1d.out, torch.randn(2, 8, 9), [2])] if TORCH_VERSION >= (2, 6) else []),
        (aten.avg_pool2d.out, x2, *windows),
        (aten.avg_pool3d.out, x3, *windows),
        (aten.avg_pool2d_backward.grad_input, g2, x2, *windows),
        (aten.avg_pool3d_backward.grad_input, g3, x3, *windows),
        (aten.adaptive_avg_pool2d.out, x2, [4, 5]),
        (aten.adaptive_avg_pool3d.out, x3, [3, 4, 5]),
        (aten.adaptive_avg_pool3d_backward.grad_input, g3, x3),
        (aten.mean.out, x2, [2, 3]),
    ]


@pytest.mark.parametrize("layout", ["empty", "contiguous", "channels_last", "every_other"])
@pytest.mark.parametrize("call", out_calls(), ids=lambda call: str(call[0]))
def test_out_argument(call, layout):
    op, *arguments = call
    name = op._schema.arguments[-1].name
    expected = op(*arguments, **{name: torch.empty(0)})
    blank = (
        torch.empty(0) if layout == "empty" else IMAGE_LAYOUTS[layout](torch.zeros_like(expected))
    )
    out = at_offset(blank, 1)
    on_cuda = [value.cuda() if torch.is_tensor(value) else value for value in arguments]

    assert assert_served_once(lambda: op(*on_cuda, **{name: out})) is out

    torch.testing.assert_close(out.cpu(), expected)
    if layout == "every_other":
        between = out.as_strided([out.numel() - 1], [2], 2)
        assert not between.cpu().any()


BAD_CALLS = {
    "kernel_too_large": lambda x: F.avg_pool2d(x, 7),
    "padding_too_large": lambda x: F.avg_pool2d(x, 2, padding=2),
    "zero_stride": lambda x: F.avg_pool2d(x, 2, stride=0),
    "zero_divisor": lambda x: F.avg_pool3d(x, 2, divisor_override=0),
    "three_kernel_sizes": lambda x: F.avg_pool2d(x, (2, 2, 2)),
    "too_few_dimensions": lambda x: F.avg_pool2d(x[0, 0], 2),
    "integers": lambda x: F.avg_pool2d(x.int(), 2),
    "empty_plane": lambda x: F.adaptive_avg_pool2d(x[..., :0], 2),
    "negative_size": lambda x: aten._adaptive_avg_pool2d(x, [2, -1]),
    "repeated_dimension": lambda x: x.mean((-1, 3)),
    "wrong_out_dtype": lambda x: aten.avg_pool2d.out(x, [2], out=x.double()),
    "wrong_gradient": lambda x: aten.avg_pool2d_backward(x, x, [2], [2], [0], False, True, None),
}


@pytest.mark.parametrize("case", BAD_CALLS)
def test_errors_are_stocks(case):
    x = torch.randn(2, 8, 6, 6).cuda()
    with pytest.raises((RuntimeError, IndexError)) as stock:
        BAD_CALLS[case](x)
    with surefoot.guard(), pytest.raises(stock.type) as ours:
        BAD_CALLS[case](x)
    assert str(ours.value).splitlines()[0] == str(stock.value).splitlines()[0]


def test_gradient_of_another_batch_size_is_refused(enabled):
    x, gradient = torch.randn(4, 8, 6, 6).cuda(), torch.randn(2, 8, 3, 3).cuda()
    with pytest.raises(RuntimeError, match=r"\[2, 8, 3, 3\].*\[4, 8, 6, 6\]"):
        aten.avg_pool2d_backward(gradient, x, [2], [2], [0], False, True, None)
    with pytest.raises(RuntimeError, match=r"\[2, 8, 3, 3\].*\[4, 8, 6, 6\]"):
        aten._adaptive_avg_pool2d_backward(gradient, x)


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dims", [(2, 3), (-1, -2), (3, -2), (1, 2, 3)], ids=str)
def test_mean_over_trailing_dimensions_is_a_pool(dims, keepdim):
    x = torch.randn(3, 10, 5, 7)
    actual = assert_served_once(lambda: x.cuda().mean(dims, keepdim))
    torch.testing.assert_close(actual.cpu(), x.mean(dims, keepdim))


def test_mean_of_many_small_slices_is_not_one_long_sum():
    x = torch.full([1, 50_000, 3, 3], 0.1).cuda()[..., :2, :2]
    assert assert_served_once(lambda: x.mean((1, 2, 3))).item() == pytest.approx(0.1, rel=1e-6)


@pytest.mark.parametrize(
    "options", [{"dim": -1}, {"dim": (0, 2, 3)}, {"dim": (2, 3), "dtype": torch.float64}], ids=str
)
def test_other_means_are_left_alone(options, enabled):
    x = torch.randn(3, 10, 5, 7)
    before = surefoot.stats()
    torch.testing.assert_close(x.cuda().mean(**options).cpu(), x.mean(**options))
    assert surefoot.stats() == before


@pytest.mark.parametrize(
    ("shape", "pool"),
    [
        ((2, 3, 10, 12), adaptive(7)),
        ((2, 3, 5, 6, 7), adaptive(4)),
        ((2, 3, 5, 6, 7), sliding(3, 2)),
    ],
    ids=["adaptive_2d", "adaptive_3d", "sliding_3d"],
)
def test_pooling_trains_in_deterministic_mode(shape, pool, deterministic):
    """Stock refuses to run backward: https://github.com/pytorch/pytorch/issues/50198"""
    check_pool(pool, torch.randn(shape))
