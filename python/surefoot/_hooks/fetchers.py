"""Watches a DataLoader's fetcher, in a worker or not: it explains a batch that fails to load or to
collate, and takes the digests of a good one.

The fetcher alone knows both the samples and their indices. The collate function may be a
framework's own, and a worker's can fail before `stack`.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from torch.utils.data import Subset, get_worker_info

from .._data.batch_errors import Samples, explain
from .._data.digests import Digests
from .._data.history import keeps_order
from .._data.samples import dataset_indices, one_of
from .._data.snapshot import plain_indices
from .._data.worker_log import IDLE, UNKNOWN, Layout, LogWriter
from .._torch_internals import KeyErrorMessage, MapFetcher, never_compile, set_frame_compiler
from .mechanism import Function, Steps


class LoggedCollate:
    """Takes the place of a collate function on its way to the workers, to show them their log."""

    def __init__(self, collate: Function, layout: Layout) -> None:
        self.collate, self._layout = collate, layout

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)

    @cached_property
    def log(self) -> LogWriter | None:
        with suppress(OSError):
            return LogWriter(self._layout, worker.id) if (worker := get_worker_info()) else None
        return None


class _Collating:
    """Stands in for a collate function during one call."""

    def __init__(self, given: Any, wants_digests: bool) -> None:
        # It is one of these already if threads share the iterator.
        self.given: Any = given.given if type(given) is _Collating else given
        is_logged = type(self.given) is LoggedCollate
        self.collate: Function = self.given.collate if is_logged else self.given
        self.log: LogWriter | None = self.given.log if is_logged else None
        self.wants_digests = wants_digests and not keeps_order(self.collate)
        self.place = UNKNOWN
        self.has_begun = False
        self.samples: list[Any] = []
        self.digests: Digests | None = None

    def note_place(self, place: int) -> None:
        self.place = place
        if self.log is not None:
            with suppress(OSError):  # such as too many open files
                self.log.note_place(place)

    def __call__(self, samples: Any) -> Any:
        __tracebackhide__ = True
        compiler, self.has_begun = set_frame_compiler(None), True
        try:
            self.note_place(UNKNOWN)
            if type(samples) is list or type(samples) is tuple:
                self.samples = list(samples)  # a copy, since a collate function may sort it
            if self.wants_digests and len(self.samples) > 1:
                with suppress(Exception):  # a sample may change while another thread reads it
                    self.digests = Digests(self.samples)
        finally:
            set_frame_compiler(compiler)
        return self.collate(samples)


class _Indices(list[Any]):
    """A batch's indices, which tell when each is taken."""

    note_place: Callable[[int], None]

    def __iter__(self) -> Iterator[Any]:
        for place, index in enumerate(super().__iter__()):
            self.note_place(place)
            yield index
        self.note_place(UNKNOWN)


for _function in _Collating.__call__, _Collating.note_place, _Indices.__iter__:
    never_compile(_function)


def _is_fetched_in_turn(dataset: Any) -> bool:
    """Whether only torch's own loops will see the indices. It asks the class, not the dataset."""
    methods = [vars(base) for base in type(dataset).__mro__]
    fetches = next((each["__getitems__"] for each in methods if "__getitems__" in each), None)
    if fetches is None:  # a wrapper may yet find one in what it wraps
        return not any("__getattr__" in each for each in methods)
    return fetches is Subset.__getitems__


def add_lines(error: BaseException, lines: list[str]) -> None:
    """To the same exception, so that its type and traceback stay. Only its text leaves a worker."""
    if lines:
        text = "\n  ".join([str(error), *lines])
        error.args = (KeyErrorMessage(text) if isinstance(error, KeyError) else text,)


def _add_note(error: Exception, note: str) -> None:
    """For an error of the program's own, which may rely on its arguments."""
    if sys.version_info >= (3, 11):
        error.add_note(note)
    elif get_worker_info() is None:
        vars(error).setdefault("__notes__", []).append(note)
    else:  # where its traceback becomes its text, and no note is printed
        error.__context__, cause = RuntimeError(note), error.__context__
        error.__context__.__context__ = cause


def _identified(fetcher: Any, indices: Any, values: list[Any]) -> Samples:
    if isinstance(fetcher, MapFetcher) and len(indices) == len(values):
        return Samples(values, "dataset index", dataset_indices(fetcher.dataset, indices))
    if (first := getattr(fetcher, "_surefoot_position", None)) is not None:
        worker = get_worker_info()
        stream = "stream" if worker is None else f"worker {worker.id}'s stream"
        return Samples(values, f"{stream} position", range(first, first + len(values)))
    return Samples(values, "batch position", range(len(values)))


def _explain(error: Exception, fetcher: Any, indices: Any, call: _Collating) -> None:
    if call.has_begun:
        if fetcher.auto_collation and call.samples and len(error.args) == 1:
            samples = _identified(fetcher, indices, call.samples)
            add_lines(error, explain(error, samples, call.collate))
    elif isinstance(fetcher, MapFetcher):
        taken = list(indices) if fetcher.auto_collation else [indices]
        taken = taken if call.place == UNKNOWN else [taken[call.place]]
        _add_note(error, f"while loading {one_of(dataset_indices(fetcher.dataset, taken))}")


def begin_stream(fetcher: Any, *_: Any, **__: Any) -> Steps:
    fetcher._surefoot_position = 0
    yield None


def fetch(fetcher: Any, possibly_batched_index: Any) -> Steps:
    given = possibly_batched_index
    is_indexed = isinstance(fetcher, MapFetcher)
    call = _Collating(fetcher.collate_fn, is_indexed and fetcher.auto_collation)
    indices = plain_indices(given) if is_indexed and (call.log or call.wants_digests) else None
    if call.log is not None:
        call.log.begin_batch(indices)
    arguments = None
    if not fetcher.auto_collation:
        call.note_place(0)
    elif is_indexed and type(given) is list and _is_fetched_in_turn(fetcher.dataset):
        watched = _Indices(given)
        watched.note_place, arguments = call.note_place, (fetcher, watched)
    fetcher.collate_fn = call
    error = (yield arguments and (arguments, {})).error
    fetcher.collate_fn = call.given

    if isinstance(error, Exception):
        with suppress(Exception):  # looking into a sample runs the user's code, which may fail
            _explain(error, fetcher, given, call)
    if fetcher.auto_collation and hasattr(fetcher, "_surefoot_position"):
        fetcher._surefoot_position += len(call.samples)
    if error is None and call.digests is not None:
        if call.log is None:
            fetcher._surefoot_digests = indices, call.digests.packed()
        else:
            call.log.add_digests(indices, call.digests.packed())
    call.note_place(IDLE)


def digests_of(iterator: Any, indices: Any) -> bytes | None:
    """Of the batch that an iterator without workers has just fetched."""
    fetcher = vars(iterator).get("_dataset_fetcher")
    fetched, digests = getattr(fetcher, "_surefoot_digests", (None, None))
    return digests if fetched == indices else None
