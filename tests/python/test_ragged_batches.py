import ast
import copy
import dataclasses
import pickle
import re
from collections import OrderedDict, UserDict, namedtuple

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate
from torch.utils.data._utils.fetch import _IterableDatasetFetcher, _MapDatasetFetcher

import surefoot
from support import assert_mentions, needs_torch, run_python

Pair = namedtuple("Pair", "image boxes")


@dataclasses.dataclass(frozen=True)
class Record:
    boxes: torch.Tensor


class Scenes(Dataset):
    """Driving scenes. Each has 23 agents but scene 7351, which has 40."""

    def __init__(self, arange=torch.arange):
        self.arange = arange

    def __len__(self):
        return 8000

    def __getitem__(self, index):
        return {
            "img": torch.full((3, 4, 4), float(index)),
            "timestamp": index / 2,
            "gt_labels": self.arange(40 if index == 7351 else 23),
        }


class Stream(IterableDataset):
    def __iter__(self):
        return (Scenes()[index] for index in range(7340, 7360))


def framework_collate(samples):
    """Walks the sample itself, as mmcv does, so `default_collate` never sees a field's name."""
    if isinstance(samples[0], dict):
        return {key: framework_collate([sample[key] for sample in samples]) for key in samples[0]}
    return default_collate(samples)


def scene_loader(collate, workers=2, order=(6100, 6207, 7218, 7351), arange=torch.arange):
    return DataLoader(Scenes(arange), 2, sampler=order, num_workers=workers, collate_fn=collate)


def failure_of(loader, kind=RuntimeError):
    with pytest.raises(kind) as caught:
        list(batches := iter(loader))
    if hasattr(batches, "_workers"):  # left to the garbage collector, each takes 5 seconds to stop
        batches._shutdown_workers()
    return str(caught.value)


def suggested_pad(message):
    return ast.literal_eval(re.search(r"surefoot\.Collate\(pad=(\{.*\})", message)[1])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("collate", [None, framework_collate], ids=["default", "framework"])
def test_ragged_field_is_named(collate, workers, enabled):
    batches = iter(scene_loader(collate, workers))
    assert next(batches)["gt_labels"].shape == (2, 23)
    message = failure_of(batches)
    assert_mentions(message, "gt_labels", 7218, 7351, "[23]", "[40]")
    assert suggested_pad(message) == {"gt_labels": -100}
    assert ("base=framework_collate" in message) == (collate is not None)
    assert '"img"' not in message


@pytest.mark.parametrize("arange", [torch.arange, np.arange], ids=["torch", "numpy"])
@pytest.mark.parametrize("order", [(7218, 7351), (7351, 7218)], ids=["last", "first"])
def test_either_sample_may_be_largest(order, arange, enabled):
    """With the largest first, a worker fails to resize its shared buffer and never stacks."""
    message = failure_of(scene_loader(None, 1, order, arange))
    assert re.search(r"\[23\] .* 7218", message)
    assert re.search(r"\[40\] .* 7351", message)


def test_spawned_workers_explain_too():
    result = run_python("""
        import torch, surefoot
        surefoot.enable()
        scenes = [{"gt_labels": torch.arange(40 if i == 77 else 23)} for i in range(78)]
        list(torch.utils.data.DataLoader(
            scenes, 2, sampler=[66, 77], num_workers=1, multiprocessing_context="spawn"))
    """)
    assert_mentions(result.stderr, 'field "gt_labels"', "index 66", "index 77", "[23]", "[40]")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_iterable_dataset_gives_positions_in_its_stream(workers, enabled):
    message = failure_of(DataLoader(Stream(), 4, num_workers=workers))
    assert re.search(r"\[40\] at .*stream position 11\n", message)
    assert re.search(r"\[23\] at .*stream position 8, 9, 10\n", message)


NESTINGS = {
    "": lambda x: x,
    "1": lambda x: (torch.ones(2), x),
    "1.target.0": lambda x: [7, OrderedDict(target=(x, "name"))],
    "pair.boxes": lambda x: {"pair": Pair(torch.ones(2), x)},
    "a.b.c": lambda x: {"a": 1, "a.b": {"c": x}},
    "ids": lambda x: {"ids": x.tolist()},
}


@pytest.mark.parametrize("name", NESTINGS)
def test_the_suggested_line_pads_a_nested_field(name, enabled):
    ragged = [torch.ones(1, 2), torch.ones(2, 1)]
    samples = [NESTINGS[name](x) for x in ragged]
    pad = suggested_pad(failure_of(DataLoader(samples, 2)))
    assert pad == {name: 0}

    seen = surefoot.Collate(pad, base=list)(samples)
    padded = torch.tensor([[[1.0, 1], [0, 0]], [[1, 0], [1, 0]]])
    expected = [{"ids": x} if name == "ids" else NESTINGS[name](x) for x in padded]
    assert repr(seen) == repr(expected)


