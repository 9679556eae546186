"""Each way of indexing, compiled: right on good indices, and eager's error on a bad one."""

from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import surefoot
import surefoot_simulator

SIZE = 6
# Each takes x of [6, 6] and four indices.
READS = {
    "index": lambda x, i: x[i],
    "two subscripts": lambda x, i: x[i[:, None] * 0 + 1, i],
    "subscripts apart": lambda x, i: x[:, None].expand(-1, 3, -1)[i * 0, :, i],
    "columns by int32": lambda x, i: x[:, i.int()],
    "index_select": lambda x, i: x.index_select(1, i),
    "gather": lambda x, i: x.gather(-1, i.expand(3, -1)),
    "take": lambda x, i: x[0].take(i),
    "take_along_dim": lambda x, i: x.take_along_dim(i[None], dim=-1),
    "embedding": lambda x, i: F.embedding(i.view(2, 2), x),
    "embedding_bag": lambda x, i: F.embedding_bag(i.view(2, 2), x),
    "one_hot": lambda x, i: F.one_hot(i, SIZE) * x[0],
    "weighted loss": lambda x, i: F.cross_entropy(x[:4], i, x[5].detach().abs()),
    "smoothed loss": lambda x, i: F.cross_entropy(x[:4], i, label_smoothing=0.1),
    "loss of an image": lambda x, i: F.nll_loss(x[:, :4].reshape(1, SIZE, 2, 2), i.view(1, 2, 2)),
    "max_unpool": lambda x, i: F.max_unpool1d(x[:1, :4], i[None], 3, 1),
    "index_add": lambda x, i: x.index_add(0, i, x[:4]),
    "index_fill": lambda x, i: x.index_fill(0, i, 2),
    "scatter": lambda x, i: x.scatter(1, i[None], x[1:2, :4]),
    "scatter_add": lambda x, i: x.scatter_add(1, i[None], x[1:2, :4]),
    "checkpoint": lambda x, i: checkpoint(lambda x: x[i].sin(), x, use_reentrant=False),
    "cond": lambda x, i: torch.cond(i[0] > 0, lambda x, i: x[i], lambda x, i: x[i * 0], (x, i)),
}
WRITES = {
    "index_put_": lambda x, i: x.index_put_((i,), x[:4] + 1),
    "a number": lambda x, i: x.__setitem__((slice(None), i), 3.0),
    "a view": lambda x, i: x[1:3].index_copy_(1, i, x[4:, :4] * 2),
    "accumulating": lambda x, i: x.index_put_((i, i * 0), x[0, :4] * 2, accumulate=True),
    "index_add_": lambda x, i: x.index_add_(0, i, x[:4] * 2),
    "index_fill_": lambda x, i: x.index_fill_(1, i, -1),
    "scatter_ a number": lambda x, i: x.scatter_(1, i[None], 7),
    "scatter_add_": lambda x, i: x.scatter_add_(1, i[None], x[1:] * 2),
    "scatter_reduce_": lambda x, i: x.scatter_reduce_(1, i[None], x[1:] * 2, "amax"),
    "mean": lambda x, i: x.scatter_reduce_(1, i[None], x[1:] * 2, "mean", include_self=False),
}
RIVALS = "max_unpool", "scatter"
GOOD, BAD = [3, 0, 5, 1], [3, 0, SIZE, 1]


def facts(function, *arguments, mode="strict"):
    with pytest.raises(RuntimeError) as caught, surefoot_simulator.lazy(), surefoot.guard(mode):
        function(*arguments)
    error = caught.value
    assert isinstance(error, surefoot.BoundsError)
    assert isinstance(error, IndexError) == (mode == "strict")
    return error.value, error.size, error.position, str(error).split("called at ")[1].split()[0]


def until_raised(function, *arguments):
    with pytest.raises(surefoot.Error), surefoot_simulator.lazy(), surefoot.guard("deferred"):
        result = function(*arguments)
    return result


