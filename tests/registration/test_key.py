"""When Surefoot is on, and what it sits beneath."""

import itertools
import os
import threading

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import surefoot
from support import served


def calls():
    return sum(counts["surefoot"] for counts in surefoot.stats().values())


def is_on():
    before = calls()
    torch.zeros(2).cuda()[torch.tensor([1]).cuda()]
    return calls() > before


def is_on_in_a_new_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(is_on()))
    thread.start()
    thread.join()
    return found[0]


def test_guards_nest_decorate_and_stay_in_their_thread():
    assert not is_on()
    with surefoot.guard():
        with surefoot.guard("deferred"):
            assert is_on()
        assert is_on() and not is_on_in_a_new_thread()
    assert not is_on()
    assert surefoot.guard()(is_on)() and not is_on()


def test_an_exception_ends_a_guard():
    with pytest.raises(ZeroDivisionError), surefoot.guard():
        divmod(1, 0)
    assert not is_on()


def test_enable_reaches_every_thread_and_the_environment():
    surefoot.enable("deferred")
    try:
        assert is_on_in_a_new_thread() and os.environ["SUREFOOT"] == "deferred"
        with pytest.raises(surefoot.BoundsError), surefoot.guard("strict"):
            torch.zeros(2).cuda()[torch.tensor([2]).cuda()]
    finally:
        surefoot.disable()
    assert not is_on() and "SUREFOOT" not in os.environ


@pytest.mark.parametrize("turn_on", [surefoot.guard, surefoot.enable, torch.ops.surefoot.enable])
def test_a_mistyped_mode_lists_the_right_ones(turn_on):
    with pytest.raises(ValueError, match=r"strict.*deferred.*lazy"):
        turn_on("lazy")
    assert not is_on()


def test_other_kinds_of_tensor_go_to_stock(enabled):
    index, before = torch.tensor([1, 0]), surefoot.stats()
    assert torch.empty(3, 2, device="meta")[index].shape == (2, 2)
    assert torch.eye(3).to_sparse().index_select(0, index).to_dense()[0, 1] == 1
    assert surefoot.stats() == before


def test_a_call_runs_on_its_tensors_device_and_leaves_the_current_one(enabled):
    for current, home in itertools.product(range(torch.cuda.device_count()), repeat=2):
        x, index = torch.arange(3.0, device=home), torch.tensor([2]).to(home)
        with torch.cuda.device(current), served("aten::index_select"):  # x[i] sets it by itself
            assert x.index_select(0, index).item() == 2 and torch.cuda.current_device() == current
            with pytest.raises(surefoot.BoundsError):
                x.index_select(0, index + 1)
            assert torch.cuda.current_device() == current


def test_conjugate_and_negated_views(enabled):
    x, index = torch.randn(4, dtype=torch.cfloat), torch.tensor([3, 1])
    with served("aten::index"):
        assert torch.equal(x.cuda().conj()[index.cuda()].cpu(), x.conj()[index])


def test_in_place_writes_bump_the_version(enabled):
    x, index = torch.zeros(4).cuda(), torch.tensor([3]).cuda()
    x[index] = 1.0
    torch.take_along_dim(torch.ones(1).cuda(), index.expand(4) * 0, 0, out=x)
    assert x._version == 2


def test_a_dispatch_mode_sees_the_op_and_we_run_it():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **(kwargs or {}))

    seen, x, index = [], torch.zeros(3).cuda(), torch.tensor([3]).cuda()
    with pytest.raises(surefoot.BoundsError), Recorder(), surefoot.guard():
        x.index_select(0, index)
    assert seen == [torch.ops.aten.index_select.default]


def features(table, tokens):
    looked_up = F.embedding(tokens, table)
    return F.avg_pool1d(torch.cat([looked_up, table[tokens].sin()], -1), 2)


@pytest.fixture
def operands():
    return torch.randn(7, 4), torch.tensor([[6, 0, 6], [1, 2, 3]])


def gradient(table, tokens, forward=features):
    table = table.detach().requires_grad_()
    forward(table, tokens).square().sum().backward()
    return table.grad


