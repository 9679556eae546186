"""What every hook owes a correct program, and other libraries."""

import contextlib
import copy
import inspect
import pickle
import re
import sys
import warnings

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import surefoot
from late_faults import assert_same_as_off, enabled
from support import run_python
from surefoot._cli.doctor import broken_hooks
from surefoot._data import history
from surefoot._hooks.mechanism import Hook, OfferedHook
from surefoot._hooks.table import HOOKS, When

pytestmark = pytest.mark.ours_only

PATCHES = [each for each in HOOKS if each.applies and not isinstance(each, OfferedHook)]


def test_every_hook_goes_in_and_looks_like_what_it_replaced():
    with enabled():
        assert broken_hooks() == []
        for hook in PATCHES:
            ours = getattr(*hook._place())
            assert pickle.loads(pickle.dumps(ours)) == copy.deepcopy(ours) == ours, hook.target
            assert (ours.__name__, ours.__doc__) == (
                ours.__wrapped__.__name__,
                ours.__wrapped__.__doc__,
            )
            if inspect.isfunction(stock := inspect.unwrap(ours)):
                assert inspect.signature(ours) == inspect.signature(stock)


def test_no_hook_imports_a_module_that_the_program_has_not():
    result = run_python("""
        import io, sys, torch, surefoot
        surefoot.enable("deferred")
        x = torch.ones(2, requires_grad=True)
        for _ in torch.utils.data.DataLoader([0]):
            x.sum().backward()
        torch.save(x, io.BytesIO())
        torch.cuda.synchronize()
        print([*{"torch._dynamo", "torch.distributed.tensor"} & sys.modules.keys()])
    """)
    assert result.stdout == "[]\n", result.stderr


def test_the_doctor_names_a_hook_that_a_library_has_replaced(tmp_path):
    (tmp_path / "rude.py").write_text(
        "import torch, surefoot\n"
        "with surefoot.guard('deferred'): torch.cuda.CUDAGraph.replay = lambda self: None\n"
    )
    result = run_python(
        "from surefoot._cli.main import main; main()", "doctor", "rude", cwd=tmp_path
    )
    assert result.returncode == 1 and "CUDAGraph.replay: it has been replaced" in result.stdout


def test_a_hook_that_fails_steps_aside_with_one_warning(monkeypatch):
    for hook in HOOKS:
        monkeypatch.setattr(hook, "failure", hook.failure)
    monkeypatch.setattr(history, "index_fields", lambda batch: 1 / 0)
    with enabled(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [each.item() for each in DataLoader([4, 5, 6])] == [4, 5, 6]
    (warning,) = caught
    assert re.search("__next__.*ZeroDivisionError", str(warning.message))


def target(x):
    try:
        raise KeyError(x)
    except KeyError:
        raise ValueError(x)  # noqa: B904


def test_a_hook_leaves_stocks_error_as_it_is_and_survives_another_signature():
    def body(*, another_signature):
        yield

    hook = Hook(__name__, "target", body, "test", When.ENABLED)
    hook.install()
    try:
        raise OSError
    except OSError:
        with pytest.warns(RuntimeWarning, match="target"), pytest.raises(ValueError) as caught:
            sys.modules[__name__].target(3)
    finally:
        hook.uninstall()
    assert isinstance(caught.value.__context__, KeyError)


def test_a_target_that_torch_has_moved_is_one_warning():
    hook = Hook("torch", "Gone.method", print, "test", When.ENABLED)
    with pytest.warns(RuntimeWarning, match="Gone") as caught:
        hook.install()
        hook.install()
    hook.uninstall()
    assert len(caught) == 1 and "AttributeError" in hook.problem()


def test_a_hook_under_another_librarys_patch_does_nothing_after_disable(monkeypatch):
    def ragged():
        with pytest.raises(RuntimeError) as caught:
            list(DataLoader([torch.ones(1), torch.ones(2)], 2))
        return "dataset index" in str(caught.value)

    with enabled():
        patch(monkeypatch, torch.utils.data._utils.fetch._MapDatasetFetcher, "fetch")
        assert ragged()
    assert not ragged()
    with enabled():
        assert ragged()


def test_compiled_code_may_list_parameters_and_loop_over_a_loader():
    def program():
        torch.compiler.reset()
        layer, graphs = nn.Linear(2, 2), []

        def backend(graph, inputs):
            graphs.append(graph)
            return graph

        def size(x):
            return x + sum(each.numel() for _, each in layer.named_parameters())

        def total(loader):
            return [size(batch) for batch in loader]

        one = torch.compile(size, fullgraph=True, backend=backend)(torch.ones(1))
        many = torch.compile(total, backend=backend)(DataLoader([1, 2, 3]))
        return one.item(), [each.item() for each in many], len(graphs)

    assert_same_as_off(program)


# Other libraries' patches


def patch(monkeypatch, owner, name):
    """As another library would. The list grows with each call."""
    calls, inner = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args, **kwargs: calls.append(name) or inner(*args, **kwargs)
    )
    return calls


