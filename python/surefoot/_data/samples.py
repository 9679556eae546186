"""Finds the sample that a bad index came from, among the last batches of each DataLoader.

A wrong name is worse than none. So a field is named only if the whole index tensor was made from
it, and a sample only if it is known to have brought that entry.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Subset

from .._torch_internals import DisableTorchFunction
from .digests import samples_with
from .fields import Path, name_of, subject_of
from .history import Batch, History, histories
from .snapshot import values_of
from .views import BadIndex, find_entry

_MAX_FINDS, _MAX_CANDIDATES = 3, 64  # in a message
_TELLING = 3  # so many good entries are no coincidence
_MAX_ENTRIES = 1 << 25  # of a field that is searched


def dataset_indices(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    """In the dataset that holds the samples, behind any `Subset`."""
    found = list(indices)
    while isinstance(dataset, Subset):
        dataset, found = dataset.dataset, [dataset.indices[i] for i in found]
    return [i.tolist() if hasattr(i, "tolist") else i for i in found]


def indices_in(history: History, drawn: Any) -> list[Any]:
    """The dataset indices of what a loader's sampler gave for one batch."""
    subset = history.subset and history.subset()
    return dataset_indices(subset, drawn if history.is_batched else [drawn])


def one_of(indices: Sequence[Any]) -> str:
    """All the candidates or none, since a part of them might leave out the guilty one."""
    if len(indices) == 1:
        return f"dataset index {indices[0]}"
    if len(indices) > _MAX_CANDIDATES:
        return f"one of a batch's {len(indices)} samples"
    return f"one of dataset indices {', '.join(map(str, indices))}"


class _Source(NamedTuple):
    path: Path
    values: Tensor
    parts: list[Path]  # if it is a join


def _joined(parts: list[Tensor], history: History) -> Tensor:
    if history.keeps_order and len({part.shape for part in parts}) == 1:
        return torch.stack(parts, 1)  # `default_collate` makes a tensor of each item of a list
    is_table = len({part.shape[1:] for part in parts}) == 1
    return torch.cat(parts if is_table else [part.flatten() for part in parts])


def _fields_with(value: int, batch: Batch, history: History) -> Iterator[_Source]:
    """Those that hold the value: the joins of a list's items, then the fields."""
    kept = [(path, values_of(each)) for path, each in batch.fields]
    fields = {
        path: torch.atleast_1d(values).long()
        for path, values in kept
        if values is not None and values.numel() <= _MAX_ENTRIES
    }
    holders = [path for path, values in fields.items() if (values == value).any()]
    lists: dict[tuple[Path, Path], list[Path]] = defaultdict(list)
    for path in fields if holders else ():
        for i in (i for i, key in enumerate(path) if type(key) is int):
            lists[path[:i], path[i + 1 :]].append(path)
    for (outer, inner), paths in lists.items():
        if len(paths) > 1 and not set(paths).isdisjoint(holders):
            yield _Source(outer + inner, _joined([fields[path] for path in paths], history), paths)
    yield from (_Source(path, fields[path], []) for path in holders)


def _place(batch: Batch, history: History, values: Tensor, number: int, is_join: bool) -> str:
    row = f"in row {number // values[0].numel()} of"
    if batch.indices is None or history.is_stream:
        return "in a recent batch" if is_join else f"{row} a recent batch"
    indices = indices_in(history, batch.indices)
    has_rows = len(values) == len(indices) > 1
    if has_rows and history.keeps_order:
        return f"at {one_of([indices[number // values[0].numel()]])}"
    if batch.digests and (places := samples_with(batch.digests, values, number)):
        return f"at {one_of([indices[place] for place in sorted(places)])}"
    return f"{row} the batch, " * (has_rows and not is_join) + f"at {one_of(indices)}"


def _finds(index: BadIndex) -> dict[str, str]:
    """The newest first: where each is, and in which field."""
    batches = [(batch, history) for history in histories() for batch in list(history.batches)]
    batches.sort(key=lambda each: -each[0].serial)
    finds: dict[str, str] = {}
    for batch, history in batches:
        # A short index proves little, so it must be in the batch that the program is working on. If
        # it is, that loader's others are candidates too, since the error may be late.
        is_newest = history is batches[0][1] and (batch is batches[0][0] or bool(finds))
        has_one_sample = not history.is_batched or len(batch.indices or ()) == 1
        least_good = int(not has_one_sample) if is_newest and not history.has_ended else _TELLING
        explained: set[Path] = set()
        for path, values, parts in _fields_with(index.value, batch, history):
            if (
                path not in explained
                and (number := find_entry(values, index, least_good)) is not None
            ):
                explained.update(parts)
                place = _place(batch, history, values, number, bool(parts))
                finds.setdefault(place, subject_of(name_of(path)))
    return finds


def where_found(index: BadIndex) -> list[str]:
    """A line for a message, or none. A value that is in bounds is not looked for."""
    if 0 <= index.value < index.size:
        return []
    with suppress(Exception), DisableTorchFunction():  # the fault matters more
        finds = [f"in {field} {place}" for place, field in _finds(index).items()]
        if 0 < len(finds) <= _MAX_FINDS:
            return [f"found: {index.value} is {', or '.join(finds)}"]
    return []
