"""A census gives what the simulator counts, wherever that can run the whole."""

import pytest
import torch
import torch.nn.functional as F

import surefoot_simulator
from bench.measure import requested_bytes
from bench.records import Record
from bench.report import steps
from bench.report.run import Run
from bench.sides import DEFERRED, STOCK, STRICT
from bench.steps import census, pricing, roofline
from bench.steps.calls import LOSS, Operand
from bench.steps.census import take_census
from bench.steps.cutting import cut, resized
from bench.steps.recording import record_step
from bench.steps.step import Model, Steps
from models.small_steps import gpt2_training, graph_training

pytestmark = pytest.mark.skipif(not surefoot_simulator.active(), reason="only the simulator counts")


def last_call(function, *shapes, dtype=torch.float32):
    """Of `function`, on tensors of those shapes. A list stands for indices."""

    def build():
        inputs = [
            torch.empty(shape, dtype=torch.long if isinstance(shape, list) else dtype)
            for shape in shapes
        ]
        return Model(torch.nn.Module().eval(), lambda: function(*inputs))

    return [e.call for e in record_step(build) if not roofline.launches_nothing(e.call)][-1]


def counted(call, side):
    kernels = [kernel for each in pricing.run(call, side, is_dry=False) for kernel in each.kernels]
    return sum(kernel.microseconds() for kernel in kernels)


@pytest.fixture(scope="module")
def graph_census():
    record = Record("steps", "graph", 1, "estimated", "simulator", torch.__version__)
    take_census(graph_training, [DEFERRED, STRICT], record)
    assert not record.errors
    return record


@pytest.mark.parametrize("side", [STOCK, DEFERRED, STRICT], ids=lambda side: side.name)
def test_a_census_agrees_with_the_whole_step(graph_census, side):
    before = requested_bytes("current")
    with torch.device("cuda"):
        model = graph_training()
    step = Steps(model).on(side)
    torch.cuda.reset_peak_memory_stats()
    with side.active(), surefoot_simulator.counting() as report:
        step()
    figures = graph_census.sides[side.name]
    assert figures.counts["host_waits"] == report.host_waits
    assert figures.peak_bytes == pytest.approx(requested_bytes("peak") - before, rel=0.1)
    assert figures.estimates["H100"] == pytest.approx(report.microseconds(), rel=0.15)


def test_the_tables_show_the_gain_and_its_source(graph_census):
    run = Run([graph_census])
    stock, ours = (steps.milliseconds(run, graph_census, side) for side in ("stock", "deferred"))
    assert f"| {stock / ours:.2f} |" in list(steps.steps(run))[-1] and stock > ours
    assert "| `graph` | `index_add_` |" in list(steps.served_ops(run))[-1]
    assert (
        "`_index_put_impl_ float32 [256, 64], int64 [1024]" in list(steps.costliest_calls(run))[1]
    )


def test_a_recording_has_cudas_casts_and_attention_and_one_loss():
    events = record_step(gpt2_training)
    (forward, backward) = (event for event in events if event.call.op is LOSS)
    assert forward.call == backward.call and backward.is_backward and not forward.is_backward
    names = {event.call.name for event in events}
    assert {"_scaled_dot_product_flash_attention", "_fused_adamw_"} <= names
    assert not [name for name in names if "softmax" in name or "nll" in name]
    products = (event.call for event in events if event.call.name in ("mm", "addmm"))
    assert {x.dtype for call in products for x in call.operands} == {torch.bfloat16}


def test_the_calls_after_a_loss_get_the_layout_of_that_sides_gradient(monkeypatch):
    def build():
        head, labels = torch.nn.PReLU(), torch.empty(2, 8, 8, dtype=torch.long)
        images = torch.empty(2, 8, 8, 5).permute(0, 3, 1, 2)
        return Model(head, lambda: F.cross_entropy(head(images), labels))

    def strides(events):
        (call,) = (event.call for event in events if event.call.name == "_prelu_kernel_backward")
        return call["grad_output"].strides

    stocks = record_step(build)
    assert census.events_on(STOCK, build, stocks) is stocks and strides(stocks) == (320, 64, 8, 1)
    monkeypatch.setattr(census, "gradient_of", lambda call, side: call["self"])
    assert strides(census.events_on(DEFERRED, build, stocks)) == (320, 1, 40, 5)


def test_the_library_says_what_is_served():
    assert pricing.is_served(last_call(lambda x: x.mean((2, 3)), (4, 8, 7, 7)))
    assert not pricing.is_served(last_call(lambda x: x.mean(0), (4, 8, 7, 7)))
    assert not pricing.is_served(last_call(torch.tanh, (4, 8)))


CALLS = {
    "rows": (lambda x, ids, rows: x.index_add_(0, ids, rows), (4096, 64), [32768], (32768, 64)),
    "pool": (lambda x: F.avg_pool2d(x.permute(0, 3, 1, 2), 2), (2, 128, 64, 64)),
    "loss": (F.cross_entropy, (2, 19, 256, 64), [2, 256, 64]),
    "fixed_grid": (lambda x: F.interpolate(x, (32, 64), mode="bilinear"), (8, 32, 16, 32)),
}


@pytest.mark.parametrize("side", [STOCK, DEFERRED], ids=lambda side: side.name)
@pytest.mark.parametrize("name", CALLS)
def test_a_price_from_small_calls_is_near_the_whole_calls(name, side, monkeypatch):
    call = last_call(*CALLS[name])
    monkeypatch.setattr(pricing, "CUT_BYTES", pricing.bytes_of(call) // 3)
    assert pricing.choose_factor(call, side) > 1
    price = sum(each.microseconds for each in pricing.prices(call, side))
    assert price == pytest.approx(counted(call, side), rel=0.2)


@pytest.mark.parametrize(
    "view",
    [
        lambda n: torch.empty(n, 6, 5, 4).permute(0, 3, 1, 2),
        lambda n: torch.empty(7, n, 4).transpose(0, 1),
        lambda n: torch.empty(n, 9, 11)[:, :-1],
        lambda n: torch.empty(n, 5, 3, 4)[:, :, 1],
        lambda n: torch.empty(n, 1, 4).expand(-1, 3, -1),
    ],
)
def test_a_smaller_batch_keeps_its_layout(view):
    assert resized(Operand.of(view(8)), tuple(view(2).shape)) == Operand.of(view(2))


def test_a_cut_goes_on_from_the_batch_to_the_height():
    call = cut(last_call(lambda x: F.interpolate(x, (64, 48)), (4, 150, 16, 12)), 16)
    assert (call["self"].sizes, call["output_size"]) == ((1, 150, 4, 12), (16, 48))


@pytest.mark.parametrize(
    "case",
    [
        (torch.add, (4096, 1024), (4096, 1024)),
        (torch.mul, (4096, 1024), (4096, 1)),
        (lambda x: x.softmax(1), (4096, 1024)),
    ],
    ids=["flat", "broadcast", "softmax"],
)
def test_a_call_that_is_not_served_costs_about_what_the_time_model_says(case):
    call = last_call(*case, dtype=torch.bfloat16)
    assert 0.65 < roofline.microseconds(call) / counted(call, STOCK) < 1.5


def test_a_product_costs_its_arithmetic():
    call = last_call(torch.mm, (3000, 5000), (5000, 2000), dtype=torch.bfloat16)
    assert roofline.microseconds(call) == pytest.approx(2 + 100)
