"""Watches a DataLoader from the program's side: remembers its last batches, and explains the death
of a worker."""

import re
from collections.abc import Iterator
from typing import Any

from .._data import history
from .._data.samples import indices_in, one_of
from .._data.snapshot import plain_indices
from .._data.worker_log import IDLE, UNKNOWN, LogReader, WorkerState
from .._torch_internals import awaited_batches, next_batch_number
from .fetchers import LoggedCollate, add_lines, digests_of
from .mechanism import Steps

_DEAD_WORKERS = re.compile(r"DataLoader worker \(pid(?:\(s\))? ([\d, ]+)\)")
_WORKER = "worker process"


def begin_epoch(iterator: Any, loader: Any) -> Steps:
    if (yield None).error is not None:
        return
    workers, collate = iterator._num_workers, iterator._collate_fn
    log = LogReader(workers, loader.prefetch_factor) if workers else None
    history.watch(iterator, loader, iterator._dataset, iterator._auto_collation, collate, log)
    if log is not None:
        iterator._collate_fn = LoggedCollate(collate, log.layout)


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
    epoch.history.has_ended = type(outcome.error) is StopIteration
    if outcome.error is not None:
        return
    indices, digests = delivered[0] if len(delivered) == 1 else None, None
    if indices is not None and not epoch.history.keeps_order:
        digests = epoch.log.digests(indices) if epoch.log else digests_of(iterator, indices)
    epoch.history.add(outcome.result, indices, digests)


def _activity(state: WorkerState, kept: history.History) -> str:
    if state.place == IDLE:
        return "was between two batches"
    if state.indices is None or kept.is_stream:
        return "was loading a batch"
    indices = indices_in(kept, state.indices)
    if state.place == UNKNOWN:
        return f"was loading or collating a batch, at {one_of(indices)}"
    return f"was loading {one_of([indices[state.place]])}"


def _last_words(processes: list[int]) -> Iterator[str]:
    for epoch in history.epochs():
        for process in processes:
            if epoch.log and (state := epoch.log.state_of(process)):
                yield (
                    f"the {_WORKER} (pid {process}) {_activity(state, epoch.history)}. It last had "
                    f"{state.resident_bytes / 2**30:.2f} GiB of memory resident."
                )


def worker_died(*_: Any, **__: Any) -> Steps:
    error = (yield None).error
    if type(error) is not RuntimeError or f"the {_WORKER}" in (text := str(error)):
        return
    if dead := _DEAD_WORKERS.match(text):
        add_lines(error, list(_last_words([int(each) for each in dead[1].split(",")])))
