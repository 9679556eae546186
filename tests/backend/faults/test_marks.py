"""What the marks around foreign calls cost a correct program, and what the report says beyond the
cases in test_name_the_kernel.py."""

import gc
import os
import re
import signal
import textwrap
import weakref

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import surefoot
from late_faults import assert_same_as_off, capture, enabled
from support import ours_only_with_a_graph, run_python
from surefoot._torch_internals import TORCH_VERSION
from surefoot_simulator import active, counting, lazy


class Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad.clone()


early_alias = Copy.apply  # as mmcv keeps its own, before Surefoot is on
copy_by_function = early_alias if TORCH_VERSION < (2, 14) else lambda x: Copy.apply(x)


@torch.library.custom_op("marks::copy", mutates_args=())
def copy_by_op(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


copy_by_op.register_fake(torch.empty_like)
copy_by_op.register_autograd(lambda ctx, grad: grad.clone())

COPIES = pytest.mark.parametrize("copy", [copy_by_function, copy_by_op], ids=["function", "op"])


def marks_in(call):
    """On a GPU, the profiler counts them."""
    if not active():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            call()
            torch.cuda.synchronize()
        return sum("::mark(" in event.name for event in profile.events())
    with lazy(), counting() as report:
        call()
    assert report.host_waits == 0
    return sum("::mark(" in kernel.name for kernel in report.kernels)


@pytest.mark.ours_only
@COPIES
@pytest.mark.parametrize(("mode", "marks"), [("strict", 2), ("deferred", 0), ("off", 0)])
def test_each_direction_takes_two_launches_in_strict_mode_alone(copy, mode, marks):
    x, results = torch.ones(4).cuda().requires_grad_(), []
    with enabled(), surefoot.guard(mode):
        assert marks_in(lambda: results.append(copy(x))) == marks
        assert marks_in(lambda: torch.autograd.grad(results, x, x.detach())) == marks


@pytest.mark.ours_only
@COPIES
def test_a_call_on_the_cpu_has_none(copy):
    with enabled():
        assert marks_in(lambda: copy(torch.ones(4))) == 0


@pytest.mark.ours_only
def test_an_op_that_is_defined_later_gets_them_and_can_be_defined_again():
    x = torch.ones(4).cuda()
    for schema in "(Tensor x) -> Tensor", "(Tensor[] x) -> Tensor":
        with enabled(), torch.library._scoped_library("marks_later", "DEF") as library:
            library.define("first" + schema)
            library.impl("first", lambda x: x[0].clone(), "CUDA")
            given = [x] if "[]" in schema else x
            assert marks_in(lambda given=given: torch.ops.marks_later.first(given)) == 2


@pytest.mark.ours_only
@COPIES
def test_an_error_ends_the_call(copy, monkeypatch):
    def fail():
        with pytest.raises(ZeroDivisionError):
            copy(x)

    x = torch.ones(4).cuda()
    monkeypatch.setattr(torch.Tensor, "clone", lambda _: 1 / 0)
    with enabled():
        assert marks_in(fail) == 2


@pytest.mark.ours_only
@COPIES
def test_no_mode_sees_more_calls_and_no_tensor_stays_alive(copy):
    calls = []

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(str(function))
            return function(*args, **(kwargs or {}))

    class Ops(TorchDispatchMode):
        __torch_dispatch__ = Functions.__torch_function__

    def program():
        calls.clear()
        watcher = weakref.ref(x := torch.ones(4).cuda())
        with Functions(), Ops():
            copy(x)
        del x
        gc.collect()
        return list(calls), watcher()

    assert_same_as_off(program)


@pytest.mark.ours_only
@COPIES
def test_tracing_launches_none(copy):
    x = torch.ones(4).cuda()
    trace = torch.fx.experimental.proxy_tensor.make_fx(lambda x: copy(x), tracing_mode="fake")
    with enabled():
        assert marks_in(lambda: trace(x)) == 0


@pytest.mark.ours_only
@pytest.mark.parametrize("made", ["early", "late", "never"])
def test_a_function_compiles_as_one_graph_whenever_its_alias_was_made(made):
    def program():
        torch.compiler.reset()
        alias = early_alias if made == "early" else Copy.apply
        call = (lambda x: Copy.apply(x)) if made == "never" else (lambda x: alias(x))
        x = torch.ones(2, requires_grad=True)
        torch.compile(call, fullgraph=True, backend="aot_eager")(x).sum().backward()
        return x.grad.tolist()

    with enabled():
        assert program() == [1, 1]


@pytest.mark.ours_only
def test_a_compiled_region_is_one_call_each_way():
    torch.compiler.reset()
    x = torch.ones(4).cuda().requires_grad_()
    copy = torch.compile(lambda x: x.clone(), backend="aot_eager")

    def step():
        torch.autograd.grad(copy(x), x, x.detach())

    with enabled():
        step()
        assert marks_in(step) == 4


@ours_only_with_a_graph
@COPIES
def test_a_graph_holds_none(copy):
    x = torch.ones(4).cuda()
    with enabled():
        graph, result = capture(lambda: copy(x))
        assert marks_in(graph.replay) == 0
    assert result.tolist() == [1] * 4


PROGRAM = """
import ctypes, threading, torch, surefoot
from surefoot_simulator import lazy

x, near = torch.ones(8).cuda(), torch.tensor([1]).cuda()

def stray(x):  # one of Surefoot's kernels, on memory that is not there
    storage = torch._C._construct_storage_from_data_pointer(2**44, x.device, 32)
    torch.cat([torch.empty(0, device="cuda").set_(storage, 0, [4], [2]), x])

class Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx, body, *tensors):
        body(tensors[0])
        return tensors[0].clone()

def nothing(_):
    pass

with lazy():
{body}
"""


def death_of(body, mode="strict"):
    """The program's end, Surefoot's report, and the number of the body's first line."""
    source = PROGRAM.format(body=textwrap.indent(textwrap.dedent(body).strip(), "    "))
    done = run_python(source, env=os.environ | {"SUREFOOT": mode})
    (report,) = re.findall(r"^Surefoot: .*\n(?:  (?!File).*\n)*", done.stderr, re.MULTILINE)
    assert "libsurefoot" not in done.stderr and len(report.splitlines()) <= 15, done.stderr
    return done, report, PROGRAM.count("\n")


@pytest.mark.ours_only
def test_a_fault_between_two_calls_gives_their_lines():
    body = """
        Run.apply(nothing, x)
        Run.apply(lambda x: Run.apply(nothing, x), x)
        stray(x)
        Run.apply(nothing, x)
        Run.apply(nothing, x)
        x.cpu()
    """
    _, report, first = death_of(body)
    assert re.findall(r"(after|before) .*:(\d+)", report) == [
        ("after", str(first + 1)),
        ("before", str(first + 3)),
    ]


@pytest.mark.ours_only
def test_deferred_mode_only_says_to_run_again_in_strict():
    body = """
        Run.apply(stray, x)
        for _ in range(3):
            try:
                x[near].cpu()
            except RuntimeError:
                pass
    """
    done, report, _ = death_of(body, "deferred")
    assert "strict" in report and "Run" not in report
    assert done.stderr.endswith(report), done.stderr


@pytest.mark.ours_only
def test_the_report_comes_before_an_abort_and_keeps_the_misaligned_among_many_tensors():
    """NCCL's watchdog ends a process so."""
    body = """
        import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        Run.apply(stray, *[x] * 30, x[1:])
        try:
            torch.cuda.synchronize()
        finally:
            ctypes.CDLL("libstdc++.so.6")["_ZSt9terminatev"]()
    """
    done, report, _ = death_of(body)
    assert done.returncode == -signal.SIGABRT and "Run" in report, done.stderr
    assert re.search(r"\[7\], not 16-byte aligned \(4 ", report) and "23 more" in report, report


@pytest.mark.ours_only
def test_calls_that_were_running_in_two_threads_are_both_listed():
    body = """
        inside, never = threading.Event(), threading.Event()
        wait = lambda _: (inside.set(), never.wait())
        threading.Thread(target=lambda: Run.apply(wait, x), daemon=True).start()
        inside.wait()
        Run.apply(stray, x)
        x.cpu()
    """
    _, report, first = death_of(body)
    assert re.findall(r"<string>:(\d+)", report) == [str(first + 4), str(first + 2)], report
    assert "at the same time" in report
