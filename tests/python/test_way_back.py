"""SUREFOOT_STOCK, `enable(stock=...)` and `guard("off")`."""

import os

import pytest
import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator
from late_faults import fault, lagging
from support import assert_cuda_works, assert_mentions, run_python, served


@pytest.fixture(autouse=True)
def disabled_afterwards():
    yield
    surefoot.disable()


@pytest.fixture
def x():
    return torch.arange(12.0).view(4, 3).cuda()


def cuda(values):
    return torch.tensor(values).cuda()


def on_stock(x):
    """Which of a few ops stock serves."""
    index = cuda([1, 0])
    surefoot.stats(reset=True)
    x[index], x.index_add(0, index, x[:2]), torch.cat([x, x]), F.avg_pool2d(x[None], 2)
    stats = surefoot.stats()
    assert len(stats) == 4 and all(sum(counts.values()) == 1 for counts in stats.values())
    return {name[6:].split(".")[0] for name, counts in stats.items() if counts["stock"]}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], set()),
        ("", set()),
        ("index", {"index"}),
        (["pooling", "index_add"], {"avg_pool2d", "index_add"}),
        (" Pooling ,, INDEX ADD,", {"avg_pool2d", "index_add"}),
        ("stacking index_add_", {"cat", "index_add"}),
        ("aten::index.Tensor,aten::avg_pool2d_backward", {"index", "avg_pool2d"}),
        ("indexing", {"index", "index_add"}),
        ("ALL", {"index", "index_add", "cat", "avg_pool2d"}),
    ],
)
def test_names(names, expected, x):
    surefoot.enable(stock=names)
    assert on_stock(x) == expected


@pytest.mark.parametrize("wrong", ["index_ad", "poling", "segment_mean", "multinomial"])
def test_a_wrong_name_lists_the_right_ones_and_changes_nothing(wrong, x):
    surefoot.enable(stock="cat")
    with pytest.raises(ValueError) as caught:
        surefoot.enable("deferred", stock=["index", wrong])
    assert_mentions(caught.value, f"'{wrong}'", "all", "pooling", "index_add", "avg_pool2d")
    assert on_stock(x) == {"cat"} and os.environ["SUREFOOT"] == "strict"


@pytest.mark.parametrize("stock", [True, [torch.cat]])
def test_stock_takes_only_names(stock):
    with pytest.raises(TypeError, match="names"):
        surefoot.enable(stock=stock)


