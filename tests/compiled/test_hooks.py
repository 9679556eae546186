"""How the checks get into the compiler, and stay out of it."""

import copy

import pytest
import torch
import torch._inductor.compile_fx
import transformers

import surefoot
import surefoot_simulator
from support import assert_mentions, run_python

PREAMBLE = """
    import sys, torch, surefoot, surefoot_simulator
    def lookup(table, rows):
        return table[rows] * 2
    table, good, bad = torch.rand(4, 2).cuda(), *torch.tensor([[0, 1], [0, 4]]).cuda()
"""


def run(source):
    result = run_python(PREAMBLE + source)
    assert result.returncode == 0, result.stderr
    return result


def test_inductor_is_left_alone_until_it_is_needed():
    run("""
    assert not [name for name in sys.modules if name.startswith("torch._inductor")]
    surefoot.enable()
    lookup(table, good)
    assert "torch._inductor.compile_fx" not in sys.modules
    """)
    run("""
    from torch._inductor import compile_fx
    assert "_compiled" not in compile_fx.compile_fx.__code__.co_filename
    assert "surefoot._compiled.inductor" not in sys.modules
    """)


def test_the_first_guard_may_come_after_a_compile_and_inside_compiled_code():
    result = run("""
    surefoot_simulator.autotune_by_estimate()
    compiled = torch.compile(lookup)
    compiled(table, good)
    @torch.compile
    def outer(table, rows):
        table = table + 1
        with surefoot.guard():
            return compiled(table, rows)
    assert torch.equal(outer(table, good), lookup(table + 1, good))
    for function in outer, surefoot.guard()(compiled):
        try:
            function(table, bad)
        except surefoot.BoundsError as error:
            print(error.value)
    """)
    assert result.stdout.split() == ["4", "4"]


def test_a_missing_hook_warns_once_and_breaks_no_compile():
    result = run("""
    import torch._dynamo.source, torch._inductor.compile_fx
    surefoot_simulator.autotune_by_estimate()
    del torch._dynamo.source.GlobalStateSource
    with surefoot.guard():
        for function in lookup, lambda table, rows: table[rows] + 1:
            assert torch.equal(torch.compile(function)(table, good), function(table, good))
    """)
    assert result.stderr.count("check the code that torch.compile generates") == 1
    assert "GlobalStateSource" in result.stderr


def test_a_pending_fault_is_no_failure_of_the_compiler():
    def backend(graph, inputs):
        torch.ones(1).cuda().item()  # as autotuning and constant folding do
        return torch._inductor.compile_fx.compile_fx(graph, inputs)

    table, bad = torch.rand(4, 2).cuda(), torch.tensor([4]).cuda()
    compiled = torch.compile(lambda x: x.sum(0) * 3, backend=backend)
    with (
        pytest.raises(RuntimeError, match=r"^index 4") as caught,
        surefoot_simulator.lazy(),
        surefoot.guard("deferred"),
    ):
        table[bad]
        result = compiled(table)
    assert type(caught.value) is surefoot.BoundsError
    torch.testing.assert_close(result, table.sum(0) * 3)


def test_an_op_in_a_generated_module_names_the_caller():
    compiled = torch.compile(lambda table, rows: table[rows], backend="aot_eager")
    with pytest.raises(surefoot.BoundsError, match=r"test_hooks.py:\d+"), surefoot.guard():
        compiled(torch.rand(4).cuda(), torch.tensor([4]).cuda())


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_overflowing_a_llamas_static_cache_leaves_it_as_it_was(mode):
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=20, hidden_size=16, intermediate_size=16, **heads)
    model = transformers.LlamaForCausalLM(config).cuda().eval().requires_grad_(False)
    cache, tokens = transformers.StaticCache(config, max_cache_len=5), torch.randint(20, (1, 5))
    model(tokens[:, :3].cuda(), past_key_values=cache)
    compiled, last = torch.compile(model, fullgraph=True), tokens[:, 3:].cuda()
    with surefoot.guard(mode):
        compiled(last, past_key_values=cache)

    def contents():
        return torch.stack([part for layer in cache.layers for part in (layer.keys, layer.values)])

    full = contents()
    assert full.all()
    with pytest.raises(RuntimeError) as caught, surefoot_simulator.lazy(), surefoot.guard(mode):
        compiled(last, past_key_values=cache)
    assert_mentions(caught.value, "index 5", "size 5", "aten::index_copy", "cache_utils.py")
    assert torch.equal(contents(), full)


@pytest.mark.parametrize("lookup_is_compiled", [True, False])
def test_a_norm_takes_a_bad_batch_as_one_with_entry_0(lookup_is_compiled):
    table, norm = torch.nn.Embedding(4, 3).cuda(), torch.nn.BatchNorm1d(3).cuda()
    model = torch.nn.Sequential(table, norm if lookup_is_compiled else torch.compile(norm))
    model = torch.compile(model, fullgraph=True) if lookup_is_compiled else model
    good, bad = torch.tensor([[0, 1], [1, 4]]).cuda()
    with surefoot.guard("deferred"):
        model(good).sum().backward()
    twin = copy.deepcopy(norm)
    twin(table(bad % 4))
    assert norm.running_mean.all() and norm.num_batches_tracked == 1
    with (
        pytest.raises(RuntimeError, match="index 4"),
        surefoot_simulator.lazy(),
        surefoot.guard("deferred"),
    ):
        model(bad).sum().backward()
    torch.testing.assert_close(norm.state_dict(), twin.state_dict())


@pytest.mark.parametrize("is_inside", [False, True], ids=["around", "inside"])
def test_a_guard_that_is_off_gives_stocks_code(is_inside, enabled):
    def lookup(table, rows):
        return torch.nn.functional.embedding(rows, table) * 2

    checked = torch.compile(lookup)
    off = surefoot.guard("off")
    unchecked = torch.compile(lambda *args: off(lookup)(*args)) if is_inside else off(checked)
    table, last = torch.rand(4, 2).cuda(), torch.tensor([3]).cuda()
    for _ in range(2):
        with pytest.raises(surefoot.BoundsError):
            checked(table, last + 1)
        surefoot.stats(reset=True)
        assert torch.equal(unchecked(table, last), table[3:] * 2) and not surefoot.stats()
