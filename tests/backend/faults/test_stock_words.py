"""On the CPU a bad index keeps stock's sentence, and never ends a loop that stock would not."""

import pickle
import re
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset, Subset

import surefoot
from support import assert_mentions

pytestmark = pytest.mark.filterwarnings("ignore:.*in beta")


def wide(i):
    return i[:, None].expand(-1, 3)


# `x` is [4, 3], and `i` has two entries.
CALLS = {
    "index": lambda x, i: x[i],
    "index_put_": lambda x, i: x.__setitem__(i, 1.0),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_select_columns": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_add_vector": lambda x, i: x[0].index_add_(0, i, torch.ones(2).to(x)),
    "index_add_middle": lambda x, i: x[None].index_add(1, i, x[None, :2]),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x[:2], "amax"),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "index_fill": lambda x, i: x.index_fill(1, i, 2),
    "gather": lambda x, i: x.gather(0, wide(i)),
    "scatter": lambda x, i: x.scatter(0, wide(i), x),
    "scatter_add": lambda x, i: x.scatter_add(0, wide(i), x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, wide(i), x, "sum"),
    "take": lambda x, i: x.take(i),
    "take_along_dim": lambda x, i: x.take_along_dim(i),
    "put": lambda x, i: x.put(i, x[0, :2]),
    "one_hot": lambda x, i: F.one_hot(i, 4),
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_renorm": lambda x, i: F.embedding(i, x, max_norm=1),
    "bag_sum": lambda x, i: F.embedding_bag(i[None], x, mode="sum"),
    "bag_max": lambda x, i: F.embedding_bag(i[None], x, mode="max"),
    "bag_offsets": lambda x, i: F.embedding_bag(i * 0, x, i),
    "bag_first_offset": lambda x, i: F.embedding_bag(i * 0, x, i[1:]),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
    "cross_entropy_images": lambda x, i: F.cross_entropy(x[:2, :, None, None], i[:, None, None]),
    "multi_margin": lambda x, i: F.multi_margin_loss(x[:2], i),
    "multilabel_margin": lambda x, i: F.multilabel_margin_loss(x[0, :2], i),
    "max_unpool": lambda x, i: F.max_unpool1d(x[:1, :2], i[None], 2),
    "masked_scatter": lambda x, i: x.masked_scatter(x > 0, x[0]),
}


class Samples(Dataset):
    """Sample 2 is bad."""

    def __init__(self, call, bad=70, device="cpu"):
        self.call, self.labels, self.device = call, [0, 1, bad, 2], device

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, k):
        return self.fetch(self.labels[k])

    def fetch(self, label):
        x, i = torch.ones(4, 3), torch.tensor([0, label])
        return self.call(x.to(self.device), i.to(self.device))


def error_of(call, scope):
    with pytest.raises((IndexError, RuntimeError)) as caught, scope:
        call()
    return caught.value


@pytest.mark.parametrize("bad", [70, -70])
@pytest.mark.parametrize("name", CALLS)
def test_the_sentence_and_the_type_in_a_dataset_are_stocks(name, bad):
    samples = Samples(CALLS[name], bad)
    stock = error_of(lambda: samples[2], nullcontext())
    ours = error_of(lambda: samples[2], surefoot.guard())
    assert str(stock).splitlines()[0].split(" (output")[0] in str(ours)
    assert isinstance(ours, surefoot.BoundsError) and isinstance(ours, RuntimeError)
    assert isinstance(ours, IndexError) == isinstance(stock, IndexError)
    assert isinstance(error_of(lambda: samples.fetch(bad), surefoot.guard()), IndexError)


class Shuffled(Samples):
    def __getitem__(self, k):
        k = torch.arange(4)[k]
        return self.fetch(self.labels[k])


@pytest.mark.parametrize(
    "samples",
    [
        Samples(CALLS["one_hot"]),
        Shuffled(CALLS["one_hot"]),
        Subset(Samples(CALLS["gather"]), torch.arange(4)),
        Samples(CALLS["index"], device="cuda"),
        Samples(lambda x, i: surefoot.segment_mean(x[:2], i, 3)),
    ],
    ids=["one_hot", "rebound", "subset", "cuda", "segments"],
)
def test_a_bad_label_does_not_cut_a_loop_over_a_dataset_short(samples):
    error = error_of(lambda: [sample for sample in samples], surefoot.guard())  # noqa: C416
    assert error.value == pickle.loads(pickle.dumps(error)).value == 70


def test_a_loop_still_ends_where_stock_ends_it():
    class Rows:
        def __getitem__(self, k):
            return torch.arange(3)[torch.tensor([k])].item()

    with surefoot.guard():
        assert list(Rows()) == [0, 1, 2]


def test_a_tensor_subscript_keeps_its_index_error():
    class Boxes:
        def __getitem__(self, keep):
            return torch.ones(3, 4).cuda()[keep]

    keep = torch.tensor([3]).cuda()
    assert isinstance(error_of(lambda: Boxes()[keep], surefoot.guard()), IndexError)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_error_leaves_a_worker_as_a_bounds_error(enabled):
    with pytest.raises(surefoot.BoundsError) as caught:
        list(DataLoader(Samples(CALLS["one_hot"]), num_workers=1))
    assert_mentions(caught.value, 70)


INTO_NOTHING = {
    "index": lambda x, i: x[:, i],
    "index_put": lambda x, i: x.index_put((i[:1] * 0, i[:1]), x.new_ones(())),
    "take": lambda x, i: x.take(i),
    "put_": lambda x, i: x.put_(i, x.new_ones(2)),
}


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", INTO_NOTHING)
def test_an_index_into_nothing_is_raised_at_its_call_as_in_stock(name, device, mode):
    x, index = torch.empty(10, 0, device=device), torch.tensor([0, 1]).to(device)
    with surefoot.guard("off"), pytest.raises(IndexError) as stock:
        INTO_NOTHING[name](x, index)
    with surefoot.guard(mode), pytest.raises(IndexError, match=re.escape(str(stock.value))) as ours:
        INTO_NOTHING[name](x, index)
    assert isinstance(ours.value, surefoot.BoundsError)
