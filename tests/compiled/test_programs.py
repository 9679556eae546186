"""What stock compiles still compiles, and what eager code refuses is refused."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import fresh_cache
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import surefoot
import surefoot_simulator
from late_faults import assert_same_as_off, cuda, enabled, fault, lagging, waits_of
from support import fake_ranks


@pytest.fixture(autouse=True)
def fresh():
    with fresh_cache():  # or a graph on disk would stand in for the compile
        yield


def compiled(function):
    return torch.compile(function, fullgraph=True)


# What stock compiles


@pytest.mark.parametrize("reads", ["a bias table", "document ids"])
def test_flex_attention_may_read_a_tensor_and_the_rest_of_its_graph_is_checked(reads):
    """The simulator has no tensor cores, so the attention kernel is compiled and never launched."""
    table, bias, documents = (
        torch.rand(9, 16).cuda(),
        torch.rand(128).cuda(),
        (torch.arange(128) // 64).cuda(),
    )
    if reads == "a bias table":
        mods = {"score_mod": lambda score, b, h, i, j: score + bias[j]}
    else:
        mods = {
            "block_mask": create_block_mask(
                lambda b, h, i, j: documents[i] == documents[j], 1, 1, 128, 128
            )
        }

    @compiled
    def attend(tokens):
        x = table[tokens][None, None]
        return flex_attention(x, x, x, **mods)

    good, bad = cuda([1] * 128), cuda([1] * 127 + [11])
    with enabled():
        with surefoot_simulator.launches_off():
            assert attend(good).shape == (1, 1, 128, 16)
        with fault(11, 9, kind=surefoot.BoundsError):
            attend(bad)


def test_a_float8_table_may_be_read():
    table, read = (
        torch.arange(8.0).view(4, 2).to(torch.float8_e4m3fn).cuda(),
        compiled(lambda table, rows: table[rows]),
    )
    with enabled():
        assert read(table, cuda([3, 1])).cpu().float().tolist() == [[6, 7], [2, 3]]
        with fault(7, 4, kind=surefoot.BoundsError):
            read(table, cuda([7, 1]))


@pytest.fixture
def mesh(tmp_path):
    with fake_ranks(1, tmp_path) as mesh:
        yield mesh


@pytest.mark.parametrize(
    "function",
    [
        lambda x, labels: F.one_hot(labels, 3) * x,
        lambda x, labels: x.take_along_dim(labels[:, None], 1),
    ],
    ids=["one_hot", "take_along_dim"],
)
def test_a_dtensor_may_be_an_index(function, mesh):
    plain = torch.rand(2, 3).cuda(), cuda([2, 0])
    distributed = [DTensor.from_local(each, mesh, [Replicate()]) for each in plain]
    with enabled():
        assert torch.equal(compiled(function)(*distributed).to_local(), function(*plain))
        with fault(7, 3, kind=surefoot.BoundsError):
            compiled(function)(distributed[0], distributed[1] + 5)


def lookup(table, rows):
    return table[rows] * 2


def normalized_lookup(table, rows, mean, variance):
    return F.batch_norm(table[rows], mean, variance, training=True)


def test_a_norm_that_is_compiled_ahead_of_time_is_saved_and_loaded(tmp_path):
    arguments = torch.rand(4, 2).cuda(), cuda([3, 1]), torch.zeros(2).cuda(), torch.ones(2).cuda()
    with enabled(), torch._dynamo.config.patch(enable_aot_compile=True):
        compiled(normalized_lookup).aot_compile((arguments, {})).save_compiled_function(
            str(tmp_path / "saved")
        )
        with open(tmp_path / "saved", "rb") as file:
            loaded = torch.compiler.load_compiled_function(file, f_globals=globals())
        torch.testing.assert_close(loaded(*arguments), normalized_lookup(*arguments))


@pytest.mark.parametrize(
    "function",
    [lambda table, rows: table[rows] * 2, lambda table, rows: F.one_hot(rows, 4) * table[0]],
    ids=["index", "one_hot"],
)
def test_if_adding_the_checks_fails_the_compile_goes_on_with_one_warning(function, monkeypatch):
    """Here no op of Surefoot's can be traced."""
    dispatch = FakeTensorMode.dispatch

    def failing(mode, op, *args, **kwargs):
        if op.namespace == "surefoot":
            raise RuntimeError("a kind of tensor that nobody foresaw")
        return dispatch(mode, op, *args, **kwargs)

    monkeypatch.setattr(FakeTensorMode, "dispatch", failing)
    table, rows = torch.rand(4, 4).cuda(), cuda([3, 1])
    with enabled(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert torch.equal(compiled(function)(table, rows), function(table, rows))
    assert sum("Surefoot" in str(each.message) for each in caught) == 1
    monkeypatch.undo()
    torch.compiler.reset()
    with enabled(), fault(4, kind=surefoot.BoundsError):  # so no cache took that for checked
        compiled(function)(table, rows + 1)


def test_the_checks_need_no_implicit_fallback():
    checked = torch.compile(lookup, options={"implicit_fallbacks": False})
    with enabled(), fault(4, kind=surefoot.BoundsError):
        checked(torch.rand(4).cuda(), cuda([4]))


def test_a_compile_that_stock_fails_too_has_stocks_error_and_no_warning():
    def broken(graph):
        raise LookupError("the user's own pass")

    options = {"post_grad_custom_post_pass": broken}
    with enabled(), pytest.raises(RuntimeError, match="the user's own pass"):
        torch.compile(lambda x, i: x[i], options=options)(torch.ones(2).cuda(), cuda([1]))


class Picker(torch.nn.Module):
    def forward(self, x, labels):
        return x.take_along_dim(labels[:, None], 1) * F.one_hot(labels, 3) + x[:, labels].sum()


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_an_exported_program_holds_no_op_of_ours_and_is_checked_when_compiled(is_decomposed):
    x, labels = torch.rand(2, 3).cuda(), cuda([2, 0])
    with enabled():
        program = torch.export.export(Picker(), (x, labels))
        program = program.run_decompositions() if is_decomposed else program
        assert "surefoot" not in str(program.graph)
        picker = compiled(program.module())
        torch.testing.assert_close(picker(x, labels), Picker()(x, labels))
        with fault(3, kind=surefoot.BoundsError):
            picker(x, labels + 1)


def test_a_graph_with_replays_is_saved_ahead_of_time(tmp_path):
    arguments = torch.rand(4, 2).cuda(), cuda([3, 1])
    with enabled(), torch._dynamo.config.patch(enable_aot_compile=True):
        function = torch.compile(lookup, fullgraph=True, mode="reduce-overhead")
        function.aot_compile((arguments, {})).save_compiled_function(str(tmp_path / "saved"))
        with open(tmp_path / "saved", "rb") as file:
            loaded = torch.compiler.load_compiled_function(file, f_globals=globals())
        with fault(4, kind=surefoot.BoundsError):
            loaded(arguments[0], arguments[1] + 1)


# What eager refuses


def assert_as_in_eager(function, good, bad, *facts):
    checked = compiled(function)
    with enabled():
        torch.testing.assert_close(checked(good), function(good))
        with fault(*facts):
            function(bad)
        with fault(*facts):
            checked(bad).cpu()


def test_a_label_beside_a_range_that_is_made_on_the_cpu():
    logits = torch.rand(3, 5).cuda()
    assert_as_in_eager(
        lambda labels: logits[torch.arange(3), labels], cuda([0, 4, 1]), cuda([0, 7, 1]), 7, 5
    )


@pytest.mark.parametrize(
    ("bad", "fact"), [([2, 4, 1], 7), ([4, -1, 2], -1)], ids=["another sum", "negative"]
)
def test_repeats_with_an_output_size(bad, fact):
    x = torch.rand(3).cuda()
    assert_as_in_eager(
        lambda repeats: x.repeat_interleave(repeats, output_size=5),
        cuda([2, 2, 1]),
        cuda(bad),
        fact,
    )


def test_the_offsets_of_a_jagged_tensor():
    values = torch.rand(6, 2).cuda()

    def padded(offsets):
        jagged = torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=4)
        return jagged.to_padded_tensor(0.0, (2, 4, 2))

    assert_as_in_eager(padded, cuda([0, 2, 6]), cuda([0, 900, 6]), 900)