@pytest.mark.parametrize("is_training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("name", READS)
def test_a_read(name, is_training):
    x = torch.randn(SIZE, SIZE).cuda().requires_grad_(is_training)
    good, bad = torch.tensor(GOOD).cuda(), torch.tensor(BAD).cuda()
    eager, compiled = READS[name], torch.compile(READS[name], fullgraph=True)
    with surefoot.guard():
        results = [function(x, good) for function in (compiled, eager)]
        torch.testing.assert_close(*results)
        if is_training:
            torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))
    expected = facts(READS["index"] if name == "cond" else eager, x, bad)
    with torch.compiler.set_stance("fail_on_recompile"):
        for mode in "strict", "deferred":
            actual = facts(compiled, x, bad, mode=mode)
            assert actual[:3] == expected[:3]
            assert actual[3] == f"{expected[3].split(':')[0]}:{eager.__code__.co_firstlineno}"
        late = [
            until_raised(each, x, bad)
            for each in (compiled, READS["index"] if name == "cond" else eager)
        ]
    same = torch.tensor([3, 0, -100 if "loss" in name else 0, 1]).cuda()
    expected = eager(x, same)
    if name == "one_hot":
        expected[2] = 0
    if name in RIVALS:  # which of two values for one element stays is open
        late, expected = [each[..., 1:] for each in late], expected[..., 1:]
    torch.testing.assert_close(late, [expected] * 2)


@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_all_or_nothing(name):
    before = torch.randn(SIZE, SIZE).cuda()
    good, bad = torch.tensor(GOOD).cuda(), torch.tensor(BAD).cuda()
    eager, compiled = WRITES[name], torch.compile(WRITES[name], fullgraph=True)
    actual, expected = before.clone(), before.clone()
    with surefoot.guard():
        compiled(actual, good)
        eager(expected, good)
    torch.testing.assert_close(actual, expected)
    for mode in "strict", "deferred":
        target = before.clone()
        assert facts(compiled, target, bad, mode=mode) == facts(eager, before.clone(), bad)
        assert torch.equal(target, before)


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_mask_that_selects_too_much_writes_nothing(mode):
    compiled = torch.compile(lambda x, mask, new: x.masked_scatter_(mask, new), fullgraph=True)
    x, new = torch.zeros(4).cuda(), torch.tensor([1.0, 2.0]).cuda()
    with pytest.raises(RuntimeError, match=r"selects 3 .* only 2"), surefoot.guard(mode):
        compiled(x, torch.tensor([1, 1, 0, 1]).bool().cuda(), new)
    with surefoot.guard(mode):
        compiled(x, torch.tensor([0, 1, 1, 0]).bool().cuda(), new)
    assert x.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_probability_outside_its_range(mode):
    compiled = torch.compile(lambda p, y: F.binary_cross_entropy(p, target=y), fullgraph=True)
    p, y = torch.tensor([0.25, 0.5]).cuda().requires_grad_(), torch.ones(2).cuda()
    with surefoot.guard(mode):
        compiled(p, y).backward()
    assert p.grad.tolist() == [-2, -1]
    with (
        pytest.raises(RuntimeError, match=r"(?s)1\.5.*\[1\].*test_constructs.py"),
        surefoot.guard(mode),
    ):
        compiled(p * 3, y)
    expected = F.binary_cross_entropy(torch.tensor([0.75, 0.5]).cuda(), y)
    torch.testing.assert_close(until_raised(compiled, p * 3, y), expected)


@pytest.mark.parametrize("name", ["weighted loss", "smoothed loss", "loss of an image"])
def test_a_mean_of_only_bad_labels_is_0_and_has_no_gradient(name):
    x, bad = torch.randn(SIZE, SIZE).cuda().requires_grad_(), torch.full([4], SIZE).cuda()
    for function in torch.compile(READS[name], fullgraph=True), READS[name]:
        with surefoot.guard("deferred"):
            function(x, bad * 0).backward()
        loss = until_raised(function, x, bad)
        with suppress(surefoot.BoundsError), surefoot_simulator.lazy(), surefoot.guard("deferred"):
            (gradient,) = torch.autograd.grad(loss, x)
        assert loss.item() == 0 and not gradient.any()


