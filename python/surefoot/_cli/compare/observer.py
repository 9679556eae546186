"""Counts a process's calls by site and signature, and keeps its report on the disk."""

import atexit
import json
import os
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from multiprocessing import util
from pathlib import Path
from typing import Any

import torch

from ..._library import ops
from ..._torch_internals import DisableTorchFunction, untraced
from . import trial
from .call import Call, signature_of, tensors_in
from .clock import ProgramClock
from .records import Agreement, Report, Row, Settings, Skipped
from .trial import Compared, NotCompared

SIGNATURES_PER_SITE = 64  # so that a growing cache leaves room for the other ops
NODES_REMEMBERED = 1 << 16
SAVE_SECONDS = 1

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _shortened(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    file = file.removeprefix(_STANDARD_LIBRARY)
    with suppress(OSError):  # the working directory may be gone
        return file.removeprefix(os.getcwd() + os.sep)
    return file


class _Observer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._outcomes: dict[Hashable, Compared | NotCompared] = {}
        self._trials: Counter[Hashable] = Counter()  # of each op at each site
        self._rows: dict[Hashable, Row] = {}
        self._skipped: dict[Hashable, Skipped] = {}
        self._site_of_node: OrderedDict[tuple[int, str], str] = OrderedDict()
        self._method = trial.method()
        self._clock = ProgramClock()
        self._saved_at = 0.0
        atexit.register(self.finish)
        util.Finalize(None, self.finish, exitpriority=0)  # a forked child runs no atexit

    def _site(self, line: str, group: str, node: str, number: int, arguments: list[Any]) -> str:
        """A backward pass goes by the line of its forward pass."""
        if node:
            return self._site_of_node.get((number, group)) or line or f"in {node}"
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors_in(arguments)):
            self._site_of_node[number, group] = line
            if len(self._site_of_node) > NODES_REMEMBERED:
                self._site_of_node.popitem(last=False)
        return line or "an unknown line"

    def _outcome(self, signature: Hashable, place: Hashable, call: Call) -> Compared | NotCompared:
        if known := self._outcomes.get(signature):
            return known
        if len(self._outcomes) >= (cap := self._settings.max_signatures):
            return NotCompared(f"past --max-signatures {cap}")
        if self._trials[place] >= SIGNATURES_PER_SITE:
            return NotCompared(f"past {SIGNATURES_PER_SITE} signatures at this site")
        outcome = trial.try_out(call, self._settings.max_mib, self._clock)
        if isinstance(outcome, Compared) or outcome.is_lasting:
            self._outcomes[signature] = outcome
            self._trials[place] += 1
        return outcome

    def see(
        self,
        op: str,
        overload: str,
        group: str,
        family: str,
        arguments: list[Any],
        file: str,
        line: int,
        node: str,
        node_number: int,
        is_capturing: bool,
    ) -> None:
        call = Call.of(op, overload, arguments)
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        signature = call.op, call.has_gradient, signature_of(arguments), is_deterministic
        place = f"{_shortened(file)}:{line}" if file else ""
        with self._lock:
            site, is_urgent = self._site(place, group, node, node_number, arguments), False
            if is_capturing:
                outcome: Compared | NotCompared = NotCompared("captured in a CUDA graph")
            else:
                outcome = self._outcome(signature, (site, op), call)
            if isinstance(outcome, Compared):
                if (key := (site, bool(node), group, signature)) not in self._rows:
                    self._rows[key] = Row(site, op, bool(node), group, family, str(call), *outcome)
                    self._rows[key].is_deterministic = is_deterministic
                    is_urgent = outcome.agreement is Agreement.WRONG
                self._rows[key].calls += 1
            elif outcome.reason:
                skipped = site, op, outcome.reason
                self._skipped.setdefault(skipped, Skipped(*skipped)).calls += 1
            if is_urgent or time.monotonic() - self._saved_at > SAVE_SECONDS:
                self._save(is_complete=False)

    def _save(self, is_complete: bool) -> None:
        rank = os.environ.get("RANK", "")
        report = Report(
            os.getpid(),
            int(rank) if rank.isdecimal() else None,
            *self._method,
            is_complete,
            sum(isinstance(outcome, Compared) for outcome in self._outcomes.values()),
            ops._count_strict_waits(),
            list(self._rows.values()),
            list(self._skipped.values()),
            self._clock.microseconds(is_complete),
        )
        draft = Path(self._settings.folder, f"{os.getpid()}.draft")
        with suppress(FileNotFoundError):  # this process has outlived the command
            draft.write_text(json.dumps(report, default=vars))
            draft.replace(draft.with_suffix(".json"))
        self._saved_at = time.monotonic()

    def finish(self) -> None:
        if _observers.get(os.getpid()) is self:
            with self._lock:
                self._save(is_complete=True)


_observers: dict[int, _Observer] = {}  # by process, so that a forked child starts afresh
_lock = threading.Lock()
_callbacks = torch.library.Library("surefoot", "FRAGMENT")


def install(settings_json: str) -> None:
    settings = Settings(**json.loads(settings_json))

    @untraced
    def on_call(*details: Any) -> None:
        if (process := os.getpid()) not in _observers:
            with _lock:
                if process not in _observers:
                    _observers[process] = _Observer(settings)
        with DisableTorchFunction():
            _observers[process].see(*details)

    _callbacks.impl("_on_call", on_call, "CompositeExplicitAutograd")
    ops._observe_calls()
