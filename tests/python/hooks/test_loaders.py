"""A loader's good batch passes untouched, and a bad one is explained in time that fits its size."""

import dataclasses
import gc
import os
import resource
import sys
import threading
import tracemalloc
import warnings
import weakref
from collections import UserDict, namedtuple
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, Dataset, Subset, default_collate

import surefoot
from late_faults import assert_same_as_off, enabled
from surefoot._data import snapshot

pytestmark = pytest.mark.ours_only


def lines_run(call):
    """A measure of work that needs no clock. Each turn of a Python loop counts."""
    count, outer = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(outer)
    return count


def bytes_allocated(call):
    """At the peak. It sees a copy that is made in C, where no line runs."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# A loader hands a good batch on without running its code


def delivered(batch):
    return next(iter(DataLoader([0], collate_fn=lambda _: batch)))


class Graph:
    """As PyG's HeteroData: `keys` lists the attributes, and `graph[name]` makes a node type."""

    def __init__(self):
        self._node_types = {"paper": {"year": torch.tensor([2001, 2002])}}

    def keys(self):
        return [name for attributes in self._node_types.values() for name in attributes]

    def __getitem__(self, node_type):
        return self._node_types.setdefault(node_type, {})

    def node_types(self):
        return list(self._node_types)


def test_a_batch_that_makes_entries_on_lookup_gains_none():
    assert_same_as_off(lambda: delivered(Graph()).node_types())


class LazyColumns(Mapping):
    def __init__(self):
        self.decoded = []

    def __len__(self):
        return 2

    def __iter__(self):
        return iter(["label", "video"])

    def __getitem__(self, name):
        self.decoded.append(name)
        return torch.tensor([1, 2])


def test_a_lazy_mapping_stays_unevaluated():
    assert_same_as_off(lambda: delivered(LazyColumns()).decoded)


class Scan:
    loads = 0

    @property
    def shape(self):
        self.loads += 1  # it has to open the file
        return 512, 512


def test_no_property_of_a_batch_runs():
    assert_same_as_off(lambda: delivered({"scan": Scan()})["scan"].loads)


@pytest.mark.parametrize("rows", [1, 64], ids=["one list", "a list of lists"])
def test_a_batch_of_long_lists_costs_no_more_than_one_of_short_lists(rows):
    def cost(length):
        batch = {"tokens": [[7] * length for _ in range(rows)]}
        return lines_run(lambda: delivered(batch)), bytes_allocated(lambda: delivered(batch))

    with enabled():
        cost(1000)  # to warm up
        (short_lines, short_bytes), (long_lines, long_bytes) = cost(1000), cost(30_000)
    assert long_lines <= 2 * short_lines and long_bytes <= 2 * short_bytes + 50_000


def test_samples_of_many_arrays_cost_no_more_memory_than_those_of_a_few():
    def cost(arrays):
        loader = DataLoader([[np.zeros(100_000, np.uint8)] * arrays] * 2, 2, collate_fn=len)
        return bytes_allocated(lambda: list(loader))

    with enabled():
        assert cost(200) <= 2 * cost(2)


# and keeps nothing that stock lets go


def open_files():
    return len(os.listdir("/proc/self/fd"))


def test_an_epoch_that_fits_the_limit_of_open_files_still_does():
    """Each tensor from a worker holds a file descriptor for as long as it lives."""
    samples, limits = (
        [{f"feature {n}": 1 for n in range(40)}] * 12,
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )

    def epoch():
        return sum(len(batch) for batch in DataLoader(samples, num_workers=1, timeout=60))

    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files() + 260, limits[1]))
    try:
        assert_same_as_off(epoch)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_dropped_batch_holds_no_shared_memory():
    """A container has 64 MiB of /dev/shm by default."""

    def segments_held_after_an_epoch():
        loader = DataLoader([torch.zeros(1000, dtype=torch.int64)] * 12, num_workers=1)
        assert sum(map(len, loader)) == 12
        with open("/proc/self/maps") as maps:
            return maps.read().count("/dev/shm/torch_")

    assert_same_as_off(segments_held_after_an_epoch)


class Experiment(Dataset):
    """It is its own dataset, and owns its loader and its model."""

    def __init__(self):
        self.model, self.loader = nn.Embedding(4, 256), DataLoader(self, 2)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index

    def run(self):
        return [self.model(batch).sum().item() for batch in self.loader]


def test_a_finished_experiment_is_collected():
    def survivors():
        watchers = []
        for _ in range(3):
            experiment = Experiment()
            experiment.run()
            watchers.append(weakref.ref(experiment.model))
        del experiment
        gc.collect()
        return sum(watcher() is not None for watcher in watchers)

    assert_same_as_off(survivors)


def watched(base, *contents):
    """An instance of `base` that notes each use of its own code."""
    calls = []

    def noting(name):
        def method(self, *args):
            calls.append(name)
            return getattr(base, name)(self, *args)

        return method

    names = "__getattribute__", "__getitem__", "__iter__", "__len__", "__eq__", "__hash__", "items"
    methods = {name: noting(name) for name in names if getattr(base, name, None)}
    instance = type("Watched", (base,), methods)(*contents)
    calls.clear()
    return instance, calls


@pytest.mark.parametrize("base", [dict, list, tuple, UserDict, Graph, torch.Tensor, str])
def test_no_method_of_any_kind_of_batch_runs(base):
    ids = torch.tensor([1, 2])
    contents = {
        dict: [{"a": ids}],
        UserDict: [{"a": ids}],
        Graph: [],
        torch.Tensor: [ids],
        str: "a",
    }
    part, calls = watched(base, *contents.get(base, [[ids]]))
    batch = {part: ids} if base is str else part
    calls.clear()
    with enabled():
        delivered(batch)
    assert calls == []


