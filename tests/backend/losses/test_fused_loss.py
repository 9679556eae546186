"""What a fused cross_entropy must gain and must keep.

A program takes `put`, which places a tensor. It runs on the CPU in float64 without Surefoot, and on
CUDA with it.
"""

import math

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo import compiled_autograd
from torch.autograd import forward_ad, grad
from torch.autograd.graph import saved_tensors_hooks
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import surefoot
from late_faults import capture, enabled, fault
from support import needs_torch, served
from surefoot_simulator import lazy

ROWS, CLASSES = 12, 4099


def exact(tensor):
    return tensor.double() if tensor.is_floating_point() else tensor


def results(program, put):
    torch.manual_seed(0)
    return [tensor.detach().cpu() for tensor in tree_leaves(program(put))]


FUSED = "aten::cross_entropy_loss", "surefoot::cross_entropy_backward"
DECOMPOSED = ("aten::nll_loss_forward|aten::gather",)  # vmap takes the second


def assert_right(program, kernels=FUSED):
    """Infinities and NaNs must be in the same places. Small entries count too."""
    wanted = results(program, exact)
    with enabled("deferred"), served(*kernels):
        got = results(program, torch.Tensor.cuda)
    for ours, theirs in zip(got, wanted, strict=True):
        largest = theirs.nan_to_num(0, 0, 0).abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(
            exact(ours), theirs, rtol=2e-4, atol=2e-6 * largest, equal_nan=True
        )


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.append(op)
        return op(*args, **(kwargs or {}))


def ops_seen(call):
    with Recorder() as recorder:
        call()
    return recorder.ops


# Values

LAYOUTS = {
    "rows": lambda put: put(torch.randn(ROWS, CLASSES)),
    "narrowed": lambda put: put(torch.randn(ROWS, CLASSES + 5))[:, 1:-4],  # a padded vocabulary
    "transposed": lambda put: put(torch.randn(2, 6, CLASSES)).transpose(1, 2),
    "pixels": lambda put: put(torch.randn(2, 19, 17, 23)),
    "channels_last": lambda put: put(torch.randn(2, 17, 23, 19)).permute(0, 3, 1, 2),
}


def batch(put, layout="rows"):
    """Logits that need a gradient, and labels of which the second in every four is ignored."""
    logits = LAYOUTS[layout](put)
    labels = torch.randint(logits.shape[1], logits[:, 0].shape)
    labels.view(-1)[1::4] = -100
    return logits.requires_grad_(), put(labels)


def loss_and_gradient(put, logits, labels, **options):
    loss = F.cross_entropy(logits, labels, **options)
    return loss, grad(loss, logits, put(torch.rand(loss.shape) + 0.5).to(loss.dtype))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_and_smoothing_give_the_right_loss_and_gradient(layout, reduction):
    def program(put):
        logits, labels = batch(put, layout)
        return [
            loss_and_gradient(
                put, logits, labels, weight=weight, label_smoothing=smoothing, reduction=reduction
            )
            for weight in (None, put(torch.rand(logits.shape[1]) + 0.1))
            for smoothing in (0.0, 0.2)
        ]

    assert_right(program)


def test_an_ignored_class_an_unbatched_row_and_an_empty_batch_are_right():
    def program(put):
        logits, labels = batch(put)
        return [
            loss_and_gradient(
                put, logits, labels.clamp(min=0), ignore_index=0, label_smoothing=0.1
            ),
            loss_and_gradient(put, logits[0], labels[0]),
            loss_and_gradient(put, logits[:0], labels[:0]),
        ]

    assert_right(program)


@pytest.mark.parametrize("layout", ["rows", "pixels"])
def test_with_every_label_ignored_the_mean_is_nan_and_the_gradient_zero(layout):
    logits, labels = batch(torch.Tensor.cuda, layout)
    with enabled(), served(*FUSED):
        mean, total = (
            F.cross_entropy(logits, torch.full_like(labels, -100), reduction=how)
            for how in ("mean", "sum")
        )
        assert mean.isnan() and total == 0
        assert grad(mean, logits)[0].eq(0).all() and grad(total, logits)[0].eq(0).all()