def second_derivative(table, tokens):
    table = table.detach().requires_grad_()
    (first,) = torch.autograd.grad(features(table, tokens).square().sum(), table, create_graph=True)
    return torch.autograd.grad(first.square().sum(), table)[0]


def checkpointed(reentrant):
    return lambda *args: gradient(
        *args, lambda *inner: checkpoint(features, *inner, use_reentrant=reentrant)
    )


TRANSFORMS = {
    "inference_mode": torch.inference_mode()(features),
    "vmap": torch.vmap(features, in_dims=(None, 0)),
    "per_sample_gradients": torch.vmap(
        torch.func.grad(lambda *args: features(*args).sum()), in_dims=(None, 0)
    ),
    "forward_mode": lambda x, tokens: torch.func.jvp(lambda y: features(y, tokens), (x,), (x,))[1],
    "double_backward": second_derivative,
    "checkpoint": checkpointed(False),
    "reentrant_checkpoint": checkpointed(True),
    "compile": lambda *args: gradient(*args, torch.compile(features, backend="aot_eager")),
}


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_run_our_kernels_and_keep_their_checks(name, mode, operands):
    transform, (table, tokens) = TRANSFORMS[name], operands
    with served("aten::index", "aten::cat"), surefoot.guard(mode):
        actual = transform(table.cuda(), tokens.cuda())
    torch.testing.assert_close(actual.cpu(), transform(table, tokens))
    with pytest.raises(RuntimeError, match="index 7 is out of bounds"), surefoot.guard(mode):
        transform(table.cuda(), tokens.cuda() + 1)


@pytest.mark.parametrize("op", [lambda x, i: F.one_hot(i, 4), lambda x, i: x.take_along_dim(i, 1)])
def test_ops_kept_whole_are_checked_in_inference_mode(op, operands, enabled):
    with torch.inference_mode(), pytest.raises(surefoot.BoundsError, match="6"):
        op(operands[0][:2].cuda(), operands[1].cuda())


def test_a_guard_inside_compiled_code_holds(operands):
    @torch.compile(backend="aot_eager")
    def guarded(table, tokens):
        with surefoot.guard():
            return table[tokens] + 1

    with served("aten::index"):
        actual = guarded(*(each.cuda() for each in operands))
    assert torch.equal(actual.cpu(), operands[0][operands[1]] + 1) and not is_on()


def test_compiling_a_module_in_one_graph_with_enable(operands, enabled):
    class Model(torch.nn.Embedding):
        def forward(self, tokens):
            picked = super().forward(tokens).take_along_dim(tokens[..., None] % 4, -1)
            return (picked * F.one_hot(tokens, 7)).to(next(self.parameters()).dtype)

    model, tokens = Model(7, 4), operands[1]
    expected = model(tokens)
    compiled = torch.compile(model.cuda(), backend="aot_eager", fullgraph=True, dynamic=True)
    with served("aten::embedding"):
        torch.testing.assert_close(compiled(tokens.cuda()).cpu(), expected)


def test_autocast_with_a_gradient_scaler(operands):
    table, head = torch.nn.Embedding(7, 4).cuda(), torch.nn.Linear(4, 7).cuda()
    optimizer = torch.optim.SGD([*table.parameters(), *head.parameters()], lr=0.5)
    scaler, tokens, losses = torch.amp.GradScaler(init_scale=256), operands[1].cuda(), []

    def step(labels):
        with torch.autocast("cuda", torch.float16):
            loss = F.cross_entropy(head(features(table.weight, tokens))[:, -1], labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())

    with served("surefoot::cross_entropy_backward"), surefoot.guard("deferred"):
        for _ in range(4):
            step(tokens[:, 0])
        with pytest.raises(RuntimeError, match="label 7"):
            step(tokens[:, 0] + 1)
    assert losses[-1] < losses[0] and table.weight.isfinite().all()


def test_the_profiler_records_each_op_once(operands, enabled):
    table, tokens = (each.cuda() for each in operands)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with served("aten::index"), torch.profiler.profile(activities=activities) as profile:
        table[tokens]
    assert [event.name for event in profile.events()].count("aten::index") == 1
