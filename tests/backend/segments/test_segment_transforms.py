"""The segment ops under torch.func and forward-mode AD, and on points of any shape."""

import io
from contextlib import nullcontext

import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import surefoot
from support import assert_mentions, served

pytestmark = [
    pytest.mark.filterwarnings("error:.*performance drop"),
    pytest.mark.filterwarnings("ignore:.*torch.jit"),
]
DEVICES = pytest.mark.parametrize(
    "device", ["cuda", pytest.param("cpu", marks=pytest.mark.ours_only)]
)
IDS = torch.tensor([3, 0, 0, 3, 1, 0, 3, 1, 1])

# Each takes the op, `x` and the ids. The norm's weight and bias depend on `x` too.
FORMS = {
    "segment_mean": lambda op, x, ids: op(x, ids, 4),
    "segment_sum": lambda op, x, ids: op(x, ids, 4),
    "segment_max": lambda op, x, ids: op(x, ids, 4),
    "sparse_avg_pool": lambda op, x, ids: op(x, ids.flip(0) * 2, ids, 4),
    "segment_instance_norm": lambda op, x, ids: op(x, ids, 4, x[0], x[1:2], 1e-2),
}
OPS = pytest.mark.parametrize("name", FORMS)


def cubed(f):
    return lambda x, ids: f(x, ids).pow(3).sum()


def pushed(f):
    return lambda x, ids: func.jvp(lambda y: f(y, ids), (x,), (x.cos(),))[1]


def compiled(f):
    torch.compiler.reset()
    return torch.compile(f, backend="aot_eager", fullgraph=True)


def dual(f, x, ids):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()), ids)).tangent


def batch_of(tensor):
    return torch.stack([tensor, tensor.flip(0), tensor.roll(1, 0)], -1)


FIRST_ORDER = {
    "jvp": lambda f, x, ids: pushed(f)(x, ids),
    "dual": dual,
    "compiled_jvp": lambda f, x, ids: compiled(pushed(f))(x, ids),
    "grad": lambda f, x, ids: func.grad(cubed(f))(x, ids),
    "jacrev": lambda f, x, ids: func.jacrev(f)(x, ids),
    "jacfwd": lambda f, x, ids: func.jacfwd(f)(x, ids),
    "functionalize": lambda f, x, ids: func.functionalize(f)(x, ids),
    "vmap_x": lambda f, x, ids: func.vmap(f, (-1, None))(batch_of(x), ids),
    "vmap_ids": lambda f, x, ids: func.vmap(f, (None, -1))(x, batch_of(ids)),
    "per_sample": lambda f, x, ids: func.vmap(func.grad(cubed(f)), -1)(batch_of(x), batch_of(ids)),
    "grad_of_vmap": lambda f, x, ids: func.grad(cubed(func.vmap(f, (-1, None))))(batch_of(x), ids),
}
SECOND_ORDER = {
    "hessian": lambda f, x, ids: func.hessian(cubed(f))(x, ids),
    "jvp_of_jvp": lambda f, x, ids: pushed(pushed(cubed(f)))(x, ids),
    "grad_of_jvp": lambda f, x, ids: func.grad(pushed(cubed(f)))(x, ids),
    "grad_of_grad": lambda f, x, ids: func.grad(cubed(func.grad(cubed(f))))(x, ids),
}
TRANSFORMS = FIRST_ORDER | SECOND_ORDER


def one_hot_mean(x, ids, segments):
    members = (ids == torch.arange(segments)[:, None]).to(x.dtype)
    return members @ x / members.sum(1, keepdim=True).clamp(min=1)


def one_hot_max(x, ids, segments):
    members = (ids == torch.arange(segments)[:, None])[..., None]
    return x.where(members, -torch.inf).max(1).values.where(members.any(1), 0)


def one_hot_norm(x, ids, segments, weight, bias, eps):
    centred = x - one_hot_mean(x, ids, segments)[ids]
    return centred * (one_hot_mean(centred**2, ids, segments)[ids] + eps).rsqrt() * weight + bias