def test_a_collate_function_that_sorts_and_uses_numpy(enabled):
    def collate(samples):
        samples.sort(key=lambda sample: -len(sample.boxes))
        return np.stack([sample.boxes for sample in samples])

    samples = [Record(torch.ones(n)) for n in (3, 5)]
    message = failure_of(DataLoader(samples, 2, collate_fn=collate), ValueError)
    assert message.startswith("all input arrays must have the same shape\n")
    assert re.search(r"\[5\] at dataset index 1", message)
    assert surefoot.Collate(suggested_pad(message), collate)(samples).shape == (2, 5)


def test_what_padding_cannot_fix_is_named_without_the_suggestion(enabled):
    samples = [{"names": ["a"], "mask": torch.ones(2)}, {"names": [], "mask": torch.ones(2, 2)}]
    message = failure_of(DataLoader(samples, 2))
    assert_mentions(message, '"names"', "length 1", "length 0", '"mask"', "[2]", "[2, 2]")
    assert "Collate" not in message


def test_a_second_ragged_field_extends_the_users_own_line(enabled):
    samples = [{"a": torch.ones(n), "b": torch.ones(n)} for n in (1, 2)]
    message = failure_of(DataLoader(samples, 2, collate_fn=surefoot.Collate({"a": -1})))
    assert suggested_pad(message) == {"a": -1, "b": 0}
    assert 'field "a"' not in message


def test_other_errors_are_left_alone(enabled):
    def collate(samples):
        raise RuntimeError("no disk")

    assert failure_of(scene_loader(collate, 0, (7218, 7351))) == "no disk"


def test_only_enable_patches_and_disable_restores():
    def methods():
        return [vars(fetcher).copy() for fetcher in (_MapDatasetFetcher, _IterableDatasetFetcher)]

    stock = methods()
    with surefoot.guard():
        assert "gt_labels" not in failure_of(scene_loader(None, 0))
    surefoot.enable()
    surefoot.enable()
    assert methods() != stock
    surefoot.disable()
    assert methods() == stock


def test_the_padded_field_is_stacked_into_shared_memory():
    collate = surefoot.Collate({"gt_labels": -1})
    loader = scene_loader(lambda samples: collate(samples)["gt_labels"].is_shared(), 1)
    assert list(loader) == [True, True]


def test_sizes_survive_pickling_and_leave_the_samples_alone():
    collate = surefoot.Collate({"gt_labels": -1}, framework_collate, sizes=True)
    samples = [Scenes()[7218], Scenes()[7351]]
    before = copy.deepcopy(samples)
    batch = pickle.loads(pickle.dumps(collate))(samples)
    assert batch["gt_labels_sizes"].tolist() == [[23], [40]]
    torch.testing.assert_close(samples, before)


def test_sizes_follow_the_other_items_of_a_tuple():
    samples = [([], 7), ([[4, 5]], 8)]
    boxes, labels, sizes = surefoot.Collate({0: -1}, sizes=True)(samples)
    assert (boxes.dtype, boxes.tolist()) == (torch.int64, [[[-1, -1]], [[4, 5]]])
    assert (labels.tolist(), sizes.tolist()) == ([7, 8], [[0, 0], [1, 2]])


def test_numpy_fields_reach_the_base_as_numpy():
    samples = [Scenes(np.arange)[index] for index in (7218, 7351)]
    first, _ = surefoot.Collate({"gt_labels": -1}, base=list)(samples)
    assert isinstance(first["gt_labels"], np.ndarray)
    assert first["gt_labels"].tolist() == [*range(23)] + [-1] * 17


@pytest.mark.parametrize(
    ("samples", "options", "facts"),
    [
        ([{"labels": torch.ones(1)}], {"pad": {"lables": 0}}, ["lables", "labels"]),
        ([{"x": torch.ones(1)}, {}], {"pad": {"x": 0}}, ["'x'", "sample 1"]),
        ([{"x": "text"}], {"pad": {"x": 0}}, ["'x'", "str"]),
        ([{"x": torch.ones(3)}, {"x": torch.ones(1, 2)}], {"pad": {"x": 0}}, ["'x'", "[1, 2]"]),
        ([{"x": [1], "x_sizes": 1}], {"pad": {"x": 0}, "sizes": True}, ["x_sizes"]),
        ([Pair(1, [1])], {"pad": {"boxes": 0}, "sizes": True}, ["boxes", "Pair"]),
        ([], {"pad": ["x"]}, ["padding value"]),
    ],
)
def test_collate_names_what_it_cannot_do(samples, options, facts):
    with pytest.raises((ValueError, RuntimeError, TypeError)) as caught:
        surefoot.Collate(**options)(samples)
    assert_mentions(caught.value, *facts)


