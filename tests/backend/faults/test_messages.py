import contextlib
import gc
import os
import pickle
import sys
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import assert_mentions, run_python


def fault_of(call):
    with pytest.raises(surefoot.BoundsError) as caught, surefoot.guard():
        call()
    return caught.value


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_the_whole_message(device, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    prob, labels = torch.rand(600, 80).to(device), torch.randint(80, (57,))
    labels[[14, 30, 56]] = 80
    error, line = fault_of(lambda: prob[:, labels.to(device)]), sys._getframe().f_lineno
    site = f"{os.path.relpath(__file__)}:{line}"
    assert str(error).splitlines() == [
        "index 80 is out of bounds for dimension 1 with size 80",
        f"  aten::index on float32 [600, 80] ({device}, rank 2), called at {site}",
        "  3 of 57 indices are outside [-80, 80); the first is at position [14]",
        "  hint: every bad index equals the size. Are the labels counted from 1, or is "
        "num_classes one too small?",
    ]
    assert isinstance(error, IndexError) and isinstance(error, RuntimeError)
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


@pytest.mark.parametrize("index_device", ["cpu", "cuda"])
def test_census_is_exact_for_a_transposed_and_expanded_index(index_device):
    index = torch.zeros(700, 3, dtype=torch.long)
    index[650, 0], index[2, 1], index[9, 2] = 11, -4, 99
    index = index.to(index_device).T[:, :, None].expand(-1, -1, 5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", surefoot.DeviceMixWarning)
        error = fault_of(lambda: torch.zeros(3, 10, 5).cuda().gather(1, index))
    assert (error.value, error.position) == (11, (0, 650, 0))
    assert_mentions(error, "3 of 2100", "from -4 to 99")


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda x, i: F.cross_entropy(x, i + 255), "ignore_index=255"),
        (lambda x, i: F.cross_entropy(x, i - 1), "ignore_index=-1"),
        (lambda x, i: F.cross_entropy(x, i + 5), "counted from 1"),
        (lambda x, i: F.embedding(i + 9, x), "at least 10 rows"),
        (lambda x, i: x.index_select(0, i - 1), "negative"),
        (lambda x, i: x[i - 2**63], "NaN"),
        (lambda x, i: x[:0][i], "empty"),
    ],
)
def test_hints(call, advice):
    x, index = torch.randn(4, 5).cuda(), torch.zeros(4, dtype=torch.long).cuda()
    assert advice in str(fault_of(lambda: call(x, index))).partition("hint:")[2]


def test_a_caught_fault_keeps_no_tensor_alive():
    def fail(x):
        return x[torch.tensor([9]).cuda()]

    x = torch.zeros(3).cuda()
    watcher = weakref.ref(x)
    gc.disable()
    try:
        with surefoot.guard(), contextlib.suppress(IndexError):
            fail(x)
        del x
        assert watcher() is None
    finally:
        gc.enable()


def test_call_sites_can_be_switched_off():
    program = """
        import torch, surefoot
        with surefoot.guard():
            torch.zeros(3)[torch.tensor([3])]
    """
    result = run_python(program, env={**os.environ, "SUREFOOT_CALL_SITES": "0"})
    assert "surefoot.BoundsError: index 3" in result.stderr
    assert "called at" not in result.stderr


@pytest.mark.parametrize(
    ("file", "shown"),
    [("/a/" + "é" * 400 + ".py", "/a/" + "é" * 400 + ".py:2"), ("/a/\udcff.py", "not UTF-8>:2")],
    ids=["long", "undecodable"],
)
def test_a_call_site_may_have_any_file_name(file, shown):
    code = compile("\nF.embedding(i, x)", file, "exec")
    names = {"F": F, "x": torch.zeros(3, 2).cuda(), "i": torch.tensor([3]).cuda()}
    assert shown in str(fault_of(lambda: exec(code, names)))


def test_data_on_two_devices_is_refused(enabled):
    target = torch.zeros(3).cuda()
    with pytest.raises(RuntimeError, match=r"same device.*cuda:0 and cpu.*index_add_"):
        target.index_add_(0, torch.tensor([1]).cuda(), torch.ones(1))
    assert not target.any()


@pytest.mark.parametrize(("home", "away"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_backward_with_a_mixed_index_warns_only_in_the_forward(home, away, enabled):
    exact = torch.randn(5, 3, requires_grad=True)
    mask, offsets = torch.tensor([[True], [False], [True], [True], [False]]), torch.tensor([0, 2])

    def loss(x, index, mask, offsets):
        parts = [
            x[index],
            x.index_select(0, index),
            x.gather(0, index[:, None]),
            x.take(index),
            x.take_along_dim(index[:, None], 0),
            x.masked_select(mask),
            x.masked_scatter(mask, x * 2),
            x.index_put((index,), x[:3], accumulate=True),
            x.index_add(0, index, x[:3]),
            x.index_copy(0, index, x[:3]),
            x.index_fill(0, index, x[0, 0]),
            x.put(index, x[0]),
            x.scatter(0, index[:, None], x[:3, :1]),
            x.scatter_add(0, index[:, None], x[:3, :1]),
            x.scatter_reduce(0, index[:, None], x[:3, :1], "amax"),
            x.scatter_reduce(0, index[:, None], x[:3, :1], "mean", include_self=False),
            x.index_reduce(0, index, x[:3], "prod"),
            F.embedding(index, x),
            F.embedding_bag(index, x, offsets, mode="sum", per_sample_weights=x[0]),
            F.cross_entropy(x.T, index),
        ]
        return sum(part.square().sum() for part in parts)

    index, x = torch.tensor([4, 0, 2]), exact.detach().to(home).requires_grad_()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loss(exact, index, mask, offsets).backward()
        total = loss(x, index.to(away), mask.to(away), offsets.to(away))
        warnings.simplefilter("error", surefoot.DeviceMixWarning)
        total.backward()
    torch.testing.assert_close(x.grad.cpu(), exact.grad)
