"""Particular alignments and shapes. Random ones are in tests/differential."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator
from support import at_offset, served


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


def test_more_axes_than_a_kernel_takes_are_checked_and_left_to_stock():
    x = torch.randn([3] * 9)[(slice(0, 2),) * 9]
    ours, index = at_offset(x, 0), torch.tensor([1, 0])
    with served(stock=["aten::index_select"]), surefoot.guard():
        assert torch.equal(ours.index_select(0, index.cuda()).cpu(), x[index])
        with pytest.raises(surefoot.BoundsError):
            ours.index_select(0, index.cuda() + 1)


@pytest.mark.parametrize("strides", [(2, 2, 8), (1, 1, 4)], ids=["with gaps", "contiguous"])
def test_an_index_dimension_of_size_one_sways_the_strides_as_in_stock(strides):
    x = torch.randn(1, 5, 1, 7).cuda()
    index = torch.zeros(7, dtype=torch.long).cuda().as_strided([4, 1, 1], strides)
    stock = x[index]
    with served("aten::index"), surefoot.guard():
        assert x[index].stride() == stock.stride()
