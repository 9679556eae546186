"""What the tests of late faults share."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch
from torch import nn

import surefoot
from support import assert_cuda_works, assert_mentions
from surefoot_simulator import counting, lazy


def cuda(values):
    return torch.tensor(values).cuda()


@contextmanager
def enabled(mode="strict"):
    surefoot.enable(mode)
    try:
        yield
        surefoot.check()
    finally:
        with suppress(RuntimeError):
            surefoot.check()
        surefoot.disable()


@contextmanager
def lagging(mode="deferred"):
    """Surefoot is on in the process, and the simulator runs only the work that is waited for."""
    with enabled(mode), lazy():
        yield


def capture(step):
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()
    return graph, result


@contextmanager
def fault(*facts, kind=RuntimeError):
    """The block raises, the message holds each fact, and CUDA still works."""
    with pytest.raises(kind) as caught:
        yield caught
    assert "CUDA error" not in str(caught.value)
    assert_mentions(caught.value, *facts)
    assert_cuda_works()


class Adapter(nn.Module):
    """The table is frozen, as under LoRA, so no later lookup can notice the fault by chance."""

    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(10, 4).requires_grad_(False)
        self.scale = nn.Parameter(torch.ones(4))

    def forward(self, ids):
        return (self.tokens(ids) * self.scale).square().sum()


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def assert_same_as_off(program):
    expected = program()
    with enabled():
        actual = program()
    assert actual == expected


def waits_of(call):
    call()
    with counting() as report:
        call()
    return report.host_waits
