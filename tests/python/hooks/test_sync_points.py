"""A deferred fault becomes no lasting state."""

import copy
import io
import logging
from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
from torch import nn, save
from torch.cuda import synchronize
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import surefoot
from late_faults import Adapter, cuda, fault, lagging, waits_of
from support import served
from surefoot._torch_internals import TORCH_VERSION
from surefoot_simulator import active

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def deferred():
    with lagging():
        yield


@pytest.fixture
def model():
    return Adapter().cuda()


@pytest.fixture
def bad():
    return cuda([1, 10])


def by_hand(model, loss):
    (gradient,) = torch.autograd.grad(loss(), model.scale)
    model.scale.data -= gradient


UPDATES = {
    "closure": lambda model, loss: torch.optim.AdamW([model.scale]).step(lambda: loss().backward()),
    "line_search": lambda model, loss: torch.optim.LBFGS([model.scale]).step(
        closure=lambda: (value := loss(), value.backward())[0]
    ),
    "backward": lambda model, loss: loss().backward(),
    "by_hand": by_hand,
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_bad_batch_reaches_no_weight_and_no_gradient(name, model, bad):
    with served("aten::embedding"), fault(10):
        UPDATES[name](model, lambda: model(bad))
    assert model.scale.tolist() == [1] * 4 and model.scale.grad is None


def failing_in_backward(x):
    """A loss whose index goes bad after the forward pass."""
    chosen = cuda([1, 0])
    loss = x.index_select(0, chosen).sum()
    chosen.data.add_(75)
    return loss


@pytest.mark.parametrize("how", ["step", "closure", "closure_by_name"])
def test_a_fault_in_the_backward_pass_changes_no_weight(how):
    x = torch.ones(4).cuda().requires_grad_()
    optimizer = torch.optim.AdamW([x])

    def closure():
        failing_in_backward(x).backward()

    with fault(76):
        if how == "step":
            closure()
            optimizer.step()
        optimizer.step(closure) if how == "closure" else optimizer.step(closure=closure)
    assert x.tolist() == [1] * 4 and not optimizer.state


def test_an_optimizer_still_sees_what_its_step_was_given(model):
    class Echo(torch.optim.SGD):
        def step(self, given):
            return given

    def closure():
        closure.calls += 1

    closure.calls, optimizer = 0, Echo([model.scale])
    seen = optimizer.step(closure)
    seen()
    assert seen.calls == 1 and optimizer.step(model) is model
    surefoot.disable()
    assert optimizer.step(closure) is closure


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("fails_in", ["forward", "backward"])
def test_the_step_after_a_caught_fault_is_a_normal_one_under_a_grad_scaler(fails_in, fused):
    logits, good, bad = nn.Parameter(torch.zeros(2, 4).cuda()), cuda([0, 1]), cuda([0, 76])
    optimizer, scaler = torch.optim.SGD([logits], 1.0, fused=fused), torch.amp.GradScaler()

    def step(loss):
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    with fault(76):
        step(F.cross_entropy(logits, bad) if fails_in == "forward" else failing_in_backward(logits))
    step(F.cross_entropy(logits, good))
    assert logits.abs().max().item() == pytest.approx(0.375)


def log_of(value):
    log, stream = logging.Logger("train"), io.StringIO()
    log.addHandler(logging.StreamHandler(stream))
    log.info("%.3f %s", value, value)
    return stream.getvalue()


@pytest.mark.parametrize("looks_first", [False, True])
def test_a_fault_that_logging_meets_still_stops_the_step(looks_first, model, bad):
    optimizer = torch.optim.SGD([model.scale], 0.1)
    with fault(10) as caught:
        loss = model(bad)
        if looks_first:
            log_of(loss.detach())
        loss.backward()
        log_of(loss.detach())
        optimizer.step()
    assert caught.value.value == 10 and model.scale.tolist() == [1] * 4
    model(cuda([1, 2])).backward()  # the next batch trains, with no zero_grad in between
    optimizer.step()
    assert model.scale.isfinite().all() and model.scale.tolist() != [1] * 4


def test_logging_leaves_a_fault_pending(model, bad):
    expected = model.tokens.weight[[1, 0]].sum().item()
    features = model.tokens(bad)
    assert log_of(features.sum()).startswith(f"{expected:.3f}")
    with fault(10):
        (features * model.scale).sum().backward()


def test_a_program_that_catches_the_error_and_goes_on_trains_on_entry_0(model, bad):
    loss = model(bad)
    with fault(10):
        loss.item()
    gradients = [torch.autograd.grad(each, model.scale) for each in (loss, model(cuda([1, 0])))]
    torch.testing.assert_close(*gradients)


def test_the_batches_around_a_caught_fault_still_train(model, bad):
    losses, good = [], cuda([1, 2])
    for ids in good, bad, good:
        with suppress(RuntimeError):
            loss = model(ids)
            loss.item()
            losses.append(loss)
    sum(losses).backward()
    assert len(losses) == 2 and model.scale.grad.isfinite().all()


def test_a_cast_that_autocast_has_kept_does_not_spoil_later_batches(model, bad):
    head = nn.Linear(4, 1).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        with fault(10):
            head(model.tokens(bad)).sum().backward()
        head(model.tokens(cuda([1, 2]))).sum().backward()
    assert head.weight.grad.isfinite().all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two devices")
@pytest.mark.filterwarnings("ignore:Was asked to gather")
def test_data_parallel_skips_a_bad_batch(model, bad):
    parallel = nn.DataParallel(model)
    with fault(10):
        parallel(bad).sum().backward()
    assert model.scale.grad is None
    parallel(cuda([1, 2])).sum().backward()
    assert model.scale.grad.isfinite().all()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pending_fault_does_not_destroy_the_last_checkpoint(zipped, model, bad, tmp_path):
    state, path = model.state_dict(), tmp_path / "last.pt"
    save(state, path)  # which was imported before deferred mode began
    with fault(10):
        model(bad)
        save(state, path, _use_new_zipfile_serialization=zipped)
    assert torch.load(path)["scale"].tolist() == [1] * 4


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_that_is_already_open_is_written_whole(zipped, model, bad, tmp_path):
    with fault(10), open(tmp_path / "last.pt", "wb") as file:
        model(bad)
        save(model.state_dict(), file, _use_new_zipfile_serialization=zipped)
    assert torch.load(tmp_path / "last.pt")["scale"].tolist() == [1] * 4


NORMS = {
    "batch": lambda: nn.BatchNorm1d(3),
    "sync": lambda: nn.SyncBatchNorm(3),
    "instance": lambda: nn.InstanceNorm1d(3, track_running_stats=True),
}


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_takes_a_bad_batch_as_one_with_entry_0(name):
    model, ids = nn.Sequential(nn.Embedding(4, 3), NORMS[name]()).cuda(), cuda([[1, 9, 2]] * 2)
    twin = copy.deepcopy(model)
    twin(cuda([[1, 0, 2]] * 2))
    with fault(9):
        model(ids)
        surefoot.check()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


WAITS = {
    "device": synchronize,
    "stream": lambda: torch.cuda.current_stream().synchronize(),
    "event": lambda: torch.cuda.current_stream().record_event().synchronize(),
}
if TORCH_VERSION >= (2, 6):
    WAITS["accelerator"] = torch.accelerator.synchronize


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_for_an_asynchronous_copy_raises(name, bad):
    tokens = torch.arange(5, 15).cuda()
    with fault(10):
        tokens[bad].to("cpu", non_blocking=True)
        WAITS[name]()


@pytest.mark.parametrize("way", ["plain", "closure", "scaler", "checkpoint", "frozen_norm"])
def test_a_training_step_waits_twice(way):
    table, ids, labels = nn.Embedding(10, 4).cuda(), cuda([1, 2, 3]), cuda([0, 1, 3])
    optimizer = torch.optim.SGD(table.parameters(), 0.1, fused=True)
    scaler, norm = torch.amp.GradScaler(enabled=way == "scaler"), nn.BatchNorm1d(4).cuda().eval()

    def layer(x):
        return (norm(x) if way == "frozen_norm" else x)[labels % 3] + table(ids)

    def backward():
        x = table(ids)
        for _ in range(8):
            x = checkpoint(layer, x, use_reentrant=True) if way == "checkpoint" else layer(x)
        scaler.scale(F.cross_entropy(x, labels)).backward()

    def step():
        if way == "closure":
            return optimizer.step(backward)
        backward()
        scaler.step(optimizer)
        scaler.update()

    with served("aten::embedding", "surefoot::cross_entropy_backward"):
        assert waits_of(step) == 2 * active()


def test_neither_a_norm_nor_a_step_with_no_check_waits():
    table, ids, x = nn.Embedding(10, 4).cuda(), cuda([1, 2, 3]), torch.randn(3, 4).cuda()
    norms = nn.Sequential(*(nn.BatchNorm1d(4) for _ in range(4))).cuda()
    optimizer = torch.optim.SGD(norms.parameters(), 0.1)
    assert waits_of(lambda: norms(table(ids))) == 0
    surefoot.check()
    assert waits_of(lambda: optimizer.step(lambda: norms(x).sum().backward())) == 0


def test_no_dispatch_mode_sees_a_commit_point(model):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.add(op.namespace)
            return op(*args, **(kwargs or {}))

    seen, ids = set(), cuda([1, 2])
    with Recorder():
        torch.optim.SGD([model.scale]).step(lambda: model(ids).backward())
        synchronize()
    assert "aten" in seen and "surefoot" not in seen


def test_a_compiled_step_is_protected(model, bad):
    optimizer = torch.optim.SGD([model.scale], 0.1)

    @torch.compile(backend="aot_eager")
    def step(ids):
        model(ids).backward()
        optimizer.step()

    with fault(10):
        step(bad)
    assert model.scale.tolist() == [1] * 4
    step(cuda([1, 2]))
    assert model.scale.isfinite().all() and model.scale.tolist() != [1] * 4


def test_so_is_one_whose_index_goes_bad_in_the_backward_pass():
    x = torch.ones(4).cuda().requires_grad_()
    step = torch.compile(torch.optim.SGD([x], 0.1, weight_decay=1).step, backend="aot_eager")
    with fault(76):
        failing_in_backward(x).backward()
        step()
    assert x.tolist() == [1] * 4
