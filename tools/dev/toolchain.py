"""Installs the compilers, torch and tools that development needs, once, in the user's cache."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .shell import run, step

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "surefoot"
CUDA_VERSION = "12.9"

# conda-forge's torch is the default because its stock kernels carry PTX, which the simulator needs
# to run them. PyPI's releases carry none.
CONDA_PACKAGES = [
    "pytorch=2.10.0=cuda129*",
    f"cuda-nvcc-impl={CUDA_VERSION}",
    f"cuda-cudart-dev={CUDA_VERSION}",
    f"cuda-cccl={CUDA_VERSION}",
    "libcurand-dev",  # clang-tidy's CUDA mode includes one of its headers
    "gxx=13",
    "cmake",
    "ninja",
    "ccache",
    "gtest",
    "benchmark",
    "zstd",
    "lz4-c",
    "clang-format=22",
    "clang-tools=22",
    "clang-22",  # holds the compiler's own headers, which clang-tidy needs
    "pip",
]
PIP_PACKAGES = [
    "build",
    "expecttest",  # torch's OpInfo tables import it
    "hypothesis",
    "mypy~=2.5.0",
    "pytest",
    "pytest-xdist",
    "ruff~=0.17.8",
    "scikit-build-core",
    # Real models to train in the tests.
    "scipy",
    "timm~=1.0.32",
    "torchvision==0.25.0",  # timm imports it; this is the release for torch 2.10
    "transformers~=5.27.1",
]


def once(folder: Path, name: str, wanted: list[str], install: Callable[[], None]) -> None:
    """Calls `install`, unless `folder` records that it has already succeeded for `wanted`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    stamp, text = folder / f".surefoot-{name}", "\n".join(wanted)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != text:
            install()
            stamp.write_text(text)


def pip_install(prefix: Path, packages: list[str]) -> None:
    def install() -> None:
        with step(f"installing {', '.join(packages)}"):
            run(
                [
                    prefix / "bin/python",
                    "-m",
                    "pip",
                    "install",
                    "--root-user-action=ignore",
                    *packages,
                ]
            )

    once(prefix, "pip", packages, install)


def virtual_environment(name: str, packages: list[str]) -> Path:
    prefix = CACHE / name
    once(prefix, "venv", [], lambda: run([sys.executable, "-m", "venv", prefix]))
    pip_install(prefix, packages)
    return prefix


def default_environment() -> Path:
    prefix = CACHE / "env"
    # The override lets the solver choose CUDA builds on a machine with no driver.
    env = {**os.environ, "CONDA_OVERRIDE_CUDA": CUDA_VERSION}
    command: list[str | Path]
    if micromamba := shutil.which("micromamba"):
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        command = [micromamba, verb, "-y", "--override-channels", "-c", "conda-forge", "-p"]
    else:
        client = virtual_environment("rattler", ["py-rattler"])
        command = [client / "bin/python", Path(__file__).with_name("conda_install.py")]

    def install() -> None:
        with step(f"installing torch and the toolchain in {prefix} (about 12 GB, once)"):
            run([*command, prefix, *CONDA_PACKAGES], env)

    once(prefix, "conda", CONDA_PACKAGES, install)
    pip_install(prefix, PIP_PACKAGES)
    return prefix
