"""Each kernel with offsets and indices past 32 bits, and with more blocks than a grid's y holds."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

import surefoot
import surefoot_simulator
from differential.memory import REACHES, FarMirror, Mirrors
from layouts import values
from support import determinism, served
from tuning import tuned

pytestmark = pytest.mark.memory_hungry

aten = torch.ops.aten
ROWS = 9


def table(*shape, dtype=torch.float32):
    return torch.randint(-9, 9, [ROWS, *shape]).to(dtype)


def rows(*shape):
    return torch.randint(ROWS, [ROWS, *shape])


def distinct_rows():
    return torch.randperm(ROWS)


def cat_into(out, *parts):
    return torch.cat(parts, 1, out=out)


def pool_into(out, x, size):
    return aten.avg_pool2d.out(x, size, out=out)


def norm_gradient(x, ids, grad):
    return torch.autograd.grad(
        surefoot.segment_instance_norm(x.requires_grad_(), ids, ROWS), x, grad
    )[0]


def bag_gradient(grad, ids, bag_of):
    sizes = torch.ones(ROWS, dtype=torch.long).to(grad.device)
    return aten._embedding_bag_dense_backward(grad, ids, bag_of, sizes, sizes, ROWS, False, 0, None)


def bytes_table(*shape):
    return table(*shape, dtype=torch.int8)


# The kernel, a call that reaches it, and its arguments. Only the first may be written. All of them
# are stretched along their first dimension.
PRIMITIVES = {
    "read": ("move_words", lambda x, i: x[i], lambda: (table(8), rows())),
    "read_out": (
        "move_words",
        lambda out, x, i: torch.gather(x, 0, i, out=out),
        lambda: (bytes_table(5), bytes_table(5), rows(5)),
    ),
    "read_columns": ("move_", lambda x, i: x[:, i], lambda: (bytes_table(ROWS), rows())),
    "write": (
        "move_words",
        lambda x, i, v: x.index_copy_(0, i, v),
        lambda: (table(8), distinct_rows(), table(8)),
    ),
    "realigned_read": (
        "move_realigned",
        lambda out, x, i: torch.index_select(x, 0, i, out=out),
        lambda: (bytes_table(51), bytes_table(51), rows()),
    ),
    "realigned_write": (
        "move_realigned",
        lambda x, i, v: x.index_copy_(0, i, v),
        lambda: (table(51), distinct_rows(), table(51)),
    ),
    "flat_index": ("unflatten", torch.take, lambda: (table(5), rows() * 5)),
    "check_pass": (
        "check_lists",
        lambda x, i: x.scatter_(0, i, 7),
        lambda: (table(600), rows(600)),
    ),
    "atomic_rows": (
        "scatter_",
        lambda x, i, v: x.index_add_(0, i, v),
        lambda: (table(40), rows(), table(40)),
    ),
    "atomic_elements": (
        "scatter_",
        lambda x, i, v: x.scatter_add_(0, i, v),
        lambda: (table(5), rows(5), table(5)),
    ),
    "mask_scan": ("DeviceSelect", torch.masked_select, lambda: (table(5), table(5) > 0)),
    "masked_write": (
        "DeviceSelect",
        torch.Tensor.masked_scatter_,
        lambda: (table(5), table(5) > 0, table(5)),
    ),
    "bag": (
        "bag_forward",
        lambda x, i, starts, w: aten._embedding_bag(x, i, starts, False, 0, False, w)[0],
        lambda: (table(8), rows(), torch.tensor([0, 2, 7]), table()),
    ),
    "bag_weights_gradient": (
        "sample_weight_gradient",
        lambda grad, x, i, bag_of: aten._embedding_bag_per_sample_weights_backward(
            grad, x, i, bag_of, bag_of, 0
        ),
        lambda: (table(8), table(8), rows(), torch.arange(ROWS)),
    ),
    "loss": (
        "nll_forward",
        lambda x, i, w: F.nll_loss(x, i, w, reduction="none"),
        lambda: (table(ROWS), rows(), table()),
    ),
    "loss_gradient": (
        "nll_backward",
        lambda out, grad, i, w: aten.nll_loss_backward(
            grad, out, i, w, 0, -100, w[0], grad_input=out
        ),
        lambda: (table(ROWS), table(), rows(), table()),
    ),
    "cat_words": ("copy_pieces", cat_into, lambda: (table(400), table(200), table(200))),
    "cat_realigned": (
        "copy_pieces",
        cat_into,
        lambda: (bytes_table(1334), bytes_table(333), bytes_table(1001)),
    ),
    "cat_converted": ("copy_pieces", cat_into, lambda: (table(16), bytes_table(8), table(8))),
    "cat_columns": ("copy_columns", cat_into, lambda: (table(3), table(1), table(2))),
    "stack": ("copy_", lambda *both: torch.stack(both, -1), lambda: (table(3), table(3))),
    "pad_sequence": ("copy_", lambda *both: pad_sequence(both), lambda: (table(3), table(3)[:5])),
    "pad_stack": (
        "copy_pieces",
        lambda *both: surefoot.pad_stack(both)[0],
        lambda: (table(3), table(70)[:5]),
    ),
    "pool_walk": (
        "walk_windows",
        lambda out, x: pool_into(out, x, [2]),
        lambda: (table(8, 3, 3), table(8, 6, 6)),
    ),
    "pool_shared_strips": (
        "share_strips",
        lambda out, x: pool_into(out, x, [3]),
        lambda: (table(8, 2, 2), table(8, 6, 6)),
    ),
    "pool_teams": (
        "sum_windows_in_teams",
        lambda out, x: pool_into(out, x, [16]),
        lambda: (table(2, 1, 2), table(2, 16, 32)),
    ),
    "pool_gradient": (
        "walk_windows",
        lambda out, grad: aten.avg_pool2d_backward(
            grad, out, [2], [2], [0], False, True, None, grad_input=out
        ),
        lambda: (table(8, 6, 6), table(8, 3, 3)),
    ),
    "row_means": (
        "row_means",
        lambda out, x: torch.mean(x, (1, 2), out=out),
        lambda: (table(), table(4, 8)),
    ),
    "segment_mean": (
        "reduce_segments",
        lambda x, i: surefoot.segment_mean(x, i, ROWS),
        lambda: (table(8), rows()),
    ),
    "segment_max": (
        "reduce_segments",
        lambda x, i: surefoot.segment_max(x, i, ROWS),
        lambda: (table(8), rows()),
    ),
    "sparse_avg_pool": (
        "reduce_segments",
        lambda x, i, j: surefoot.sparse_avg_pool(x, i, j, ROWS),
        lambda: (table(8), rows(), rows()),
    ),
    "segment_norm": ("map_rows", norm_gradient, lambda: (table(8), rows() % 2, table(8))),
}
# These number the elements in 32 bits, so they are not stretched over 2^32 of them.
SORTED_PRIMITIVES = {
    "sorted_rows": (
        "reduce_runs",
        lambda x, i, v: x.index_put_([i], v, accumulate=True),
        lambda: (table(40), rows(), table(40)),
    ),
    "partitioned_rows": (
        "reduce_partitions",
        lambda x, i, v: x.index_put_([i], v, accumulate=True),
        lambda: (table(40), rows(), table(40)),
    ),
    "sorted_elements": (
        "reduce_runs",
        lambda x, i, v: x.scatter_reduce_(0, i, v, "prod"),
        lambda: (table(5), rows(5), table(5)),
    ),
    "bag_gradient": ("bag_rows", bag_gradient, lambda: (table(8), rows(), rows())),
    "renorm": (
        "renorm",
        lambda x, i: torch.embedding_renorm_(x, i, 5, 2),
        lambda: (table(40), rows()),
    ),
}


@pytest.mark.parametrize("name", PRIMITIVES | SORTED_PRIMITIVES)
def test_kernel_at_offsets_past_32_bits(name, arenas):
    kernel, call, make_arguments = (PRIMITIVES | SORTED_PRIMITIVES)[name]
    launched = []
    for reach in REACHES[:-1] if name in SORTED_PRIMITIVES else REACHES:
        arguments = make_arguments()
        expected = call(*(each.clone() for each in arguments))

        def stretched(tensor, reach=reach, first=arguments[0]):
            arena = arenas[tensor is first]
            return FarMirror(tensor, 0, arena, min(reach(tensor), arena.reach_bytes))

        mirrors = Mirrors(stretched)
        on_cuda = list(map(mirrors, arguments))
        tuning = tuned(partition_max_group_rows=1) if kernel == "reduce_runs" else tuned()
        with served(), surefoot.guard(), tuning, surefoot_simulator.counting() as report:
            result = call(*on_cuda)
        written = mirrors.read_back(arguments[:1] if result is on_cuda[0] else [])
        torch.testing.assert_close(written[0] if written else result.cpu(), expected)
        launched += [each.name for each in report.kernels]
    assert any(kernel in name for name in launched) or not surefoot_simulator.active()


# Indices themselves past 32 bits: a table of 2^32 + 9 bytes, or 2^32 + 9 elements of 4 bytes.

SIZE = 2**32 + 9
POSITIONS = [0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, SIZE - 1]


@pytest.fixture
def long_vector(arenas):
    def make(dtype, size=SIZE):
        """It holds 1, 2 and so on at those of POSITIONS that it has."""
        if size * dtype.itemsize > len(arenas[0].memory):
            pytest.skip("needs more free device memory")
        vector = arenas[0].memory.view(dtype)[:size]
        positions = [position for position in POSITIONS if position < size]
        for value, position in enumerate(positions, 1):
            vector[position].copy_(torch.tensor(value, dtype=dtype))
        return vector, torch.tensor(positions).cuda()

    return make


def at_positions(vector):
    return [vector[position].item() for position in POSITIONS if position < len(vector)]


READS = {
    "index": lambda x, i: x[i],
    "index from the end": lambda x, i: x[i - SIZE],
    "index_select": lambda x, i: x.index_select(0, i),
    "gather": lambda x, i: x.gather(0, i),
    "take": lambda x, i: x.take(i - SIZE),
    "embedding": lambda x, i: F.embedding(i, x[:, None])[:, 0],
    "_embedding_bag_forward_only": lambda x, i: F.embedding_bag(i[:, None], x[:, None])[:, 0],
    "nll_loss_forward": lambda x, i: -F.nll_loss(x.expand(len(i), -1), i, reduction="none"),
}


@pytest.mark.parametrize("name", READS)
def test_read_at_an_index_past_32_bits(name, long_vector, enabled):
    vector, index = long_vector(torch.float16)
    with served(f"aten::{name.split()[0]}"):
        assert READS[name](vector, index).tolist() == [1, 2, 3, 4, 5, 6]


WRITES = {
    "index_put_": lambda x, i, v: x.index_put_([i - len(x)], 2 * v),
    "index_copy_": lambda x, i, v: x.index_copy_(0, i, 2 * v),
    "scatter_": lambda x, i, v: x.scatter_(0, i, 2 * v),
    "index_add_": lambda x, i, v: x.index_add_(0, i, v),
    "scatter_reduce_": lambda x, i, v: x.scatter_reduce_(0, i, 2 * v, "amax"),
    "put_": lambda x, i, v: x.put_(i, v, accumulate=True),
}


@pytest.mark.parametrize(("size", "is_sorted"), [(SIZE, False), (2**32 - 9, True)])
@pytest.mark.parametrize("name", WRITES)
def test_write_at_an_index_past_32_bits(name, size, is_sorted, long_vector, enabled):
    """Each doubles the values."""
    vector, index = long_vector(torch.float32, size)
    before = at_positions(vector)
    with served(f"aten::{name}"), determinism(is_sorted):
        WRITES[name](vector, index, torch.tensor(before).cuda())
    assert at_positions(vector) == [2 * value for value in before]


def test_a_sort_into_more_rows_than_32_bits_count_is_checked_and_left_to_stock(
    long_vector, enabled
):
    vector, index = long_vector(torch.int16)
    twos = torch.full([len(index)], 2, dtype=torch.int16).cuda()
    with served(stock=["aten::scatter_add_"]):
        vector.scatter_add_(0, index, twos)
    with pytest.raises(surefoot.BoundsError):
        vector.scatter_add_(0, index + 1, twos)
    assert at_positions(vector) == [3, 4, 5, 6, 7, 8]


def test_a_32_bit_index_counts_from_the_end_of_a_longer_vector(long_vector, enabled):
    vector, _ = long_vector(torch.uint8)
    with served("aten::index"):
        assert vector[torch.tensor([-1, -9, -10], dtype=torch.int32).cuda()].tolist() == [6, 5, 4]


@pytest.mark.parametrize("count", [2, 9000])  # checked by the write itself, and by a check pass
def test_a_bound_past_32_bits_is_exact(count, long_vector, enabled):
    vector, _ = long_vector(torch.uint8)
    index = torch.tensor([SIZE - 1] * (count - 1) + [SIZE]).cuda()
    with pytest.raises(surefoot.BoundsError) as caught:
        vector.index_fill_(0, index, 77)
    assert (caught.value.value, caught.value.size) == (SIZE, SIZE)
    with served("aten::index_fill_"):
        vector.index_fill_(0, index[:-1], 77)
    assert at_positions(vector) == [1, 2, 3, 4, 5, 77]


# A grid holds 65,535 blocks in y. Two kernels spread the columns of a row over it.


def test_a_bag_wider_than_a_grid(enabled):
    weight, zero = values([1, 65535 * 32 + 33], torch.half), torch.zeros(1, 1, dtype=torch.long)
    with served("aten::_embedding_bag_forward_only"):
        assert torch.equal(F.embedding_bag(zero.cuda(), weight.cuda(), mode="sum").cpu(), weight)


def test_a_row_of_atomics_wider_than_a_grid(enabled):
    source = torch.randint(2**31, [1, 65535 * 128 + 1], dtype=torch.int32)
    largest, zero = torch.zeros_like(source).cuda(), torch.zeros(1, 1, dtype=torch.long).cuda()
    with served("aten::scatter_reduce_"):
        largest.scatter_reduce_(0, zero.expand_as(source), source.cuda(), "amax")
    assert torch.equal(largest.cpu(), source)
