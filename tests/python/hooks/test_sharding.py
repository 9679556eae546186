"""An index outside a vocabulary that DTensor shards. Each rank takes it for another's."""

import pytest
import torch
import torch.nn.functional as F
from torch.distributed._tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import loss_parallel

import surefoot
import surefoot_simulator
from late_faults import assert_same_as_off, cuda, enabled, fault, lagging
from support import fake_ranks, needs_torch


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.ours_only), "cuda"])
def mesh(request, tmp_path):
    with fake_ranks(2, tmp_path, request.param) as mesh:
        yield mesh


@pytest.fixture
def gpus(tmp_path):
    with fake_ranks(2, tmp_path) as mesh:
        yield mesh


def sharded(mesh, dim, *shape):
    local = torch.arange(float(torch.Size(shape).numel())).view(shape).to(mesh.device_type)
    return DTensor.from_local(local, mesh, [Shard(dim)], run_check=False).requires_grad_()


def whole(mesh, values):
    local = torch.tensor(values).to(mesh.device_type)
    return DTensor.from_local(local, mesh, [Replicate()], run_check=False)


def raises(value, size, position, call):
    with pytest.raises(surefoot.BoundsError, match=r"test_sharding\.py") as caught:
        call()
    assert (caught.value.value, caught.value.size, caught.value.position) == (value, size, position)


@pytest.mark.parametrize("label", [12, -1])
def test_a_label_outside_a_sharded_vocabulary_is_an_error(label, mesh):
    """In stock it adds nothing to the loss, and yet has a gradient."""
    logits, labels = sharded(mesh, 1, 3, 5), torch.tensor([[1, 9, -100], [1, label, 9]])
    good, bad = labels.to(mesh.device_type)  # this rank's, the other's, and an ignored one

    def step():
        loss = F.cross_entropy(logits, good)
        return loss.to_local().item(), torch.autograd.grad(loss, logits)[0].to_local().tolist()

    with loss_parallel():
        assert_same_as_off(step)
        with enabled():
            raises(label, 10, (1,), lambda: F.cross_entropy(logits, bad))


@pytest.mark.parametrize("token", [10, -1])
def test_a_token_outside_a_table_that_is_sharded_by_rows(token, mesh):
    def look_up(tokens):
        return F.embedding(whole(mesh, tokens), sharded(mesh, 0, 5, 2)).full_tensor().tolist()

    assert_same_as_off(lambda: look_up([[1, 9, 4]]))
    with surefoot.guard():
        raises(token, 10, (0, 2), lambda: look_up([[1, 9, token]]))


def test_a_label_that_is_gathered_from_sharded_logits(mesh):
    with surefoot.guard():
        raises(10, 10, (1, 0), lambda: sharded(mesh, 1, 2, 5).gather(1, whole(mesh, [[9], [10]])))


@pytest.mark.parametrize("labels", [[1, 12, 4], [12, 12, -3]])
def test_until_it_is_raised_a_bad_label_is_an_ignored_one(labels, gpus):
    logits, bad = sharded(gpus, 1, 3, 5), cuda(labels)
    with loss_parallel():
        with fault(12, kind=surefoot.BoundsError), lagging():
            loss = F.cross_entropy(logits, bad)
        with enabled():
            (gradient,) = torch.autograd.grad(loss, logits)
        expected = F.cross_entropy(logits, bad.where((bad >= 0) & (bad < 10), -100))
        (expected_gradient,) = torch.autograd.grad(expected, logits)
    assert loss.to_local().item() == expected.to_local().nan_to_num().item()
    assert torch.equal(gradient.to_local(), expected_gradient.to_local())


@needs_torch(2, 10)
def test_a_compiled_lookup_is_checked(gpus):
    surefoot_simulator.autotune_by_estimate()
    look_up = torch.compile(lambda i, x: F.embedding(i, x).full_tensor(), fullgraph=True)
    table = sharded(gpus, 0, 5, 2)
    with enabled():
        assert look_up(whole(gpus, [1, 9]), table).tolist() == [[2, 3], [0, 0]]
        raises(10, 10, (1,), lambda: look_up(whole(gpus, [1, 10]), table))
