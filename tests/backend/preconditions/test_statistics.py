"""histc and mode, whose kernels trust what they compute from the values."""

import pytest
import torch

import surefoot
from late_faults import cuda, fault, lagging
from support import served
from surefoot_simulator import counting

NAN = float("nan")
modes = pytest.mark.parametrize("mode", ["strict", "deferred"])


@modes
@pytest.mark.parametrize("has_range", [False, True])
@pytest.mark.parametrize(
    ("dtype", "large"), [(torch.float32, 1e37), (torch.float64, 1e307), (torch.int64, 10**17)]
)
def test_a_value_whose_bin_overflows(dtype, large, has_range, mode):
    x = torch.tensor([0, 7, large], dtype=dtype).cuda()
    with lagging(mode), fault("overflow", 100, "[2]", "test_statistics.py", kind=surefoot.Error):
        counts = x.histc(100, 0, large * has_range)
        surefoot.check()
    assert mode == "strict" or counts.tolist() == [3] + [0] * 99


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
def test_a_range_of_integers_that_overflows_by_itself(dtype):
    with surefoot.guard(), fault("overflows int64", 2**62):
        cuda([1, 2]).to(dtype).histc(10, -(2**62), 2**62)


HISTOGRAMS = {
    "own range": lambda: torch.randn(300).cuda().histc(10),
    "given range": lambda: torch.randint(9, [300]).int().cuda().histc(8, 0, 7),
    "constant": lambda: torch.ones(5).cuda().histc(3),
    "the last that fits": lambda: cuda([0, (2**63 - 1) // 100]).histc(100),
    "small values in a wide range": lambda: cuda([5, 2**40, 2**62 + 1]).histc(100, 0, 2**62),
    "narrow values in a wide range": lambda: cuda([5, 9]).int().histc(100, 0, 2**62),
    "values that are left out": lambda: cuda([1, NAN, 3e38, -3e38, 3e35]).histc(100, 0, 1e37),
}


@modes
@pytest.mark.parametrize("name", HISTOGRAMS)
def test_a_histogram_that_stock_gets_right_is_stocks(name, mode):
    torch.manual_seed(0)
    expected = HISTOGRAMS[name]()
    torch.manual_seed(0)
    with served(stock=["aten::histc"]), surefoot.guard(mode):
        assert torch.equal(HISTOGRAMS[name](), expected)


@pytest.mark.parametrize("highest", [0, 1])
def test_a_usual_histogram_costs_no_more_than_in_stock(highest):
    x = torch.rand(300).cuda()
    with counting() as stock:
        x.histc(10, 0, highest)
    with surefoot.guard(), counting() as ours:
        x.histc(10, 0, highest)
    assert ours.launches <= stock.launches and ours.host_waits <= stock.host_waits


def test_a_range_that_is_not_finite_gets_stocks_error():
    with surefoot.guard(), fault("not finite"):
        cuda([1, float("inf")]).histc(10)


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_the_mode_of_long_rows_with_nan(dtype, keepdim):
    rows = torch.arange(2100.0).repeat(3, 1).clamp(max=2047).to(dtype)
    rows[0], rows[1, ::7], rows[2, 2047:] = NAN, NAN, -NAN
    x, expected = rows.T.cuda(), torch.tensor([NAN, 2047, 0], dtype=dtype)
    outs = x.new_empty(0), x.new_empty(0, dtype=torch.long)
    with served(stock=["aten::mode"]), surefoot.guard():
        results = x.mode(0, keepdim), torch.mode(x, 0, keepdim, out=outs)
    for values, indices in (*results, outs):
        assert values.shape == indices.shape == ((1, 3) if keepdim else (3,))
        for found in values.cpu().flatten(), rows[range(3), indices.cpu().flatten()]:
            torch.testing.assert_close(found, expected, equal_nan=True)
