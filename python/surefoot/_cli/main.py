"""The command line, and `surefoot run`."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from _surefoot.environment import mode_from_environment

from .._runtime import stock
from .compare.command import compare
from .doctor import autoload_problem, doctor

_PROGRAM = "(script | -m module | command) [args]"


def _is_for_python(path: Path) -> bool:
    if path.is_dir():
        return (path / "__main__.py").exists()
    if not path.is_file() or path.suffix in (".py", ".pyc") or not os.access(path, os.X_OK):
        return path.exists()
    with path.open("rb") as file:
        start = file.readline(256)
    return b"python" in start if start.startswith(b"#!") else not start.startswith(b"\x7fELF")


def _command_line(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    if options.module:  # argparse hands what follows a `--` to the positional, wherever it began
        return [sys.executable, "-m", *options.module, *options.program]
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not words:
        parser.error("name a script, a command, or a module with -m")
    name, *arguments = words
    if name == "-" or _is_for_python(Path(name)):
        return [sys.executable, *options.program]
    if command := shutil.which(name) or shutil.which(os.path.join(os.curdir, name)):
        return [command, *arguments]
    parser.error(f"{name!r} is neither a script nor a command on PATH")


def _turn_on(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """The program sees nothing of Surefoot but its environment."""
    if problem := autoload_problem():
        sys.exit(f"{parser.prog}: {problem}")
    try:
        stock.follow_variable()
    except ValueError as error:
        sys.exit(f"{parser.prog}: {error}")
    os.environ["SUREFOOT"] = options.mode or mode_from_environment() or "strict"


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
        return value

    return number


def _add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        type=lambda text: text.strip().lower(),
        choices=["strict", "deferred"],
        help="default: that of SUREFOOT, or strict",
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script or a command to run")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure there")
    parser.add_argument(
        "--max-signatures",
        type=_positive(int),
        default=1000,
        metavar="N",
        help="how many distinct calls a process tries (default: %(default)s)",
    )
    parser.add_argument(
        "--max-mib",
        type=_positive(float),
        default=512,
        metavar="N",
        help="the largest arguments, and results, of a call that is tried (default: %(default)s)",
    )


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="surefoot")
    version = f"surefoot {metadata.version('surefoot')}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True)
    checkup = commands.add_parser(
        "doctor", help="show versions and devices, and run a quick self-test"
    )
    checkup.add_argument(
        "modules", nargs="*", help="libraries to import first, as your program does"
    )
    runner = commands.add_parser(
        "run",
        help="run an unedited program with Surefoot on",
        usage=f"surefoot run [--mode MODE] {_PROGRAM}",
    )
    comparer = commands.add_parser(
        "compare",
        help="run it, and verify and time Surefoot against stock on its own calls",
        usage=f"surefoot compare [options] {_PROGRAM}",
    )
    _add_compare_options(comparer)
    _add_program(runner)
    _add_program(comparer)
    options = parser.parse_args()

    if options.command == "doctor":
        sys.exit(doctor(options.modules))
    chosen = runner if options.command == "run" else comparer
    command = _command_line(chosen, options)
    _turn_on(chosen, options)
    if options.command == "run":
        os.execv(command[0], command)
    sys.exit(compare(command, options.json, options.max_signatures, options.max_mib))
