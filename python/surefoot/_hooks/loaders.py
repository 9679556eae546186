"""Watches DataLoaders: explains a batch that fails to collate, and remembers the last good ones.

The explaining happens in the loader's fetcher, which alone knows both the samples and their
indices. The collate function may be a framework's own, and a worker's can fail before `stack`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from torch.utils.data import get_worker_info

from .._data import history
from .._data.batch_errors import Samples, explain
from .._data.samples import dataset_indices
from .._data.snapshot import plain_indices
from .._torch_internals import (
    KeyErrorMessage,
    MapFetcher,
    awaited_batches,
    never_compile,
    next_batch_number,
)
from .mechanism import Steps


class _Collating:
    """Stands in for a collate function during one call."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate
        self.samples: list[Any] = []

    def __call__(self, samples: Any) -> Any:
        __tracebackhide__ = True
        if type(samples) is list or type(samples) is tuple:
            self.samples = list(samples)  # a copy, since a collate function may sort its argument
        return self.collate(samples)


never_compile(_Collating.__call__)


def _identified(fetcher: Any, indices: Any, values: list[Any]) -> Samples:
    if isinstance(fetcher, MapFetcher) and len(indices) == len(values):
        return Samples(values, "dataset index", dataset_indices(fetcher.dataset, indices))
    if (first := getattr(fetcher, "_surefoot_position", None)) is not None:
        worker = get_worker_info()
        stream = "stream" if worker is None else f"worker {worker.id}'s stream"
        return Samples(values, f"{stream} position", range(first, first + len(values)))
    return Samples(values, "batch position", range(len(values)))


def _add_lines(error: Exception, lines: list[str]) -> None:
    """To the same exception, so that its type and traceback stay. Only its text leaves a worker."""
    if lines:
        text = "\n  ".join([str(error), *lines])
        error.args = (KeyErrorMessage(text) if isinstance(error, KeyError) else text,)


def begin_stream(fetcher: Any, *_: Any, **__: Any) -> Steps:
    fetcher._surefoot_position = 0
    yield None


def fetch(fetcher: Any, possibly_batched_index: Any) -> Steps:
    if not fetcher.auto_collation:
        return
    given = fetcher.collate_fn  # which is a stand-in already if threads share the iterator
    fetcher.collate_fn = call = _Collating(given.collate if type(given) is _Collating else given)
    error = (yield None).error
    fetcher.collate_fn = call.collate
    if call.samples and isinstance(error, Exception) and len(error.args) == 1:
        with suppress(Exception):  # looking into a sample runs the user's code, which may fail
            samples = _identified(fetcher, possibly_batched_index, call.samples)
            _add_lines(error, explain(error, samples, call.collate))
    if hasattr(fetcher, "_surefoot_position"):
        fetcher._surefoot_position += len(call.samples)


def begin_epoch(iterator: Any, loader: Any) -> Steps:
    if (yield None).error is None:
        history.watch(
            iterator, loader, iterator._dataset, iterator._auto_collation, iterator._collate_fn
        )


def next_indices(iterator: Any) -> Steps:
    if (epoch := history.epoch_of(iterator)) is None:  # it began before `enable`
        return
    if (outcome := (yield None)).error is None:
        if (number := next_batch_number(iterator)) == 0:
            epoch.sent.clear()  # a new epoch, with the same workers
        epoch.sent[number] = plain_indices(outcome.result)


def next_batch(iterator: Any) -> Steps:
    if (epoch := history.epoch_of(iterator)) is None:
        return
    outcome = yield None
    sent, awaited = epoch.sent, awaited_batches(iterator)
    unsent = next_batch_number(iterator) or None  # drawn, but no worker has taken it
    delivered = [sent.pop(n, None) for n in list(sent) if n not in awaited and n != unsent]
    if outcome.error is None:
        epoch.history.add(outcome.result, delivered[0] if len(delivered) == 1 else None)
