"""Runs the steps of a command, and says what is going on."""

from __future__ import annotations

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

Command = Sequence["str | Path"]


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


@contextmanager
def step(what: str) -> Iterator[None]:
    say(what)
    start = time.monotonic()
    yield
    if (seconds := time.monotonic() - start) >= 5:
        say(f"that took {seconds:.0f} s")


def run(command: Command, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    """Runs a command with its output in view, and ends ./dev with its status if it fails."""
    if status := subprocess.call(command, env=env, cwd=cwd):
        say(f"failed with status {status}: {shlex.join(map(str, command))}")
        sys.exit(status if status > 0 else 128 - status)


def output(command: Command, env: Mapping[str, str] | None = None) -> str:
    return subprocess.check_output(command, env=env, cwd=ROOT, text=True).strip()
