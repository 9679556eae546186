"""`./dev on-off`: runs any pytest suite with Surefoot off, strict and deferred, and compares."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from .shell import step
from .workspace import Workspace

MODES = "off", "strict", "deferred"
_OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}  # by JUnit's elements
_FINISHED = 0, 1  # as pytest's exit status


class Result(NamedTuple):
    outcome: str
    reason: str = ""


_ABSENT = Result("not run")


def _results(report: Path) -> dict[str, Result]:
    results: dict[str, Result] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}::{case.get('name')}"
        results.setdefault(name, Result("passed"))
        for part in case:
            if part.tag in _OUTCOMES and results[name].outcome != "failed":
                reason = part.get("message", "").strip().partition("\n")[0]
                results[name] = Result(_OUTCOMES[part.tag], reason[:200])
    return results


def run_suite(
    python: Path, env: dict[str, str], arguments: list[str], mode: str
) -> dict[str, Result]:
    """In the caller's folder, so that the suite's own configuration applies."""
    with tempfile.TemporaryDirectory() as folder, step(f"pytest, with Surefoot {mode}"):
        report = Path(folder) / "report.xml"
        options = [f"--junitxml={report}", "--continue-on-collection-errors", "--maxfail=0"]
        command = [str(python), "-m", "pytest", *arguments, *options]
        variables = {
            "PYTHONHASHSEED": "0",
            **env,
            "SUREFOOT": mode,
        }  # some ids follow a set's order
        status = subprocess.call(command, env=variables, stdout=sys.stderr)
        if status not in _FINISHED or not report.exists():
            sys.exit(f"dev: pytest did not finish with Surefoot {mode}. Its status was {status}.")
        return _results(report)


def print_differences(runs: dict[str, dict[str, Result]]) -> int:
    """Returns how many tests' outcomes differ."""
    differing = 0
    for name in sorted({name for results in runs.values() for name in results}):
        found = {mode: results.get(name, _ABSENT) for mode, results in runs.items()}
        if len({result.outcome for result in found.values()}) > 1:
            differing += 1
            print(name)
            for mode, (outcome, reason) in found.items():
                print(f"  {mode:9}{outcome}{': ' * bool(reason)}{reason}")
    for mode, results in runs.items():
        counts = sorted(Counter(result.outcome for result in results.values()).items())
        print(f"{mode:9}{', '.join(f'{count} {outcome}' for outcome, count in counts)}")
    print(f"tests that differ: {differing}")
    return differing


def on_off(workspace: Workspace, arguments: list[str]) -> None:
    if not any(os.path.exists(word.partition("::")[0]) for word in arguments):
        sys.exit("dev: on-off takes the path of a test file or folder, and any options of pytest's")
    workspace.build()
    env = workspace.runtime()
    runs = {mode: run_suite(workspace.python, env, arguments, mode) for mode in MODES}
    sys.exit(1 if print_differences(runs) else 0)