@pytest.mark.parametrize("layout", ["rows", "transposed", "pixels"])
def test_classes_masked_with_minus_infinity_leave_the_others_right(layout):
    """A running maximum meets -inf minus -inf here, and a smoothing of zero meets 0 times -inf."""

    def program(put):
        logits, labels = batch(put, layout)
        last = logits.shape[1] - 1
        logits.detach()[:, : last - 3] = -math.inf
        allowed, masked = torch.full_like(labels, last), torch.zeros_like(labels)
        return loss_and_gradient(put, logits, allowed), loss_and_gradient(
            put, logits, masked, reduction="none"
        )

    assert_right(program)


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_an_overflow_spoils_its_own_row_and_no_other(value):
    """GradScaler must see it in a labelled row."""
    logits, labels = batch(torch.Tensor.cuda)
    logits.detach()[:2, 7] = value
    with enabled(), served(*FUSED):
        losses, (gradient,) = loss_and_gradient(torch.Tensor.cuda, logits, labels, reduction="none")
        assert F.cross_entropy(logits[1:], labels[1:]).isfinite()
    assert not losses[0].isfinite() and not gradient[0].isfinite().all()
    assert losses[1] == 0 and losses[2:].isfinite().all() and gradient[2:].isfinite().all()


@pytest.mark.parametrize("layout", ["rows", "transposed", "pixels"])
def test_a_huge_common_offset_costs_no_accuracy(layout):
    """The maximum plus the log of the sum, kept as one float, is off by up to 0.03 here."""

    def program(put):
        logits, labels = batch(
            lambda tensor: put(tensor + 1e6 if tensor.is_floating_point() else tensor), layout
        )
        return [
            loss_and_gradient(put, logits, labels, reduction="none", label_smoothing=share)
            for share in (0.0, 0.1)
        ]

    assert_right(program)


def test_class_probabilities_as_targets_get_a_gradient_too():
    def program(put):
        logits, targets = (
            batch(put)[0],
            put(torch.rand(ROWS, CLASSES) / 1000).requires_grad_(),
        )  # rows do not sum to 1
        loss = F.cross_entropy(logits, targets, label_smoothing=0.1)
        return loss, grad(loss, (logits, targets))

    assert_right(program, kernels=())


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_give_stocks_types_and_are_no_less_accurate(dtype, autocast):
    def program(put):
        logits, labels = batch(
            lambda tensor: put(tensor.to(dtype) if tensor.is_floating_point() else tensor)
        )
        with torch.autocast("cuda", dtype, enabled=autocast):
            losses = [F.cross_entropy(logits, labels, reduction=how) for how in ("none", "mean")]
        return losses, grad(losses[1] * 1024, logits)

    wanted, stock = results(program, exact), results(program, torch.Tensor.cuda)
    with enabled(), served(*FUSED):
        got = results(program, torch.Tensor.cuda)
    for ours, theirs, right in zip(got, stock, wanted, strict=True):
        assert ours.dtype == theirs.dtype
        assert (ours - right).norm() <= (theirs - right).norm() + torch.finfo(
            dtype
        ).eps / 2 * right.norm()


def test_under_autocast_a_loss_scale_beyond_float16_gives_a_finite_gradient():
    """GradScaler starts at 65536, which fits only once it is divided by the number of labels."""
    logits, labels = (
        torch.randn(ROWS, CLASSES).half().cuda().requires_grad_(),
        torch.arange(ROWS).cuda(),
    )
    with enabled(), served(*FUSED):
        with torch.autocast("cuda", torch.float16):
            loss = F.cross_entropy(logits, labels)
        assert grad(loss * 65536, logits)[0].isfinite().all()


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("layout", ["rows", "transposed"])
def test_a_bad_label_is_still_an_error_and_reaches_no_gradient(layout, mode):
    logits, labels = batch(torch.Tensor.cuda, layout)
    labels.view(-1)[8] = 5000
    with lazy(), enabled(mode), fault(5000, CLASSES) as caught:
        F.cross_entropy(logits, labels).backward()
    assert caught.value.position == ((8,) if layout == "rows" else (1, 2)) and logits.grad is None


# Autograd


