"""An error leads to the fix: its module, the user's line, a hint that fits, and a true position."""

import os
import pickle
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

import surefoot
from late_faults import cuda, fault
from support import assert_mentions


def fault_of(call):
    with pytest.raises(surefoot.BoundsError) as caught, surefoot.guard():
        call()
    return caught.value


def hint_of(call):
    return str(fault_of(call)).partition("hint:")[2]


class Net(nn.Module):
    def __init__(self, name="word_table"):
        super().__init__()
        self.parts, self.name = nn.ModuleDict({name: nn.Embedding(10, 4)}), name

    def forward(self, ids, labels=None):
        rows = self.parts[self.name](ids)
        return rows if labels is None else nn.CrossEntropyLoss()(rows, labels)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_error_names_the_module(device):
    net, ids = Net().to(device), torch.tensor([10]).to(device)
    assert_mentions(fault_of(lambda: net(ids)), "in module parts.word_table (Embedding)")
    assert_mentions(fault_of(lambda: net.forward(ids)), "in module parts.word_table")
    assert_mentions(fault_of(lambda: nn.Sequential(net)(ids)), "in module 0.parts.word_table")
    assert_mentions(fault_of(lambda: net(ids - 1, ids)), "in module Net")


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_an_error_names_my_line_as_well_as_the_librarys(mode):
    import transformers

    config = transformers.GPT2Config(vocab_size=10, n_embd=4, n_layer=1, n_head=1)
    model = transformers.GPT2LMHeadModel(config).cuda()
    mine = f"{os.path.relpath(__file__)}:{sys._getframe().f_lineno + 2}"
    with fault(mine, "modeling_gpt2.py") as caught, surefoot.guard(mode):
        model(cuda([[10]]))
    assert "transformer.wte" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("word_embeddings", {"token added"}),
        ("wte", {"token added"}),
        ("embed_tokens", {"token added"}),
        ("wpe", {"sequence"}),
        ("Position_Embeddings", {"sequence"}),
        ("token_type_embeddings", {"token_type_ids"}),
        ("table", {"token added", "sequence"}),
    ],
)
def test_tables_are_told_apart_by_their_names(name, causes):
    hint = hint_of(lambda: Net(name).cuda()(cuda([10])))
    assert {
        each for each in ("token added", "sequence", "token_type_ids") if each in hint
    } == causes


@pytest.mark.parametrize("positions", [[7], [6, 7, 8]])
def test_a_full_cache_is_not_blamed_on_labels(positions):
    cache, new = torch.zeros(1, 1, 7, 8).cuda(), torch.ones(1, 1, len(positions), 8).cuda()
    for hint in (
        hint_of(lambda: cache.index_copy_(2, cuda(positions), new)),
        hint_of(lambda: cache.__setitem__((0, 0, cuda(positions)), new[0, 0])),
    ):
        assert "cache" in hint and "num_classes" not in hint


@pytest.mark.parametrize(
    "use",
    [
        lambda nodes, ends: nodes[ends],
        lambda nodes, ends: nodes[:, 0][ends],
        lambda nodes, ends: nodes.index_select(0, ends),
        lambda nodes, ends: nodes.index_add(0, ends, nodes[:2]),
        lambda nodes, ends: nodes.scatter_add(0, ends[:, None], nodes),
    ],
)
def test_nor_is_a_bad_edge(use):
    hint = hint_of(lambda: use(torch.zeros(5, 3).cuda(), cuda([0, 5])))
    assert "counted from 1" in hint and "label" not in hint


@pytest.mark.parametrize(
    ("classes", "values", "advice"),
    [(2, [0, 255], {"divide", "ignore"}), (2, [90, 255], {"> 127"}), (21, [0, 255], {"ignore"})],
)
def test_a_mask_of_0_and_255(classes, values, advice):
    hint = hint_of(lambda: F.cross_entropy(torch.rand(1, classes, 1, 2).cuda(), cuda([[values]])))
    assert {each for each in ("divide", "ignore", "> 127") if each in hint} == advice


@pytest.mark.parametrize("position", [(1,), (1, 0), (1, 0, 2), (1, 0, 2, 1)], ids=str)
@pytest.mark.parametrize("way", ["cpu", "strict", "deferred", "inference", "nll", "smoothed"])
def test_the_position_indexes_my_labels(way, position):
    shape, device = [2, 1, 3, 2][: len(position)], "cpu" if way == "cpu" else "cuda"
    scores = torch.rand(2, 4, *shape[1:]).to(device)
    labels = torch.zeros(shape[::-1], dtype=torch.long).permute(*range(len(shape))[::-1])
    labels[position] = 9
    with (
        fault(list(position)) as caught,
        surefoot.guard("deferred" if way == "deferred" else "strict"),
        torch.inference_mode(way == "inference"),
    ):
        options = {"label_smoothing": 0.1} if way == "smoothed" else {}
        (F.nll_loss if way == "nll" else F.cross_entropy)(scores, labels.to(device), **options)
    assert caught.value.position == position


def test_the_attributes_survive_data_parallel_and_pickling(enabled):
    model = nn.DataParallel(
        nn.Embedding(3, 2).cuda(), device_ids=[0, torch.cuda.device_count() - 1]
    )
    with pytest.raises(surefoot.BoundsError, match="replica 1") as caught:
        model(cuda([0, 1, 2, 3]))
    expected = {"op": "aten::embedding", "value": 3, "size": 3, "dim": 0, "position": (1,)}
    assert vars(pickle.loads(pickle.dumps(caught.value))) == expected


def test_and_a_loaders_worker(enabled):
    class Rows:
        def __getitem__(self, index):
            return torch.zeros(3, 2).gather(0, torch.tensor([[index]]))

    with pytest.raises(surefoot.BoundsError, match="worker") as caught:
        list(DataLoader(Rows(), sampler=[7], num_workers=1))
    assert pickle.loads(pickle.dumps(caught.value)).value == 7
