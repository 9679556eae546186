"""The segment ops against a plain formulation in float64, on CUDA and on the CPU."""

from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

import surefoot
from differential.rows.segments import plain_max, plain_mean, plain_norm, plain_pool, plain_sum
from support import assert_cuda_works, assert_mentions, at_offset, served
from surefoot_simulator import counting, lazy, shuffled

DEVICES = pytest.mark.parametrize("device", ["cuda", "cpu"])


PLAIN = {
    "segment_mean": plain_mean,
    "segment_sum": plain_sum,
    "segment_max": plain_max,
    "sparse_avg_pool": plain_pool,
    "segment_instance_norm": plain_norm,
}
OPS = pytest.mark.parametrize("name", PLAIN)


def arguments_for(name, x, ids, segments):
    if name == "sparse_avg_pool":
        return [x, torch.randint(max(len(x), 1), ids.shape, dtype=ids.dtype), ids, segments]
    if name == "segment_instance_norm":
        weight, bias = torch.randn(2, x.shape[1]).to(x.dtype)
        return [x, ids, segments, weight, bias[None], 1e-2]
    return [x, ids, segments]


def is_data(value):
    return torch.is_tensor(value) and value.is_floating_point()


def moved(arguments, device):
    """Each tensor on `device`, and a leaf that needs its gradient if it can have one."""
    return [
        at_offset(value, 0, device).requires_grad_(is_data(value))
        if torch.is_tensor(value)
        else value
        for value in arguments
    ]


def assert_close(actual, exact):
    """Within one rounding of the result's type, and the error of sums in the accumulator's."""
    error = 1e-11 if actual.dtype == torch.float64 else 2e-5
    scale = max(exact.abs().max().item(), 1) if exact.numel() else 1
    rtol = torch.finfo(actual.dtype).eps
    torch.testing.assert_close(actual.cpu().double(), exact, rtol=rtol, atol=error * scale)


def check(name, arguments, device="cuda"):
    exact = moved([value.double() if is_data(value) else value for value in arguments], "cpu")
    given = moved(arguments, device)
    expected = PLAIN[name](*exact)
    upstream = torch.randn_like(expected).to(given[0].dtype)
    references = torch.autograd.grad(expected, [*filter(is_data, exact)], upstream.double())

    ran = served(f"surefoot::{name}", f"surefoot::{name}_backward")
    with ran if device == "cuda" else nullcontext():
        actual = getattr(surefoot, name)(*given)
        gradients = torch.autograd.grad(actual, [*filter(is_data, given)], upstream.to(device))

    assert actual.dtype == given[0].dtype
    for ours, reference in zip([actual, *gradients], [expected, *references], strict=True):
        assert_close(ours.detach(), reference.detach())


# The sizes of the segments. At 32 channels, a chunk is 512 rows.
SIZES = {
    "two_long": [20011, 19989],
    "many_pairs": [2] * 9000,
    "one_long_among_short": [1] * 700 + [9000] + [3] * 700,
    "mostly_empty": [0] * 3000 + [700] + [0] * 3000 + [5, 0],
    "chunk_edges": [512, 511, 1, 1024, 513, 1023, 0, 512],
}


@OPS
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("case", SIZES)
def test_segments_of_every_length(case, order, name):
    sizes = torch.tensor(SIZES[case])
    ids = torch.arange(len(sizes)).repeat_interleave(sizes)
    ids = ids if order == "sorted" else ids[torch.randperm(len(ids))]
    x = torch.randn(len(ids), 32) + ids[:, None] % 5
    check(name, arguments_for(name, x, ids, len(sizes)))


def test_counts_of_more_runs_than_one_scan_takes():
    x, ids = torch.randn(300_000, 1), torch.randint(3, (300_000,))
    check("segment_mean", [x + ids[:, None], ids, 3])


@DEVICES
@pytest.mark.parametrize("segments", [2, 300])
def test_variance_survives_a_large_mean(segments, device):
    """The mean of the squares is 1e8, whose last place in float32 is 8 times the variance."""
    x, ids = 1e4 + torch.randn(20000, 4), torch.randint(segments, (20000,))
    actual = surefoot.segment_instance_norm(x.to(device), ids.to(device), segments)
    expected = plain_norm(x.double(), ids, segments)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=3e-3)


