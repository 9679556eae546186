"""A whole step gives what it gives on stock, and deferred mode adds at most two waits."""

import pytest
import torch

from bench.sides import DEFERRED, STOCK, tally
from bench.steps.step import Steps
from models.small_steps import SMALL_STEPS
from surefoot_simulator import counting


def outcome(build, side):
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = build()
    step = Steps(model).on(side)
    with side.active(), tally() as calls, counting() as report:
        result = step()
    first = next(model.module.parameters()).grad  # which depends on every layer
    return (result if first is None else first).cpu().float(), calls, report.host_waits


@pytest.mark.parametrize("build", SMALL_STEPS)
def test_a_step_agrees_with_stock(build):
    expected, _, stocks_waits = outcome(build, STOCK)
    actual, calls, waits = outcome(build, DEFERRED)
    assert calls["surefoot"] and waits <= stocks_waits + 2
    assert (actual - expected).abs().max() < 0.02 * expected.abs().max()
