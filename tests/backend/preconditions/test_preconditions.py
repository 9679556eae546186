"""Every guard, in each mode and in a captured graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

import surefoot
from late_faults import capture, cuda, fault, lagging
from support import served
from surefoot_simulator import active, counting

NAN, INF = float("nan"), float("inf")
aten = torch.ops.aten


def ones(like, *shape):
    return torch.ones(shape, device=like.device)


def ramp(like, *shape):
    return torch.arange(float(torch.Size(shape).numel()), device=like.device).view(shape) / 8


def with_gradient(loss, *shape):
    """A call of the labels that also runs the backward pass."""

    def call(labels):
        x = ramp(labels, *shape).requires_grad_()
        result = loss(x, labels)
        return result.detach(), torch.autograd.grad(result.sum(), x)[0]

    return call


def ctc(x, targets):
    return F.ctc_loss(x.log_softmax(-1), targets, (6, 6), (2, 1))


def unpool(x, indices):
    return F.max_unpool1d(x, indices, 2)


def by_offsets(x, offsets):
    return torch.segment_reduce(x, "mean", offsets=offsets, axis=offsets.dim() - 1)


def by_lengths(x, lengths):
    return torch.segment_reduce(x, "mean", lengths=lengths, unsafe=True)


def padded(offsets):
    return aten._jagged_to_padded_dense_forward(ramp(offsets, 6, 2), [offsets], [4])


def unpadded(offsets):
    return aten._padded_dense_to_jagged_forward(ramp(offsets, 2, 4, 2), [offsets], 6)


def coo(where):
    return torch.sparse_coo_tensor(where, ones(where, 2), (3, 5))._indices()


def csr(both):
    x = torch.sparse_csr_tensor(both[:3], both[3:], ones(both, 2), (2, 5))
    return x.crow_indices(), x.col_indices()


def embedding_gradient(ids):
    return aten.embedding_sparse_backward(ones(ids, 2, 3), ids, 4, -1, False)._indices()


def gather_gradient(index):
    return aten._gather_sparse_backward(ones(index, 4), 0, index, ones(index, 2))._indices()


@dataclass
class Guard:
    op: str
    call: Callable  # of one tensor
    good: object
    bad: object
    facts: list  # that the message must hold
    waits: bool = False  # in deferred mode too
    # in deferred mode: or "late", or "always at the call"
    is_ours: bool = False
    launches: int = 1  # that it may add
    stock_waits: bool = False  # so it cannot be captured
    gradient: Callable | None = None

    @property
    def name(self):
        return self.op if "::" in self.op else f"aten::{self.op}"


def loss(op, function, shape, *arguments, **options):
    call, gradient = lambda t: function(ramp(t, *shape), t), with_gradient(function, *shape)
    return Guard(op, call, *arguments, gradient=gradient, **options)


def repeated(t):
    return torch.repeat_interleave(t, output_size=3)


def input_loss(t):
    return F.binary_cross_entropy(t, ones(t, 2))


def input_gradient(t):
    """In float16, where stock's gradient of a bad input overflows."""
    x = (t / 2).half().requires_grad_()
    return torch.autograd.grad(F.binary_cross_entropy(x * 2, ones(t, 2).half()), x)[0].float()


def target_loss(t):
    return F.binary_cross_entropy(ones(t, 2) / 2, t)


def unpool3d(x, indices):
    return F.max_unpool3d(x, indices, 2)


def unpacked(pivots):
    return torch.lu_unpack(ramp(pivots, 3, 3), pivots.int())


@cache
def table_of(name, device):
    pack = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")
    return pack(torch.arange(24.0).view(3, 8)).to(device)


def bag_guards(name):
    op = f"quantized::embedding_bag_{name}_rowwise_offsets"

    def call(both):
        bags = getattr(torch.ops.quantized, op.partition("::")[2])
        return bags(table_of(name, both.device), both[:3], both[3:])

    return [
        Guard(op, call, [2, 0, 1, 0, 2], bad, facts, launches=2)
        for bad, facts in [
            ([2, 10**8, 1, 0, 2], [10**8, 3, "[1]"]),
            ([-1, 0, 1, 0, 2], [-1, 3, "[0]"]),
            ([2, 0, 1, 0, 10**8], ["offsets", 10**8, "[1]"]),
        ]
    ]


