"""Every way of indexing, crossed with every kind of bad value, mode and device."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import assert_cuda_works, assert_mentions, determinism, on_side_stream, served

aten = torch.ops.aten
SIZE, WIDTH = 13, 6


@dataclass
class Way:
    """`use(x, i, v)` indexes a dimension of SIZE in `x`, and writes at most `x` and `v`.

    `x` is [SIZE, WIDTH], `i` is a vector, and `v` is [len(i), WIDTH].
    """

    op: str
    use: Callable
    dim: int = 0
    size: int = SIZE
    dtype: torch.dtype = torch.float32
    deterministic: bool = False


def wide(i):
    return i[:, None].expand(-1, WIDTH)


def zero(like, *shape):
    return torch.zeros(shape, dtype=torch.long, device=like.device)


def scores(x, i):
    return x.T[:1].expand(len(i), -1)


def images(x, i):
    return x.T[:1, :, None, None].expand(-1, -1, len(i), 1)


def bag_backward(x, i, v):
    books = zero(x, 1), zero(x, len(i)), zero(x, 1) + len(i), zero(x, 0)
    return aten._embedding_bag_backward(v[:1], i, *books, SIZE, False, 1, False, None)


FLAT = {"size": SIZE * WIDTH}
WAYS = {
    "index": Way("index", lambda x, i, v: x[i]),
    "index_columns": Way("index", lambda x, i, v: x.T[:, i], dim=1),
    "index_second_of_two": Way("index", lambda x, i, v: x.T[zero(i, 2, 1), i], dim=1),
    "index_beside_mask": Way(
        "index", lambda x, i, v: x[i, (torch.arange(WIDTH) == 2).to(i.device)]
    ),
    "index_seventh_of_seven": Way(
        "index", lambda x, i, v: x[(None,) * 6][(*[zero(i, 1)] * 6, i)], dim=6
    ),
    "index_out": Way("index", lambda x, i, v: aten.index.Tensor_out(x, [i], out=v)),
    "index_select": Way("index_select", lambda x, i, v: x.index_select(0, i)),
    "index_select_out": Way("index_select", lambda x, i, v: torch.index_select(x, 0, i, out=v)),
    "gather": Way("gather", lambda x, i, v: x.gather(0, i[:, None])),
    "gather_out": Way("gather", lambda x, i, v: torch.gather(x, 0, wide(i), out=v)),
    "take": Way("take", lambda x, i, v: x.take(i), **FLAT),
    "take_transposed_out": Way("take", lambda x, i, v: torch.take(x.T, wide(i), out=v), **FLAT),
    "take_along_dim": Way("take_along_dim", lambda x, i, v: x.take_along_dim(i[:, None], 0)),
    "take_along_dim_flat": Way("take_along_dim", lambda x, i, v: x.take_along_dim(i), **FLAT),
    "take_along_dim_with_gradient": Way(
        "take_along_dim", lambda x, i, v: x.clone().requires_grad_().take_along_dim(i[:, None], 0)
    ),
    "embedding": Way("embedding", lambda x, i, v: F.embedding(i, x)),
    "embedding_renorm": Way("embedding_renorm_", lambda x, i, v: F.embedding(i, x, max_norm=0.1)),
    "embedding_backward": Way(
        "embedding_dense_backward",
        lambda x, i, v: aten.embedding_dense_backward(v, i, SIZE, 1, False),
    ),
    "bag_sum": Way(
        "_embedding_bag_forward_only", lambda x, i, v: F.embedding_bag(i, x, zero(i, 1), mode="sum")
    ),
    "bag_max": Way(
        "_embedding_bag_forward_only", lambda x, i, v: F.embedding_bag(i, x, zero(i, 1), mode="max")
    ),
    "bag_backward": Way("_embedding_bag_backward", bag_backward),
    "bag_weights_backward": Way(
        "_embedding_bag_per_sample_weights_backward",
        lambda x, i, v: aten._embedding_bag_per_sample_weights_backward(
            v[:1], x, i, zero(i, 1), zero(x, len(i)), 0
        ),
    ),
    "index_put": Way("index_put", lambda x, i, v: x.index_put((i,), v)),
    "index_put_": Way("index_put_", lambda x, i, v: x.__setitem__(i, v)),
    "index_put_scalar": Way("index_put_", lambda x, i, v: x.__setitem__(i, 1.0)),
    "index_put_accumulate": Way("index_put_", lambda x, i, v: x.index_put_((i,), v, True)),
    "index_put_deterministic": Way(
        "index_put_", lambda x, i, v: x.index_put_((i,), v), deterministic=True
    ),
    "index_add": Way("index_add", lambda x, i, v: x.index_add(0, i, v)),
    "index_add_": Way("index_add_", lambda x, i, v: x.index_add_(0, i, v)),
    "index_add_half": Way(
        "index_add_", lambda x, i, v: x.index_add_(0, i, v), dtype=torch.bfloat16
    ),
    "index_add_out": Way("index_add", lambda x, i, v: torch.index_add(-x, 0, i, v, out=x)),
    "index_add_half_out": Way(
        "index_add", lambda x, i, v: torch.index_add(-x, 0, i, v, out=x), dtype=torch.half
    ),
    "index_copy_": Way("index_copy_", lambda x, i, v: x.index_copy_(0, i, v)),
    "index_copy_out": Way("index_copy", lambda x, i, v: torch.index_copy(-x, 0, i, v, out=x)),
    "index_fill": Way("index_fill", lambda x, i, v: x.index_fill(0, i, 2.0)),
    "index_fill_": Way("index_fill_", lambda x, i, v: x.index_fill_(0, i, v[0, 0])),
    "index_reduce_amax": Way(
        "index_reduce_", lambda x, i, v: x.index_reduce_(0, i, v, "amax", include_self=False)
    ),
    "index_reduce_mean": Way("index_reduce_", lambda x, i, v: x.index_reduce_(0, i, v, "mean")),
    "put": Way("put", lambda x, i, v: x.put(i, v[:, 0]), **FLAT),
    "put_accumulate": Way("put_", lambda x, i, v: x.put_(i, v[:, 0], True), **FLAT),
    "put_transposed": Way("put_", lambda x, i, v: x.T.put_(i, v[:, 0]), **FLAT),
    "scatter": Way("scatter", lambda x, i, v: x.scatter(0, wide(i), v)),
    "scatter_": Way("scatter_", lambda x, i, v: x.T.scatter_(1, i[None], v.T), dim=1),
    "scatter_value": Way("scatter_", lambda x, i, v: x.scatter_(0, wide(i), 3.0)),
    "scatter_multiply": Way(
        "scatter_", lambda x, i, v: x.scatter_(0, wide(i), 3.0, reduce="multiply")
    ),
    "scatter_add_": Way("scatter_add_", lambda x, i, v: x.scatter_add_(0, wide(i), v)),
    "scatter_reduce": Way(
        "scatter_reduce", lambda x, i, v: x.scatter_reduce(0, wide(i), v, "amin")
    ),
    "scatter_reduce_": Way(
        "scatter_reduce_", lambda x, i, v: x.scatter_reduce_(0, wide(i), v, "prod")
    ),
    "one_hot": Way("one_hot", lambda x, i, v: F.one_hot(i, SIZE), dim=1),
    "cross_entropy": Way(
        "nll_loss_forward", lambda x, i, v: F.cross_entropy(scores(x, i), i), dim=1
    ),
    "cross_entropy_images": Way(
        "nll_loss2d_forward", lambda x, i, v: F.cross_entropy(images(x, i), i[None, :, None]), dim=1
    ),
    "nll": Way("nll_loss_forward", lambda x, i, v: F.nll_loss(scores(x, i), i), dim=1),
    "nll_images": Way(
        "nll_loss2d_forward", lambda x, i, v: F.nll_loss(images(x, i), i[None, :, None]), dim=1
    ),
    "nll_backward": Way(
        "nll_loss_backward",
        lambda x, i, v: aten.nll_loss_backward(v[0, 0], scores(x, i), i, None, 1, -100, v[0, 1]),
        dim=1,
    ),
    "nll_backward_images": Way(
        "nll_loss2d_backward",
        lambda x, i, v: aten.nll_loss2d_backward(
            v[0, 0], images(x, i), i[None, :, None], None, 1, -100, v[0, 1]
        ),
        dim=1,
    ),
}
BAD_VALUES = {
    "size": lambda size: size,
    "below": lambda size: -size - 1,
    "past_32_bits": lambda size: 2**32 + 1,
    "lowest": lambda size: -(2**63),
}
COUNTS = [5, 4100]  # on either side of the largest index set that a write checks by itself


def operands(way, count, device):
    x, v = torch.randn(SIZE, WIDTH), torch.randn(count, WIDTH)
    return x.to(device, way.dtype), torch.randint(SIZE, (count,)), v.to(device, way.dtype)


def bits(*tensors):
    return [tensor.cpu().clone().view(torch.uint8) for tensor in tensors]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(in beta|is deprecated)")
        yield


@pytest.mark.parametrize("bad", BAD_VALUES)
@pytest.mark.parametrize(
    ("device", "mode"), [("cuda", "strict"), ("cuda", "deferred"), ("cpu", "strict")]
)
@pytest.mark.parametrize("name", WAYS)
def test_bad_index_is_named_and_writes_nothing(name, device, mode, bad):
    way = WAYS[name]
    value = BAD_VALUES[bad](way.size)
    for count in COUNTS:
        x, index, v = operands(way, count, device)
        index[count - 2] = value
        index, before = index.to(device), bits(x, v)

        with (
            pytest.raises(RuntimeError) as caught,
            determinism(way.deterministic),
            on_side_stream(),
            surefoot.guard(mode),
        ):
            way.use(x, index, v)

        error = caught.value
        assert error.op == f"aten::{way.op}"
        assert (error.value, error.size, error.dim) == (value, way.size, way.dim)
        assert max(error.position) == count - 2
        assert_mentions(error, value, way.size, error.op)
        line = int(re.search(r"test_bad_indices\.py:(\d+)", str(error))[1])
        assert line in {number for _, _, number in way.use.__code__.co_lines()}
        assert isinstance(error, surefoot.BoundsError)
        assert isinstance(error, IndexError) == (mode == "strict")
        assert all(map(torch.equal, bits(x, v), before))
        assert_cuda_works()
        surefoot.check()


@pytest.mark.parametrize("name", WAYS)
def test_good_index_runs_our_kernels_and_agrees_with_the_cpu(name):
    way = WAYS[name]
    x, _, v = operands(way, SIZE - 2, "cpu")
    index = torch.randperm(SIZE)[2:]
    on_cuda = x.cuda(), index.cuda(), v.cuda()
    expected = way.use(x, index, v)

    ours, stock = [f"aten::{way.op}"], []
    if name == "index_seventh_of_seven":
        ours, stock = stock, ours
    if name == "take_along_dim_with_gradient":
        ours = ["aten::gather"]
    if name in {"cross_entropy", "cross_entropy_images"}:  # fused, but it reports as stock's op
        ours = ["aten::cross_entropy_loss"]
    with served(*ours, stock=stock), determinism(way.deterministic), surefoot.guard():
        actual = way.use(*on_cuda)

    torch.testing.assert_close((actual, on_cuda[0]), (expected, x), check_device=False)


def devices_to_mix():
    pairs = [("cpu", "cuda:0"), ("cuda:0", "cpu")]
    return pairs + [("cuda:1", "cuda:0")] * (torch.cuda.device_count() > 1)


@pytest.mark.parametrize(("home", "away"), devices_to_mix())
@pytest.mark.parametrize("name", [name for name in WAYS if name != "one_hot"])
def test_index_on_another_device_moves_to_the_data(name, home, away):
    way = WAYS[name]
    x, _, v = operands(way, SIZE - 2, "cpu")
    index = torch.randperm(SIZE)[2:]
    mixed = x.to(home, copy=True), index.to(away), v.to(home, copy=True)
    expected = way.use(x, index, v)

    stock_accepts_it = away == "cpu" and way.op in {"index", "index_put", "index_put_"}
    with warnings.catch_warnings(), surefoot.guard():
        # As an error, since a warning is given only once for each line.
        warnings.simplefilter("error", surefoot.DeviceMixWarning)
        if not stock_accepts_it and (home, away) == ("cpu", "cuda:0"):
            with pytest.raises(surefoot.DeviceMixWarning, match=f"on {home} .* on {away}"):
                way.use(*mixed)
        if not stock_accepts_it:
            warnings.simplefilter("ignore", surefoot.DeviceMixWarning)
        actual = way.use(*mixed)

    assert actual is None or actual.device == torch.device(home)
    torch.testing.assert_close((actual, mixed[0]), (expected, x), check_device=False)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("kind", ["negated", "zeros"])
@pytest.mark.parametrize("name", WAYS)
def test_an_index_may_be_a_lazy_view(name, kind, device):
    way, count = WAYS[name], SIZE - 2 if kind == "negated" else 1
    x, _, v = operands(way, count, "cpu")
    if kind == "negated":
        index = torch.randperm(SIZE)[2:]
        lazy_index = torch._neg_view(-index.to(device))
    else:
        index = torch.zeros(1, dtype=torch.long)
        lazy_index = torch._efficientzerotensor(1, dtype=torch.long, device=device)
    given = x.to(device, copy=True), lazy_index, v.to(device, copy=True)
    expected = way.use(x, index, v)
    with surefoot.guard():
        actual = way.use(*given)
    torch.testing.assert_close((actual, given[0]), (expected, x), check_device=False)
