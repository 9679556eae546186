"""Until its error is raised, a bad index acts as entry 0, and a bad label as an ignored one."""

import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import surefoot
from late_faults import capture, cuda, enabled, fault
from support import needs_torch, served
from surefoot_simulator import autotune_by_estimate, counting, lazy

# One family of errors


def error_of(mode, call):
    with pytest.raises(RuntimeError) as caught, surefoot.guard(mode):
        call()
    return caught.value


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_bad_index_is_a_bounds_error_in_either_mode(mode):
    error = error_of(mode, lambda: torch.ones(4).cuda()[cuda([1, 9])])
    for seen in error, pickle.loads(pickle.dumps(error)):
        assert isinstance(seen, surefoot.BoundsError) and isinstance(seen, surefoot.Error)
        assert isinstance(seen, IndexError) == (mode == "strict")
        assert (seen.value, seen.size, seen.position) == (9, 4, (1,))


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_bad_value_is_an_error_of_ours_but_no_bounds_error(mode):
    error = error_of(mode, lambda: cuda([0.5, -2.0]).multinomial(1))
    assert isinstance(error, surefoot.Error) and not isinstance(error, surefoot.BoundsError)
    assert (error.value, error.position) == (-2, (1,))


def test_running_out_of_memory_is_no_error_of_ours():
    assert issubclass(surefoot.Error, RuntimeError)
    assert not isinstance(
        error_of(
            "strict", lambda: torch.ones(1).cuda().expand(1 << 30, 1 << 20)[:, cuda([0] * 99)]
        ),
        surefoot.Error,
    )


# The stand-in

READS = {
    "index": lambda x, i: x[i],
    "index_of_columns": lambda x, i: x.t()[:, i],
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i[None], x),
    "gather": lambda x, i: x.gather(0, i[:, None].expand(-1, 3)),
    "take_along_dim": lambda x, i: x.take_along_dim(i[:, None], 0),
    "integers": lambda x, i: (x * 100).long().index_select(0, i),
}


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=needs_torch(2, 10))])
@pytest.mark.parametrize("name", READS)
def test_a_bad_read_gives_entry_0(name, compiled):
    x, bad = torch.rand(5, 3).cuda() + 1, cuda([2, 77, 4])
    autotune_by_estimate()
    read = torch.compile(READS[name]) if compiled else READS[name]
    with enabled("deferred"):
        read(x, cuda([1, 1, 1]))
        with lazy(), fault(77):
            result = read(x, bad)
            surefoot.check()
    torch.testing.assert_close(result, READS[name](x, cuda([2, 0, 4])))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_bad_label_counts_as_an_ignored_one(reduction):
    logits, bad = torch.randn(3, 5).cuda(), cuda([2, 5, 4])
    with enabled("deferred"), lazy(), fault(5):
        loss = F.cross_entropy(logits, bad, reduction=reduction)
        surefoot.check()
    torch.testing.assert_close(
        loss, F.cross_entropy(logits, cuda([2, -100, 4]), reduction=reduction)
    )


def test_a_batch_of_only_bad_labels_has_a_finite_loss():
    logits, bad = torch.randn(2, 5).cuda(), cuda([5, 5])
    with enabled("deferred"), lazy(), fault(5):
        loss = F.cross_entropy(logits, bad)
        surefoot.check()
    assert loss.isfinite().item()


def test_state_that_a_forward_pass_writes_stays_finite():
    table, average, bad = torch.rand(4, 3).cuda(), torch.zeros(3).cuda(), cuda([1, 9])
    with enabled("deferred"), lazy(), fault(9):
        average.lerp_(table[bad].mean(0), 0.1)
        surefoot.check()
    assert average.isfinite().all()


# CUDA graphs, in the default mode


def captured_training():
    torch.manual_seed(0)
    model, ids, labels = (
        nn.Sequential(nn.Embedding(10, 4), nn.LayerNorm(4)).cuda(),
        cuda([1, 2]),
        cuda([0, 3]),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.1, capturable=True)

    def step():
        optimizer.zero_grad(set_to_none=False)
        F.cross_entropy(model(ids), labels).backward()
        optimizer.step()

    return model, ids, labels, optimizer, capture(step)[0]


def test_strict_mode_raises_as_the_replay_returns():
    with enabled():
        _, ids, _, _, graph = captured_training()
        ids[1] = 10
        with lazy(), fault(10, kind=surefoot.BoundsError):
            graph.replay()


@pytest.mark.parametrize("wrong", ["token", "label"])
def test_a_captured_step_leaves_weights_and_moments_fit_to_go_on(wrong):
    with enabled():
        model, ids, labels, optimizer, graph = captured_training()
        spoiled = ids if wrong == "token" else labels
        spoiled[1] = 10
        with fault(10):
            graph.replay()
            surefoot.check()
        spoiled[1] = 2
        graph.replay()
        state = [tensor for p in model.parameters() for tensor in (p, *optimizer.state[p].values())]
    assert all(tensor.isfinite().all() for tensor in state)


