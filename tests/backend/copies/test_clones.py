"""`contiguous`, `clone` and `reshape`."""

import pytest
import torch
from torch import channels_last

import surefoot
import surefoot_simulator
from layouts import assert_same, values
from support import at_offset, served, to_cpu
from tuning import tuned

WORDS = [torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128]
TILES, GENERAL = "transpose", "remap_"

# The kernel, the shape of the base, and the view.
VIEWS = {
    "whole tiles": (TILES, (128, 192), torch.t),
    "ragged tiles": (TILES, (2, 131, 77), lambda x: x.mT),
    "few channels last": (TILES, (2, 3, 48, 56), lambda x: x.permute(0, 2, 3, 1)),
    "few channels first": (TILES, (2, 48, 56, 3), lambda x: x.permute(0, 3, 1, 2)),
    "a transpose with gaps": (TILES, (2, 200, 150), lambda x: x[:, ::2, 1::2].permute(2, 0, 1)),
    "an expanded transpose": (TILES, (96, 80), lambda x: x.t().expand(3, -1, -1)),
    "tiny transposes": (GENERAL, (50, 3, 5), lambda x: x.mT),
    "heads": (GENERAL, (2, 3, 17, 64), lambda x: x.transpose(1, 2)),
    "shifted rows": (GENERAL, (3, 4, 1001), lambda x: x[:, :-1]),
    "short rows": (GENERAL, (100, 19), lambda x: x[:, 1:]),
    "repeated heads": (GENERAL, (2, 1, 9, 32), lambda x: x.expand(-1, 4, -1, -1)),
    "repeated elements": (GENERAL, (37, 1), lambda x: x.expand(-1, 50)),
    "shuffled pixels": (GENERAL, (3, 2, 2, 5, 8), lambda x: x.permute(0, 3, 1, 4, 2)),
    "every other element": (GENERAL, (7, 65), lambda x: x[:, 1::2]),
    "sliding windows": (GENERAL, (300,), lambda x: x.unfold(0, 40, 7)),
    "twelve dimensions": (GENERAL, (2,) * 12, lambda x: x.permute(*range(11, -1, -1))),
}


@pytest.mark.ours_only
@pytest.mark.parametrize("dtype", WORDS, ids=str)
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_copied_in_one_launch(name, dtype, enabled):
    kernel, shape, view = VIEWS[name]
    x = values(shape, dtype)
    for offset in 0, 1:
        on_cuda = view(at_offset(x, offset))
        with served("aten::clone"), surefoot_simulator.counting() as report:
            result = on_cuda.contiguous()
        assert_same(result, view(x).contiguous())
        if surefoot_simulator.active():
            assert [kernel in each.name for each in report.kernels] == [True]


@pytest.mark.ours_only
@pytest.mark.parametrize("name", VIEWS)
def test_a_copy_that_is_too_large_for_one_launch(name, enabled):
    _, shape, view = VIEWS[name]
    x = values(shape, torch.float16)
    with tuned(copy_max_launch_kibi_items=1), served("aten::clone"):
        assert_same(view(x.cuda()).contiguous(), view(x).contiguous())


CALLS = {
    "clone": lambda x: x.permute(0, 2, 3, 1)[:, ::2].clone(),
    "channels last": lambda x: x.contiguous(memory_format=channels_last),
    "channels last, of one channel": lambda x: x[:, :1].clone(memory_format=channels_last),
    "reshape": lambda x: x.transpose(1, 2).reshape(2, 4, -1),
    "flatten": lambda x: x[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
    "a crop": lambda x: torch.nn.functional.pad(x, (-1, 0)),
}


@pytest.mark.ours_only
@pytest.mark.parametrize("name", CALLS)
def test_what_arrives_as_a_clone(name, enabled):
    x = values((2, 3, 4, 5))
    with served("aten::clone"):
        result = CALLS[name](x.cuda())
    assert result.stride() == CALLS[name](x).stride() and to_cpu(result).equal(CALLS[name](x))


LEFT_TO_STOCK = {
    "contiguous": torch.clone,
    "dense in another order": lambda x: x.t().clone(),
    "copy_": lambda x: x.new_empty(4, 3).copy_(x.t()),
    "empty": lambda x: x[:0, ::2].clone(),
    "conjugate": lambda x: x.mH.contiguous(),
    "negated": lambda x: x.conj().imag.clone(),
    "zeros with no memory": lambda x: torch._efficientzerotensor(3, 4, device=x.device).t().ravel(),
    "sparse": lambda x: x.cpu().to_sparse().to(x.device).clone().cpu().to_dense(),
}


@pytest.mark.parametrize("name", LEFT_TO_STOCK)
def test_what_is_left_to_stock(name):
    x = values((3, 4), torch.complex64).cuda()
    expected, before = LEFT_TO_STOCK[name](x), surefoot.stats().get("aten::clone")
    with surefoot.guard():
        actual = LEFT_TO_STOCK[name](x)
    assert_same(actual, expected.cpu())
    assert surefoot.stats().get("aten::clone") == before


@pytest.mark.ours_only
def test_a_copy_on_write_source_stays_shared(enabled):
    x = torch._lazy_clone(values((3, 4)).cuda())
    with served("aten::clone"):
        x.t().contiguous()
    assert torch._C._is_cow_tensor(x)
