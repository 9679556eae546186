"""An error names the sample that holds the bad value, and no other."""

import gc
from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, Subset, default_collate

import surefoot
from late_faults import lagging
from support import needs_torch
from surefoot._data import history

pytestmark = pytest.mark.usefixtures("enabled")


@pytest.fixture
def samples():
    made = [{"tokens": torch.tensor([1, 2]), "label": 0}] * 7300
    made[7218] = {"tokens": torch.tensor([1, 10]), "label": 0}
    return made


def look_up(tokens):
    return F.embedding(tokens.cuda(), torch.ones(10, 4).cuda())


def finds(loader, step=lambda batch: look_up(batch["tokens"])):
    with pytest.raises(RuntimeError, match="out of bounds") as caught:
        for batch in loader:
            step(batch)
        surefoot.check()
    return [
        line.partition("found: ")[2] for line in str(caught.value).split("\n") if "found:" in line
    ]


FOUND = ['10 is in field "tokens" at dataset index 7218']


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        pytest.param({"num_workers": 2, "in_order": False}, marks=needs_torch(2, 6)),
        {"batch_size": None},
    ],
    ids=str,
)
def test_the_error_names_the_sample_that_holds_the_value(options, samples):
    subset = Subset(samples, range(7190, 7250))
    assert finds(DataLoader(subset, shuffle=True, **{"batch_size": 3, **options})) == FOUND


def test_workers_that_persist_into_another_epoch(samples):
    loader = DataLoader(
        samples, 2, sampler=range(7205, 7240), num_workers=1, persistent_workers=True
    )
    next(iter(loader))
    assert finds(loader) == FOUND


def test_a_late_error_with_batches_fetched_ahead(samples):
    loader = DataLoader(samples, 4, sampler=range(7212, 7236))
    with lagging("deferred"):
        assert finds(list(loader)) == FOUND


@pytest.mark.parametrize(
    "change", [torch.flatten, lambda x: x[:, 1:], lambda x: x[2:], torch.t], ids=range(4)
)
def test_the_field_may_be_reshaped_or_sliced_first(change, samples):
    loader = DataLoader(samples, batch_sampler=[[3, 4, 7218]])
    assert finds(loader, lambda batch: look_up(change(batch["tokens"]))) == FOUND


@pytest.mark.parametrize("times", [torch.mul, torch.Tensor.mul_], ids=["copy", "in_place"])
def test_no_sample_is_blamed_for_a_value_that_it_does_not_hold(times, samples):
    loader = DataLoader(samples, batch_sampler=[[7217]])
    assert finds(loader, lambda batch: look_up(times(batch["tokens"], 5))) == []


def test_another_field_with_that_value_by_chance_is_not_blamed():
    samples = [{"ids": torch.tensor([900, 10]), "label": label} for label in (0, 10, 9)]
    scores = torch.rand(3, 10).cuda()

    def finds_with(shift):
        loader = DataLoader(samples, 3)
        return finds(loader, lambda batch: F.cross_entropy(scores, batch["label"].cuda() + shift))

    assert finds_with(0) == ['10 is in field "label" at dataset index 1']
    samples[1]["label"] = 0
    gc.collect()
    assert finds_with(1) == []


def test_a_collate_function_of_the_users_may_have_reordered_the_batch(samples):
    def found_with(collate):
        gc.collect()
        return finds(DataLoader(samples, batch_sampler=[[3, 7218]], collate_fn=collate))[0]

    def joined(batch):
        return {"tokens": torch.cat([each["tokens"] for each in batch])}

    def made_up(_):
        return {"tokens": torch.tensor([[10, 4], [5, 6]])}

    assert found_with(lambda batch: default_collate(batch[::-1])) == FOUND[0] == found_with(joined)
    assert found_with(made_up).endswith("row 0 of the batch, at one of dataset indices 3, 7218")


def reversed_rows(batch):
    return default_collate(batch[::-1])


def test_workers_tell_how_a_collate_function_has_reordered_each_batch(samples):
    """The bad batch comes after each worker's log has gone round."""
    options = {"num_workers": 2, "collate_fn": reversed_rows}
    assert finds(DataLoader(samples, 3, sampler=range(7170, 7240), **options)) == FOUND


@pytest.mark.parametrize("collate", [default_collate, reversed_rows])
@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_tokens_of_a_wide_unsigned_type_are_found(dtype, collate):
    samples = [torch.tensor(tokens, dtype=dtype) for tokens in ([1, 2], [3, 10], [4, 5])]
    loader = DataLoader(samples, 3, collate_fn=collate)
    assert finds(loader, lambda x: look_up(x.long())) == ["10 is in the sample at dataset index 1"]


def test_a_spawned_worker_does_too():
    samples = [torch.tensor(tokens) for tokens in ([1, 2], [3, 10, 4], [5])]
    options = {"num_workers": 1, "collate_fn": pad_sequence, "multiprocessing_context": "spawn"}
    found = finds(DataLoader(samples, 3, **options), look_up)
    assert found == ["10 is in the sample at dataset index 1"]


@pytest.mark.parametrize("entries", [5000, 2**22 + 8], ids=["one warp", "the report pass"])
def test_a_long_index_has_its_fields_fingerprint(entries):
    rows = [torch.arange(entries // 2, dtype=torch.int32) % 10 for _ in range(2)]
    rows[1][-3] = 10
    loader = DataLoader(rows, 2)
    found = finds(loader, lambda batch: surefoot.check_index(batch.cuda(), 10))
    assert found == ["10 is in the sample at dataset index 1"]


def test_a_label_that_is_checked_in_front_of_stock_is_found():
    def step(batch):
        F.ctc_loss(torch.zeros(4, 2, 10).cuda(), batch.cuda(), [4, 4], [2, 2])

    loader = DataLoader([torch.tensor([1, 2]), torch.tensor([3, 10])], 2)
    assert finds(loader, step) == ["10 is in the sample at dataset index 1"]


def test_a_lone_label_is_named_only_in_the_newest_batch():
    """Any field may hold one number by chance."""
    samples = [{"idx": 10, "tokens": 1}, {"idx": 11, "tokens": 5}, {"idx": 12, "tokens": 10}]
    assert finds(DataLoader(samples[:2]), lambda batch: look_up(batch["tokens"] * 2)) == []
    assert finds(DataLoader(samples[1:])) == ['10 is in field "tokens" at dataset index 1']


def test_a_stream_has_no_indices(samples):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(samples[7210:])

    assert finds(DataLoader(Stream(), 3)) == ['10 is in field "tokens" in row 2 of a recent batch']


def test_only_the_last_batches_are_kept_and_only_while_the_loader_lives():
    def names_after(later_batches, is_dropped=False):
        loader = DataLoader(
            [{"tokens": torch.tensor([1, 2, 3, n])} for n in [10] + [1] * later_batches]
        )
        first, *_ = loader
        if is_dropped:
            del loader
        gc.collect()
        return bool(finds([first]))

    assert names_after(history.BATCHES_KEPT - 1)
    assert not names_after(history.BATCHES_KEPT) and not names_after(0, is_dropped=True)


def test_an_error_in_one_batch_does_not_shift_the_rest(samples):
    samples[7214] = None
    batches = iter(DataLoader(samples, 2, sampler=range(7214, 7230), num_workers=1))
    with suppress(TypeError):
        next(batches)
    assert finds(batches) == FOUND
