"""Sets up, builds, runs, tests, benchmarks and lints Surefoot.

CUDA runs on the GPU if there is one, and otherwise on the simulator.
"""

from __future__ import annotations

import argparse
import subprocess
import sys

from .bench import bench
from .cards import cards
from .carry import carry
from .gpu import gpu
from .lint import lint
from .matrix import matrix
from .on_off import on_off
from .sanitize import sanitize
from .shell import ROOT
from .testing import test
from .wheel import wheel
from .workspace import (
    CARD_TABLE,
    Workspace,
    chosen_workspace,
    default_workspace,
    machine_workspace,
    on_card,
    with_ptx,
)


def card_name(text: str) -> str:
    try:
        return str(CARD_TABLE["card_named"](text).name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run_script(workspace: Workspace, arguments: list[str]) -> None:
    workspace.build()
    if arguments:
        execute(workspace, [str(workspace.python), "-m", "surefoot", "run", *arguments])
    else:  # the tour turns Surefoot on and off by itself
        execute(workspace, [str(workspace.python), str(ROOT / "examples/tour.py")])


def execute(workspace: Workspace, arguments: list[str]) -> None:
    sys.exit(subprocess.call(arguments, env=workspace.runtime()))


def build(workspace: Workspace, arguments: list[str]) -> None:
    workspace.build(*arguments)


def run_lint(workspace: Workspace, arguments: list[str]) -> None:
    lint(workspace, [word for word in arguments if word != "--fix"], "--fix" in arguments)


COMMANDS = {
    "run": (run_script, "[script.py [args]]", "run a script with Surefoot on (default: a tour)"),
    "test": (test, "[pytest args]", "run every test, or only pytest with these arguments"),
    "cards": (cards, "[--quick]", "run the random calls on each simulated card and each PTX"),
    "sanitize": (sanitize, "[pytest args]", "test the host code under ASan and UBSan"),
    "on-off": (on_off, "PATH [pytest args]", "run any suite off, strict and deferred, and compare"),
    "bench": (bench, "[filter] [--docs]", "compare with stock: times on a GPU, or estimates"),
    "lint": (run_lint, "[--fix] [paths]", "check formatting, style and types, or only reformat"),
    "gpu": (gpu, "[stages] [--minutes N]", "build, time and test offline, on this Python's torch"),
    "carry": (carry, "", "pack what `gpu` may lack on its machine into build/carry"),
    "wheel": (wheel, "[versions]", "write dist/surefoot-*.whl for these versions of torch, or all"),
    "matrix": (matrix, "[versions|--source]", "install as the manual says, and test that"),
    "build": (build, "[targets]", "build the library, and these CMake targets"),
    "exec": (execute, "command [args]", "run a command where `import surefoot` and CUDA work"),
}


def main() -> None:
    listing = [f"  {f'{name} {usage}':28}{text}" for name, (_, usage, text) in COMMANDS.items()]
    parser = argparse.ArgumentParser(
        prog="./dev",
        description=__doc__,
        epilog="\n".join(["commands:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--torch", metavar="WHICH", help="2.11 or latest from PyPI, or an environment's folder"
    )
    parser.add_argument(
        "--card",
        type=card_name,
        metavar="NAME",
        help=f"the card to simulate: {', '.join(CARD_TABLE['PROFILES'])}",
    )
    parser.add_argument("--ptx", metavar="X.Y", help="simulate the kernels that are built for X.Y")
    parser.add_argument("command", choices=COMMANDS, metavar="command", help="see below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the command's own")
    options = parser.parse_args()
    if options.torch and options.command in {"cards", "gpu", "lint", "matrix", "sanitize", "wheel"}:
        parser.error(f"{options.command} does not take --torch")
    if options.card and options.command in {
        "cards",
        "carry",
        "lint",
        "matrix",
        "wheel",
    }:
        parser.error(f"{options.command} does not take --card")
    if options.ptx and (options.torch or options.command not in {"build", "exec", "run", "test"}):
        parser.error("--ptx goes only with build, exec, run and test, and not with --torch")
    if options.command == "gpu" and "--rehearse" not in options.arguments:
        workspace = machine_workspace()
    else:
        workspace = chosen_workspace(options.torch) if options.torch else default_workspace()
    if options.ptx:
        workspace = with_ptx(workspace, options.ptx)
    if options.card:
        workspace = on_card(workspace, options.card)
    COMMANDS[options.command][0](workspace, options.arguments)


if __name__ == "__main__":
    main()
