"""The two ops that run kernels of ours: binary_cross_entropy and _assert_async."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
from late_faults import cuda, fault, lagging
from layouts import ALL_DTYPES
from support import served


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.double])
def test_losses_are_exact_to_a_rounding_or_two(dtype):
    edges = torch.tensor([0, 1, 1e-7, 1 - 1e-3, 0, 1])
    x, target = (torch.cat([edges, torch.rand(3000)]).to(dtype) for _ in range(2))
    target[4:6] = 1 - target[4:6]
    with served("aten::binary_cross_entropy"), surefoot.guard():
        losses = F.binary_cross_entropy(x.cuda(), target.cuda(), reduction="none")
    exact = F.binary_cross_entropy(x.double(), target.double(), reduction="none")
    info = torch.finfo(dtype)
    rounding = info.eps * (1 if dtype.itemsize == 2 else 4)
    torch.testing.assert_close(losses.cpu().double(), exact, rtol=rounding, atol=info.tiny)


def test_until_the_error_a_bad_probability_acts_as_a_half():
    x, target = cuda([0.25, 2, 0.25]), cuda([1.0, 1, -1])
    with lagging(), fault("input", 2):
        losses = F.binary_cross_entropy(x, target, reduction="none")
        surefoot.check()
    same = cuda([0.25, 0.5, 0.25]), cuda([1, 1, 0.5])
    torch.testing.assert_close(losses, F.binary_cross_entropy(*same, reduction="none"))


def test_a_late_fault_stops_the_backward_pass():
    x = cuda([0.5, 2]).requires_grad_()
    with lagging(), fault("input", 2):
        F.binary_cross_entropy(x, torch.ones_like(x)).backward()
    assert x.grad is None


def test_the_loss_can_be_given_back_to_stock():
    good, bad = cuda([0.5, 1]), cuda([0.5, 3])
    surefoot.enable("deferred", stock=["binary_cross_entropy"])
    try:
        with served(stock=["aten::binary_cross_entropy"]), fault("target", 3):
            F.binary_cross_entropy(good, bad)
            surefoot.check()
    finally:
        surefoot.enable(stock=[])
        surefoot.disable()


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_an_assertion_knows_zero_in_every_type(dtype):
    is_inexact = dtype.is_floating_point or dtype.is_complex
    smallest = torch.finfo(dtype).tiny / 2 if is_inexact else 1
    others = (
        [float("nan")]
        if is_inexact
        else []
        if dtype == torch.bool
        else [torch.iinfo(dtype).min or 128]
    )
    with served("aten::_assert_async"), surefoot.guard():
        for value in smallest, *others, *[1j] * dtype.is_complex:
            torch._assert_async(torch.tensor(value, dtype=dtype).cuda())
        for zero in 0, -0.0, *[complex(-0.0, -0.0)] * dtype.is_complex:
            with fault("got zero"):
                torch._assert_async(torch.tensor(zero).to(dtype).cuda())