SPARSE = {"waits": True}
GUARDS = [
    Guard("multinomial", lambda t: t.multinomial(1), [0.0, 2], [1, NAN], ["nan", "[1]"]),
    Guard("multinomial", lambda t: t.half().multinomial(1), [0.0, 2], [INF, 1], ["inf", "[0]"]),
    Guard("multinomial", lambda t: t.multinomial(3, True), [0.0, 2], [-0.5, 1], [-0.5, "[0]"]),
    Guard("multinomial", lambda t: t.multinomial(3, True), [0.0, 2], [3e38, 3e38], ["overflow"]),
    Guard(
        "multinomial", lambda t: t.multinomial(1), [[0.0, 2], [1, 0]], [[1.0, 1], [0, 0]], ["row 1"]
    ),
    Guard(
        "_assert_async",
        lambda t: torch._assert_async(t, "no luck"),
        1,
        0,
        ["no luck"],
        is_ours=True,
    ),
    Guard(
        "binary_cross_entropy",
        input_loss,
        [0.5, 0.25],
        [0.5, 1.25],
        [1.25, "input"],
        is_ours=True,
        gradient=input_gradient,
    ),
    Guard("binary_cross_entropy", target_loss, [0.0, 1], [255.0, 1], [255, "target"], is_ours=True),
    Guard("repeat_interleave", repeated, [1, 2], [5, -2], [-2, "[1]"]),
    Guard("repeat_interleave", repeated, [1, 2], [4, 3], [3, 7]),
    Guard("repeat_interleave", torch.repeat_interleave, [1, 2], [5, -2], [-2], stock_waits=True),
    loss("max_unpool2d", unpool, (1, 2), [[0, 3]], [[0, 41]], [41, 4]),
    loss("max_unpool3d", unpool3d, (1, 1, 1, 1), [[[[7]]]], [[[[8]]]], [8]),
    loss("multi_margin_loss", F.multi_margin_loss, (2, 6), [0, 5], [0, 10**6], [10**6, 6]),
    loss(
        "multilabel_margin_loss_forward",
        F.multilabel_margin_loss,
        (3,),
        [2, -1, 0],
        [10**8, -1, 0],
        [10**8, 3],
    ),
    loss(
        "_ctc_loss",
        ctc,
        (6, 2, 5),
        [[1, 4], [2, -100]],
        [[1, 17], [2, -100]],
        [17, 5, "[0, 1]", "1 of"],
        stock_waits=True,
    ),
    loss("_ctc_loss", ctc, (6, 2, 5), [1, 4, 2], [1, 4, -(10**8)], [-(10**8), 5], stock_waits=True),
    Guard("bernoulli", torch.bernoulli, [0.0, 1], [0, 1.0000001], [1.0000001, "[1]"]),
    Guard(
        "bernoulli_",
        lambda t: ones(t, 3, 2).bernoulli_(t),
        [0.0, 1],
        [NAN, 1],
        ["nan", "[0]"],
        launches=3,  # the check, the backup and its return
    ),
    Guard("binomial", lambda t: torch.binomial(t, ones(t, 2)), [3.0, 0], [3, NAN], ["nan", "[1]"]),
    Guard("lu_unpack", unpacked, [3, 2, 3], [3, 10**8, 3], [10**8, 3, "[1]"]),
    Guard("lu_unpack", unpacked, [3, 2, 3], [0, 1, 2], [0, "between 1 and", "[0]"]),
    Guard(
        "histc",
        lambda t: t.histc(100, 0, 1e37),
        [1e35 * 1.5, 2e37],
        [1, 1e37],
        ["1e+37", 100, "[1]"],
        launches=5,
    ),
    Guard("poisson", torch.poisson, [0.0, 0], [3, -0.25], [-0.25, "[1]"]),
    loss("segment_reduce", by_offsets, (6, 2), [1, 4, 6], [0, 4, 10**8], [10**8, 6, "[2]"]),
    loss("segment_reduce", by_offsets, (2, 6), [[0, 6], [1, 2]], [[0, 6], [4, 3]], [3, "[1, 1]"]),
    loss("segment_reduce", by_lengths, (6, 2), [4, 1], [4, 10**8], [10**8 + 4, 6]),
    loss("segment_reduce", by_lengths, (6, 2), [4, 2], [7, -1], [-1, "[1]"]),
    Guard("_jagged_to_padded_dense_forward", padded, [0, 2, 6], [0, 10**8, 6], [10**8, 6, "[1]"]),
    Guard(
        "_padded_dense_to_jagged_forward", unpadded, [0, 2, 6], [-(10**8), 2, 6], [-(10**8), "[0]"]
    ),
    Guard(
        "sparse_coo_tensor",
        coo,
        [[0, 1], [1, 4]],
        [[0, 1], [1, 6]],
        [6, 5, "dimension 1"],
        **SPARSE,
    ),
    Guard(
        "sparse_compressed_tensor",
        csr,
        [0, 1, 2, 4, 0],
        [0, 1, 2, 5, 0],
        [5, "dimension 1"],
        launches=2,
        **SPARSE,
    ),
    Guard(
        "sparse_compressed_tensor",
        csr,
        [0, 1, 2, 4, 0],
        [0, 1, 9, 4, 0],
        [9, 2, "[2]"],
        launches=2,
        **SPARSE,
    ),
    Guard("embedding_sparse_backward", embedding_gradient, [3, 0], [3, 10**9], [10**9, 4]),
    Guard("_gather_sparse_backward", gather_gradient, [3, 0], [-7, 0], [-7, 4]),
    Guard(
        "surefoot::check_index",
        lambda t: surefoot.check_index(t, 4),
        [3, 0],
        [3, 4],
        [4, "[1]"],
        is_ours=True,
    ),
    *bag_guards("byte"),
    *bag_guards("4bit"),
]

