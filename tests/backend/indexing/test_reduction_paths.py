"""Either side of each threshold of the sort and of the scatters, in a shuffled order of warps.

The values are small integers, so that every sum is exact and must equal the CPU's.
"""

import pytest
import torch

import surefoot
from support import at_offset, determinism, served
from surefoot_simulator import active, counting, lazy, shuffled
from tuning import LARGEST, tuned

pytestmark = pytest.mark.usefixtures("enabled")

INDICES = {
    "uniform": lambda count, bound: torch.randint(bound, (count,)),
    "skewed": lambda count, bound: (bound ** torch.rand(count).double()).long() - 1,
    "equal": lambda count, bound: torch.full((count,), bound - 1),
    "runs_of_a_chunk": lambda count, bound: torch.arange(count) // 8 % bound,
}


# What keeps a small call from the scatter that would take it.
NOT_PARTITIONED = {"partition_max_group_rows": 1}
ORDERED_SCATTERS = {"reduce_partitions": {}, "reduce_runs": NOT_PARTITIONED}


@pytest.fixture(params=ORDERED_SCATTERS)
def ordered_scatter(request, deterministic):
    with tuned(**ORDERED_SCATTERS[request.param]), counting() as report:
        yield
    assert any(request.param in kernel.name for kernel in report.kernels) or not active()


def small_integers(*shape, dtype=torch.float):
    return torch.randint(-3, 4, shape).to(dtype)


def check_index_add(table, index, source, offset=0):
    expected = table.double().index_add(0, index, source.double()).to(table.dtype)
    on_device = at_offset(table, offset), index.cuda(), at_offset(source, offset)
    with served("aten::index_add_"), shuffled(1), counting() as report:
        actual = on_device[0].index_add_(0, *on_device[1:])
    assert torch.equal(actual.cpu(), expected)
    return [kernel.name for kernel in report.kernels]


@pytest.mark.parametrize(
    ("count", "bound"),
    [
        *[(count, bound) for count in (2048, 2049) for bound in (1, 511, 512, 2**18 - 1, 2**18)],
        *[(count, bound) for count in (4096, 4097) for bound in (1, 511, 512, 2**18 - 1, 2**18)],
        *[(count, 700) for count in (32 * 2048, 32 * 2048 + 1)],
        *[(count, 300) for count in (2**18, 2**18 + 1, 256 * 2048, 256 * 2048 + 1)],
    ],
)
def test_the_sort_is_stable(count, bound, deterministic):
    """The last of the values for one element wins only if the sort has kept their order."""
    index, positions = torch.randint(bound, (count,)), torch.arange(count, dtype=torch.int)
    index[-1] = bound - 1
    table = torch.full((bound,), -1, dtype=torch.int)
    with served("aten::index_copy_"), shuffled(2), tuned(**NOT_PARTITIONED):
        actual = table.cuda().index_copy_(0, index.cuda(), positions.cuda())
    assert torch.equal(actual.cpu(), table.scatter_reduce(0, index, positions, "amax"))


@pytest.mark.parametrize("count", [803, 5000])
def test_either_sort_gives_the_same_bits(count, deterministic):
    index, source = INDICES["skewed"](count, 700).cuda(), torch.randn(count, 3).cuda()
    sums = []
    for uses_cub in False, True:
        with (
            tuned(sort_max_cub_block_entries=1, sort_min_cub_entries=1 if uses_cub else LARGEST),
            tuned(**NOT_PARTITIONED),
            served("aten::index_add_"),
            counting() as report,
        ):
            sums.append(torch.zeros(700, 3).cuda().index_add_(0, index, source))
        if active():
            assert any("DeviceRadixSort" in kernel.name for kernel in report.kernels) == uses_cub
    assert torch.equal(*sums)


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize(
    ("dtype", "width", "offset"),
    [
        (torch.float, 1, 0),
        (torch.float, 3, 0),
        (torch.float, 20, 0),
        (torch.float, 132, 0),
        (torch.half, 5, 0),
        (torch.bfloat16, 40, 0),
        (torch.bfloat16, 40, 1),
        (torch.double, 33, 0),
    ],
)
def test_sorted_sums(dtype, width, offset, indices, ordered_scatter):
    table, source = small_integers(90, width, dtype=dtype), small_integers(803, width, dtype=dtype)
    check_index_add(table, INDICES[indices](803, 90), source, offset)


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_a_mean_between_two_half_values_rounds_to_even(dtype, ordered_scatter):
    """Each row has as many of one value as of the next, and the last two rows are infinite."""
    sizes = torch.arange(2, 100, 2)
    index = torch.arange(len(sizes)).repeat_interleave(sizes)
    steps = torch.arange(8) + torch.arange(len(index))[:, None] % 2
    source = (1 + steps * torch.finfo(dtype).eps).to(dtype)
    source[-1], source[-100] = torch.inf, -torch.inf
    table = torch.zeros(len(sizes), 8, dtype=dtype)
    with served("aten::index_reduce"):
        actual = table.cuda().index_reduce(
            0, index.cuda(), source.cuda(), "mean", include_self=False
        )
    expected = table.double().index_reduce(0, index, source.double(), "mean", include_self=False)
    assert torch.equal(actual.cpu(), expected.to(dtype))


