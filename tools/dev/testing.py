"""`./dev test`."""

from __future__ import annotations

import os

from .shell import run, say, step
from .workspace import Workspace

MEMORY_HUNGRY = "memory_hungry"  # a marker. On a GPU, such tests run one at a time.
# The folders that hold tests marked `ours_only`
WITHOUT_STOCK_KERNELS = [
    "tests/backend",
    "tests/differential",
    "tests/loader",
    "tests/python/hooks",
]


def jobs() -> str:
    """Each worker holds a CUDA context of its own."""
    return str(min(len(os.sched_getaffinity(0)), 8))


def environment(workspace: Workspace) -> dict[str, str]:
    return {"SUREFOOT_SIM_RACE_CHECK": "surefoot::", **workspace.runtime()}


def run_suites(workspace: Workspace) -> None:
    env = environment(workspace)
    if workspace.options.get("SUREFOOT_BUILD_TESTS") != "OFF":
        with step("GoogleTest"):
            ctest = ["ctest", "--test-dir", str(workspace.folder), "-j", jobs(), "--progress"]
            run([*ctest, "--output-on-failure", "--no-tests=error"], env)
    selection = [] if workspace.simulated else ["tests"]  # without the simulator's own
    if not workspace.runs_stock_kernels:
        say("this torch's kernels carry no PTX, so only the tests that need none of them can run")
        selection = [*WITHOUT_STOCK_KERNELS, "-m", "ours_only"]
    with step("pytest"):
        pytest = [str(workspace.python), "-m", "pytest", *selection]
        if not workspace.simulated:
            run([*pytest, "-m", MEMORY_HUNGRY], env)
            pytest += ["-m", f"not {MEMORY_HUNGRY}"]
        run([*pytest, "-n", jobs(), "--dist=worksteal"], env)


def test(workspace: Workspace, arguments: list[str]) -> None:
    if arguments:
        workspace.build()
        run([workspace.python, "-m", "pytest", *arguments], environment(workspace))
    else:
        workspace.build("all")
        run_suites(workspace)
