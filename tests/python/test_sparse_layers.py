"""The layers over batches of point clouds."""

import pytest
import torch

import surefoot
from support import served

pytestmark = pytest.mark.usefixtures("enabled")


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