def test_a_captured_decoding_step_leaves_its_cache_finite():
    table, cache, token, position = (
        torch.rand(10, 4).cuda(),
        torch.zeros(8, 4).cuda(),
        cuda([1]),
        cuda([0]),
    )
    with enabled():
        graph, _ = capture(lambda: cache.index_copy_(0, position, table[token]))
        token[0], position[0] = 10, 3
        with fault(10):
            graph.replay()
            surefoot.check()
    assert cache.isfinite().all()


def test_a_checkpoint_saved_to_an_open_file_after_a_bad_replay_is_finite(tmp_path):
    with enabled():
        model, ids, _, _, graph = captured_training()
        ids[1] = 10
        with contextlib.suppress(RuntimeError):
            graph.replay()
        with contextlib.suppress(RuntimeError), open(tmp_path / "last.pt", "wb") as file:
            torch.save(model.state_dict(), file)
    assert all(tensor.isfinite().all() for tensor in torch.load(tmp_path / "last.pt").values())


# Waits


def waits_of(mode, step):
    with enabled(mode):
        step()
        with lazy(), counting() as report:
            step()
    return report.host_waits


def test_deferred_mode_samples_and_scores_without_a_wait():
    p = torch.rand(4, 6).cuda()
    assert waits_of("deferred", lambda: (p.multinomial(1), F.binary_cross_entropy(p, p))) == 0


def test_a_norm_adds_no_wait():
    model, ids = nn.Sequential(nn.Embedding(4, 3), nn.BatchNorm1d(3)).cuda(), cuda([0, 3, 2])
    assert waits_of("deferred", lambda: model(ids)) == 0


def test_a_strict_backward_pass_waits_once():
    x, rows = torch.rand(6, 3).cuda().requires_grad_(), cuda([0, 5, 2, 2, 1, 4])
    y = x
    for _ in range(8):
        y = y.index_select(0, rows)
    assert waits_of("strict", lambda: y.sum().backward(retain_graph=True)) <= 1


def test_a_strict_backward_pass_still_raises_before_it_returns():
    x, rows = torch.rand(6, 3).cuda().requires_grad_(), cuda([0, 5])
    with enabled():
        loss = x.index_select(0, rows).sum()
        rows.data[1] = 60
        with lazy(), fault(60, kind=surefoot.BoundsError):
            loss.backward()


def test_a_strict_backward_pass_raises_for_a_graph_that_a_living_thread_built():
    x, rows = torch.rand(6, 3).cuda().requires_grad_(), cuda([0, 5])
    with enabled(), ThreadPoolExecutor(1) as pool:
        loss = pool.submit(lambda: x.index_select(0, rows).sum()).result()
        rows.data[1] = 60
        with lazy(), fault(60, "IndexSelectBackward0", kind=IndexError) as caught:
            loss.backward()
    assert "deferred" not in str(caught.value)


def test_a_captured_step_with_a_bad_batch_is_the_step_with_its_stand_ins():
    def weights_after(token, label):
        model, ids, labels, _, graph = captured_training()
        ids[1], labels[0] = token, label
        with contextlib.suppress(surefoot.BoundsError):
            graph.replay()
        return list(model.parameters())

    with enabled():
        torch.testing.assert_close(weights_after(10, 4), weights_after(0, -100))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("offsets", [[0, 99, 3], [2, 1, 4], [0, 4, 2], [-1, -1, -1]])
def test_bags_with_bad_offsets_have_finite_gradients_in_a_graph(offsets, mode):
    table, ids, starts = (
        torch.rand(5, 3).cuda().requires_grad_(),
        cuda([1, 2, 3, 4]),
        cuda([0, 1, 2]),
    )

    def step():
        bags = F.embedding_bag(ids, table, starts, mode=mode)
        return bags.detach(), torch.autograd.grad(bags.sum(), table)[0]

    with enabled():
        graph, results = capture(step)
        starts.copy_(torch.tensor(offsets))
        with fault("offset", kind=surefoot.BoundsError):
            graph.replay()
    assert all(each.isfinite().all() for each in results) and results[1].any()


def test_a_write_that_is_left_to_stock_is_whole_or_absent_in_a_graph():
    x, rows = torch.zeros([2] * 7).cuda(), cuda([0, 1])
    with enabled():
        with served(
            stock=["aten::index_put_"]
        ):  # which has more indices than a kernel of ours takes
            graph, _ = capture(lambda: x.index_put_([rows * 0] * 6 + [rows], x.sum() + 1))
        before = x.cpu()
        rows[1] = 2
        with fault("index 2", "dimension 6"):
            graph.replay()
        assert torch.equal(x.cpu(), before)
        rows[1] = 1
        graph.replay()
    assert x.sum().item() == 6


def test_the_class_of_each_error_can_be_pickled():
    """A DataLoader's worker sends it."""
    for mode in "strict", "deferred":
        kind = type(error_of(mode, lambda: torch.ones(4).cuda()[cuda([9])]))
        assert pickle.loads(pickle.dumps(kind)) is kind and kind.__name__ == "BoundsError"
