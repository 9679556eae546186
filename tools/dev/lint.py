"""clang-format, ruff, mypy and clang-tidy."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .shell import ROOT, output, run, say, step
from .workspace import Workspace

CPP_SUFFIXES = {".cpp", ".cu", ".cuh", ".h"}


def sources(paths: list[str]) -> list[Path]:
    listed = output(["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths])
    return [ROOT / name for name in listed.splitlines() if (ROOT / name).exists()]


def clang_flags(entry: dict[str, str], prefix: Path) -> list[str]:
    """What clang needs from a GCC or nvcc command: its macros and its include folders."""
    words = shlex.split(entry["command"])
    for option in re.findall(r"--options-file (\S+)", entry["command"]):
        words += shlex.split(Path(entry["directory"], option).read_text())
    flags = ["-std=c++20", f"--gcc-toolchain={prefix}", "--target=x86_64-conda-linux-gnu"]
    flags.append(f"--sysroot={prefix}/x86_64-conda-linux-gnu/sysroot")
    flags.append(f"-isystem{prefix}/include")
    flags += [word for word in words if word.startswith(("-D", "-I", "-isystem="))]
    flags = [flag.replace("-isystem=", "-isystem") for flag in flags]
    flags += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
    if entry["file"].endswith(".cu"):
        cuda = prefix / "targets/x86_64-linux"
        flags += ["-xcuda", "--cuda-host-only", f"--cuda-path={cuda}", "--cuda-gpu-arch=sm_90"]
        flags += ["-nocudalib", "-Wno-unknown-cuda-version", f"-isystem{cuda}/include"]
    return flags


def compiled_by(entry: dict[str, str]) -> set[Path]:
    """The entry's file, or the sources that it includes if CMake wrote it as a unity file."""
    file = Path(entry["file"])
    if file.parent.name != "Unity":
        return {file}
    return set(map(Path, re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)))


def clang_tidy(workspace: Workspace, files: list[Path]) -> None:
    workspace.configure()
    run(["cmake", "--build", workspace.folder, "--target", "build.ninja"], workspace.env)
    database = json.loads((workspace.folder / "compile_commands.json").read_text())
    entries = [entry for entry in database if not compiled_by(entry).isdisjoint(files)]
    entries.sort(key=lambda entry: -len(compiled_by(entry)))  # the slowest first
    prefix = workspace.python.parents[1]

    def is_clean(entry: dict[str, str]) -> bool:
        command = ["clang-tidy", "--quiet", entry["file"], "--", *clang_flags(entry, prefix)]
        result = subprocess.run(command, env=workspace.env, capture_output=True, text=True)
        say(f"  {Path(os.path.commonpath(list(compiled_by(entry)))).relative_to(ROOT)}")
        if result.returncode:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if not all(list(pool.map(is_clean, entries))):
            sys.exit("clang-tidy found problems")


def lint(workspace: Workspace, paths: list[str], fix: bool) -> None:
    files = sources(paths)
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix == ".py"]
    if cpp:
        with step("clang-format"):
            run(["clang-format", *(["-i"] if fix else ["-n", "-Werror"]), *cpp], workspace.env)
    if python:
        with step("ruff"):
            run(["ruff", "format", *([] if fix else ["--check"]), *python], workspace.env)
            run(["ruff", "check", *(["--fix"] if fix else []), *python], workspace.env)
    if fix:
        return
    if python:
        with step("mypy"):
            run(["mypy"], workspace.env)
    if cpp:
        with step("clang-tidy"):
            clang_tidy(workspace, cpp)
