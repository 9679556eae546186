"""Tells whether an index tensor was made from a field, by its fingerprint. Only a fault asks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_WIDEST_ROW = 16  # of a table that has a column of classes
_MARKERS = -100, -1, 0, 255
_IN_ANY_ORDER = 2  # the good entries that take the place of the bad one's position


class BadIndex(NamedTuple):
    """What is known of the index tensor."""

    value: int
    size: int
    position: tuple[int, ...]
    shape: tuple[int, ...]
    fingerprint: int

    @property
    def entries(self) -> int:
        return math.prod(self.shape)

    @property
    def number(self) -> int:
        """Of the bad entry, in row-major order."""
        return sum(i * math.prod(self.shape[d + 1 :]) for d, i in enumerate(self.position))


def fingerprints(values: Tensor) -> Tensor:
    """Of each int64 entry, as in kernels/faults/fingerprint.h. Sums and products wrap round."""
    spread = (values + 0x51ED270B) * 0x2545F4914F6CDD1D
    return (spread ^ (spread >> 32)).square()


def wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def unpadded(values: Tensor, entries: int, fingerprint: int, *markers: int) -> Tensor | None:
    """None unless these values and those differ only by copies of one, which is then left out."""
    extra = values.numel() - entries
    difference = wrapped(int(fingerprints(values).sum()) - fingerprint)
    if extra == 0:
        return values.flatten() if difference == 0 else None
    ends = [each.flatten() for d in {0, -1} for each in (values.select(d, 0), values.select(d, -1))]
    pads = torch.cat([values.new_tensor([*_MARKERS, *markers]), *ends])
    pads = pads[fingerprints(pads) * extra == difference]
    return values[values != pads[0]] if len(pads) else None


def windows(shares: Tensor, length: int, fingerprint: int) -> list[int]:
    """Where each run of `length` shares starts that adds up to the fingerprint."""
    if length > len(shares):
        return []
    sums = torch.cat([shares.new_zeros(1), shares.cumsum(0)])
    return (sums[length:] - sums[:-length] == fingerprint).nonzero().flatten().tolist()


def numbered(values: Tensor) -> Tensor:
    return torch.arange(values.numel(), device="cpu").view(values.shape)


def _views(values: Tensor, index: BadIndex) -> Iterator[Tensor]:
    """The numbers of the entries that a program may have taken, in its order."""
    numbers = numbered(values)
    yield numbers
    if values.dim() > 1:
        yield numbers.transpose(0, 1)
        if 1 < values.shape[-1] <= _WIDEST_ROW:
            yield from numbers.unbind(-1)
    for d, size in enumerate(values.shape):
        length, rest = divmod(index.entries * size, values.numel())
        if rest == 0 and length < size:
            shares = fingerprints(values).movedim(d, 0).reshape(size, -1).sum(1)
            for start in windows(shares, length, index.fingerprint)[:_WIDEST_ROW]:
                yield numbers.narrow(d, start, length)


def _bad_entry(view: Tensor, index: BadIndex, least_good: int) -> int | None:
    """Its place in a view that has the index's values, with more or less padding, or repeated."""
    entries = view.flatten()
    holders = (entries == index.value).nonzero().flatten()
    if not len(holders):
        return None
    times, rest = divmod(index.entries, len(entries))
    is_repeated = not rest and wrapped(times * int(fingerprints(view).sum())) == index.fingerprint
    markers = index.size - 1, index.size
    kept = entries if is_repeated else unpadded(view, index.entries, index.fingerprint, *markers)
    if kept is None or index.value not in kept:
        return None
    # The index may have kept some of the padding value, as a good entry.
    earliest = (kept == index.value).nonzero().flatten()
    placed = holders[(earliest <= index.number) & (index.number <= holders)]
    good = len(kept) - len(holders)
    if len(placed) and good >= (
        least_good if len(entries) == index.entries else max(least_good, 1)
    ):
        return int(placed[0])
    return int(holders[0]) if good >= max(least_good, _IN_ANY_ORDER) else None


def find_entry(values: Tensor, index: BadIndex, least_good: int) -> int | None:
    """The number of the bad entry in a field that the index was made from, or None.

    Any field may hold the bad value by chance, so the two must also share `least_good` good
    entries.
    """
    for count, numbers in enumerate(_views(values, index)):
        entry = _bad_entry(values.take(numbers), index, max(least_good, count > 0))
        if entry is not None:
            return int(numbers.flatten()[entry])
    return None