PATCHED = {
    "named_parameters": (nn.Module, lambda: list(nn.Linear(1, 1).named_parameters())),
    "__next__": (
        torch.utils.data.dataloader._BaseDataLoaderIter,
        lambda: next(iter(DataLoader([0]))),
    ),
}


@pytest.mark.parametrize("order", ["before enable", "after enable", "between two enables"])
@pytest.mark.parametrize("name", PATCHED)
def test_another_librarys_patch_runs_while_on_and_after_disable(name, order, monkeypatch):
    owner, use = PATCHED[name]
    if order != "before enable":
        surefoot.enable()
    calls = patch(monkeypatch, owner, name)
    if order != "after enable":
        surefoot.enable()
    try:
        use()
    finally:
        surefoot.disable()
    use()
    assert calls == [name] * 2


# The hooks that go in when a check can first be pending, and stay


@contextlib.contextmanager
def with_every_hook():
    """Deferred mode puts in the same ones as a capture, which needs stock's kernels."""
    with enabled("deferred"):
        pass
    with enabled():
        yield


def test_an_optimizer_step_compiles_as_one_graph():
    """Stock's own optimizers break the graph on purpose, and one's own need not."""

    class Descent(torch.optim.Optimizer):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.sub_(parameter.grad)

    def stepped():
        torch.compiler.reset()
        weight = torch.ones(2)
        weight.grad = torch.ones(2)
        torch.compile(Descent([weight], {}).step, fullgraph=True, backend="aot_eager")()
        return weight.tolist()

    expected = stepped()
    with with_every_hook():
        assert stepped() == expected == [0, 0]


class Closure:
    def __init__(self):
        self.passes = 1

    def __call__(self):
        return self.passes


@pytest.mark.parametrize(
    "use",
    [
        lambda closure: copy.copy(closure)(),
        lambda closure: (setattr(closure, "passes", 2), closure()),
        lambda closure: isinstance(closure, Closure),
        lambda closure: dict(vars(closure)),
    ],
    ids=["copy", "set an attribute", "isinstance", "vars"],
)
def test_an_optimizer_may_treat_its_closure_as_the_object_that_it_is(use):
    class Optimizer(torch.optim.SGD):
        def step(self, closure):
            return use(closure)

    optimizer = Optimizer([torch.ones(1, requires_grad=True)])
    expected = optimizer.step(Closure())
    with with_every_hook():
        assert optimizer.step(Closure()) == expected


@pytest.mark.parametrize(
    "callable_of",
    [
        lambda: torch.cuda.Stream.synchronize,
        lambda: torch.cuda.CUDAGraph.replay,
        lambda: nn.BatchNorm1d(2).__call__,
    ],
    ids=["Stream.synchronize", "CUDAGraph.replay", "a norm's __call__"],
)
def test_what_stock_can_pickle_still_pickles(callable_of):
    assert callable(pickle.loads(pickle.dumps(callable_of())))
    with with_every_hook():
        assert callable(pickle.loads(pickle.dumps(callable_of())))