def test_half_types_are_summed_in_float():
    ones, ids = torch.ones(3000, 8).bfloat16().cuda(), torch.zeros(3000).int().cuda()
    assert surefoot.segment_mean(ones, ids, 1).cpu().eq(1).all()


@DEVICES
def test_empty_segment_adds_nothing_to_the_weights_gradient_when_eps_is_zero(device):
    x, ids = torch.randn(50, 4), torch.randint(2, (50,)) * 2
    check("segment_instance_norm", [x, ids, 4, torch.randn(4), torch.randn(4), 0.0], device)


@OPS
@pytest.mark.parametrize("segments", [3, 300])
def test_results_do_not_depend_on_the_order_of_blocks(name, segments, deterministic):
    x, ids = torch.randn(3000, 17), torch.randint(segments, (3000,))
    given = moved(arguments_for(name, x, ids, segments), "cuda")

    def run(seed):
        with shuffled(seed), lazy():
            result = getattr(surefoot, name)(*given)
            gradients = torch.autograd.grad(result, [*filter(is_data, given)], result)
            return [tensor.cpu() for tensor in (result, *gradients)]

    assert all(map(torch.equal, run(1), run(2)))


def small_arguments(name, device):
    x, ids = torch.randn(9, 3).double(), torch.tensor([3, 0, 0, 3, 1, 0, 3, 1, 1])
    return moved(arguments_for(name, x, ids, 4), device)


@OPS
@DEVICES
def test_gradcheck(name, device):
    assert torch.autograd.gradcheck(getattr(surefoot, name), small_arguments(name, device))


@DEVICES
@pytest.mark.parametrize("name", ["segment_mean", "segment_sum", "segment_max", "sparse_avg_pool"])
def test_pools_have_second_gradients(name, device):
    assert torch.autograd.gradgradcheck(getattr(surefoot, name), small_arguments(name, device))


def test_norm_refuses_a_second_gradient():
    x, *rest = small_arguments("segment_instance_norm", "cpu")
    loss = surefoot.segment_instance_norm(x, *rest).pow(3).sum()
    (gradient,) = torch.autograd.grad(loss, x, create_graph=True)
    with pytest.raises(NotImplementedError, match="only once"):
        gradient.sum().backward()


@OPS
@DEVICES
@pytest.mark.parametrize("prefix", ["", "_"], ids=["public", "private"])
def test_opcheck(prefix, name, device):
    op = getattr(torch.ops.surefoot, prefix + name).default
    results = torch.library.opcheck(op, small_arguments(name, device))
    assert set(results.values()) == {"SUCCESS"}


@OPS
@DEVICES
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_autocast_keeps_the_dtype_of_x(name, dtype, device):
    x, *rest = arguments_for(name, torch.randn(40, 8), torch.randint(3, (40,)), 3)
    given = moved([x.to(dtype), *rest], device)
    with torch.autocast(device, torch.bfloat16):
        inside = getattr(surefoot, name)(*given)
    assert inside.dtype == dtype
    assert_close(inside.detach(), PLAIN[name](x.to(dtype).double(), *rest))


@OPS
@DEVICES
@pytest.mark.parametrize("bad", [-1, 300, 2**32 + 1])
@pytest.mark.parametrize("segments", [5, 300, 0])
def test_bad_segment_id_is_a_bounds_error(name, segments, bad, device):
    ids = torch.randint(5, (700,))
    ids[0 if segments == 0 else 613] = bad
    given = moved(arguments_for(name, torch.randn(700, 8), ids, segments), device)

    with pytest.raises(surefoot.BoundsError) as caught:
        getattr(surefoot, name)(*given)

    error = caught.value
    assert (error.value, error.size) == (bad, segments)
    assert list(error.position) == [0 if segments == 0 else 613]
    assert_mentions(error, name, Path(__file__).name)
    assert_cuda_works()