def test_a_dimension_that_is_given_as_axis():
    x = torch.rand(3, 4).cuda()
    assert_as_in_eager(
        lambda i: torch.take_along_dim(x, i, axis=1),
        cuda([[3], [0], [1]]),
        cuda([[3], [7], [1]]),
        7,
        4,
    )


def test_an_index_whose_int32_arithmetic_overflows():
    """It would fit if it were computed in exact integers."""
    table = torch.rand(10).cuda()

    def bucket(ids):
        return table[(ids.clamp(0, 70_000) * 40_000).clamp(max=9)]

    assert_as_in_eager(bucket, cuda([0, 1]).int(), cuda([0, 60_000]).int(), 60_000 * 40_000 - 2**32)


# What a refused call leaves behind


def decode(table, cache, length, token, slot):
    cache[slot] = F.embedding(token, table)
    length += 1
    return cache.sum(0)


def mark(table, cache, length, token, slot):
    row = table[token]
    cache.index_copy_(0, slot, torch.ones_like(cache[:1]))
    return row.sum()


@pytest.mark.parametrize("function", [decode, mark])
def test_no_write_that_follows_a_bad_read_happens(function):
    """Whether or not it uses what was read. With no CUDA graph, strict mode can stop."""
    table, cache, length = torch.rand(5, 4).cuda(), torch.zeros(8, 4).cuda(), cuda([0])
    with enabled(), torch.no_grad():
        for step in function, compiled(function):
            with fault(7, 5, kind=surefoot.BoundsError):
                step(table, cache, length, cuda([7]), cuda([2]))
            assert not cache.any() and length.item() == 0