def test_the_argument_replaces_the_variable_until_disable(x, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STOCK", "cat")
    surefoot.enable(stock=["index"])
    assert on_stock(x) == {"index"} and os.environ["SUREFOOT_STOCK"] == "index"
    surefoot.disable()
    with surefoot.guard():
        assert on_stock(x) == {"cat"}


@pytest.mark.parametrize(
    ("names", "printed"), [("Stacking", "'stock': 1"), ("stackin", "'stackin', but")]
)
def test_the_variable_reaches_an_unedited_program(names, printed):
    program = """
        import torch
        torch.cat([torch.ones(2).cuda()] * 2)
        print(__import__("surefoot").stats())
    """
    result = run_python(program, env={**os.environ, "SUREFOOT": "1", "SUREFOOT_STOCK": names})
    assert printed in result.stdout + result.stderr


def write_to_view(x, index):
    target = x.clone()
    target[1:].index_add_(0, index, x[:2])
    return target


DIFFERENTIABLE = [
    ("index", lambda x, i: x[i]),
    ("index_select", lambda x, i: x.index_select(0, i)),
    ("gather", lambda x, i: x.gather(0, i[None])),
    ("take", lambda x, i: x.take(i)),
    ("take_along_dim", lambda x, i: x.take_along_dim(i[:, None], 0)),
    ("masked_select", lambda x, i: x.masked_select(x > 4)),
    ("index_put", lambda x, i: x.index_put((i,), x[:2])),
    ("index_add", write_to_view),
    ("index_copy", lambda x, i: x.index_copy(0, i, x[:2])),
    ("scatter_reduce", lambda x, i: x.scatter_reduce(0, i[None], x[:1, :2], "amax")),
    ("embedding", lambda x, i: F.embedding(i, x)),
    ("embedding_bag", lambda x, i: F.embedding_bag(i[None], x)),
    ("nll_loss", lambda x, i: F.cross_entropy(x[:2], i)),
    ("avg_pool2d", lambda x, i: F.avg_pool2d(x[None], 2)),
    ("adaptive_avg_pool2d", lambda x, i: F.adaptive_avg_pool2d(x[None], 2)),
]


@pytest.mark.parametrize(("name", "op"), DIFFERENTIABLE, ids=[name for name, _ in DIFFERENTIABLE])
def test_the_gradient_follows_the_op(name, op, x):
    index, exact = torch.tensor([2, 0]), x.cpu().requires_grad_()
    op(exact, index).square().sum().backward()
    surefoot.enable(stock=name)
    loss = op(x.requires_grad_(), index.cuda()).square().sum()
    surefoot.stats(reset=True)
    loss.backward()
    stats = surefoot.stats()
    assert stats and not any(counts["surefoot"] for counts in stats.values()), stats
    torch.testing.assert_close(x.grad.cpu(), exact.grad)


def test_an_op_that_a_chosen_gradient_uses_stays_ours_elsewhere(x):
    surefoot.enable(stock="index_select")
    with served("aten::index_add"):
        x.index_add(0, cuda([1]), x[:1])


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_bad_index_never_reaches_stock(mode, x):
    surefoot.enable(mode, stock="all")
    before = x.cpu()
    with pytest.raises(surefoot.BoundsError, match="index 4"), surefoot_simulator.lazy():
        x.index_add_(0, cuda([1, 4]), torch.ones(2, 3).cuda())
        surefoot.check()
    assert torch.equal(x.cpu(), before)
    assert_cuda_works()


@pytest.mark.parametrize(
    "op", [torch.take_along_dim, lambda x, i: torch.embedding_renorm_(x, i, 1, 2)]
)
def test_nor_does_an_index_that_only_our_kernel_takes(op, x):
    surefoot.enable(stock="indexing")
    with pytest.raises(surefoot.BoundsError, match="index -1"):
        op(x, cuda([-1]))
    assert_cuda_works()


def test_what_needs_no_check_on_the_device_does_not_wait(x):
    surefoot.enable("deferred", stock="all")
    mask, index = x > 4, torch.tensor([1, 0])

    def waits():
        with surefoot_simulator.counting() as report:
            torch.cat([x, x]), F.avg_pool2d(x[None], 2), x[index]
            x[mask] = 1
        return report.host_waits

    with served(stock=["aten::cat", "aten::avg_pool2d", "aten::index", "aten::index_put_"]):
        assert waits() == 0


READS = {
    "aten::embedding": lambda x, i: F.embedding(i, x),
    "aten::index": lambda x, i: x[i, i],
    "aten::index_select": lambda x, i: x.index_select(1, i),
    "aten::gather": lambda x, i: x.gather(1, i.expand(4, 2)),
    "aten::take": lambda x, i: x.T.take(i * 5),
    "aten::index_add": lambda x, i: x.index_add(0, i, x[:2]),
}


@pytest.mark.parametrize("name", READS)
def test_nor_does_a_call_that_makes_a_new_tensor(name, x):
    op, good, bad = READS[name], cuda([2, 0]), cuda([2, 4])
    with lagging("deferred"):
        surefoot.enable("deferred", stock="all")
        with served(stock=[name]), surefoot_simulator.counting() as report:
            result = op(x, good)
        assert report.host_waits == 0
        op(x, bad)
        with fault("out of bounds", "deferred"):
            surefoot.check()
    assert torch.equal(result.cpu(), op(x.cpu(), good.cpu()))


# What a call gives with a bad index, and an index that gives the same.
STAND_INS = {
    **{name: (op, [2, 0]) for name, op in READS.items()},
    "aten::take_along_dim": (lambda x, i: x.take_along_dim(i[:, None], 0), [2, 0]),
    "aten::_embedding_bag_forward_only": (lambda x, i: F.embedding_bag(i, x, i[:1] * 0), [2, 0]),
    "aten::nll_loss_forward": (lambda x, i: F.nll_loss(x[:2], i), [2, -100]),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_stock_gets_the_stand_in(name, x):
    (op, same), bad = STAND_INS[name], cuda([2, 4])
    with lagging():
        surefoot.enable("deferred", stock="all")
        result = op(x, bad)
        with fault("out of bounds", "deferred"):
            surefoot.check()
    assert torch.equal(result.cpu(), op(x.cpu(), torch.tensor(same)))


def test_stocks_mean_of_only_bad_labels_is_0_and_of_only_ignored_ones_nan(x):
    bad, ignored = cuda([3, 4]), cuda([-100, -100])
    with lagging(), served(stock=["aten::nll_loss_forward"]):
        surefoot.enable("deferred", stock="all")
        losses = [F.nll_loss(x[:2], labels) for labels in (bad, ignored)]
        with fault("label 3"):
            surefoot.check()
    assert losses[0].item() == 0 and losses[1].isnan()


WRITES = {
    "aten::index_add_": lambda x, i: x.index_add_(0, i, x[:2] + 1),
    "aten::index_put_": lambda x, i: x.index_put_((i * 0, i), x[0, :2] + 1),
    "aten::index_select": lambda x, i: torch.index_select(x + 1, 0, i, out=x[:2]),
    "aten::masked_scatter_": lambda x, i: x.masked_scatter_(x <= i[1], x[0] + 1),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_of_stocks_does_not_wait_and_is_undone_if_its_check_fails(name, x):
    good, bad, expected = cuda([2, 1]), cuda([2, 4]), x.cpu()
    with lagging():
        surefoot.enable("deferred", stock=name)
        WRITES[name](x, bad)
        with fault("deferred"):
            surefoot.check()
        assert torch.equal(x.cpu(), expected)
        with served(stock=[name]), surefoot_simulator.counting() as report:
            WRITES[name](x, good)
    WRITES[name](expected, good.cpu())
    assert report.host_waits == 0 and torch.equal(x.cpu(), expected)


def test_a_write_to_a_large_tensor_waits_and_copies_nothing():
    table, bad = torch.empty(2**23 + 1, device="cuda"), cuda([2**24])
    torch.cuda.reset_peak_memory_stats()
    with lagging():
        surefoot.enable("deferred", stock="all")
        with fault(2**24, kind=IndexError):
            table.index_fill_(0, bad, 1)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**20


def test_one_index_for_two_dimensions_is_mended_for_each(x):
    surefoot.enable("deferred", stock="all")
    with fault("index 3", "dimension 1"):
        x[(index := cuda([3])), index]
        surefoot.check()


def test_a_capture_stays_safe(x):
    surefoot.enable("deferred", stock="all")
    index, graph = cuda([1, 2]), torch.cuda.CUDAGraph()
    with served("aten::index_fill_", stock=["aten::cat"]), torch.cuda.graph(graph):
        torch.cat([x.index_fill_(0, index, -1), x])
    before = x.cpu()
    index += 2
    with pytest.raises(RuntimeError, match="index 4"):
        graph.replay()
        surefoot.check()
    assert torch.equal(x.cpu(), before)


def is_on():
    surefoot.stats(reset=True)
    torch.zeros(2).cuda()[cuda([1])]
    return bool(surefoot.stats())


@pytest.mark.parametrize("mode", ["strict", " Deferred"])
def test_off_overrides_the_process_and_nests(mode):
    surefoot.enable(mode)
    with surefoot.guard(" OFF "):
        assert not is_on()
        with surefoot.guard(mode):
            assert is_on()
        assert not is_on()
        with pytest.raises(IndexError) as caught:
            torch.zeros(2)[torch.tensor([2])]
        assert type(caught.value) is IndexError
    assert is_on()


def test_off_reaches_a_backward_pass_and_a_generator(x):
    @surefoot.guard("off")
    def steps():
        yield is_on()
        x.requires_grad_()[cuda([1])].sum().backward()
        yield bool(surefoot.stats().keys() - {"aten::index.Tensor"})

    surefoot.enable()
    assert [(inside, is_on()) for inside in steps()] == [(False, True)] * 2


def test_stats_can_be_reset(x):
    surefoot.enable()
    surefoot.stats(reset=True)
    x[cuda([1])]
    assert surefoot.stats(reset=True) == {"aten::index.Tensor": {"surefoot": 1, "stock": 0}}
    assert surefoot.stats() == {}
