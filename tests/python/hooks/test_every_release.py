"""Each hook into torch's Python takes effect. These run on every release of torch."""

import ctypes
import io
import re
import threading
import traceback

import pytest
import torch
from torch.utils.data import DataLoader

import surefoot
import surefoot_simulator
from late_faults import cuda, lagging
from support import assert_mentions, needs_torch, run_python
from surefoot._torch_internals import COMPILED_CHECKS_FROM, TORCH_VERSION

pytestmark = pytest.mark.ours_only


HOOKS = {
    "backward": lambda result, _: result.backward(result.detach()),
    "grad": lambda result, _: torch.autograd.grad(result, result, result.detach()),
    "step": lambda *_: torch.optim.SGD([torch.ones(1, requires_grad=True)]).step(),
    "save": lambda _, folder: torch.save([], folder / "never.pt"),
    "save_to_buffer": lambda *_: torch.save([], io.BytesIO()),
    "device": lambda *_: torch.cuda.synchronize(),
    "stream": lambda *_: torch.cuda.current_stream().synchronize(),
    "event": lambda *_: torch.cuda.current_stream().record_event().synchronize(),
}
if hasattr(torch, "accelerator"):
    HOOKS["accelerator"] = lambda *_: torch.accelerator.synchronize()


@pytest.mark.parametrize("name", HOOKS)
def test_a_pending_fault_is_raised(name, tmp_path):
    x, bad = torch.ones(4).cuda().requires_grad_(), cuda([9])
    with lagging(), pytest.raises(RuntimeError, match=r"index 9 .*\n  aten::index on"):
        HOOKS[name](x[bad], tmp_path)
    assert x.grad is None and not any(tmp_path.iterdir())


@pytest.mark.compiles
def test_compiled_code_is_checked_or_a_warning_says_that_it_is_not(recwarn):
    if TORCH_VERSION < COMPILED_CHECKS_FROM:
        program = """
            import torch, surefoot
            with surefoot.guard():
                print(torch.compile(lambda x: x.view(2, 2))(torch.ones(4)).sum().item())
        """
        result = run_python(program)
        assert result.stdout == "4.0\n", result.stderr
        assert result.stderr.count("The cause: those checks need torch") == 1
        return

    def step(cache, table, rows):
        cache[rows] = table[rows] * 2

    surefoot_simulator.autotune_by_estimate()
    cache, table = torch.zeros(4, 8).cuda(), torch.ones(6, 8).cuda()
    no_stock_kernel = {"joint_graph_constant_folding": False}
    compiled = torch.compile(step, fullgraph=True, options=no_stock_kernel)
    with surefoot.guard():
        with pytest.raises(surefoot.BoundsError, match=r"(?s)index 5 .*test_every_release\.py"):
            compiled(cache, table, cuda([1, 5]))
        assert not cache.cpu().any()
        compiled(cache, table, cuda([1, 3]))
    assert cache.cpu()[:, 0].tolist() == [0, 2, 0, 2]
    assert not [each for each in recwarn if "cannot check" in str(each.message)]


@pytest.mark.compiles
@needs_torch(*COMPILED_CHECKS_FROM)
def test_compiled_code_moves_an_index_runs_a_rule_and_holds_back_a_later_write(recwarn):
    def step(steps, table, rows, repeats):
        picked = table.index_select(0, rows).repeat_interleave(repeats, 0, output_size=3)
        steps += 1
        return picked

    surefoot_simulator.autotune_by_estimate()
    steps, table = torch.zeros(1).cuda(), torch.arange(4.0).cuda()
    compiled = torch.compile(step, fullgraph=True, options={"joint_graph_constant_folding": False})
    with surefoot.guard():
        assert compiled(steps, table, torch.tensor([3, 1]), cuda([1, 2])).tolist() == [3, 1, 1]
        for rows, repeats, fact in ([3, 4], [1, 2], "index 4"), ([3, 1], [2, 2], "add up to 4"):
            with pytest.raises(surefoot.Error, match=fact):
                compiled(steps, table, torch.tensor(rows), cuda(repeats))
    assert steps.item() == 1
    ours = [each.category for each in recwarn if re.search("Surefoot|copied", str(each.message))]
    assert ours == [surefoot.DeviceMixWarning]


def test_a_thread_has_ended_once_it_is_joined():
    """Before Python 3.13 it may still be running its C++ destructors, as DataParallel's do."""
    libc, table, index = ctypes.CDLL(None), torch.ones(4).cuda(), cuda([9])
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])

    def replica():
        table[index]
        libc["__cxa_thread_atexit_impl"](libc.usleep, ctypes.c_void_p(500_000), libc.usleep)

    with lagging():
        thread = threading.Thread(target=replica)
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="index 9"):
            optimizer.step()


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_an_error_names_the_module_and_the_sample_behind_a_workers_collate_function(mode):
    model = torch.nn.Sequential(torch.nn.Embedding(10, 2)).cuda()
    samples = [[1, 2], [3, 10], [4, 5]]
    loader = DataLoader(samples, 3, num_workers=1, collate_fn=lambda rows: torch.tensor(rows[1:]))
    with lagging(mode), pytest.raises(surefoot.BoundsError) as caught:
        (batch,) = loader
        model(batch.cuda())
        surefoot.check()
    assert_mentions(caught.value, "in module 0 (Embedding)", "at dataset index 1")
    if mode == "strict":
        assert "surefoot/_" not in "".join(traceback.format_tb(caught.tb))


@pytest.mark.parametrize("ending", ["1 / 0", "os.kill(os.getpid(), 9)"])
def test_a_worker_that_fails_names_its_sample(ending):
    result = run_python(f"""
        import os, torch, surefoot
        class Frames:
            def __getitem__(self, index):
                return {ending} if index == 8 else index
        surefoot.enable()
        list(torch.utils.data.DataLoader(Frames(), batch_sampler=[[7, 8, 9]], num_workers=1))
    """)
    assert "loading dataset index 8" in result.stderr, result.stderr