def count_then_bag(table, cache, length, token, slot):
    total = F.embedding_bag(token[None], table)
    torch._foreach_add_([cache], 1.0)
    length.add_(1)
    return total


def test_nor_one_that_follows_an_op_which_inductor_leaves_to_aten():
    test_no_write_that_follows_a_bad_read_happens(count_then_bag)


def test_nor_in_a_training_graph_with_several_reads():
    table, steps = torch.rand(5, 4).cuda().requires_grad_(), torch.zeros(3).cuda()

    @compiled
    def step(first, second):
        x = table[first]
        steps[0] += 1
        y = table[second + steps[0].long()]
        steps[1:] += 1
        return x + y

    with enabled():
        for bad in (cuda([7]), cuda([0])), (cuda([0]), cuda([6])):
            with fault(7, kind=surefoot.BoundsError):
                step(*bad)
            assert not steps[1:].any()
        step(cuda([0]), cuda([0])).sum().backward()
    assert steps[1:].tolist() == [1, 1] and table.grad.sum().item() == 8


def test_in_deferred_mode_those_writes_take_the_stand_in():
    table, cache, length = torch.rand(5, 4).cuda(), torch.zeros(8, 4).cuda(), cuda([0])
    with fault(7, 5), lagging():
        compiled(decode)(table, cache, length, cuda([7]), cuda([2]))
    assert torch.equal(cache[2], table[0]) and length.item() == 1


def test_a_range_from_the_cpu_that_is_too_long_and_an_index_that_is_given_there():
    logits, labels = torch.rand(3, 5).cuda(), cuda([0, 4, 1, 1])
    with enabled():
        with fault("index 3", kind=surefoot.BoundsError):
            compiled(lambda: logits[torch.arange(4), labels])()
        pick = compiled(lambda rows: logits[rows, labels])
        rows = torch.tensor([0, 2, 1, 1])
        assert torch.equal(pick(rows), logits[rows, labels])
        with fault("index 3", kind=surefoot.BoundsError):
            pick(rows + 1)


def test_a_range_from_the_cpu_costs_no_copy():
    def label(logits, labels):
        logits[torch.arange(3), labels] = 1
        return logits[torch.arange(3), labels - 1]

    logits, labels = torch.zeros(3, 5).cuda(), cuda([1, 4, 1])
    with enabled("deferred"):
        assert waits_of(lambda: compiled(label)(logits, labels)) == 0
    assert logits.argmax(1).tolist() == [1, 4, 1]


def test_a_bad_probability_and_the_samples_of_good_ones():
    def sample():
        torch.manual_seed(0)
        return compiled(lambda p: p.bernoulli())(torch.full([64], 0.5).cuda()).tolist()

    assert_same_as_off(sample)
    with enabled(), fault(1.5, kind=surefoot.Error):
        compiled(lambda p: p.bernoulli())(cuda([0.5, 1.5]))


# An index on another device

MIXED = {
    "embedding": lambda x, ids: F.embedding(ids, x) * 2,
    "masked_fill": lambda x, ids: x.masked_fill(ids > 1, 0) * 2,
    "index_select": lambda x, ids: torch.index_select(index=ids, dim=1, input=x),
    "scatter_add": lambda x, ids: (x * 2).scatter_add_(1, ids[None], x),
    "embedding_bag": lambda x, ids: F.embedding_bag(ids, x, torch.arange(2)),
    "cross_entropy": lambda x, ids: F.cross_entropy(x * 2, ids),
}


@pytest.mark.parametrize("name", MIXED)
def test_an_index_on_the_cpu_moves_in_compiled_code_as_it_does_in_eager(name):
    x, ids = torch.randn(4, 4), torch.tensor([3, 0, 2, 1])
    with enabled(), pytest.warns(surefoot.DeviceMixWarning, match="is on cpu"):
        result = torch.compile(MIXED[name])(x.cuda(), ids)
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), MIXED[name](x, ids))


def test_a_subscript_on_the_device_moves_to_the_cpu():
    x, ids = torch.arange(4.0), cuda([3, 1])
    with enabled(), pytest.warns(surefoot.DeviceMixWarning):
        result = torch.compile(lambda: x[None][:, ids], fullgraph=True, backend="aot_eager")()
    assert result.is_cpu and result.tolist() == [[3, 1]]


def test_data_on_another_device_is_still_an_error():
    x, ids = torch.zeros(4).cuda(), cuda([1])
    with enabled(), pytest.raises(RuntimeError, match=r"(?i)device"):
        compiled(lambda: x.long().index_add(0, ids, torch.tensor([1])))()
