"""What a build from source says when the machine lacks something."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.ours_only, pytest.mark.compiles]
ROOT = Path(__file__).parents[2]


def failure_of_configuring(folder, *options, **variables):
    command = [shutil.which("cmake"), "-GNinja", f"-S{ROOT}", f"-B{folder}", *options]
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"} | variables
    result = subprocess.run(
        [*command, f"-DPython_EXECUTABLE={sys.executable}"], env=env, capture_output=True, text=True
    )
    assert result.returncode == 1
    return " ".join(result.stderr.split())


def test_a_missing_compiler_is_named(tmp_path):
    message = failure_of_configuring(tmp_path, CXX=str(tmp_path / "g++"))
    assert "Surefoot found no working C++ compiler" in message


def test_a_missing_nvcc_is_named(tmp_path):
    message = failure_of_configuring(tmp_path, CUDACXX=str(tmp_path / "nvcc"))
    assert "Surefoot found no nvcc" in message


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def fake_nvcc(folder, release):
    """It knows no architecture after 9.0, and compiles nothing."""
    answers = f"--version) echo release {release}, V;; --list-gpu-code) echo sm_75 sm_80 sm_90;;"
    return script(folder / "nvcc", f"case $1 in {answers} *) exit 1;; esac")


@pytest.mark.parametrize("release", ["11.8", "12.0", "unknown"])
def test_an_old_nvcc_is_refused(release, tmp_path):
    message = failure_of_configuring(tmp_path, CUDACXX=fake_nvcc(tmp_path, release))
    assert "Surefoot needs nvcc 12.1 or later" in message


def test_an_architecture_that_nvcc_lacks_is_named(tmp_path):
    nvcc = fake_nvcc(tmp_path, "12.1")
    message = failure_of_configuring(tmp_path, CUDACXX=nvcc, TORCH_CUDA_ARCH_LIST="8.0 10.0")
    assert "nvcc 12.1 cannot compile for compute capability 10.0" in message


@pytest.mark.parametrize(
    ("gpus", "known", "chosen"),
    [
        ("", "75;80;90", "75-real;80-real;90-real;90-virtual"),
        ("", "75;80;90;100;120", "75-real;80-real;90-real;90-virtual;100-real"),
        ("8.0 12.0", "75;80;90", "80-real;90-real;90-virtual"),
        ("12.0", "75;80;90;100;120", "120-real"),
    ],
)
def test_the_default_architectures_are_those_that_nvcc_knows(gpus, known, chosen, tmp_path):
    script(tmp_path / "nvidia-smi", f"printf '%s\\n' {gpus}")
    (tmp_path / "show.cmake").write_text(
        f'cmake_minimum_required(VERSION 3.25)\ninclude("{ROOT}/cmake/Architectures.cmake")\n'
        'message("${CMAKE_CUDA_ARCHITECTURES}")'
    )
    options = ["-DSUREFOOT_BUILD_CORE=ON", f"-Dnvcc_architectures={known}", "-P", "show.cmake"]
    result = subprocess.run(
        [shutil.which("cmake"), *options],
        env={"PATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.stderr.strip() == chosen


def test_a_torch_without_cuda_is_named(tmp_path):
    for file in "include/ATen/ATen.h", "lib/libc10.so":
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    message = failure_of_configuring(tmp_path / "build", f"-DSUREFOOT_TORCH_DIR={tmp_path}")
    assert "Surefoot needs a CUDA build of torch" in message
