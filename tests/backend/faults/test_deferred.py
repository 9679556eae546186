"""Deferred checks. On the simulator, work runs only when something waits for it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.optim.optimizer import register_optimizer_step_pre_hook

import surefoot
import surefoot_simulator
from support import assert_mentions, run_python, served


@pytest.fixture(autouse=True)
def deferred():
    surefoot.enable("deferred")
    with surefoot_simulator.lazy():
        yield
    surefoot.check()
    surefoot.disable()


@pytest.fixture
def x():
    return torch.arange(10.0).cuda()


def index(*values, device="cuda"):
    return torch.tensor(values).to(device)


def late(value):
    return pytest.raises(RuntimeError, match=f"^index {value} is out of bounds")


def test_the_error_comes_late_but_names_the_line(x):
    result, line = x[index(1, 12)], sys._getframe().f_lineno
    with late(12) as caught:
        surefoot.check()
    assert not isinstance(caught.value, IndexError)
    assert_mentions(caught.value, f"test_deferred.py:{line}")
    assert result.tolist() == [1, 0]


def test_a_bad_read_of_integers_gives_entry_0(x):
    result = (x + 5).long()[index(3, 12)]
    with late(12):
        surefoot.check()
    assert result.tolist() == [8, 5]


@pytest.mark.parametrize(("mode", "waits"), [("strict", 3), ("deferred", 0)])
def test_only_strict_mode_waits(x, mode, waits):
    good = index(1, 2)
    x[good]  # the first call on a device sets up its slots
    with surefoot.guard(mode), surefoot_simulator.counting() as counts:
        x[good] = x[good] + x.index_add(0, good, x[:2])[:2]
        x[x > 3] = 0.0
    assert counts.host_waits == (waits if surefoot_simulator.active() else 0)


@pytest.mark.parametrize(
    "observe",
    [
        lambda x: x.cpu(),
        lambda x: x[0].item(),
        lambda x: x[x > 0],
        lambda x: torch.cuda.synchronize() or torch.cat([x, x]).gather(0, x[:1].long()),
        lambda x: torch.optim.SGD([x.requires_grad_()]).step(),
        lambda x: surefoot.disable(),
    ],
    ids=["copy", "item", "mask", "later_op", "optimizer", "disable"],
)
def test_where_a_fault_surfaces(x, observe):
    x[index(10)]
    with late(10):
        observe(x)


def test_check_waits_once_for_a_stream_of_calls(x):
    good = index(1, 2)
    surefoot.check()
    for _ in range(10):
        x[good]
    with surefoot_simulator.counting() as counts:
        surefoot.check()
    assert counts.host_waits == surefoot_simulator.active()


def test_optimizer_never_sees_a_bad_batch():
    table = torch.nn.Embedding(4, 3).cuda()
    before, optimizer = table.weight.detach().cpu(), torch.optim.SGD(table.parameters(), lr=1)
    tokens = index(1, 4)
    with late(4) as caught:
        table(tokens).sum().square().backward()
        optimizer.step()
    assert caught.value.op == "aten::embedding"
    surefoot.check()  # the backward pass met the same index, but that is not a second error
    assert torch.equal(table.weight.cpu(), before)


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_backward_pass_is_its_callers(x, mode):
    chosen = index(1, 2)
    loss = x.requires_grad_().index_select(0, chosen).sum()
    chosen.data[0] = 77
    with late(77) as caught, surefoot.guard(mode):
        loss.backward()
    assert_mentions(caught.value, "IndexSelectBackward0")
    assert isinstance(caught.value, IndexError) == (mode == "strict")


def test_the_forward_pass_is_blamed_in_a_thread_younger_than_the_autograd_engines():
    result = run_python("""
        import threading, torch, surefoot, surefoot_simulator
        table = torch.nn.Embedding(4, 3).cuda()
        def step(token):
            token = torch.tensor([token]).cuda()
            with surefoot_simulator.lazy(), surefoot.guard("deferred"):
                table(token).sum().backward()
        step(3)
        threading.Thread(target=step, args=[4]).start()
    """)
    assert "aten::embedding on" in result.stderr and "dense_backward" not in result.stderr


def test_a_good_write_behind_a_bad_one_is_kept(x):
    bad, good = torch.full((500,), 10).cuda(), torch.full((500,), 3).cuda()
    # On a GPU the fault may surface as early as the second write, which then never starts.
    with late(10):
        x[bad] = -1.0
        x[good] = -2.0
        surefoot.check()
    assert x[3].item() == -2 or not surefoot_simulator.active()
    assert -1 not in x.tolist()


def test_more_calls_in_flight_than_the_first_slots(x):
    good, bad = index(2), index(11)
    with late(11) as caught:
        for step in range(1500):
            x[bad if step == 1100 else good]
        surefoot.check()
    assert "later" not in str(caught.value)


def test_faults_on_every_stream_and_device_are_found():
    for device in range(torch.cuda.device_count()):
        x, bad = torch.zeros(3, device=device), index(20 + device, device=device)
        streams = [torch.cuda.Stream(device) for _ in range(3)]
        torch.cuda.synchronize(device)
        with late(20 + device) as caught:
            for stream, chosen in zip(streams, [bad * 0, bad, bad * 0], strict=True):
                stream.wait_stream(torch.cuda.current_stream(device))
                with torch.cuda.stream(stream):
                    x[chosen]
            surefoot.check()
        assert_mentions(caught.value, f"cuda:{device}")


def test_work_runs_on_the_current_stream(x):
    side, chosen = torch.cuda.Stream(), index(4, 5)
    torch.cuda.synchronize()
    with torch.cuda.stream(side), served("aten::index", "aten::index_put_"):
        x.mul_(2)
        x.index_put_((chosen,), x[chosen], accumulate=True)
        assert x[chosen].tolist() == [16, 20]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_only_the_guilty_thread_raises(mode):
    start = threading.Barrier(8)

    def work(number):
        with torch.cuda.stream(torch.cuda.Stream()):
            x, chosen = torch.zeros(8).cuda(), index(99 if number == 5 else number)
            start.wait()
            try:
                with surefoot.guard(mode):
                    for _ in range(20):
                        x.index_add_(0, chosen, torch.ones_like(x[:1]))
            except RuntimeError as error:
                return error.value
            return x[number].item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [20] * 5 + [99] + [20] * 2


def test_check_collects_every_threads_fault(x):
    for bad in index(31), index(32):
        thread = threading.Thread(target=x.__getitem__, args=[bad])
        thread.start()
        thread.join()
    assert x[index(1)].item() == 1  # they are not this thread's
    with late(31) as caught:
        surefoot.check()
    assert_mentions(caught.value, "index 32")


def test_the_message_of_many_faults_is_short(x):
    bad, start = index(40), threading.Barrier(50)

    def work():
        start.wait()
        x[bad]

    threads = [threading.Thread(target=work) for _ in range(50)]
    for act in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            act(thread)
    with late(40) as caught:
        surefoot.check()
    assert_mentions(caught.value, "46 more thread")
    assert len(str(caught.value).splitlines()) < 25


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("count", [4, 400])
def test_graph_checks_every_replay(mode, count):
    total, chosen = torch.zeros(10).cuda(), torch.ones(count, dtype=torch.long).cuda()
    ones, graph = torch.ones(count).cuda(), torch.cuda.CUDAGraph()
    surefoot.check()
    with served("aten::index_add_"), surefoot.guard(mode), torch.cuda.graph(graph):
        line = total.index_add_(0, chosen, ones) is not None and sys._getframe().f_lineno

    for replays in 1, 2:
        chosen[-1:].fill_(10 + replays)
        graph.replay()
        chosen.fill_(1)
        graph.replay()  # good, and not dropped though the fault has yet to be collected
        with late(10 + replays) as caught:
            surefoot.check()
        assert_mentions(caught.value, f"test_deferred.py:{line}", "graph")
        assert total[1].item() == replays * count


def test_a_training_step_is_captured_whole():
    table = torch.randn(9, 5).cuda().requires_grad_()
    tokens, labels, graph = index(1, 8, 1), index(0, 4, 2), torch.cuda.CUDAGraph()

    def gradient(table, tokens, labels):
        scores = F.embedding(tokens, table).clone()
        scores[scores > 1] = 0.0
        return torch.autograd.grad(F.cross_entropy(scores, labels), table)[0]

    with (
        served("aten::embedding_dense_backward", "surefoot::cross_entropy_backward"),
        torch.cuda.graph(graph),
    ):
        captured = gradient(table, tokens, labels)
    tokens.copy_(torch.tensor([2, 2, 7]))
    graph.replay()
    expected = gradient(table.detach().cpu().requires_grad_(), tokens.cpu(), labels.cpu())
    torch.testing.assert_close(captured.cpu(), expected)


def test_a_fault_pending_at_exit_fails_the_process_but_not_a_forked_child():
    result = run_python("""
        import os, sys, torch, surefoot
        surefoot.enable("deferred")
        torch.zeros(3).cuda()[torch.tensor([7]).cuda()]
        if os.fork() == 0:
            sys.exit(int(torch.zeros(3)[torch.tensor([1])]))
        print("child", os.wait()[1])
    """)
    assert (result.returncode, result.stdout) == (1, "child 0\n")
    assert result.stderr.count("index 7 is out of bounds") == 1


def test_a_process_that_captured_a_graph_exits_cleanly():
    """A graph's slot is looked at by the exit handler, which must run while it is still mapped."""
    result = run_python("""
        import torch, surefoot
        x, chosen = torch.zeros(3).cuda(), torch.tensor([2]).cuda()
        with surefoot.guard(), torch.cuda.graph(torch.cuda.CUDAGraph()):
            x[chosen]
    """)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_strict_call_leaves_another_threads_capture_whole(x):
    chosen, side, graph = index(4), torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def look_up():
        with torch.cuda.stream(side), surefoot.guard("strict"), served("aten::index"):
            return x[chosen]

    torch.cuda.synchronize()
    with ThreadPoolExecutor(1) as pool:
        kept = pool.submit(look_up).result()  # so that the allocator keeps a block for the stream
        with torch.cuda.graph(graph):
            doubled = x * 2
            found = pool.submit(look_up).result()
    graph.replay()
    assert (kept.item(), found.item(), doubled[4].item()) == (4, 4, 8)


def test_a_guard_may_end_while_another_thread_is_in_an_optimizer_step(x):
    surefoot.disable()
    in_step, guard_ended = threading.Event(), threading.Event()

    def pause(*_):
        in_step.set()
        guard_ended.wait()

    hooks = [register_optimizer_step_pre_hook(hook) for hook in (pause, lambda *_: None)]
    optimizer = torch.optim.SGD([x.requires_grad_()], lr=1)
    x.grad = torch.ones_like(x)
    with ThreadPoolExecutor(1) as pool:
        with surefoot.guard("deferred"):
            step = pool.submit(optimizer.step)
            in_step.wait()
        guard_ended.set()
    for hook in hooks:
        hook.remove()
    step.result()
    assert x[0].item() == -1
