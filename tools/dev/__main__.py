"""Sets up, builds, runs, tests, benchmarks and lints Surefoot.

CUDA runs on the GPU if there is one, and otherwise on the simulator.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

from .bench import bench
from .lint import lint
from .shell import ROOT, run, step
from .workspace import Workspace, default_workspace


def run_script(workspace: Workspace, arguments: list[str]) -> None:
    workspace.build()
    # The tour turns Surefoot on and off by itself.
    script = (
        ["-m", "surefoot", "run", *arguments] if arguments else [str(ROOT / "examples/tour.py")]
    )
    execute(workspace, [str(workspace.python), *script])


def test(workspace: Workspace, arguments: list[str]) -> None:
    if arguments:
        workspace.build()
        run([workspace.python, "-m", "pytest", *arguments], workspace.runtime())
        return
    workspace.build("all")
    env, jobs = workspace.runtime(), str(min(len(os.sched_getaffinity(0)), 4))
    with step("GoogleTest"):
        ctest = ["ctest", "--test-dir", str(workspace.folder), "-j", jobs, "--output-on-failure"]
        run([*ctest, "--no-tests=error"], env)
    with step("pytest"):
        run([workspace.python, "-m", "pytest", "-n", jobs], env)


def execute(workspace: Workspace, arguments: list[str]) -> None:
    sys.exit(subprocess.call(arguments, env=workspace.runtime()))


def build(workspace: Workspace, arguments: list[str]) -> None:
    workspace.build(*arguments)


def run_lint(workspace: Workspace, arguments: list[str]) -> None:
    lint(workspace, [word for word in arguments if word != "--fix"], "--fix" in arguments)


COMMANDS = {
    "run": (run_script, "[script.py [args]]", "run a script with Surefoot on (default: a tour)"),
    "test": (test, "[pytest args]", "run every test, or only pytest with these arguments"),
    "bench": (bench, "[filter] [--docs]", "compare with stock: times on a GPU, or else counts"),
    "lint": (run_lint, "[--fix] [paths]", "check formatting, style and types, or only reformat"),
    "build": (build, "[targets]", "build the library, and these CMake targets"),
    "exec": (execute, "command [args]", "run a command where `import surefoot` and CUDA work"),
}


def main() -> None:
    listing = [f"  {f'{name} {usage}':26}{text}" for name, (_, usage, text) in COMMANDS.items()]
    parser = argparse.ArgumentParser(
        prog="./dev",
        description=__doc__,
        epilog="\n".join(["commands:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="command", help="see below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the command's own")
    options = parser.parse_args()
    COMMANDS[options.command][0](default_workspace(), options.arguments)


if __name__ == "__main__":
    main()