class Unreadable(dict):
    def __iter__(self):
        raise OSError("the file is closed")


@pytest.mark.parametrize("kind", ["shared_cycle", "own_cycle", "list_cycle", "unreadable"])
def test_explaining_a_batch_never_replaces_its_error(kind, enabled):
    def scene():
        if kind == "list_cycle":
            (items := []).append(items)
            return items
        (node := Unreadable() if kind == "unreadable" else {}).update(parent=node)
        return node

    scenes = [scene()] * 2 if kind == "shared_cycle" else [scene(), scene()]
    samples = [{"x": torch.ones(n + 1), "scene": scenes[n]} for n in (0, 1)]
    loader = DataLoader(samples, 2, collate_fn=lambda batch: torch.stack([s["x"] for s in batch]))
    message = failure_of(loader)
    assert message.startswith("stack expects each tensor to be equal size")
    assert 'field "x"' in message or kind in ("list_cycle", "unreadable")


@pytest.mark.parametrize(
    ("dtype", "fill", "stored"),
    [
        (torch.uint8, -100, 156),
        (torch.bool, -1, True),
        (torch.int64, 0.5, 0),
        (torch.bfloat16, 50257, 50176),
        pytest.param(torch.float16, -1e9, -torch.inf, marks=needs_torch(2, 8)),  # or it is refused
        (torch.float16, 0.1, None),
        (torch.float32, torch.nan, None),
        (torch.float32, -torch.inf, None),
        (torch.int8, -100, None),
        (torch.bool, 0, None),
    ],
)
def test_a_padding_value_that_does_not_fit_is_not_changed_in_silence(dtype, fill, stored, recwarn):
    batch = surefoot.Collate({"mask": fill})([{"mask": torch.ones(n, dtype=dtype)} for n in (1, 2)])
    assert len(recwarn) == (stored is not None)
    if stored is not None:
        assert batch["mask"][0, 1].item() == stored
        assert_mentions(recwarn[0].message, "mask", fill, dtype)


@pytest.fixture
def tokenizer():
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({"a": 0, "b": 1, "<pad>": 2}, unk_token="a")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<pad>"
    )


@pytest.mark.parametrize("form", [list, np.array, torch.tensor], ids=["list", "numpy", "torch"])
@pytest.mark.parametrize("kind", ["WithPadding", "ForSeq2Seq", "ForTokenClassification"])
def test_collate_pads_fields_for_a_hugging_face_collator(kind, form, tokenizer):
    import transformers

    base = getattr(transformers, f"DataCollator{kind}")(tokenizer)
    rows = [0, 1], [1, 1, 0]
    samples = [dict.fromkeys(["input_ids", "labels", "tags"], form(ids)) for ids in rows]
    batch = surefoot.Collate({"labels": -100, "tags": -1}, base, sizes=True)(samples)
    assert {name: value.tolist() for name, value in batch.items()} == {
        "input_ids": [[0, 1, 2], [1, 1, 0]],
        "attention_mask": [[1, 1, 0], [1, 1, 1]],
        "labels": [[0, 1, -100], [1, 1, 0]],
        "tags": [[0, 1, -1], [1, 1, 0]],
        "labels_sizes": [[2], [3]],
        "tags_sizes": [[2], [3]],
    }


def test_collate_warns_of_a_tokenizer_that_pads_the_other_end(tokenizer):
    import transformers

    tokenizer.padding_side = "left"
    collate = surefoot.Collate({"labels": -100}, transformers.DataCollatorWithPadding(tokenizer))
    with pytest.warns(UserWarning, match="padding_side"):
        collate([{"input_ids": ids, "labels": ids} for ids in ([0], [1, 1])])


def test_collate_reads_a_sample_a_few_times_however_many_fields_it_has():
    class Sample(UserDict):
        reads = 0

        def __getitem__(self, key):
            Sample.reads += 1
            return super().__getitem__(key)

    names = [f"field{i}" for i in range(200)]
    samples = [Sample(dict.fromkeys(names, torch.ones(n))) for n in (1, 2)]
    padded = surefoot.Collate(dict.fromkeys(names, 0), base=list, sizes=True)(samples)
    assert Sample.reads <= 3 * len(samples) * len(names)
    assert padded[0]["field199"].tolist() == [1, 0]


def test_two_fields_of_a_tuple_have_their_sizes_in_the_order_of_pad():
    samples = [([1], [2, 2]), ([1, 1, 1], [2])]
    *_, second, first = surefoot.Collate({1: 0, 0: 0}, sizes=True)(samples)
    assert (first.tolist(), second.tolist()) == ([[1], [3]], [[2], [1]])