def test_a_sorted_sum_does_not_depend_on_alignment(ordered_scatter):
    index, source = INDICES["skewed"](3000, 20).cuda(), torch.randn(3000, 8)
    with served("aten::index_add_"):
        sums = [
            torch.zeros(20, 8).cuda().index_add_(0, index, at_offset(source, k)) for k in (0, 1)
        ]
    assert torch.equal(*sums)


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize("dtype", [torch.float, torch.half, torch.double, torch.int, torch.long])
@pytest.mark.parametrize("width", [1, 2, 6, 7, 8, 33, 518])
def test_atomic_sums(width, dtype, indices):
    table, source = small_integers(90, width, dtype=dtype), small_integers(515, width, dtype=dtype)
    check_index_add(table, INDICES[indices](515, 90), source)


@pytest.mark.skipif(not active(), reason="counts the simulator's atomics")
@pytest.mark.parametrize(
    ("count", "width", "merged"),
    [(65536, 8, 128), (65536, 2, 128), (4096, 8, 64), (4096, 2, 64), (4096, 1, 32)],
)
def test_a_hot_row_sends_one_atomic_for_many_entries(count, width, merged):
    """A block merges rows, and a warp single elements. A row is within one sector.

    A call that would leave the device idle has half the rows to a block.
    """
    table, source = torch.zeros(900, width).cuda(), torch.ones(count, width).cuda()
    index = torch.zeros(count, dtype=torch.long).cuda()
    with served("aten::index_add_"), counting() as report:
        table.index_add_(0, index, source)
    assert report.store_sectors == count // merged
    assert table[0].eq(count).all()


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("dtype", [torch.float, torch.long, torch.double, torch.bfloat16])
@pytest.mark.parametrize("indices", INDICES)
def test_extremes_of_single_elements(indices, dtype, reduce):
    table, source = (torch.randn(count).mul(1000).to(dtype) for count in (90, 515))
    index = INDICES[indices](515, 90)
    with served("aten::scatter_reduce"), shuffled(3):
        actual = table.cuda().scatter_reduce(0, index.cuda(), source.cuda(), reduce)
    assert torch.equal(actual.cpu(), table.scatter_reduce(0, index, source, reduce))


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("dtype", [torch.float, torch.double, torch.half])
@pytest.mark.parametrize("width", [1, 3, 9])
def test_extremes_keep_a_nan_of_either_sign(width, dtype, reduce):
    """Every ordered triple of an old value and two new ones, which different blocks send."""
    values = torch.tensor([-torch.inf, -2, -1, 0, 1, 2, torch.inf, torch.nan], dtype=dtype)
    values = torch.cat([values, -values[-1:]])
    table, *new = torch.cartesian_prod(values, values, values).T[..., None].repeat(1, 1, width)
    source = torch.cat(new)
    index = (torch.arange(len(source)) % len(table))[:, None].expand_as(source)
    with served("aten::scatter_reduce"), shuffled(3):
        actual = table.cuda().scatter_reduce(0, index.cuda(), source.cuda(), reduce)
    expected = table.scatter_reduce(0, index, source, reduce)
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize("width", [1, 7, 44, 130])
@pytest.mark.parametrize(
    ("count", "kernel", "launches"), [(4096, "reduce_partitions", 1), (4097, "add_staged", 3)]
)
def test_half_sums_take_one_launch_until_staging_is_faster(count, kernel, launches, width, indices):
    table, source = (small_integers(rows, width, dtype=torch.half) for rows in (90, count))
    kernels = check_index_add(table, INDICES[indices](count, 90), source)
    assert (kernel in kernels[-1] and len(kernels) == launches) or not active()


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize("count", [1, 2, 32, 33, 256, 257, 512, 513, 8192, 8193])
def test_the_last_value_wins_in_partitions(count, indices, deterministic):
    index, positions = INDICES[indices](count, 700), torch.arange(count, dtype=torch.int)
    table = torch.full((700,), -1, dtype=torch.int)
    on_device = table.cuda(), index.cuda(), positions.cuda()
    with served("aten::index_copy_"), shuffled(2), counting() as report:
        actual = on_device[0].index_copy_(0, *on_device[1:])
    assert torch.equal(actual.cpu(), table.scatter_reduce(0, index, positions, "amax"))
    assert (report.launches == 1) == (count <= 8192) or not active()