@pytest.mark.parametrize(
    "change", [lambda x: x.div_(0.7), lambda x: x.data.zero_()], ids=["tracked", "untracked"]
)
def test_logits_may_change_in_place_between_the_loss_and_its_backward_pass(change):
    """Stock saves the log-probabilities, and never the logits."""

    def program(put):
        leaf, labels = batch(put)
        logits = leaf * 2
        loss = F.cross_entropy(logits, labels)
        change(logits)
        return grad(loss, leaf)

    assert_right(program)


def test_the_loss_may_change_in_place():
    def program(put):
        logits, labels = batch(put)
        mean, each = (
            F.cross_entropy(logits, labels),
            F.cross_entropy(logits, labels, reduction="none"),
        )
        mean /= 4
        each[:3] = 0
        return grad(mean + each.sum(), logits)

    assert_right(program)


def test_labels_changed_in_place_before_the_backward_pass_are_refused():
    logits, labels = batch(torch.Tensor.cuda)
    with enabled(), served(FUSED[0]):
        loss = F.cross_entropy(logits, labels)
        labels.fill_(3)
        with fault("version"):
            loss.backward()


def test_the_logits_keep_their_values_their_version_and_their_address():
    leaf, labels = batch(torch.Tensor.cuda)
    with enabled(), served(*FUSED):
        logits = leaf * 1  # no leaf, and so a tempting place for the gradient
        address, loss = logits.data_ptr(), F.cross_entropy(logits, labels)
        assert logits.equal(leaf) and logits.data_ptr() == address
        loss.backward()
        assert logits.equal(leaf) and logits.data_ptr() == address and logits._version == 0


def test_a_retained_graph_gives_a_second_gradient_and_leaves_the_first_alone():
    def program(put):
        logits, labels = batch(put)
        loss = F.cross_entropy(logits, labels)
        first, scaled = (
            grad(loss, logits, retain_graph=True),
            grad(3 * loss, logits, retain_graph=True),
        )
        grad(loss, logits, retain_graph=True)[0].zero_()
        last = grad(loss, logits)
        with pytest.raises(RuntimeError):
            grad(loss, logits)
        return first, scaled, last

    assert_right(program)


@pytest.mark.parametrize("layout", ["rows", "pixels"])
def test_the_gradient_has_a_gradient(layout):
    def program(put):
        (logits, labels), scale = batch(put, layout), put(torch.tensor(1.5)).requires_grad_()
        (gradient,) = grad(F.cross_entropy(logits, labels), logits, scale, create_graph=True)
        return gradient, grad(gradient.square().sum(), (logits, scale))

    assert_right(program, FUSED[:1])


def pushed_forward(function, x, *args):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(
            function(forward_ad.make_dual(x, x.detach().cos()), *args)
        ).tangent


