"""Finds the sample that a bad index came from, among the last batches of each DataLoader."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Subset

from .fields import Path, name_of, subject_of
from .history import Batch, History, histories
from .snapshot import values_of

_MAX_FINDS, _MAX_INDICES = 3, 8  # in a message


def dataset_indices(dataset: Any, indices: Sequence[Any]) -> list[Any]:
    """In the dataset that holds the samples, behind any `Subset`."""
    found = list(indices)
    while isinstance(dataset, Subset):
        dataset, found = dataset.dataset, [dataset.indices[i] for i in found]
    return [i.tolist() if hasattr(i, "tolist") else i for i in found]


class _Find(NamedTuple):
    is_at_position: bool
    batch: Batch
    history: History
    path: Path
    shape: torch.Size
    row: int


def _is_first_bad(entries: Tensor, number: int, size: int) -> bool:
    """An error names the first bad value. What is negative or 255 may have been ignored."""
    before = entries[:number].long()
    return not ((before >= size) & (before != 255)).any()


def _row_at_position(
    values: Tensor, value: int, size: int, position: tuple[int, ...]
) -> int | None:
    """Where the field was the index as it is, or flattened."""
    shape = (values.numel(),) if len(position) == 1 else values.shape
    if len(position) != len(shape) or not all(map(int.__lt__, position, shape)):
        return None
    number = sum(i * math.prod(shape[d + 1 :]) for d, i in enumerate(position))
    entries = values.flatten()
    is_there = entries[number].item() == value and _is_first_bad(entries, number, size)
    return number // math.prod(values.shape[1:]) if is_there else None


def _row_led_by(values: Tensor, value: int, size: int) -> int | None:
    """Where it was sliced or shifted first: a row in which no other bad value comes before."""
    limits = torch.iinfo(values.dtype)
    if not limits.min <= value <= limits.max:
        return None
    rows = values.reshape(len(torch.atleast_1d(values)), -1)
    holds, firsts = (rows == value).max(1)
    holders: list[int] = holds.nonzero().flatten().tolist()
    return next((i for i in holders if _is_first_bad(rows[i], int(firsts[i]), size)), None)


def _finds(value: int, size: int, position: tuple[int, ...]) -> Iterator[_Find]:
    for history in histories():
        for batch in list(history.batches):
            for path, kept in batch.fields:
                if (values := values_of(kept)) is None:
                    continue
                place = batch, history, path, values.shape
                if (row := _row_at_position(values, value, size, position)) is not None:
                    yield _Find(True, *place, row)
                elif (row := _row_led_by(values, value, size)) is not None:
                    yield _Find(False, *place, row)


def _place(find: _Find) -> str:
    history, given = find.history, find.batch.indices
    if given is None or history.is_stream:
        return f"in row {find.row} of a recent batch"
    subset = history.subset and history.subset()
    indices = dataset_indices(subset, given if history.is_batched else [given])
    if len(indices) == 1:
        return f"at dataset index {indices[0]}"
    if find.shape[:1] == (len(indices),):
        doubt = "" if history.keeps_order else ", if collate_fn keeps the samples in order"
        return f"at dataset index {indices[find.row]}{doubt}"
    more = [f"and {len(indices) - _MAX_INDICES} more"] * (len(indices) > _MAX_INDICES)
    return f"at one of dataset indices {', '.join([*map(str, indices[:_MAX_INDICES]), *more])}"


def where_found(value: int, size: int, position: tuple[int, ...]) -> list[str]:
    """Lines for a message. A value that is in bounds, or has no position, is not looked for."""
    if not position or 0 <= value < size:
        return []
    with suppress(Exception):  # the fault matters more
        finds = list(_finds(value, size, position))
        best = [find for find in finds if find.is_at_position] or finds
        best.sort(key=lambda find: -find.batch.serial)
        lines = (
            f"found: {value} is in {subject_of(name_of(find.path))} {_place(find)}" for find in best
        )
        return list(dict.fromkeys(lines))[:_MAX_FINDS]
    return []
