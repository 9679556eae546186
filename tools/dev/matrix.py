"""`./dev matrix`: installs Surefoot as the manual says, and tests it outside the checkout."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from . import toolchain
from .shell import ROOT, output, run, say
from .testing import WITHOUT_STOCK_KERNELS, jobs
from .wheel import DIST, VERSIONS, minor_version, wheel
from .workspace import Workspace, default_workspace, pypi_workspace

LOGS = ROOT / "build/matrix"
OLDEST_PYTHON = "3.10"

# It launches none of stock's kernels, which the simulator cannot run on a torch from PyPI.
PROGRAM = """
import torch

table = torch.arange(4.0).cuda()
try:
    table[torch.tensor([9]).cuda()]
    raise SystemExit("the bad index passed")
except IndexError as error:
    assert error.value == 9 and "train.py:6" in str(error), error
assert table[torch.tensor([3, 1]).cuda()].tolist() == [3, 1]
"""


def served_by(archive: Path) -> list[str]:
    with zipfile.ZipFile(archive) as contents:
        minors = re.findall(r"/torch-2\.(\d+)\S*/libsurefoot_core", " ".join(contents.namelist()))
    return [f"2.{minor}" for minor in sorted(minors, key=int)]


def simulator_for(cuda_major: str) -> Path:
    """It stands in for the runtime, whose structures differ between major versions."""
    is_default = toolchain.CUDA_VERSION.startswith(f"{cuda_major}.")
    workspace = default_workspace() if is_default else pypi_workspace("latest")
    workspace.library_target = "surefoot_simulator"
    workspace.build()
    return workspace.folder / "tools/simulator/libsurefoot_simulator.so"


def outcome(command: list[str | Path], env: dict[str, str], folder: Path, log: Path) -> str:
    with log.open("w") as file:
        status = subprocess.call(command, env=env, cwd=folder, stdout=file, stderr=file)
    tally = re.search(r"^(\d+ (passed|failed).*) in \d", log.read_text(), re.MULTILINE)
    if status:
        return f"FAILED: {tally[1] + ', ' if tally else ''}see {log.relative_to(ROOT)}"
    return tally[1] if tally else "passed"


def follow_manual(section: str, env: dict[str, str], folder: Path, log: Path) -> str:
    """Runs that section's commands in the checkout, and then a program in `folder`."""
    page = (ROOT / "docs/install.md").read_text().partition(f"## {section}\n")[2]
    commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0].replace("./dev wheel\n", "")
    (folder / "train.py").write_text(PROGRAM)
    script = f'{commands}cd "$0"\nsurefoot run train.py'
    return outcome(["/bin/sh", "-exc", script, folder], env, ROOT, log)


def try_wheel(version: str, simulated: bool, runs_tests: bool) -> list[str]:
    """The cells of its row."""
    base = Path(sys.executable)
    if version == VERSIONS[0]:
        oldest = [f"python={OLDEST_PYTHON}"]
        base = toolchain.conda_environment("oldest-python", oldest, "Python") / "bin/python"
    with tempfile.TemporaryDirectory(prefix="surefoot-") as name:
        folder = Path(name)
        prefix, uv = folder / "venv", toolchain.packaging_tools() / "uv"
        python = prefix / "bin/python"
        run([base, "-m", "venv", prefix])
        toolchain.uv_install(prefix, [*toolchain.packages_to_test(version)], uv)

        cuda = toolchain.cuda_major(prefix)
        env = {"PATH": str(prefix / "bin"), "HOME": name, "LANG": "C.UTF-8", "PIP_NO_INDEX": "1"}
        if simulated:
            env["LD_PRELOAD"] = str(simulator_for(cuda))
        elif driver := os.environ.get("LD_LIBRARY_PATH"):
            env["LD_LIBRARY_PATH"] = driver
        cells = [version, output([python, "--version"]).split()[-1], cuda]
        cells.append(follow_manual("From the wheel", env, folder, LOGS / f"{version}-install.log"))
        if not runs_tests:
            return [*cells, "not run"]

        # A copy, so that nothing can be imported from the checkout.
        for part in "tests", "tools/simulator/python":
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        env["PYTHONPATH"] = str(folder / "tools/simulator/python")
        pytest: list[str | Path] = [python, "-m", "pytest", "-q", "-n", jobs(), "--dist=worksteal"]
        pytest += [*WITHOUT_STOCK_KERNELS, "-m", "ours_only and not compiles"]
        return [*cells, outcome(pytest, env, folder, LOGS / f"{version}-tests.log")]


def try_source(workspace: Workspace) -> str:
    """Over the default environment, which has torch and the compilers but no Surefoot."""
    with tempfile.TemporaryDirectory(prefix="surefoot-") as name:
        prefix, env = Path(name) / "venv", dict(workspace.env)
        run([workspace.python, "-m", "venv", "--system-site-packages", prefix])
        env["PATH"] = f"{prefix / 'bin'}{os.pathsep}{env['PATH']}"
        if workspace.simulated:
            env["LD_PRELOAD"] = str(simulator_for(toolchain.CUDA_VERSION.partition(".")[0]))
        return follow_manual("From source", env, Path(name), LOGS / "source.log")


def matrix(workspace: Workspace, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev matrix", description=__doc__)
    parser.add_argument("versions", nargs="*", type=minor_version, help="default: all it serves")
    parser.add_argument("--doctor", action="store_true", help="leave out pytest")
    parser.add_argument("--source", action="store_true", help="install the last commit instead")
    options = parser.parse_args(arguments)
    LOGS.mkdir(parents=True, exist_ok=True)
    if options.source:
        print(result := try_source(workspace))
        sys.exit("FAILED" in result)

    if not any(DIST.glob("surefoot-*.whl")):
        wheel(workspace, options.versions)
    rows = [["torch", "Python", "CUDA", "install", "tests"], ["---"] * 5]
    for version in options.versions or served_by(next(DIST.glob("surefoot-*.whl"))):
        rows.append(try_wheel(version, workspace.simulated, not options.doctor))
        say(", ".join(rows[-1]))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    print(table)
    sys.exit("FAILED" in table)