def test_the_order_of_a_sum_does_not_depend_on_the_partitions(deterministic):
    index, source = INDICES["skewed"](3000, 200).cuda(), torch.randn(3000, 8).cuda()
    sums = []
    for rows in 1, 500, LARGEST:
        with served("aten::index_add_"), tuned(partition_block_rows=rows), shuffled(rows):
            sums.append(torch.zeros(200, 8).cuda().index_add_(0, index, source))
    assert torch.equal(sums[0], sums[1]) and torch.equal(sums[0], sums[2])


@pytest.mark.parametrize("bound", [1, 5, 3000])
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(("groups", "rows"), [(320, 1), (70, 8), (9, 33), (3, 300), (2, 2000)])
def test_a_half_sum_along_a_dimension_is_one_launch(groups, rows, dim, bound):
    table = small_integers(groups, bound, dtype=torch.bfloat16)
    source, index = small_integers(groups, rows).bfloat16(), torch.randint(bound, (groups, rows))
    if dim == 0:
        table, index, source = (each.T.contiguous() for each in (table, index, source))
    on_device = table.cuda(), index.cuda(), source.cuda()
    with served("aten::scatter_add_"), shuffled(4), counting() as report:
        on_device[0].scatter_add_(dim, *on_device[1:])
    # Not scatter_add, which on torch 2.5 takes a transposed index of one row for an expanded one.
    at = [*torch.meshgrid(*map(torch.arange, index.shape), indexing="ij")]
    at[dim] = index
    expected = table.double().index_put(at, source.double(), accumulate=True).bfloat16()
    assert torch.equal(on_device[0].cpu(), expected)
    assert report.launches == active()


@pytest.mark.parametrize("indices", ["uniform", "skewed", "equal"])
@pytest.mark.parametrize(
    ("groups", "rows", "bound", "gap", "kernel"),
    [
        (70_001, 1, 2, 0, "scatter_owned"),
        (70_000, 1, 2, 1, "reduce_runs"),
        (45, 100, 800, 0, "scatter_owned"),
        (45, 100, 801, 0, "add_staged"),
        (45, 127, 2, 0, "scatter_owned"),
        (45, 128, 2, 0, "add_staged"),
        (45, 100, 1599, 1, "reduce_partitions"),
        (5, 1025, 8192, 0, "scatter_owned"),
        (5, 1025, 8193, 0, "add_staged"),
        (133, 2049, 1000, 0, "scatter_owned"),
        (3, 2049, 1000, 0, "add_staged"),
        (3, 2049, 8192, 1, "reduce_partitions"),
        (2, 4000, 300_000, 0, "reduce_partitions"),
        (2, 16385, 100, 0, "add_staged"),
        (2, 16385, 100, 1, "reduce_runs"),
    ],
)
def test_many_half_sums_along_the_last_dimension(groups, rows, bound, gap, kernel, indices):
    """A table with gaps between its rows is not staged."""
    memory = small_integers(groups, bound + gap, dtype=torch.half)
    source = small_integers(groups, rows, dtype=torch.half)
    index = INDICES[indices](groups * rows, bound).view(groups, rows)
    actual = memory.cuda()
    with served("aten::scatter_add_"), shuffled(4), counting() as report:
        actual[:, :bound].scatter_add_(1, index.cuda(), source.cuda())
    assert torch.equal(actual.cpu(), memory.double().scatter_add(1, index, source.double()).half())
    assert not active() or kernel in report.kernels[-1].name


