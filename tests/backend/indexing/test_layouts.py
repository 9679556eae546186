"""Random shapes, strides, offsets and types, against the CPU."""

import random

import pytest
import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator
from support import at_offset, determinism, served

DTYPES = [torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.float64, torch.complex128]
SEEDS = range(60)


def values(shape, dtype):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(3, shape).to(dtype)


def relaid(rng, tensor):
    """The same values, with the dimensions in a random order in memory and gaps between them."""
    order = rng.sample(range(tensor.dim()), tensor.dim()) if rng.random() < 0.5 else None
    strides, stride = [0] * tensor.dim(), rng.choice([1, 1, 1, 2])
    for dim in order or reversed(range(tensor.dim())):
        strides[dim] = stride
        stride = stride * max(tensor.size(dim), 1) + rng.choice([0, 0, 0, 1])
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)


def random_table(rng, dtype):
    shape = [rng.choice([1, 2, 3, 5, 8, 11]) for _ in range(rng.randint(1, 4))]
    shape[-1] = rng.choice([shape[-1], 16, 33, 64, 101])
    return relaid(rng, values(shape, dtype))


def random_subscripts(rng, shape):
    subscripts, dim, batch = [], 0, rng.choice([[3], [2, 4], [1], [0], [40]])
    if rng.random() < 0.3:
        first = rng.randrange(len(shape))
        mask = torch.rand(shape[first : rng.randint(first + 1, len(shape))]) < 0.6
        return [slice(None)] * first + [relaid(rng, mask)]
    while dim < len(shape) and not (subscripts and rng.random() < 0.3):
        own = [rng.choice([size, size, 1]) for size in batch]
        index = torch.randint(
            -shape[dim], shape[dim], own, dtype=rng.choice([torch.int, torch.long])
        )
        subscripts.append(relaid(rng, index) if rng.random() < 0.6 else slice(None))
        dim += 1
    if all(isinstance(each, slice) for each in subscripts):
        subscripts[0] = torch.randint(shape[0], batch)
    return subscripts


def on_cuda(rng, *items):
    return [at_offset(i, rng.randrange(5)) if torch.is_tensor(i) else i for i in items]


def optional(subscripts):
    return [each if torch.is_tensor(each) else None for each in subscripts]