EXACT = {
    "segment_mean": one_hot_mean,
    "segment_sum": lambda x, ids, segments: (ids == torch.arange(segments)[:, None]).to(x) @ x,
    "segment_max": one_hot_max,
    "sparse_avg_pool": lambda x, rows, ids, segments: one_hot_mean(x[rows], ids, segments),
    "segment_instance_norm": one_hot_norm,
}


@OPS
@DEVICES
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(transform, name, device):
    run, call, x = TRANSFORMS[transform], FORMS[name], torch.randn(9, 2).double()

    def ours():
        return run(lambda *args: call(getattr(surefoot, name), *args), x.to(device), IDS.to(device))

    if name == "segment_instance_norm" and transform in SECOND_ORDER:
        with pytest.raises(NotImplementedError, match="only once"):
            ours()
        return
    with served(f"surefoot::{name}") if device == "cuda" else nullcontext():
        actual = ours()
    torch.testing.assert_close(actual.cpu(), run(lambda *args: call(EXACT[name], *args), x, IDS))


@pytest.mark.parametrize("moving", range(3))
def test_each_input_of_the_norm_may_have_the_only_tangent(moving):
    inputs = [torch.randn(9, 2).double(), *torch.randn(2, 2).double()]

    def tangent(op):
        def f(value):
            x, weight, bias = (value if i == moving else each for i, each in enumerate(inputs))
            return op(x, IDS, 4, weight, bias, 1e-2)

        return func.jvp(f, (inputs[moving],), (inputs[moving].cos(),))[1]

    torch.testing.assert_close(tangent(surefoot.segment_instance_norm), tangent(one_hot_norm))


def test_each_item_of_a_batch_meets_its_own_bound():
    ids = torch.tensor([[0, 2], [0, 1]]).cuda()
    with pytest.raises(surefoot.BoundsError, match="segment id 2"):
        func.vmap(surefoot.segment_mean, (None, 0, None))(torch.ones(2, 3).cuda(), ids, 2)


@OPS
@DEVICES
@pytest.mark.parametrize("point", [(), (2, 3), (2, 1, 2), (2, 0)], ids=str)
def test_points_of_any_shape(point, name, device):
    exact = torch.randn(9, *point).double().requires_grad_()
    x = exact.detach().to(device).requires_grad_()
    with served(f"surefoot::{name}") if device == "cuda" else nullcontext():
        actual = FORMS[name](getattr(surefoot, name), x, IDS.to(device))
    expected = FORMS[name](EXACT[name], exact[..., None].flatten(1), IDS)
    assert actual.shape == (len(expected), *point)
    for result in actual, expected:
        result.pow(3).sum().backward()
    torch.testing.assert_close(
        (actual.view_as(expected), x.grad), (expected, exact.grad), check_device=False
    )


def test_a_layer_of_the_last_dimension_serves_every_head():
    layer, x = surefoot.nn.SegmentInstanceNorm(3), torch.randn(9, 2, 3)
    torch.nn.init.normal_(layer.weight)
    by_head = torch.stack([layer(head, IDS, 4) for head in x.unbind(1)], 1)
    torch.testing.assert_close(layer(x, IDS, 4), by_head)
    with pytest.raises(ValueError) as caught:
        surefoot.segment_instance_norm(x, IDS, 4, torch.ones(3, 2))
    assert_mentions(caught.value, "weight", "[3, 2]")


@pytest.mark.parametrize(
    "layer",
    [
        surefoot.nn.SegmentInstanceNorm(2),
        surefoot.nn.SegmentAvgPool(),
        surefoot.nn.SegmentSumPool(),
        surefoot.nn.SegmentMaxPool(),
    ],
)
def test_a_layer_can_be_scripted_saved_and_trained(layer):
    file, x = io.BytesIO(), torch.randn(9, 2).cuda().requires_grad_()
    torch.jit.save(torch.jit.script(layer.cuda()), file)
    file.seek(0)
    results = [each(x, IDS.cuda(), 4) for each in (torch.jit.load(file), layer)]
    gradients = [torch.autograd.grad(result.pow(3).sum(), x) for result in results]
    torch.testing.assert_close((results[0], gradients[0]), (results[1], gradients[1]))