@DEVICES
@pytest.mark.parametrize("bad", [-1, 30, 2**32 + 1])
def test_bad_input_row_is_a_bounds_error(bad, device):
    in_rows, out_rows = torch.randint(30, (90,)), torch.randint(7, (90,))
    in_rows[41] = bad
    with pytest.raises(surefoot.BoundsError) as caught:
        surefoot.sparse_avg_pool(*moved([torch.randn(30, 8), in_rows, out_rows, 7], device))
    assert (caught.value.value, caught.value.size, *caught.value.position) == (bad, 30, 41)


@pytest.mark.parametrize("segments", [3, 300])
def test_deferred_mode_never_waits_and_takes_a_bad_id_for_0(segments):
    x, ids = torch.randn(2000, 8).double(), torch.randint(segments, (2000,))
    good = torch.arange(2000) < 700
    on_cuda = x.cuda(), ids.where(good, 777).cuda()
    surefoot.segment_mean(x.cuda(), ids.cuda(), segments)  # a process's first check waits for slots

    with (
        pytest.raises(RuntimeError, match="777"),
        surefoot.guard(mode="deferred"),
        lazy(),
        counting() as report,
    ):
        normalized = surefoot.segment_instance_norm(*on_cuda, segments)

    assert report.host_waits == 0
    assert_close(normalized.cpu(), plain_norm(x, ids.where(good, 0), segments))


@pytest.mark.parametrize("segments", [3, 300])
def test_graph_replay_reads_new_ids_and_checks_them(segments):
    x, ids = torch.randn(900, 8), torch.randint(segments, (900,))
    on_cuda, static_ids = x.cuda(), torch.zeros_like(ids).cuda()
    surefoot.segment_mean(on_cuda, static_ids, segments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = surefoot.segment_mean(on_cuda, static_ids, segments)

    static_ids.copy_(ids)
    graph.replay()
    assert_close(result, plain_mean(x.double(), ids, segments))

    static_ids[5] = 777
    graph.replay()
    with pytest.raises(RuntimeError, match="777"):
        surefoot.check()


def test_ids_on_the_cpu_move_with_a_warning():
    x, ids = torch.randn(40, 8), torch.randint(3, (40,))
    with pytest.warns(surefoot.DeviceMixWarning):
        actual = surefoot.segment_mean(x.cuda(), ids, 3)
    assert actual.is_cuda
    assert_close(actual, plain_mean(x.double(), ids, 3))


X, IDS = torch.zeros(6, 4), torch.zeros(6).long()
BAD_ARGUMENTS = [
    ("segment_mean", [X[0, 0], IDS, 2], ValueError, ["[]"]),
    ("segment_mean", [X.int(), IDS, 2], TypeError, ["Int"]),
    ("segment_mean", [X, IDS.float(), 2], TypeError, ["segment_ids", "Float"]),
    ("segment_mean", [X, IDS[:, None], 2], ValueError, ["[6, 1]"]),
    ("segment_mean", [X, IDS[:5], 2], ValueError, [5, 6]),
    ("segment_mean", [X, IDS, -2], ValueError, ["num_segments", -2]),
    ("sparse_avg_pool", [X, IDS, IDS[:3], 2], ValueError, ["out_rows", 3, 6]),
    ("sparse_avg_pool", [X, IDS, IDS, 2**31], ValueError, ["num_out", 2**31]),
    ("segment_instance_norm", [X, IDS, 2, X[0, :3]], ValueError, ["weight", "[3]", "[1, 4]"]),
    ("segment_instance_norm", [X, IDS, 2, None, X[0].double()], TypeError, ["bias", "Double"]),
    ("segment_instance_norm", [X, IDS, 2, None, None, -1.0], ValueError, ["eps", -1]),
]


@DEVICES
@pytest.mark.parametrize(("name", "arguments", "kind", "facts"), BAD_ARGUMENTS)
def test_bad_argument_is_named(name, arguments, kind, facts, device):
    with pytest.raises(kind) as caught:
        getattr(surefoot, name)(*moved(arguments, device))
    assert_mentions(caught.value, name, *facts)