def real_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_subscripts(seed):
    rng = random.Random(seed)
    for dtype in DTYPES:
        x = random_table(rng, dtype)
        subscripts = random_subscripts(rng, x.shape)
        ours, *their_indices = on_cuda(rng, x, *subscripts)
        expected, stock = x[tuple(subscripts)], ours[tuple(their_indices)]
        with served("aten::index"), surefoot.guard():
            actual = ours[tuple(their_indices)]
        assert torch.equal(actual.cpu(), expected)
        assert actual.numel() == 0 or real_strides(actual) == real_strides(stock)

        new = relaid(rng, values([rng.choice([n, n, 1]) for n in expected.shape], dtype))
        if new.numel() == 0 and expected.numel() != 0:
            continue
        accumulate = rng.random() < 0.5
        # The last of several values wins, in an order that is row-major only for plain layouts.
        x, new_on_cpu, *plain = (
            i.contiguous() if i is not None else i for i in (x, new, *optional(subscripts))
        )
        torch.ops.aten.index_put_(x, plain, new_on_cpu, accumulate)
        with served("aten::index_put_"), determinism(True), surefoot.guard():
            torch.ops.aten.index_put_(ours, optional(their_indices), *on_cuda(rng, new), accumulate)
        assert torch.equal(ours.cpu(), x)


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("seed", SEEDS)
def test_along_a_dimension(seed):
    rng = random.Random(seed)
    for dtype in DTYPES:
        x = random_table(rng, dtype)
        dim = rng.randrange(x.dim())
        shape = [rng.choice([1, 7, 70]) if d == dim else n for d, n in enumerate(x.shape)]
        own = [rng.choice([n, n, 1]) for n in shape]
        index = relaid(rng, torch.randint(x.size(dim), own)).expand(shape)
        vector = relaid(rng, torch.randint(x.size(dim), (shape[dim],)))
        distinct = torch.randperm(x.size(dim))[: shape[dim]]
        source = relaid(rng, values(shape, dtype))
        reduce = "sum" if dtype.is_complex else rng.choice(["sum", "amax", "amin", "mean"])
        keep = rng.random() < 0.5

        def compute(x, index, vector, distinct, source, dim=dim, reduce=reduce, keep=keep):
            # The CPU's scatter goes wrong with an expanded index in some releases.
            index = index.contiguous() if index.is_cpu else index
            return [
                x.gather(dim, index),
                x.index_select(dim, vector),
                x.index_add(dim, vector, source, alpha=2),
                x.index_fill(dim, vector, 7),
                x.index_copy(dim, distinct, source.narrow(dim, 0, len(distinct))),
                x.scatter(dim, index, 9),
                x.scatter_add(dim, index, source),
                x.scatter_reduce(dim, index, source, reduce, include_self=keep),
                x.take(vector - 1),
            ]

        operands = x, index, vector, distinct, source
        with served("aten::scatter_add"), surefoot_simulator.shuffled(seed + 1), surefoot.guard():
            actual = compute(*on_cuda(rng, *operands))
        torch.testing.assert_close(actual, compute(*operands), check_device=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_masks(seed):
    rng = random.Random(seed)
    x = random_table(rng, rng.choice(DTYPES))
    mask = relaid(rng, torch.rand([rng.choice([n, n, 1]) for n in x.shape]) < rng.random())
    source = relaid(rng, values([x.numel(), 2], x.dtype))
    ours, our_mask, our_source = on_cuda(rng, x, mask, source)
    with (
        served("aten::masked_select", "aten::masked_scatter_", "aten::index_put_"),
        surefoot.guard(),
    ):
        selected = ours.masked_select(our_mask)
        ours.masked_scatter_(our_mask, our_source)
        scattered = ours.cpu()
        ours[our_mask.expand_as(ours)] = 5
    assert torch.equal(selected.cpu(), x.masked_select(mask))
    assert torch.equal(scattered, x.masked_scatter(mask, source))
    assert torch.equal(ours.cpu(), x.masked_fill(mask, 5))


@pytest.mark.parametrize("width", [23, 24, 25, 47, 257])  # realigning starts at 24 words
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_rows_at_every_alignment_touch_only_their_own_bytes(dtype, width):
    table, index = torch.randint(100, (9, width)).to(dtype), torch.tensor([8, 0, 3, 4])
    for offset in range(16 // dtype.itemsize):
        storage = torch.full((offset + table.numel() + 5,), 111, dtype=dtype, device="cuda")
        target = storage[offset:-5].view_as(table)
        expected = torch.full_like(table, 111)
        expected[index], expected[5] = table[index], 7
        with served("aten::index", "aten::index_put_"), surefoot.guard():
            target[index.cuda()] = at_offset(table, 3 * offset % 7)[index.cuda()]
            target[torch.tensor([5]).cuda()] = 7
        assert torch.equal(storage.cpu(), F.pad(expected.flatten(), (offset, 5), value=111))


@pytest.mark.parametrize("seed", range(1, 6))
def test_racing_writes_never_tear_an_element(seed):
    """Every row goes to the same place, and both bytes of each of its elements are equal."""
    rows = (torch.arange(1, 128, dtype=torch.int16) * 0x0101)[:, None].repeat(1, 32)
    target = at_offset(torch.zeros(1, 32, dtype=torch.int16), 1)
    with served("aten::index_put_"), surefoot_simulator.shuffled(seed), surefoot.guard():
        target[torch.zeros(127, dtype=torch.long).cuda()] = rows.cuda()
    assert torch.isin(target.cpu(), rows).all()


def test_offsets_past_32_bits():
    """Three rows, 2^31 and 2^32 bytes into an allocation that is otherwise never touched."""
    rows, index = torch.randn(3, 50).half(), torch.tensor([2, 0, 1, 2])
    far = torch.empty_strided((3, 50), (2**30 + 1, 1), dtype=torch.half, device="cuda")
    far_floats = torch.empty_strided((3, 50), (2**29 + 1, 1), device="cuda")
    on_device, columns = index.cuda(), torch.tensor([49, 3]).cuda()
    with served("aten::index", "aten::index_put_", "aten::index_add_"), surefoot.guard():
        for table in far, far_floats:
            table[torch.arange(3).cuda()] = rows.to(table)
            assert torch.equal(table[on_device].cpu().half(), rows[index])
            assert torch.equal(table[:, columns].cpu().half(), rows[:, [49, 3]])
            table.index_add_(0, on_device, torch.ones(4, 50).to(table))
            expected = rows.to(table.dtype) + torch.tensor([[1], [1], [2]])
            assert torch.equal(table[torch.arange(3).cuda()].cpu(), expected)


def test_more_axes_than_a_kernel_takes_are_checked_and_left_to_stock():
    x = torch.randn([3] * 9)[(slice(0, 2),) * 9]
    ours, index = at_offset(x, 0), torch.tensor([1, 0])
    with served(stock=["aten::index_select"]), surefoot.guard():
        assert torch.equal(ours.index_select(0, index.cuda()).cpu(), x[index])
        with pytest.raises(surefoot.BoundsError):
            ours.index_select(0, index.cuda() + 1)
