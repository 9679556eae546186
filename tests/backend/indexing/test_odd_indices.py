"""Indices that stock takes, and that are no plain tensor on the device."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from late_faults import capture, enabled, fault, lagging, waits_of
from support import served


class SortedIndex(torch.Tensor):
    """As PyG's Index and EdgeIndex: a wrapper with no storage of its own."""

    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=inner.device
        )
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda wrapper: wrapper.inner, (args, kwargs or {}))
        return op(*args, **kwargs)


def pick(x: torch.Tensor, rows: torch.Tensor):
    return x[rows]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_wrapper_subclass_is_an_index_in_torchscript(device):
    x, rows = torch.arange(4.0).to(device), SortedIndex(torch.tensor([1, 3]).to(device))
    scripted = torch.jit.script(pick)
    assert scripted(x, rows).tolist() == [1, 3]
    with enabled():
        assert scripted(x, rows).tolist() == [1, 3]


def test_a_bad_one_is_reported_there():
    x, rows = torch.arange(4.0).cuda(), SortedIndex(torch.tensor([1, 9]).cuda())
    with enabled(), fault("index 9", "size 4"):
        torch.jit.script(pick)(x, rows)


def test_a_mask_on_the_cpu_costs_no_more_waits_than_in_stock():
    x, mask = torch.rand(6, 2).cuda(), torch.arange(6) % 2 == 0
    stock = waits_of(lambda: x[mask])
    with enabled(), served("aten::index"):
        assert waits_of(lambda: x[mask]) <= stock
        assert torch.equal(x[mask], x[::2])


def test_nor_does_a_write_through_one():
    x, mask, new = torch.zeros(6).cuda(), torch.arange(6) % 2 == 0, torch.arange(1.0, 4).cuda()
    stock = waits_of(lambda: x.clone().index_put_((mask,), new))
    with enabled(), served("aten::index_put_"):
        assert waits_of(lambda: x.index_put_((mask,), new)) <= stock
    assert x.tolist() == [1, 0, 2, 0, 3, 0]


def test_a_pinned_index_may_be_reused_at_once():
    x, rows = torch.arange(4.0).cuda(), torch.tensor([3, 1]).pin_memory()
    with lagging(), served("aten::index"):
        picked = x[rows]
        rows.fill_(99)
    assert picked.tolist() == [3, 1]


def test_a_pinned_index_is_read_and_checked_at_each_replay():
    x, rows = torch.arange(4.0).cuda(), torch.tensor([3, 1]).pin_memory()
    with enabled():
        graph, picked = capture(lambda: x[rows])
        rows[0] = 2
        graph.replay()
        assert picked.tolist() == [2, 1]
        rows[0] = 9
        with fault("index 9"):
            graph.replay()
