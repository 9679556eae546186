"""No form of indexing goes unchecked in silence."""

import warnings

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

import surefoot
from late_faults import cuda, enabled, fault
from surefoot._compiled import rewrite

NAMES = [
    "__getitem__",
    "gather",
    "index_add",
    "index_copy",
    "index_fill",
    "index_put",
    "index_reduce",
    "index_select",
    "nn.functional.cross_entropy",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
    "nn.functional.max_unpool1d",
    "nn.functional.max_unpool2d",
    "nn.functional.max_unpool3d",
    "nn.functional.multi_margin_loss",
    "nn.functional.multilabel_margin_loss",
    "nn.functional.nll_loss",
    "nn.functional.one_hot",
    "put",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "_segment_reduce",
    "take",
    "take_along_dim",
]
INFOS = [info for info in op_db if info.name in NAMES and info.variant_test_name != "grad"]
FAR = 20_000


def is_index(leaf):
    return torch.is_tensor(leaf) and leaf.dtype in (torch.int32, torch.int64) and leaf.numel() > 1


def calls_of(info):
    """Each is a function, its good tensors, and those with one bad index."""
    dtype = torch.float32 if info.supports_dtype(torch.float32, "cuda") else torch.int64
    for sample in info.sample_inputs("cpu", dtype):
        leaves, shape = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        good = [leaves[i].detach().cuda() for i in places]

        def call(*tensors, leaves=leaves, shape=shape, places=places):
            given = dict(zip(places, tensors, strict=True))
            args, kwargs = tree_unflatten([given.get(*each) for each in enumerate(leaves)], shape)
            return info.op(*args, **kwargs)

        for i in (i for i, tensor in enumerate(good) if is_index(tensor)):
            bad = [tensor.clone() for tensor in good]
            bad[i][(0,) * bad[i].dim()] = FAR
            yield call, good, bad


def error_of(call, tensors):
    try:
        call(*tensors)
    except surefoot.Error as error:
        return type(error), error.value, error.size


def test_every_name_is_an_opinfo():
    assert {info.name for info in INFOS} == set(NAMES)


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.formatted_name)
def test_what_eager_code_refuses_never_reaches_inductors_assert(info):
    """The fixture fails a test that has a warning of unchecked code, or a dead context."""
    with enabled():
        refused = [
            (*each, error) for each in calls_of(info) if (error := error_of(each[0], each[2]))
        ]
        assert refused
        for call, good, bad, error in refused[0], refused[-1]:
            torch.compiler.reset()
            compiled = torch.compile(call, dynamic=False)
            assert error_of(compiled, bad) == error
            if "unpool" not in info.name:  # which of two values for one element stays is open
                expected = call(*[tensor.clone() for tensor in good])
                torch.testing.assert_close(compiled(*good), expected, equal_nan=True)


def test_a_sorter_and_the_unsafe_ops_are_checked_when_a_program_calls_them():
    x, bad, aten = torch.arange(4.0).cuda(), cuda([0, 1, 2, 9]), torch.ops.aten
    for function in (
        lambda: torch.searchsorted(x, x, sorter=bad),
        lambda: aten._unsafe_index(x, [bad]),
        lambda: aten._unsafe_index_put(x, [bad], x),
    ):
        with enabled(), fault("index 9", kind=surefoot.BoundsError):
            torch.compile(function, fullgraph=True)()


def warnings_of(function, *arguments):
    torch.compiler.reset()
    with enabled(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = torch.compile(function, fullgraph=True)(*arguments)
    torch.testing.assert_close(actual, function(*arguments))
    return [str(each.message) for each in caught if "Surefoot" in str(each.message)]


def test_a_form_that_the_pass_does_not_know_is_named_at_every_compile(monkeypatch):
    def picks(x, rows):
        picked = torch.cond(rows[0] > 0, lambda: x.gather(0, rows), lambda: x[:2] * 2)
        return picked + x.gather(0, rows + 1) + x[rows + 2]

    monkeypatch.delitem(rewrite._REWRITES, torch.ops.aten.gather.default)
    x, first = torch.arange(4.0).cuda(), picks.__code__.co_firstlineno
    for _ in range(2):  # the second might have come from the cache on the disk
        (text,) = warnings_of(picks, x, cuda([1, 0]))
        assert all(f"aten::gather at {__file__}:{first + line}" in text for line in (1, 2))
        assert "aten::index" not in text
    with enabled(), pytest.warns(RuntimeWarning), fault("index 4", kind=surefoot.BoundsError):
        torch.compiler.reset()
        torch.compile(picks, fullgraph=True)(x, cuda([2, 0]))  # the rest is still checked


def test_so_is_an_op_whose_check_is_lost_in_its_decomposition():
    hidden = torch.compiler.allow_in_graph(lambda x, mask: x.masked_scatter(mask, x * 2))
    (text,) = warnings_of(lambda *each: hidden(*each), cuda([1.0, 2.0]), cuda([False, True]))
    assert "aten::masked_scatter" in text


def test_the_indices_that_a_decomposition_makes_are_no_cause():
    def layers(x):
        x = torch.nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return torch.nn.functional.pad(x, [1] * 4, "reflect").roll(1, 2).sort().values

    assert warnings_of(layers, torch.rand(1, 2, 3, 3).cuda().requires_grad_()) == []


def test_nor_is_the_scatter_in_the_gradient_of_masked_select():
    x, mask = torch.rand(3).cuda().requires_grad_(), cuda([True, False, True])
    assert warnings_of(lambda x, mask: x.masked_select(mask).sum(), x, mask) == []
