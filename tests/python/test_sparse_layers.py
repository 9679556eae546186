"""Batches of several point clouds, as MinkowskiEngine lays them out, and the layers over them."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import served

pytestmark = pytest.mark.usefixtures("enabled")


def assert_close(actual, expected):
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=1e-4, atol=1e-4)


BATCHES = pytest.mark.parametrize(
    ("points", "channels", "offset"),
    [((37, 101), 32, 1), ((5, 263, 19), 3, 3), ((131, 7, 65, 33), 17, 2)],
    ids=["two_clouds", "three_clouds", "four_clouds"],
)


def sparse_batch(points, channels, offset):
    """Shuffled int32 [cloud, x, y, z] rows; features in float64, and on CUDA at an odd address."""
    cloud = torch.arange(len(points)).repeat_interleave(torch.tensor(points))
    coordinates = torch.cat([cloud[:, None], torch.randint(6, (len(cloud), 3))], dim=1)
    coordinates = coordinates[torch.randperm(len(cloud))].int()
    values = torch.randn(len(cloud), channels) + 3 * coordinates[:, :1]
    storage = torch.empty(offset + values.numel(), device="cuda")
    features = storage[offset:].view_as(values).copy_(values)
    return coordinates, values.double().requires_grad_(), features.requires_grad_()


def assert_same_outputs_and_gradients(actual, inputs, expected, exact_inputs):
    assert_close(actual, expected)
    upstream = torch.randn_like(expected)
    gradients = torch.autograd.grad(actual, inputs, upstream.to(actual))
    references = torch.autograd.grad(expected, exact_inputs, upstream)
    for gradient, reference in zip(gradients, references, strict=True):
        assert_close(gradient, reference)


@BATCHES
def test_instance_norm_over_several_clouds(points, channels, offset):
    """Cloud ids are the first column of the coordinates; weight and bias have shape [1, C]."""
    coordinates, exact, features = sparse_batch(points, channels, offset)
    affine = [torch.randn(1, channels).double().requires_grad_() for _ in range(2)]
    weight, bias = (tensor.detach().float().cuda().requires_grad_() for tensor in affine)

    normed = torch.zeros_like(exact)
    for cloud in range(len(points)):
        rows = coordinates[:, 0] == cloud
        variance, mean = torch.var_mean(exact[rows], dim=0, correction=0)
        normed[rows] = (exact[rows] - mean) / (variance + 1e-8).sqrt()
    expected = normed * affine[0] + affine[1]

    clouds = coordinates.cuda()[:, 0]
    actual = surefoot.segment_instance_norm(features, clouds, len(points), weight, bias)
    assert_same_outputs_and_gradients(actual, [features, weight, bias], expected, [exact, *affine])


@BATCHES
def test_strided_then_global_pooling_over_several_clouds(points, channels, offset):
    """Voxels are pooled with stride 2, and what is left is averaged over each cloud."""
    coordinates, exact, features = sparse_batch(points, channels, offset)
    voxels, out_rows = (coordinates // torch.tensor([1, 2, 2, 2])).unique(
        dim=0, return_inverse=True
    )
    in_rows = torch.arange(len(coordinates))

    def mean_by(ids, x):
        members = F.one_hot(ids).T.double()
        return members @ x / members.sum(1, keepdim=True)

    expected = mean_by(voxels[:, 0], mean_by(out_rows, exact))

    pooled = surefoot.sparse_avg_pool(features, in_rows.cuda(), out_rows.cuda(), len(voxels))
    actual = surefoot.segment_mean(pooled, voxels.cuda()[:, 0], len(points))
    assert_same_outputs_and_gradients(actual, [features], expected, [exact])


def test_layers_load_a_minkowski_checkpoint_and_train_under_autocast():
    checkpoint = {"weight": torch.randn(1, 8), "bias": torch.randn(1, 8)}
    norm, pool = surefoot.nn.SegmentInstanceNorm(8).cuda(), surefoot.nn.SegmentAvgPool()
    norm.load_state_dict(checkpoint)
    features, clouds = torch.randn(90, 8).bfloat16().cuda(), (torch.arange(90) % 3).cuda()

    with served("surefoot::segment_instance_norm", "surefoot::segment_mean"):
        with torch.autocast("cuda", torch.bfloat16):
            pooled = pool(norm(features, clouds, 3), clouds, 3)
        pooled.float().sum().backward()

    # A normalized cloud's mean is the bias.
    torch.testing.assert_close(
        pooled.cpu().float(), checkpoint["bias"].expand(3, 8), rtol=0, atol=0.02
    )
    torch.testing.assert_close(norm.bias.grad.cpu(), torch.full((1, 8), 3.0), rtol=0.01, atol=0)


def test_new_norm_layer_only_normalizes():
    x, clouds = torch.randn(20, 5), torch.arange(20) % 2
    expected = surefoot.segment_instance_norm(x, clouds, 2)
    assert torch.equal(surefoot.nn.SegmentInstanceNorm(5)(x, clouds, 2), expected)


def test_layers_compile_into_one_graph():
    norm, pool = surefoot.nn.SegmentInstanceNorm(8).cuda(), surefoot.nn.SegmentAvgPool()

    def model(x, clouds):
        return pool(norm(x, clouds, 3).relu(), clouds, 3)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for points in 20, 31:
        x, clouds = torch.randn(points, 8).cuda(), (torch.arange(points) % 3).cuda()
        assert torch.equal(compiled(x, clouds), model(x, clouds))
