"""A batch that fails to collate, where padding with 0 is not the cure."""

import ast
import re

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset

import surefoot
from support import assert_mentions

pytestmark = pytest.mark.usefixtures("enabled")

WORKERS = pytest.mark.parametrize("workers", [0, 1])


def failure_of(first, second, kind=RuntimeError, **options):
    with pytest.raises(kind) as caught:
        list(DataLoader({7218: first, 7351: second}, batch_sampler=[[7218, 7351]], **options))
    return str(caught.value)


@pytest.mark.parametrize(
    ("key", "dtype", "fill"),
    [
        ("labels", torch.int64, -100),
        ("Labels", torch.float32, -100),
        ("target_ids", torch.int64, -100),
        ("ner", torch.int32, -100),
        (0, torch.int64, -100),
        ("mask", torch.uint8, 255),
        ("input_ids", torch.int64, 0),
        ("attention_mask", torch.int64, 0),
        ("image", torch.uint8, 0),
        ("boxes", torch.float32, 0),
    ],
)
def test_the_padding_hint_does_not_offer_class_0_for_labels(key, dtype, fill):
    message = failure_of(*({key: torch.ones(n, dtype=dtype)} for n in (1, 2)))
    assert ast.literal_eval(re.search(r"pad=(\{.*\})", message)[1]) == {str(key): fill}


@pytest.mark.parametrize(
    "shapes", [[(3, 8, 8), (1, 8, 8)], [(8, 8), (8, 8, 3)], [(8, 9, 4), (7, 8, 3)]], ids=str
)
def test_a_grey_image_among_colour_ones_is_not_to_be_padded(shapes):
    message = failure_of(*map(np.ones, shapes))
    assert "channel" in message and "Collate" not in message


@pytest.mark.parametrize("shapes", [[(3, 8, 8), (3, 9, 8)], [(3, 4), (1, 4)]], ids=str)
def test_images_of_two_sizes_and_lists_of_boxes_are(shapes):
    message = failure_of(*map(torch.ones, shapes))
    assert "channel" not in message and "Collate" in message


def test_a_ragged_batch_gives_the_index_behind_a_subset():
    samples = [torch.ones(2)] * 7218 + [torch.ones(3)]
    nested = Subset(Subset(samples, torch.tensor([5, 7218, 9])), [1, 0])
    with pytest.raises(RuntimeError, match=r"\[3\] at dataset index 7218"):
        list(DataLoader(nested, batch_size=2))


@WORKERS
def test_a_field_that_one_sample_lacks(workers):
    """https://github.com/verl-project/verl/pull/5777"""
    whole, lacking = {"ids": torch.ones(4), "pixels": torch.ones(2)}, {"ids": torch.ones(4)}
    message = failure_of([whole], [lacking], KeyError, num_workers=workers)
    assert '\n  field "0.pixels" is missing at dataset index 7351' in message


def test_a_key_that_no_sample_has_is_left_alone():
    def collate(samples):
        return samples[0]["typo"]

    assert failure_of({"a": 1}, {"a": 2}, KeyError, collate_fn=collate) == "'typo'"


@pytest.mark.parametrize("good", [torch.ones(2), 3, 0.5, {"x": 1}], ids=str)
@pytest.mark.parametrize("culprit", [7218, 7351])
def test_a_none(good, culprit):
    samples = [{"label": None if index == culprit else good} for index in (7218, 7351)]
    message = failure_of(*samples, (TypeError, RuntimeError))
    assert message.endswith(f'field "label" is None at dataset index {culprit}')


@WORKERS
def test_a_sample_that_is_none(workers):
    message = failure_of((torch.ones(2), 1), None, TypeError, num_workers=workers)
    assert "the sample is None at dataset index 7351" in message


class Graph:
    def __init__(self, width):
        self.edge_attr = torch.rand(4, width)


class SlottedGraph:
    __slots__ = ("edge_attr", "unset")
    __init__ = Graph.__init__


class StoredGraph:
    def __init__(self, width):
        self._store = vars(Graph(width))

    def keys(self):
        return list(self._store)

    def __getitem__(self, key):
        return self._store[key]

    @property
    def edge_attr(self):
        return self["edge_attr"]


def join_edges(graphs):
    return torch.cat([graph.edge_attr for graph in graphs])


@pytest.mark.parametrize("kind", [Graph, SlottedGraph, StoredGraph])
def test_samples_that_are_plain_objects(kind):
    """https://github.com/pyg-team/pytorch_geometric/issues/1713"""
    message = failure_of(kind(6), kind(9), collate_fn=join_edges)
    assert_mentions(message, '"edge_attr"', "[4, 9] at dataset index 7351")
    assert "Collate" not in message  # which cannot reach into them


def test_an_object_that_lacks_an_attribute():
    del (bare := Graph(6)).edge_attr
    message = failure_of(Graph(6), bare, AttributeError, collate_fn=join_edges)
    assert '"edge_attr" is missing at dataset index 7351' in message


def test_an_object_that_the_default_cannot_batch():
    message = failure_of({"graph": Graph(6)}, {"graph": Graph(6)}, TypeError)
    assert_mentions(message, 'field "graph" is a Graph', 7218, "collate_fn")


@pytest.mark.parametrize("make", [torch.tensor, np.array], ids=["torch", "numpy"])
def test_an_empty_array_among_integers_is_not_ragged_and_pads_to_integers(make):
    samples = [{"labels": make([1, 2])}, {"labels": make([])}]
    message = failure_of(*samples)
    assert "ragged" not in message and '{"labels": -100}' in message
    assert re.search(r"float\d\d \[0\] at dataset index 7351", message)
    for batch in samples, samples[::-1]:
        assert surefoot.Collate({"labels": -100})(batch)["labels"].dtype == torch.int64


def test_an_empty_tensor_among_boxes_takes_their_rank():
    padded = surefoot.Collate({"": 0})([torch.tensor([]), torch.ones(2, 4, dtype=torch.half)])
    assert (padded.shape, padded.dtype) == ((2, 2, 4), torch.half)


@pytest.mark.parametrize("empty", [[], torch.tensor([])], ids=["list", "tensor"])
def test_an_empty_field_among_scalars_is_refused_and_gets_no_made_up_value(empty):
    with pytest.raises(RuntimeError, match="cannot pad 'label'"):
        surefoot.Collate({"label": -100})([{"label": 3}, {"label": empty}])