TRANSFORMS = {
    "forward_mode": lambda x, y: [
        pushed_forward(F.cross_entropy, primal, y) for primal in (x, x.detach())
    ],
    "grad": lambda x, y: torch.func.grad(F.cross_entropy)(x, y),
    "vmap": lambda x, y: torch.vmap(F.cross_entropy)(x.view(3, 4, -1), y.view(3, 4)),
    "vmap_of_grad": lambda x, y: torch.vmap(torch.func.grad(F.cross_entropy))(
        x.view(3, 4, -1), y.view(3, 4)
    ),
    "jvp_of_grad": lambda x, y: torch.func.jvp(
        lambda x: torch.func.grad(F.cross_entropy)(x, y), (x,), (x.cos(),)
    ),
    "batched_grads": lambda x, y: grad(
        F.cross_entropy(x, y), x, x.new_tensor([1, -2]), is_grads_batched=True
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_loss_works_under_a_transform(name):
    assert_right(
        lambda put: TRANSFORMS[name](*batch(put)),
        FUSED[:1] if name == "batched_grads" else DECOMPOSED,
    )


def test_hooks_can_offload_all_that_the_loss_saves():
    def program(put):
        logits, labels = batch(put)
        before = torch.cuda.memory_allocated()
        with torch.autograd.graph.save_on_cpu():
            loss = F.cross_entropy(logits, labels)
        assert torch.cuda.memory_allocated() - before < logits.nbytes / 4
        return loss, grad(loss, logits)

    assert_right(program, DECOMPOSED)


def test_what_a_hook_keeps_is_not_overwritten():
    (logits, labels), kept = batch(torch.Tensor.cuda), []

    def pack(tensor):
        kept.append((tensor.detach(), tensor.detach().clone()))
        return tensor.detach()

    with enabled(), saved_tensors_hooks(pack, lambda tensor: tensor):
        (3 * F.cross_entropy(logits, labels)).backward()
    assert kept
    torch.testing.assert_close(*zip(*kept, strict=True), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("guarded", ["both", "forward", "backward"])
def test_a_checkpointed_loss_is_right_whichever_pass_is_guarded(guarded, reentrant):
    """A checkpoint refuses a recomputation that saves other tensors than the first run did."""
    logits, labels = batch(torch.Tensor.cuda)
    (wanted,) = grad(F.cross_entropy(logits, labels), logits)
    forward, backward = (
        lambda: checkpoint(F.cross_entropy, logits, labels, use_reentrant=reentrant),
        torch.Tensor.backward,
    )
    loss = (forward if guarded == "backward" else surefoot.guard()(forward))()
    (backward if guarded == "forward" else surefoot.guard()(backward))(loss)
    torch.testing.assert_close(logits.grad, wanted, rtol=2e-4, atol=1e-7)


def test_a_dispatch_mode_sees_the_usual_ops_of_the_loss():
    logits, labels = batch(torch.Tensor.cuda)
    stock = ops_seen(lambda: grad(F.cross_entropy(logits, labels), logits))
    with enabled(), served(*DECOMPOSED):
        assert ops_seen(lambda: grad(F.cross_entropy(logits, labels), logits)) == stock


def test_tensor_subclasses_keep_their_type_and_get_their_gradient():
    class Tagged(torch.Tensor):
        pass

    def program(put):
        logits, labels = batch(put)
        pair = TwoTensor(logits.detach(), 2 * logits.detach()).requires_grad_()
        tagged, both = (
            F.cross_entropy(logits.as_subclass(Tagged), labels),
            F.cross_entropy(pair, labels),
        )
        assert type(tagged) is Tagged and type(both) is TwoTensor
        (gradients,) = grad(both, pair)
        return tagged.as_subclass(torch.Tensor), both.a, both.b, gradients.a, gradients.b

    assert_right(program, DECOMPOSED)


def test_a_captured_loss_and_gradient_follow_new_inputs():
    logits, labels = batch(torch.Tensor.cuda)
    with enabled("deferred"):
        graph, (gradient,) = capture(lambda: grad(F.cross_entropy(logits, labels), logits))
        logits.detach().mul_(2), labels.fill_(5)  # and more labels count than at the capture
        graph.replay()
    torch.testing.assert_close(
        gradient, grad(F.cross_entropy(logits, labels), logits)[0], rtol=2e-4, atol=1e-7
    )


def test_the_loss_needs_at_most_three_quarters_of_stocks_memory():
    """Beyond the logits, stock holds three tensors of their size."""
    logits, labels = (
        torch.randn(64, 50257).cuda().requires_grad_(),
        torch.randint(50257, (64,)).cuda(),
    )
    kept = []  # or the first gradient may be freed during the second run, and flatter it

    def peak():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        kept.append(grad(F.cross_entropy(logits, labels), logits))
        return (torch.cuda.memory_stats()["requested_bytes.all.peak"] - before) / logits.nbytes

    stock = peak()
    with enabled("deferred"):
        assert peak() <= 0.75 * stock


@pytest.mark.parametrize("name", ["cross_entropy", "loss", "losses", "nll_loss"])
def test_a_name_in_surefoot_stock_gives_stocks_decomposition(name, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STOCK", name)
    logits, labels = batch(torch.Tensor.cuda)
    with surefoot.guard():
        assert "NllLoss" in F.cross_entropy(logits, labels).grad_fn.name()


@needs_torch(2, 6)
def test_compiled_autograd_follows_the_fused_node():
    def program(put):
        logits, labels = batch(put)
        loss = F.cross_entropy(logits, labels, label_smoothing=0.1)
        with compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()
        return logits.grad

    assert_right(program, FUSED[:1])
