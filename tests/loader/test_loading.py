"""Loading the library, in every way."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import surefoot
from support import run_python

pytestmark = pytest.mark.ours_only
ROOT = Path(__file__).parents[2]


def test_the_library_works_without_the_package():
    program = """
        import sys, torch
        torch.ops.load_library(sys.argv[1])
        torch.ops.surefoot.enable("strict")
        x = torch.arange(4.0).cuda()
        try:
            x[torch.tensor([1, 4]).cuda()]
        except IndexError as error:
            print(error)
        print(x[torch.tensor([-1]).cuda()].item(), torch.ops.surefoot._stats(), end=" ")
        print("surefoot" in sys.modules)
        torch.ops.surefoot.disable()
    """
    result = run_python(program, surefoot.library_path())
    assert result.returncode == 0, result.stderr
    assert "index 4 is out of bounds for dimension 0 with size 4" in result.stdout
    assert "called at <string>:7" in result.stdout
    assert result.stdout.endswith("3.0 {'aten::index.Tensor': [2, 0]} False\n")


def test_the_library_links_torchs_cuda_runtime_and_no_other():
    core = Path(surefoot.library_path()).with_name("libsurefoot_core.so").read_bytes()
    assert set(re.findall(rb"libcudart\.so\.(\d+)", core)) == {
        torch.version.cuda.split(".")[0].encode()
    }


@pytest.fixture
def package_copy(tmp_path):
    shutil.copytree(Path(surefoot.__file__).parent, tmp_path / "surefoot")
    return tmp_path / "surefoot/lib/libsurefoot.so"


def test_a_second_copy_is_harmless(package_copy):
    program = "import sys, torch, surefoot; torch.ops.load_library(sys.argv[1]); surefoot.check()"
    assert run_python(program, package_copy).returncode == 0


@pytest.mark.parametrize("load", ["import surefoot", "torch.ops.load_library(sys.argv[1])"])
def test_a_build_for_another_torch_is_refused(package_copy, load):
    running = ".".join(torch.__version__.split(".")[:2])
    binary = package_copy.read_bytes()
    assert f"{running}\0".encode() in binary
    package_copy.write_bytes(binary.replace(f"{running}\0".encode(), b"2.77\0"))

    result = run_python(f"import sys, torch; {load}", package_copy, cwd=package_copy.parents[2])

    assert result.returncode == 1
    assert f"built for PyTorch 2.77, but PyTorch {running} is running" in result.stderr
    assert "pip install --no-build-isolation" in result.stderr


def test_doctor_runs_a_kernel_of_each_family_on_each_device():
    command = [sys.executable, "-m", "surefoot", "doctor"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("self-test passed") == torch.cuda.device_count()
    assert torch.__version__ in result.stdout


def test_a_cpp_program_finds_the_cmake_package(tmp_path):
    prefix = Path(surefoot.__file__).parent
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    configure = ["cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, "-G", "Ninja"]
    subprocess.run([*configure, f"-DCMAKE_PREFIX_PATH={prefix}"], env=env, check=True)
    subprocess.run(["cmake", "--build", tmp_path], env=env, check=True)

    printed = subprocess.check_output([tmp_path / "lookup"], text=True)

    assert "index 10 is out of bounds for dimension 0 with size 10" in printed
    assert "kernels: 2" in printed
