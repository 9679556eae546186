"""What each DataLoader has handed out lately. It keeps neither the loader nor its dataset alive."""

import itertools
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset, Subset, default_collate

from .padding import Collate, is_from_transformers
from .snapshot import Field, index_fields
from .worker_log import LogReader

BATCHES_KEPT = 8  # a training loop may fetch a few ahead

_serials = itertools.count()


class Batch(NamedTuple):
    serial: int
    fields: list[Field]
    indices: Any  # as the sampler gave them, or None
    digests: bytes | None  # of its samples, unless its rows are in their order


@dataclass(eq=False)
class History:
    """Of one loader. It lasts as long as the loader or one of its iterators."""

    subset: weakref.ref[Subset[Any]] | None  # the dataset, if it is one
    is_stream: bool
    is_batched: bool
    keeps_order: bool  # whether a batch's rows are known to be in the sampler's order
    batches: deque[Batch] = field(default_factory=lambda: deque(maxlen=BATCHES_KEPT))
    has_ended: bool = False

    def add(self, batch: Any, indices: Any, digests: bytes | None) -> None:
        self.batches.append(Batch(next(_serials), index_fields(batch), indices, digests))


class Epoch(NamedTuple):
    history: History
    sent: dict[int, Any]  # the indices of each batch that is on its way, by its number
    log: LogReader | None  # if it has workers


# By `id`, since a loader's own hash and equality are the user's code.
_histories: dict[int, History] = {}
_epochs: dict[int, Epoch] = {}


def _keep(table: dict[int, Any], owner: object, value: object) -> None:
    table[id(owner)] = value
    weakref.finalize(owner, table.pop, id(owner), None).atexit = False


def keeps_order(collate: Any) -> bool:
    """Another collate function may sort its samples, or put time first."""
    base = collate.base if type(collate) is Collate else collate
    return base is default_collate or is_from_transformers(base)


def watch(
    iterator: object,
    loader: object,
    dataset: Any,
    is_batched: bool,
    collate: Any,
    log: LogReader | None,
) -> None:
    if id(loader) not in _histories:
        bases = type(dataset).__mro__
        subset = weakref.ref(dataset) if Subset in bases else None
        history = History(subset, IterableDataset in bases, is_batched, keeps_order(collate))
        _keep(_histories, loader, history)
    _keep(_epochs, iterator, Epoch(_histories[id(loader)], {}, log))


def epoch_of(iterator: object) -> Epoch | None:
    return _epochs.get(id(iterator))


def epochs() -> list[Epoch]:
    return list(_epochs.values())


def histories() -> set[History]:
    return {*list(_histories.values()), *(epoch.history for epoch in epochs())}


def forget() -> None:
    _histories.clear()
    _epochs.clear()
