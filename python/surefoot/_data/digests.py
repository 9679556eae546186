"""Follows each sample's numbers through a collate function that may sort, drop, pad or join them.

A digest is the length and the fingerprint of one field of one sample. Taking them obeys the rules
of `snapshot`. They are small enough for a worker to pass on.
"""

import marshal
from array import array
from collections import defaultdict
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from .._library import ops
from .._torch_internals import DisableTorchFunction, call_unseen
from .fields import Path
from .snapshot import is_numpy, leaves_of
from .views import fingerprints, numbered, unpadded, windows, wrapped

_ENTRIES_READ = 1 << 18  # of each batch's tensors and arrays
_LISTED_READ = 1 << 14  # and of its lists, which take longer
_TELLING = 4  # a run of so many values is no coincidence


class Digests:
    """It gathers the fields before the collate function runs, which may take them out of the
    samples, and reads them afterwards, since that function may also write to them."""

    def __init__(self, samples: list[Any]) -> None:
        self._most_entries = _ENTRIES_READ // len(samples)
        self._room = _ENTRIES_READ  # for copies of NumPy's arrays
        self._numbers: list[tuple[Path, int | float]] = []
        self._paths: list[Path] = []
        self._arrays: list[Any] = []
        listed = 0
        for path, leaf in zip(*leaves_of(samples, of_samples=True), strict=True):
            if (kind := type(leaf)) is int or kind is float:
                self._numbers.append((path, leaf))
                continue
            if kind is list:
                listed += len(leaf)
                if listed > _LISTED_READ or not set(map(type, leaf)) <= {int, float}:
                    continue
                with suppress(OverflowError):
                    leaf = array("d", leaf)
            self._paths.append(path)
            self._arrays.append(leaf)

    def _as_tensor(self, leaf: Any) -> Tensor | None:
        """`frombuffer` calls no op."""
        if type(leaf) is array:
            return torch.frombuffer(leaf, dtype=torch.float64)
        if not is_numpy(type(leaf)):
            return None if type(leaf) is list else leaf
        is_on_disk = type(leaf).__name__ == "memmap"
        fits = 0 < leaf.size <= min(self._most_entries, self._room)
        if is_on_disk or not fits or leaf.dtype.kind not in "iuf":
            return None
        self._room -= leaf.size
        return torch.frombuffer(bytearray(leaf.astype("d").tobytes()), dtype=torch.float64)

    def packed(self) -> bytes:
        with DisableTorchFunction():
            found = zip(self._paths, map(self._as_tensor, self._arrays), strict=True)
            kept = [each for each in found if each[1] is not None]
            tensors = [tensor for _, tensor in kept]
            digests = call_unseen(ops._digest_labels, tensors, self._most_entries, _ENTRIES_READ)
        return marshal.dumps(([path for path, _ in kept], digests, self._numbers))


def _by_field(packed: bytes) -> list[dict[int, tuple[int, int]]]:
    """For each field, each sample's digest, by the sample's place in the sampler's batch."""
    paths, digests, numbers = marshal.loads(packed)
    numbers = [(path, int(number)) for path, number in numbers if abs(number) < 2**63]
    values = torch.tensor([number for _, number in numbers], dtype=torch.int64, device="cpu")
    paths += [path for path, _ in numbers]
    counts = digests[::2] + [1] * len(numbers)
    shares = digests[1::2] + fingerprints(values).tolist()
    fields: dict[Path, dict[int, tuple[int, int]]] = defaultdict(dict)
    for (sample, *path), count, share in zip(paths, counts, shares, strict=True):
        if count:
            entries, fingerprint = fields[tuple(path)].get(sample, (0, 0))
            fields[tuple(path)][sample] = entries + count, wrapped(fingerprint + share)
    return list(fields.values())


def _layouts(values: Tensor) -> list[Tensor]:
    """The entries' numbers: as they are, with time first, and without a column of row numbers."""
    numbers = numbered(values)
    return [numbers, numbers.transpose(0, 1), numbers[..., 1:]] if values.dim() > 1 else [numbers]


def _holds(values: Tensor, number: int, entries: int, fingerprint: int) -> bool:
    """Whether a sample's values lie around that entry: as a padded row, or as a run of entries."""
    bad = values.flatten()[number]
    for layout in _layouts(values):
        for place in (layout.flatten() == number).nonzero().flatten().tolist():
            run = layout.flatten()[max(place - entries + 1, 0) : place + entries]
            if windows(fingerprints(values.take(run)), entries, fingerprint):
                return True
            if values.dim() > 2:
                row = values.take(layout[place // layout[0].numel()])
                if (kept := unpadded(row, entries, fingerprint)) is not None and bad in kept:
                    return True
    return False


def samples_with(packed: bytes, values: Tensor, number: int) -> set[int]:
    """The places of the samples that are known to have brought entry `number` of a field."""

    def makes_up_values(field: dict[int, tuple[int, int]]) -> bool:
        entries, fingerprint = map(sum, zip(*field.values(), strict=True))
        if unpadded(values, entries, wrapped(fingerprint)) is not None:
            return True
        # Some samples may have been dropped.
        runs = [each for each in field.values() if any(windows(s, *each) for s in shares)]
        return sum(entries for entries, _ in runs) >= int((values >= 0).sum()) > 0

    shares = [fingerprints(values.take(layout)).flatten() for layout in _layouts(values)]
    fields = _by_field(packed)
    whole = list(filter(makes_up_values, fields))
    return {
        sample
        for field in whole or fields
        for sample, (entries, fingerprint) in field.items()
        if (whole or entries >= _TELLING) and _holds(values, number, entries, fingerprint)
    }
