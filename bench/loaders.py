"""What the hooks add to each batch that a DataLoader hands out. It is timed on any machine."""

import functools
import time
import timeit
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch
from torch.utils.data import DataLoader

import surefoot
from bench.inputs import data, uniform
from bench.records import Figures, Record

TURNS, BATCHES_IN_A_TURN = 51, 50

# Each batch's number of samples, what it holds, and the batch.
_BATCHES: dict[str, tuple[int, str, Callable[[], Any]]] = {
    "images": (64, "images and labels", lambda: [data(64, 3, 32, 32), uniform(10, 64)]),
    "tokens": (
        8,
        "three int64 [8, 512]",
        lambda: {name: uniform(50000, 8, 512) for name in ("input_ids", "mask", "labels")},
    ),
    "detections": (
        8,
        "images, and a dict of boxes and labels for each",
        lambda: [
            data(8, 3, 32, 32),
            [{"boxes": data(9, 4), "labels": uniform(80, 9)} for _ in range(8)],
        ],
    ),
    "long_lists": (64, "64 lists of 30,000 ints", lambda: {"tokens": [[7] * 30_000] * 64}),
    "pixel_labels": (8, "int64 [8, 512, 512]", lambda: uniform(19, 8, 512, 512)),
    "most_copied": (64, "int64 [64, 2048]", lambda: uniform(50000, 64, 2048)),
}
# The hooks also read the samples that go to a collate function of the user's.
_SAMPLES: dict[str, Callable[[], Any]] = {
    "images": lambda: (data(3, 32, 32), 7),
    "tokens": lambda: {name: uniform(50000, 512) for name in ("input_ids", "mask", "labels")},
    "detections": lambda: (data(3, 32, 32), {"boxes": data(9, 4), "labels": uniform(80, 9)}),
    "long_lists": lambda: {"tokens": [7] * 30_000},
    "pixel_labels": lambda: uniform(19, 512, 512),
    "most_copied": lambda: uniform(50000, 2048),
}


def _seconds(loader: DataLoader[Any]) -> float:
    take = functools.partial(next, iter(loader))
    return (
        timeit.timeit(take, number=BATCHES_IN_A_TURN, timer=time.process_time) / BATCHES_IN_A_TURN
    )


def time_loader(name: str, record: Record) -> None:
    """The batch is ready made, so the loader's own work is all that stock does."""
    torch.manual_seed(0)
    size, record.inputs, make = _BATCHES[name]
    record.method, batch = "timed on the host", make()
    samples: Any = [_SAMPLES[name]()] * (size * BATCHES_IN_A_TURN)
    loader = DataLoader(samples, size, collate_fn=lambda _: batch)
    stock, added = [], []
    for _ in range(TURNS):
        stock.append(_seconds(loader))
        surefoot.enable()
        added.append(_seconds(loader) - stock[-1])
        surefoot.disable()
    record.sides["stock"] = Figures(wall_microseconds=1e6 * median(stock))
    record.sides["strict"] = Figures(wall_microseconds=1e6 * (median(stock) + median(added)))


def loader_jobs() -> Iterator[tuple[str, str, Callable[[Record], None]]]:
    for name in _BATCHES:
        yield "loader", name, functools.partial(time_loader, name)
