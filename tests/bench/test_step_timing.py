"""The code that times whole steps on a GPU, on a model that the simulator can run."""

import sys
import types

import torch
import torch.nn.functional as F
from torch import nn

from bench.inputs import uniform
from bench.records import Record
from bench.report.run import Run
from bench.report.steps import steps
from bench.sides import DEFERRED, LIGER, STRICT
from bench.steps.step import Model
from bench.steps.timing import time_step


def timed(sides, change=lambda loss: loss):
    def build():
        table, ids, labels = nn.Embedding(50, 8), uniform(50, 30), uniform(8, 30)
        return Model(table, lambda: change(F.cross_entropy(table(ids), labels)))

    record = Record("steps", "table", 32, "timed", "simulator", torch.__version__, "30 ids")
    time_step(build, sides, record, samples=2)
    return record


def test_each_side_has_a_time_and_a_peak():
    record = timed([DEFERRED, STRICT])
    assert list(record.sides) == ["stock", "deferred", "strict"] and not record.errors
    assert all(side.wall_microseconds > 0 for side in record.sides.values())
    assert all(side.peak_bytes >= 4 * 50 * 8 * 4 for side in record.sides.values())


def test_a_wrong_result_has_no_figures():
    record = timed([DEFERRED], lambda loss: loss * (1 + torch.ops.surefoot._is_on()))
    assert list(record.sides) == ["stock"] and "differs" in record.errors["deferred"]


def test_a_side_that_fits_is_reported_where_stock_does_not():
    def only_with_surefoot(loss):
        if not torch.ops.surefoot._is_on():
            torch.empty(1 << 50, device="cuda")
        return loss

    record = timed([DEFERRED], only_with_surefoot)
    assert list(record.sides) == ["deferred"] and "OutOfMemory" in record.errors["stock"]
    assert "| `table` | 30 ids | - | - | - | - / " in list(steps(Run([record])))[-1]


def test_ligers_loss_runs_only_on_its_own_side(monkeypatch):
    stocks, calls = F.cross_entropy, []

    def ligers(*args):
        calls.append(F.cross_entropy is not stocks)
        return stocks(*args)

    module = types.SimpleNamespace(liger_cross_entropy=ligers)
    monkeypatch.setitem(sys.modules, "liger_kernel.transformers.functional", module)
    timed([DEFERRED])
    assert not calls
    assert list(timed([LIGER]).sides) == ["stock", "liger"]
    assert calls and all(calls) and F.cross_entropy is stocks
