"""Runs the program, and reports on each of its processes once it has ended."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from _surefoot.environment import COMPARE_VARIABLE

from .records import Report, Settings
from .table import render

WRONG_STATUS = 3


def _is_in_foreground() -> bool:
    """Whether a terminal's Ctrl-C goes to this process's group, and so to the program too."""
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _supervise(command: list[str], settings: Settings) -> int:
    """Returns the exit status, as a shell would give it."""
    variables = {**os.environ, COMPARE_VARIABLE: json.dumps(vars(settings))}
    program = subprocess.Popen(command, env=variables, close_fds=False)

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():
            program.send_signal(number)

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, pass_on)
    status = program.wait()
    return status if status >= 0 else 128 - status


def _own_file(file: Path) -> Path:
    """Where a launcher starts this command once for each rank."""
    rank = os.environ.get("RANK", "")
    return file.with_stem(f"{file.stem}.rank{rank}") if rank.isdecimal() else file


def compare(command: list[str], file: Path | None, max_signatures: int, max_mib: float) -> int:
    """Returns the exit status."""
    if file is not None:
        file = _own_file(file)
        try:  # now, and not after hours
            file.open("a").close()
        except OSError as error:
            sys.exit(f"surefoot compare: cannot write {file}: {error.strerror}")
    with tempfile.TemporaryDirectory(prefix="surefoot-", ignore_cleanup_errors=True) as folder:
        status = _supervise(command, Settings(folder, max_signatures, max_mib))
        saved = [json.loads(each.read_text()) for each in Path(folder).glob("*.json")]
    reports = [report for report in map(Report.from_json, saved) if report.rows or report.skipped]
    reports.sort(key=lambda report: (report.rank or 0, report.process))
    nothing = "surefoot compare: the program made no call that Surefoot has a CUDA kernel for."
    sys.stderr.write("\n" + ("\n\n".join(map(render, reports)) or nothing) + "\n")
    if file is not None:
        file.write_text(json.dumps({"processes": reports}, default=vars, indent=1) + "\n")
    return WRONG_STATUS if any(report.is_wrong() for report in reports) else status
