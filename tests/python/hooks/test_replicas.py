import pytest
import torch
from torch import nn

import surefoot
from late_faults import assert_same_as_off


def tied_model():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model.cuda()


def test_a_replica_lists_its_own_copies_and_tied_weights_once(enabled):
    model, last = tied_model(), torch.cuda.device_count() - 1
    replica = nn.parallel.replicate(model, [0, last])[1]

    named = dict(replica.named_parameters())

    assert list(named) == list(dict(model.named_parameters())) == ["0.weight", "1.bias"]
    assert named["0.weight"] is replica[0].weight and named["0.weight"].device.index == last
    assert len(list(replica.named_parameters(remove_duplicate=False))) == 3
    assert list(replica.parameters(recurse=False)) == []
    sum(parameter.sum() for parameter in replica.parameters()).backward()
    assert all(parameter.grad.eq(1).all() for parameter in model.parameters())


def test_only_enable_patches_and_disable_undoes_it():
    stock = nn.Module.named_parameters
    with surefoot.guard():
        assert nn.Module.named_parameters is stock
    surefoot.enable()
    assert nn.Module.named_parameters is not stock
    surefoot.disable()
    assert nn.Module.named_parameters is stock


def in_parallel(model):
    devices = [0, torch.cuda.device_count() - 1]
    return nn.DataParallel(model.cuda(), devices)(torch.ones(4, 2).cuda())


def layer_of(value):
    layer = nn.Linear(2, 2, bias=False)
    nn.init.constant_(layer.weight, value)
    return layer


class FreezesItsBackbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = layer_of(1), layer_of(2)

    def forward(self, x):
        for parameter in self.backbone.parameters():
            parameter.requires_grad = False
        return self.head(self.backbone(x))


def test_a_replica_may_freeze_its_parameters_in_forward():
    def step():
        model = FreezesItsBackbone()
        (out := in_parallel(model)).sum().backward()
        return out.tolist(), model.head.weight.grad.tolist()

    assert_same_as_off(step)


def clamp(parameter):
    with torch.no_grad():
        parameter.clamp_(-5, 5)


@pytest.mark.parametrize(
    "use",
    [
        lambda layer: layer.requires_grad_(False),
        lambda layer: [each.requires_grad_(mode=False) for each in layer.parameters()],
        lambda layer: [setattr(each, "requires_grad", True) for each in layer.parameters()],
        lambda layer: [clamp(each) for each in layer.parameters()],
        lambda layer: layer.zero_grad(),
    ],
    ids=["the layer", "by method", "unfreeze", "clamp", "zero_grad"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_things_that_a_forward_pass_does_to_its_parameters(use):
    class Model(FreezesItsBackbone):
        def forward(self, x):
            use(self.backbone)
            return self.head(self.backbone(x))

    def step():
        (out := in_parallel(model := Model())).sum().backward()
        return type(out), out.tolist(), [each.grad.tolist() for each in model.parameters()]

    assert_same_as_off(step)
