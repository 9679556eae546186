"""One call on both sides: what is judged right and wrong, and what is left alone."""

import pytest
import torch

import surefoot
from differential.case import Case, mapped
from differential.memory import Mirror, Mirrors
from differential.row import Route
from differential.rows import ROWS
from support import served
from surefoot._cli.compare import trial
from surefoot._cli.compare.call import Call
from surefoot._cli.compare.records import Agreement
from surefoot._cli.compare.verdict import judge

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|deprecated|was resized)")


def call_of(op, *arguments):
    parameters = op._schema.arguments
    values = [*arguments, *(each.default_value for each in parameters[len(arguments) :])]
    return Call(op, op._schema.name, {p.name: v for p, v in zip(parameters, values, strict=True)})


PLAIN_ROWS = [
    name
    for name, row in ROWS.items()
    if row.route is Route.OURS
    and row.overloads[0].namespace == "aten"
    and not (row.call or row.arguments.__module__.endswith("preconditions"))
]


@pytest.mark.parametrize("name", [*PLAIN_ROWS, "binary_cross_entropy"])
def test_a_right_kernel_is_acquitted_whatever_stock_gives(name, request):
    """Stock's side is noise here, so the verdict rests on the reference alone."""
    for seed in range(request.config.getoption("cases") or 6):
        case = Case(name, ROWS[name], seed)
        mirrors = Mirrors(lambda tensor: Mirror(tensor, "cuda"))
        call = call_of(case.row.overloads[0], *mapped(mirrors, case.row.arguments(case.draw)))
        if trial._would_kill_stock(call):
            continue
        with served(ROWS[name].reaches or call.name), surefoot.guard():
            ours = [result.cpu() for result in call.on_copies().run()]
        agreement, evidence = judge(call, ours, list(map(torch.ones_like, ours)))
        right = Agreement.SAME, Agreement.CLOSE, Agreement.STOCK_OFF
        assert agreement in right, f"seed {seed}, {call}: {evidence}"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int64])
def test_the_side_that_is_off_is_named(dtype):
    rows, index = torch.arange(1, 7).view(3, 2).to(dtype), torch.tensor([1, 0, 1])
    call = call_of(aten.index_add.default, torch.zeros(2, 2, dtype=dtype), 0, index, rows)
    (right,) = call.run()
    off = right.clone()
    off[1, 0] += 1 if dtype in (torch.int64, torch.bfloat16) else 1e-3
    assert judge(call, [right], [right]) == (Agreement.SAME, "")
    assert judge(call, [right], [off])[0] is Agreement.STOCK_OFF
    agreement, evidence = judge(call, [off], [right])
    assert agreement is Agreement.WRONG and "at [1, 0]" in evidence
    assert judge(call, [off], [2 * right - off])[0] is Agreement.BOTH_OFF
    assert judge(call, [right[:1]], [right])[0] is Agreement.WRONG


def test_nan_where_a_number_belongs_is_wrong():
    call = call_of(aten.cat.default, [torch.ones(2)])
    assert judge(call, [torch.tensor([1, torch.nan])], call.run())[0] is Agreement.WRONG


def test_a_sum_that_cancels_may_round_either_way():
    terms = torch.tensor([1e4, 1e-4, -1e4])
    call = call_of(aten.index_add.default, torch.zeros(1), 0, torch.tensor([0, 0, 0]), terms)
    assert judge(call, [torch.zeros(1)], [terms[1:2]])[0] is Agreement.CLOSE


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (aten.index_put_.default, lambda i, v: ([i], v)),
        (aten.index_copy.default, lambda i, v: (0, i, v)),
        (aten.scatter_.src, lambda i, v: (0, i, v)),
        (aten.put.default, lambda i, v: (i, v)),
    ],
    ids=["index_put", "index_copy", "scatter", "put"],
)
def test_either_of_two_writes_may_win_but_nothing_else(op, arguments):
    call = call_of(op, torch.zeros(2), *arguments(torch.tensor([1, 1]), torch.tensor([3.0, 4])))
    first, last, neither = ([torch.tensor([0.0, kept])] for kept in (3, 4, 0))
    assert judge(call, first, last)[0] is Agreement.CLOSE
    assert judge(call, neither, last)[0] is Agreement.WRONG


def test_a_copy_has_the_same_layout_and_the_original_is_untouched():
    target = torch.zeros(40).cuda()[3:].as_strided((4, 3), (1, 8))
    call = call_of(aten.index_fill_.int_Scalar, target, 0, torch.tensor([2]).cuda(), 1.0)
    (result,) = call.on_copies().run()
    assert result.sum() == 3 and not target.any()
    assert (result.stride(), result.data_ptr() % 512) == ((1, 8), target.data_ptr() % 512)


def test_on_a_gpu_the_clock_gives_the_times(monkeypatch):
    monkeypatch.setattr(trial, "method", lambda: ("timed", "a card"))
    monkeypatch.setattr(trial, "_estimate", None)
    times = trial._microseconds(call_of(aten.cat.default, [torch.ones(100).cuda()] * 2))
    assert len(times) == 2 and all(time > 0 for time in times)