pytestmark = pytest.mark.filterwarnings("ignore:.*in beta")


def each(guards):
    return pytest.mark.parametrize("guard", list(guards), ids=lambda guard: guard.op)


def facts_of(guard):
    return guard.op, "test_preconditions.py", *guard.facts


def assert_as_on_the_cpu(actual, call, guard):
    torch.testing.assert_close(actual, call(torch.tensor(guard.good)), check_device=False)


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@each(GUARDS)
def test_assert_becomes_an_exception(guard, mode):
    stays = mode == "deferred" and not guard.waits
    if stays and guard.stock_waits:  # and so the fault may be seen at once
        stays = None
    good, bad = cuda(guard.good), cuda(guard.bad)
    with lagging(mode):
        has_returned = False
        with fault(*facts_of(guard)) as caught:
            guard.call(bad)
            has_returned = True
            surefoot.check()
        assert isinstance(caught.value, surefoot.Error)
        assert stays in (None, has_returned) and isinstance(caught.value.position, tuple)
        with served(guard.name) if guard.is_ours else served(stock=[guard.name]):
            actual = guard.call(good)
    assert_as_on_the_cpu(actual, guard.call, guard)


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@each(guard for guard in GUARDS if not guard.stock_waits)
def test_in_a_captured_graph_with_the_backward_pass(guard, mode):
    call, argument = guard.gradient or guard.call, cuda(guard.good)
    with lagging(mode):
        graph, results = capture(lambda: call(argument))
        for _ in range(2):
            argument.copy_(torch.tensor(guard.bad))
            with fault(*facts_of(guard), "CUDA graph"):
                graph.replay()
                assert mode == "deferred"
                surefoot.check()
            assert all(each.isfinite().all() for each in tree_leaves(results) if each is not None)
            argument.copy_(torch.tensor(guard.good))
            graph.replay()
            surefoot.check()
            assert_as_on_the_cpu(results, call, guard)


@each(guard for guard in GUARDS if not guard.stock_waits and not guard.waits)
def test_until_the_error_the_result_is_finite(guard):
    """Even if stock's kernel would leave some of it unwritten."""
    bad = cuda(guard.bad)
    guard.call(cuda(guard.good))
    used = [torch.full([128], NAN, device="cuda") for _ in range(200)]
    del used
    with lagging():
        results = guard.call(bad)
        with fault(*facts_of(guard)):
            surefoot.check()
    assert all(each.isfinite().all() for each in tree_leaves(results) if each is not None)


