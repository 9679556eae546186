"""The `surefoot` command."""

import argparse
import os
import sys
from typing import NoReturn

from _surefoot_autoload import Mode, mode_from_environment

from ._doctor import autoload_problem, doctor


def run(mode: Mode | None, python_arguments: list[str]) -> NoReturn:
    """Becomes the interpreter, so the program sees nothing but SUREFOOT in its environment."""
    if problem := autoload_problem():
        sys.exit(f"surefoot run: {problem}")
    os.environ["SUREFOOT"] = mode or mode_from_environment() or "strict"
    os.execv(sys.executable, [sys.executable, *python_arguments])


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="surefoot")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="show versions and devices, and run a quick self-test")
    runner = commands.add_parser(
        "run",
        help="run an unedited program with Surefoot on",
        usage="surefoot run [--mode MODE] (script | -m module) [args]",
    )
    runner.add_argument(
        "--mode", choices=["strict", "deferred"], help="default: that of SUREFOOT, or strict"
    )
    runner.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run")
    runner.add_argument("script", nargs=argparse.REMAINDER, help="a script to run")
    options = parser.parse_args()

    if options.command == "doctor":
        sys.exit(doctor())
    if not options.module and not options.script:
        runner.error("name a script, or a module with -m")
    # argparse hands what follows a `--` to the positional, wherever it began.
    run(options.mode, [*(["-m", *options.module] if options.module else []), *options.script])


if __name__ == "__main__":
    main()