def test_no_mode_sees_more_calls():
    calls = []

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(function)
            return function(*args, **(kwargs or {}))

    class Ops(TorchDispatchMode):
        __torch_dispatch__ = Functions.__torch_function__

    def program():
        calls.clear()
        loader = DataLoader([torch.tensor([1, 2])] * 4, batch_sampler=[torch.tensor([0, 3])])
        with Functions(), Ops():
            list(loader)
        return list(calls)

    assert_same_as_off(program)


def released():
    (ids := torch.arange(1000)).untyped_storage().resize_(8)
    return ids


ODD_TENSORS = {
    "released": released,
    "sparse": lambda: torch.eye(2).long().to_sparse(),
    "nested": lambda: torch.nested.nested_tensor([torch.arange(2), torch.arange(3)]),
    "meta": lambda: torch.empty(2, dtype=torch.int64, device="meta"),
    "on the device": lambda: torch.arange(2).cuda(),
    "empty": lambda: torch.empty(2, 0, dtype=torch.int64),
    "expanded": lambda: torch.tensor(1).expand(1 << 20, 1 << 20),
    "inference": torch.inference_mode()(lambda: torch.zeros(1 << 18, dtype=torch.int64)),
}


@pytest.mark.parametrize("name", ODD_TENSORS)
def test_any_tensor_passes_without_a_warning(name):
    batch = [ODD_TENSORS[name]()]
    with enabled(), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert delivered(batch) is batch


def test_a_batch_that_holds_itself():
    (batch := [torch.arange(2)]).append(batch)
    with enabled():
        assert delivered(batch) is batch


def test_nothing_of_a_batch_or_of_its_sampler_stays_alive():
    class Key:
        def __index__(self):
            return 0

    watchers = []

    def watch(thing):
        watchers.append(weakref.ref(thing))
        return thing

    def collate(_):
        sizes = 4, snapshot.BYTES_COPIED
        return {watch(Key()): watch(torch.zeros(size, dtype=torch.int64)) for size in sizes}

    loader = DataLoader([0], batch_sampler=([watch(Key())] for _ in range(3)), collate_fn=collate)
    with enabled():
        assert sum(map(len, loader)) == 6
        assert len(watchers) == 15 and not any(each() is not None for each in watchers)


def test_a_loader_that_is_a_subset_s_owner_is_collected():
    class Owner(Subset):
        pass

    with enabled():
        owner = Owner(range(4), [1, 2])
        owner.loader = DataLoader(owner)
        list(owner.loader)
        watcher = weakref.ref(owner)
        del owner
        gc.collect()
        assert watcher() is None


# and can still name its sample


@dataclasses.dataclass(slots=True)
class Slotted:
    tokens: torch.Tensor


class Stored:
    def __init__(self, tokens):
        self._store = {"tokens": tokens}


HOLDERS = {
    "slots": Slotted,
    "private store": Stored,
    "UserDict": lambda tokens: UserDict(tokens=tokens),
    "named tuple": namedtuple("Batch", "tokens"),
    "behind names": lambda tokens: (("name",) * 300, Stored(tokens)),
    "strided": lambda tokens: {"tokens": tokens.t().contiguous().t()},
}


@pytest.mark.parametrize(
    "indices", [[5, 8], np.array([5, 8]), list(torch.tensor([5, 8]))], ids=range(3)
)
@pytest.mark.parametrize("name", HOLDERS)
def test_a_dropped_batch_is_still_named(name, indices):
    def collate(samples):
        return HOLDERS[name](torch.tensor(samples))

    loader = DataLoader([[1, 2]] * 8 + [[3, 77]], batch_sampler=[indices], collate_fn=collate)
    with enabled():
        list(loader)
        with pytest.raises(surefoot.BoundsError, match='tokens" at dataset index 8'):
            torch.ones(4).cuda()[torch.tensor([[1, 2], [3, 77]]).cuda()]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_field_too_large_to_copy_is_named_while_it_lives_unchanged(is_edited, monkeypatch):
    monkeypatch.setattr(snapshot, "BYTES_COPIED", 8)
    loader = DataLoader([1, 2 if is_edited else 77], 2)
    with enabled(), pytest.raises(surefoot.BoundsError) as caught:
        for batch in loader:
            if is_edited:
                batch[1] = 77
            torch.ones(4).cuda()[batch.cuda()]
    assert ("dataset index 1" in str(caught.value)) != is_edited


# An error that is on its way out


def test_explaining_a_ragged_batch_takes_work_in_proportion_to_its_size():
    def work(size):
        loader = DataLoader([{"tokens": torch.empty(n)} for n in range(size)], size)

        def fail():
            with pytest.raises(RuntimeError, match='"tokens"'):
                next(iter(loader))

        return lines_run(fail)

    with enabled():
        assert work(1000) <= 15 * work(100)


def test_threads_that_share_an_iterator_get_collated_batches():
    class Slow(Dataset):
        def __getitem__(self, index):
            both_are_fetching.wait(30)
            return index

    both_are_fetching = threading.Barrier(2)
    with enabled(), ThreadPoolExecutor(2) as pool:
        batches = iter(DataLoader(Slow(), batch_sampler=[[n] for n in range(8)]))
        got = list(pool.map(next, [batches] * 8))
    assert sorted(torch.cat(got).tolist()) == list(range(8))
    assert batches._dataset_fetcher.collate_fn is default_collate
