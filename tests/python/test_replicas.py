import torch
from torch import nn

import surefoot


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