@pytest.mark.parametrize("dim", [2, 3])
def test_a_block_owns_slices_under_an_expanded_index(dim):
    """As in the gradient of attention with relative positions. Half of a row gets nothing."""
    table = small_integers(14, 5, 70, 70, dtype=torch.half)
    table.narrow(dim, 35, 35).view(torch.short).fill_(-3)  # a NaN that float would change
    source = small_integers(*table.shape, dtype=torch.half)
    index = torch.randint(35, (70, 70))
    actual = table.cuda()
    with served("aten::scatter_add_"), shuffled(5), counting() as report:
        actual.scatter_add_(dim, index.cuda().expand(source.shape), source.cuda())
    table.narrow(dim, 0, 35).scatter_add_(dim, index.expand(source.shape), source)
    assert torch.equal(actual.cpu().view(torch.short), table.view(torch.short))
    assert not active() or "scatter_owned" in report.kernels[-1].name


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("rows", "bound", "kernel"),
    [(1000, 2000, "scatter_owned"), (2000, 2000, "scatter_owned"), (3000, 9000, "add_staged")],
)
def test_a_bad_index_in_a_staged_sum_writes_nothing(rows, bound, kernel, in_place):
    table, source = (small_integers(5, size, dtype=torch.half) for size in (bound, rows))
    index = torch.randint(bound, (5, rows))
    index[3, -1] = bound  # the next row's first element
    actual, arguments = table.cuda(), (1, index.cuda(), source.cuda())
    with counting() as report, pytest.raises(surefoot.BoundsError) as raised:
        (actual.scatter_add_ if in_place else actual.scatter_add)(*arguments)
    assert (raised.value.value, raised.value.position) == (bound, (3, rows - 1))
    assert torch.equal(actual.cpu(), table)
    assert not active() or any(kernel in each.name for each in report.kernels)

    with lazy(), pytest.raises(RuntimeError) as late, surefoot.guard("deferred"):
        (actual.scatter_add_ if in_place else actual.scatter_add)(*arguments)
    assert (late.value.value, late.value.position) == (bound, (3, rows - 1))
    assert torch.equal(actual.cpu(), table)


@pytest.mark.parametrize(("bound", "kernel"), [(1000, "add_staged"), (1001, "reduce_runs")])
def test_only_a_table_that_its_rows_pay_for_is_staged(bound, kernel):
    table, source = (small_integers(rows, 80, dtype=torch.half) for rows in (bound, 9000))
    with tuned(staged_elements_per_sort=1000 * 80 - 8 * 9000):
        kernels = check_index_add(table, torch.randint(bound, (9000,)), source)
    assert not active() or kernel in kernels[-1]


@pytest.mark.parametrize("indices", ["uniform", "skewed"])
@pytest.mark.parametrize("bound", [20, 4000])
@pytest.mark.parametrize("width", [1, 3, 8])
@pytest.mark.parametrize(
    ("reduce", "dtype", "include_self"),
    [
        ("mean", torch.float, False),
        ("mean", torch.float, True),
        ("mean", torch.bfloat16, False),
        ("mean", torch.half, True),
        ("sum", torch.half, False),
    ],
)
def test_staging_counts_for_a_mean_or_to_leave_out_old_values(
    reduce, dtype, include_self, width, bound, indices
):
    table, source = (small_integers(rows, width, dtype=dtype) for rows in (bound, 8200))
    index = INDICES[indices](8200, bound)[:, None].expand_as(source)
    arguments = 0, index[:, :1].cuda().expand_as(source), source.cuda(), reduce
    with served("aten::scatter_reduce_"), shuffled(5), counting() as report:
        actual = table.cuda().scatter_reduce_(*arguments, include_self=include_self)
    expected = table.float().scatter_reduce(
        0, index, source.float(), reduce, include_self=include_self
    )
    assert torch.equal(actual.cpu(), expected.to(dtype))
    assert not active() or "add_staged" in report.kernels[-1].name


@pytest.mark.parametrize(
    ("columns", "is_transposed", "kernel"), [(3, False, "reduce_runs"), (5, True, "add_staged")]
)
def test_a_long_mean_into_rows_that_are_not_whole(columns, is_transposed, kernel):
    table, source = small_integers(700, 5), small_integers(8200, columns)
    index = torch.randint(700, (8200, 1))
    actual = table.T.contiguous().cuda().T if is_transposed else table.cuda()
    on_device = index.cuda().expand_as(source), source.T.contiguous().cuda().T
    with served("aten::scatter_reduce_"), shuffled(5), counting() as report:
        actual.scatter_reduce_(0, *on_device, "mean")
    assert torch.equal(
        actual.cpu(), table.scatter_reduce(0, index.expand_as(source), source, "mean")
    )
    assert not active() or kernel in report.kernels[-1].name