def test_the_backward_pass_of_ctc_loss_has_its_own_copy():
    """Stock's ctc_loss cannot be captured, and from Python a sync point would stop this pass."""
    log_probs, lengths = ramp(cuda(0), 6, 2, 5).log_softmax(-1), ([6, 6], [2, 1])
    losses, alphas = aten._ctc_loss(log_probs, cuda([1, 4, 2]), *lengths)
    with lagging(), fault("_ctc_loss_backward", 10**9):
        aten._ctc_loss_backward(losses, log_probs, cuda([1, 4, 10**9]), *lengths, losses, alphas, 0)
        surefoot.check()


@pytest.mark.skipif(not active(), reason="only the simulator counts")
@each(GUARDS)
def test_what_a_guard_adds(guard):
    good = cuda(guard.good)

    def counted():
        guard.call(good)
        with counting() as report:
            guard.call(good)
        return report

    stock = counted()
    if guard.op == "surefoot::check_index":  # which also checks while Surefoot is off
        stock.launches = stock.host_waits = 0
    with surefoot.guard("deferred"):
        ours = counted()
    assert ours.launches <= stock.launches + guard.launches
    assert ours.host_waits - stock.host_waits == guard.waits


WRITES = {
    "bernoulli": lambda bad, out: torch.bernoulli(bad, out=out),
    "bernoulli_": lambda bad, out: out.bernoulli_(bad),
    "poisson": lambda bad, out: aten.poisson.out(bad, out=out),
    "multinomial": lambda bad, out: torch.multinomial(bad, 2, out=out.view(torch.long)),
    "binary_cross_entropy": lambda bad, out: aten.binary_cross_entropy.out(
        bad, bad, None, 0, out=out
    ),
}


@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("op", WRITES)
def test_a_tensor_that_the_user_holds_is_written_only_by_a_good_call(op, is_captured):
    values, out = cuda([1.0, 0.5]).double(), cuda([7.0, 7.0]).double()
    expected = out.clone()
    with lagging():
        call = capture(lambda: WRITES[op](values, out))[0].replay if is_captured else None
        call = call or (lambda: WRITES[op](values, out))
        out.fill_(7)
        values[1] = -1
        with fault(op, -1):
            call()
            surefoot.check()
        assert out.tolist() == [7, 7]
        values[1] = 0.5
        torch.manual_seed(1)
        call()
    torch.manual_seed(1)
    WRITES[op](values, expected)
    assert out.tolist() == expected.tolist() != [7, 7]


def with_gaps(*shape, dtype=torch.float32):
    storage = torch.full([*shape[:-1], 2 * shape[-1]], 7, dtype=dtype).cuda()
    return storage[..., ::2], storage[..., 1::2]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_the_strides_that_stocks_kernels_ignore_are_heeded(mode):
    (samples, gaps), (losses, _) = with_gaps(3, 2, dtype=torch.int64), with_gaps(3)
    (is_target, _), (targets, _) = with_gaps(3, 4), with_gaps(4, dtype=torch.int64)
    x, labels = torch.randn(3, 4), torch.tensor([[1, 0, -1, 0], [2, -1, 0, 0], [3, 1, 2, -1]])
    log_probs, joined = torch.randn(6, 2, 5).log_softmax(-1), torch.tensor([1, 2, 3, 4])
    margin = torch.ops.aten.multilabel_margin_loss_forward
    with surefoot.guard(mode):
        torch.multinomial(torch.eye(3).cuda(), 2, True, out=samples)
        margin.output(x.cuda(), labels.cuda(), 0, output=losses, is_target=is_target)
        ctc = F.ctc_loss(log_probs.cuda(), targets.copy_(joined), [6, 6], [2, 2])
    assert samples.tolist() == [[0, 0], [1, 1], [2, 2]] and gaps.eq(7).all()
    expected = *margin(x, labels, 0), F.ctc_loss(log_probs, joined, [6, 6], [2, 2])
    torch.testing.assert_close((losses, is_target, ctc), expected, check_device=False)
