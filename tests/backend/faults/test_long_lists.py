"""The report pass, which takes over the report on a list that is too long for one warp."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import ours_only_with_a_graph, served
from surefoot_simulator import active, counting, lazy, shuffled
from tuning import thresholds, tuned

CALLS = {
    "read": lambda x, i, j: x[i, j],
    "write": lambda x, i, j: x.index_put_([i, j], torch.tensor(1.0)),
    "sum": lambda x, i, j: x.index_put_([i, j], torch.tensor(1.0), accumulate=True),
}


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("count", [900, 70_000])
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.ours_only
def test_the_report_is_the_one_that_a_warp_writes(name, count, mode):
    rows, columns = torch.randint(5, (2, count))
    columns[3], rows[[count - 1, 700, 801]] = 9, torch.tensor([-8, 6, 11])
    table, messages = torch.zeros(5, 5).cuda(), []
    for limit in 2 * count, 2 * count - 1:
        with (
            lazy(),
            shuffled(1),
            counting() as report,
            tuned(check_max_entries_per_warp=limit),
            pytest.raises(RuntimeError) as caught,
            surefoot.guard(mode),
        ):
            CALLS[name](table, rows.cuda(), columns.cuda())
        messages.append(str(caught.value))
        has_pass = any("report_on_lists" in kernel.name for kernel in report.kernels)
        assert has_pass == (limit < 2 * count and active())
    assert messages[0] == messages[1]
    assert (caught.value.value, caught.value.position) == (6, (700,))
    assert not table.cpu().any()
    with surefoot.guard(mode), served("aten::index_fill_"):  # the slot is as good as new
        assert table.index_fill_(0, (rows % 5).cuda(), 1).cpu().all()


def spoiled(shape, places, value):
    values = torch.full(shape, 0.5)
    values[places] = value
    return values


VALUES = {
    "elements": (torch.bernoulli, spoiled([70, 300], ([69, 5, 5], [0, 299, 7]), 1.5).T),
    "second_list": (
        lambda y: F.binary_cross_entropy(y.clamp(0, 1), y),
        spoiled([9000], [8999, 77], -1),
    ),
    "parts_of_rows": (lambda x: x.multinomial(2), spoiled([3, 9000], ([2, 1], [4, 8000]), -1)),
    "sums_of_parts": (lambda x: x.multinomial(2), spoiled([3, 9000], [1, 2], 0)),
    "sums_of_rows": (lambda x: x.multinomial(2), spoiled([9000, 3], [8999, 4000], 0)),
    "integers": (
        lambda x: x.repeat_interleave(x, output_size=9),
        spoiled([9000], [8000, 33], -2).long(),
    ),
}


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("name", VALUES)
def test_the_report_on_other_values_is_too(name, mode):
    (call, values), messages = VALUES[name], []
    for limit in 10**6, 1000:
        with (
            lazy(),
            shuffled(1),
            counting() as report,
            tuned(check_max_entries_per_warp=limit),
            pytest.raises(surefoot.Error) as caught,
            surefoot.guard(mode),
        ):
            call(values.cuda())
        messages.append(str(caught.value))
        has_pass = any("report_on_" in kernel.name for kernel in report.kernels)
        assert has_pass == (limit == 1000 and active())
    assert messages[0] == messages[1]
    with surefoot.guard(mode), tuned(check_max_entries_per_warp=1):  # the slot is as good as new
        assert torch.ones(9).cuda().bernoulli().cpu().all()


def test_the_pass_writes_the_stand_in_for_a_long_row():
    weights = spoiled([3, 9000], ([1], [8000]), -1).cuda()
    with (
        tuned(check_max_entries_per_warp=1000),
        pytest.raises(surefoot.Error),
        lazy(),
        surefoot.guard("deferred"),
    ):
        samples = weights.multinomial(20, replacement=True)
    assert samples.cpu().any(1).tolist() == [True, False, True]


@ours_only_with_a_graph
def test_a_graph_reports_only_its_bad_replays():
    table, index = torch.ones(5).cuda(), torch.zeros(100, dtype=torch.long).cuda()
    graph = torch.cuda.CUDAGraph()
    with surefoot.guard("deferred"), tuned(check_max_entries_per_warp=1):
        with torch.cuda.graph(graph):
            result = table[index]
        for value in 7, 0, 8, 0:
            index.copy_(torch.full([100], value))
            graph.replay()
            if value:
                with pytest.raises(RuntimeError, match=f"index {value} "):
                    surefoot.check()
            surefoot.check()
    assert result.cpu().eq(1).all()


@pytest.mark.skipif(not active(), reason="needs the simulator's counts")
@pytest.mark.ours_only
def test_the_whole_device_reads_a_long_list_again():
    count = thresholds()["check_max_entries_per_warp"] + 1
    index = torch.zeros(count, dtype=torch.int)
    index[-1] = 1
    with counting() as report, pytest.raises(surefoot.BoundsError) as caught, surefoot.guard():
        torch.zeros(1, dtype=torch.uint8).cuda()[index.cuda()]
    assert caught.value.position == (count - 1,)
    longest = max(kernel.profile.longest_instructions for kernel in report.kernels)
    assert longest < count / 1000