@pytest.mark.parametrize(
    ("reduce", "dtype", "dim", "sizes", "bound"),
    [
        ("mean", torch.float, 0, (20_000, 2), 50),
        ("mean", torch.float, 0, (900, 2), 5),
        ("sum", torch.half, 0, (5000, 48), 50),
        ("sum", torch.half, 1, (60, 500), 600),
        ("sum", torch.half, 1, (3, 5000), 9000),
    ],
)
def test_means_and_half_sums_are_deterministic_under_the_flag(
    reduce, dtype, dim, sizes, bound, deterministic
):
    source = (torch.randn(sizes) * 10 ** torch.randint(-3, 4, sizes).float()).to(dtype)
    index = torch.randint(bound, sizes if dim else (sizes[0], 1)) // 8
    shape = (sizes[0], bound) if dim else (bound, sizes[1])
    arguments = dim, index.cuda().expand(sizes), source.cuda(), reduce
    results = []
    for seed in 1, 2:
        with served("aten::scatter_reduce"), shuffled(seed), counting() as report:
            results.append(torch.zeros(shape, dtype=dtype).cuda().scatter_reduce(*arguments))
        assert not any("::scatter_" in kernel.name for kernel in report.kernels)
    assert torch.equal(*results)


@pytest.mark.parametrize("indices", INDICES)
@pytest.mark.parametrize("dtype", [torch.float, torch.half, torch.double, torch.int, torch.long])
@pytest.mark.parametrize(("count", "is_binned"), [(90 * 64 - 1, False), (90 * 64, True)])
def test_histograms(count, is_binned, dtype, indices):
    table, source = small_integers(90, dtype=dtype), small_integers(count, dtype=dtype)
    kernels = check_index_add(table, INDICES[indices](count, 90), source)
    assert any("scatter_binned" in name for name in kernels) == is_binned or not active()


def test_a_histogram_leaves_the_gaps_of_its_table_alone():
    memory, index = torch.full((10, 3), -0.0).cuda(), torch.randint(10, (5000,))
    with served("aten::index_add_"):
        memory[:, 1].index_add_(0, index.cuda(), torch.ones(5000).cuda())
    assert torch.equal(memory[:, 1].cpu(), index.bincount().float())
    assert memory[:, ::2].signbit().all()


@pytest.mark.parametrize("width", [1, 1024])
@pytest.mark.parametrize(
    ("count", "offset", "launches"),
    [(8191, 0, 1), (8192, 0, 1), (8193, 0, 2), (4096, 1, 1), (4097, 1, 2)],
)
def test_a_write_checks_thousands_of_indices_itself(count, offset, launches, width):
    """An aligned index is read in pairs, which leaves an odd one's last entry over."""
    table, index = torch.zeros(count, width, dtype=torch.int16).cuda(), torch.randperm(count)
    for position, value in (-1, count), (-2, -count - 1), (0, 2**32), (1, -(2**63)):
        bad = index.clone()
        bad[position] = value
        with pytest.raises(surefoot.BoundsError):
            table.index_fill_(0, at_offset(bad, offset), 1)
    assert not table.cpu().any()
    index[::3] -= count
    index = at_offset(index, offset)
    with served("aten::index_fill_"), counting() as report, tuned(check_max_blocks=37):
        table.index_fill_(0, index, 1)
    assert table.cpu().all() and report.launches == launches * active()


@pytest.mark.parametrize(("width", "has_pass"), [(4, False), (1024, True)])
def test_a_scatter_of_many_blocks_takes_a_check_pass(width, has_pass):
    table, source = small_integers(90, width), small_integers(2000, width)
    with tuned(check_max_blocks=16):
        kernels = check_index_add(table, torch.randint(90, (2000,)), source)
    assert not active() or ("check_lists" in kernels[0]) == has_pass


@pytest.mark.parametrize("form", ["in place", "out"])
@pytest.mark.parametrize("sorts", [False, True])
@pytest.mark.parametrize(("count", "width"), [(20, 1), (3000, 1), (3000, 4), (5000, 1), (17000, 4)])
def test_a_bad_last_index_leaves_a_half_table_as_it_was(count, width, sorts, form):
    table, source = (torch.ones(rows, width).half().cuda() for rows in (9, count))
    index = torch.randint(9, (count,))
    index[-1] = 9
    with (
        pytest.raises(RuntimeError) as caught,
        determinism(sorts),
        surefoot.guard("deferred"),
    ):
        if form == "out":
            torch.index_add(table * 2, 0, index.cuda(), source, out=table)
        else:
            table.index_add_(0, index.cuda(), source)
    assert (caught.value.value, caught.value.position) == (9, (count - 1,))
    assert table.eq(1).all()
