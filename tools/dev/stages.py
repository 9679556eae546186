"""What `./dev gpu` runs, in order of worth."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from .bench import RECORDS
from .testing import MEMORY_HUNGRY, jobs
from .workspace import Workspace

NAMES = [
    "build",
    "smoke",
    "culprit",
    "steps",
    "bench",
    "test",
    "memcheck",
    "racecheck",
    "allocators",
    "sweep",
    "compiled",
    "tuning",
]
NAMED_WORKLOADS = (
    "^(upsampling|max_pools|losses|copies|rolls_and_pads"
    r"|indexing|stacking|pooling|segments|everyday|other_ids|small)/\w+$"
)
RANDOM_CALLS = "tests/differential/test_random_calls.py::test_any_layout"
DEAD_CONTEXTS = [f"tests/backend/faults/test_{name}.py" for name in ("name_the_kernel", "marks")]
ALLOCATORS = ["expandable_segments:True", "backend:cudaMallocAsync"]


@dataclass
class Part:
    """One command of a stage."""

    stage: str
    title: str
    share: float  # of the time, relative to the other parts
    log: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)


def in_turn(*commands: list[str]) -> list[str]:
    return ["sh", "-c", " && ".join(map(shlex.join, commands))]


def build(workspace: Workspace, *targets: str) -> list[list[str]]:
    return [workspace.configure_command(), workspace.build_command(*targets)]


def library_part(workspace: Workspace) -> Part:
    return Part("build", "the library", 1, "build.log", in_turn(*build(workspace)))


def parts(workspace: Workspace, folder: Path, filters: list[str]) -> list[Part]:
    """Of every stage but the build. A rehearsal on the simulator takes smaller samples."""
    python, is_rehearsal = str(workspace.python), workspace.simulated
    large = 2 if is_rehearsal else 32

    def bench(stage: str, share: float, pattern: str, scale: int, sides: str, *flags: str) -> Part:
        command = [python, "-m", "bench", f"--records={folder / RECORDS}", "--timed"]
        command += [f"--scale={scale}", f"--samples={1 if is_rehearsal else 15}"]
        command += [f"--sides={sides}", *flags, pattern, *filters]
        return Part(stage, f"scale {scale}", share, "bench.log", command)

    def pytest(stage: str, title: str, share: float, *arguments: str, **env: str) -> Part:
        command = [python, "-m", "pytest", "-q", "--tb=short", *arguments]
        return Part(stage, title, share, "tests.log", command, env)

    def steps(stage: str, share: float, sides: str) -> Part:
        if is_rehearsal:  # no real model fits the simulator, so the tests' small ones stand in
            return pytest(stage, "small steps", share, "tests/bench/test_step_timing.py")
        return replace(bench(stage, share, "^steps/", large, sides, "--samples=5"), title="steps")

    def sanitized(tool: str) -> Part:
        # Each tensor is then an allocation of its own, so an overrun has nowhere to hide.
        env = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "SUREFOOT_SIM_RACE_CHECK": "surefoot::"}
        part = pytest(tool, "random calls", 4, *parallel, RANDOM_CALLS, "--cases=3", **env)
        if not is_rehearsal:  # the simulator makes both checks itself
            flags = [f"--tool={tool}", "--error-exitcode=1", "--target-processes=all"]
            part.command[:0] = ["compute-sanitizer", *flags, "--kernel-name", "kns=surefoot"]
        return part

    eager, parallel = "stock,deferred,strict", ["-n", jobs(), "--dist=worksteal"]
    ctest = ["ctest", "--test-dir", str(workspace.folder), "-j", jobs(), "--output-on-failure"]
    ctest.append("--no-tests=error")
    sample = [*parallel, RANDOM_CALLS, "tests/backend/faults/test_deferred.py", "--cases=10"]
    return [
        Part("smoke", "doctor", 3, "tests.log", [python, "-m", "surefoot", "doctor"]),
        pytest("culprit", "dead contexts", 5, *parallel, *DEAD_CONTEXTS),
        steps("steps", 14, f"{eager},liger"),
        bench("bench", 8, NAMED_WORKLOADS, 1, eager),
        bench("bench", 10, NAMED_WORKLOADS, large, eager),
        pytest("test", "pytest", 14, *parallel, "tests", "-m", f"not {MEMORY_HUNGRY}"),
        pytest("test", "large offsets", 3, "tests/differential", "-m", MEMORY_HUNGRY),
        Part("test", "GoogleTest", 6, "tests.log", in_turn(*build(workspace, "all"), ctest)),
        sanitized("memcheck"),
        sanitized("racecheck"),
        *(pytest("allocators", name, 3, *sample, PYTORCH_ALLOC_CONF=name) for name in ALLOCATORS),
        bench("sweep", 4, "~", large, "stock,deferred"),
        bench("compiled", 4, NAMED_WORKLOADS, large, "stock,compiled"),
        steps("compiled", 4, "stock,compiled,checked"),
        bench("tuning", 3, NAMED_WORKLOADS, 1, "deferred", "--tune=all"),
        bench("tuning", 3, NAMED_WORKLOADS, large, "deferred", "--tune=all"),
    ]