@pytest.mark.parametrize("padding", [None, 0])
def test_the_gradient_of_a_bad_token_goes_to_row_0_unless_that_is_the_padding(padding):
    x, bad = torch.randn(SIZE, 2).cuda().requires_grad_(), torch.tensor([1, SIZE]).cuda()

    def lookup(x, i):
        return F.embedding(i, x, padding).sum()

    for function in torch.compile(lookup, fullgraph=True), lookup:
        loss = until_raised(function, x, bad)
        with suppress(surefoot.BoundsError), surefoot_simulator.lazy(), surefoot.guard("deferred"):
            (gradient,) = torch.autograd.grad(loss, x)
        assert gradient[:, 0].tolist() == [padding is None, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_an_empty_table_has_no_good_index(mode):
    compiled = torch.compile(lambda x, i: F.embedding(i, x) + 1, fullgraph=True)
    with pytest.raises(RuntimeError, match="with size 0"), surefoot.guard(mode):
        compiled(torch.zeros(0, 3).cuda(), torch.tensor([0, 0]).cuda())


def test_a_write_that_inductor_leaves_to_aten(deterministic):
    compiled, x = torch.compile(WRITES["accumulating"]), torch.ones(SIZE, SIZE).cuda()
    with pytest.raises(RuntimeError, match="index 6"), surefoot.guard("deferred"):
        compiled(x, torch.tensor(BAD).cuda())
    assert x.eq(1).all()


FITTING = {
    "a shifted range": lambda x, i: x[torch.arange(3, device="cuda") * 2 + 1],
    "a falling range": lambda x, i: x[torch.arange(-1, -SIZE - 1, -1, device="cuda")],
    "a list": lambda x, i: x[:, [0, SIZE - 1]],
    "repeats": lambda x, i: x[torch.arange(2 * SIZE, device="cuda") // 2],
    "a reflection": lambda x, i: x[(torch.arange(SIZE, device="cuda") - SIZE + 1).abs()],
    "topk": lambda x, i: x.gather(1, x.topk(2).indices),
    "argmax": lambda x, i: x[x.argmax(1)],
    "remainder": lambda x, i: x[i % SIZE],
    "clamp": lambda x, i: x[i.clamp(0, SIZE - 1)],
}
NEARLY_FITTING = {
    "a shifted range": lambda x, i: x[torch.arange(3, device="cuda") * 2 + 2],
    "a falling range": lambda x, i: x[torch.arange(-1, -SIZE - 2, -1, device="cuda")],
    "a list": lambda x, i: x[:, [0, SIZE]],
    "repeats": lambda x, i: x[torch.arange(2 * SIZE + 1, device="cuda") // 2],
    "a reflection": lambda x, i: x[(torch.arange(SIZE, device="cuda") - SIZE).abs()],
    "topk": lambda x, i: x[:, :1].gather(1, x.topk(2).indices),
    "argmax": lambda x, i: x[x.abs().cumsum(0).argmax()[None]],
    "remainder": lambda x, i: x[i % (SIZE + 1)],
    "clamp": lambda x, i: x[i.clamp(0, SIZE)],
}


@pytest.mark.parametrize("name", FITTING)
def test_only_an_index_that_provably_fits_goes_unchecked(name):
    def checks():
        return surefoot.stats().get("surefoot::_check_compiled", {}).get("surefoot", 0)

    x, bad, before = torch.randn(SIZE, SIZE).cuda(), torch.tensor(BAD).cuda(), checks()
    with surefoot.guard():
        assert torch.equal(torch.compile(FITTING[name])(x, bad), FITTING[name](x, bad))
        assert checks() == before
        with pytest.raises(surefoot.BoundsError):
            torch.compile(NEARLY_FITTING[name])(x, bad)


def test_a_loss_with_dynamic_shapes_ignores_a_bad_label_among_the_classes_of_that_call():
    def loss(x, labels):
        return F.cross_entropy(x, labels, label_smoothing=0.1)

    compiled, labels = torch.compile(loss, dynamic=True, fullgraph=True), torch.tensor(BAD).cuda()
    wide, narrow = (torch.randn(4, size).cuda().requires_grad_() for size in (9, SIZE))
    with surefoot.guard():
        gradients = [torch.autograd.grad(each(wide, labels), wide) for each in (compiled, loss)]
    torch.testing.assert_close(*gradients)
    expected = loss(narrow, labels.where(labels < SIZE, -100))
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(until_raised(compiled, narrow, labels), expected)
