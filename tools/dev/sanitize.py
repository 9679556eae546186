"""`./dev sanitize`: the tests, with AddressSanitizer and UBSan in the planners and the backend."""

from __future__ import annotations

from dataclasses import replace

from .shell import run, step
from .workspace import Workspace, prepend

PROGRAMS = ["kernel_tests", "backend_tests"]
SUITES = [
    *(f"tests/{folder}" for folder in ("backend", "cases", "differential", "registration")),
    # Three measure resident memory, which ASan's quarantine inflates, and one only repeats others.
    *("-k", "not (memory_flat or reuse_their_slots or slots_are_freed or exact_bounds)"),
]


def sanitize(plain: Workspace, arguments: list[str]) -> None:
    workspace = replace(
        plain, name="sanitized", options={**plain.options, "SUREFOOT_SANITIZE": "ON"}
    )
    workspace.build(*PROGRAMS)

    env, libraries = workspace.runtime(), workspace.python.parents[1] / "lib"
    # Python has neither, and ASan can follow exceptions only if it finds libstdc++ as it starts.
    prepend(env, "LD_PRELOAD", libraries / "libasan.so", libraries / "libstdc++.so")
    # Python and torch free little at exit, and the driver maps memory into ASan's gap.
    env.update(
        ASAN_OPTIONS="detect_leaks=0:protect_shadow_gap=0", UBSAN_OPTIONS="print_stacktrace=1"
    )
    if not arguments:
        with step("GoogleTest"):
            for program in PROGRAMS:
                run([workspace.folder / "tests" / program, "--gtest_brief=1"], env)
    with step("pytest"):
        # A sanitizer ends the process, so its report must not be in pytest's capture of stderr.
        run([workspace.python, "-m", "pytest", "--capture=sys", *(arguments or SUITES)], env)
