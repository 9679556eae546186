"""Turning Surefoot on from outside a program."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
import torch

from _surefoot.environment import mode_from_environment
from support import run_python

# Prints how a bad index on the CPU is met: by stock, or by Surefoot.
PROBE = """
import os, sys, torch

def probe(_=None):
    try:
        torch.zeros(3)[torch.tensor([3])]
    except IndexError as error:
        return type(error).__name__
"""


def with_variable(value):
    return {**os.environ, "SUREFOOT": value}


def write(path, source):
    path.write_text(PROBE + textwrap.dedent(source))
    return path


def launch(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        (None, "IndexError None False"),
        ("0", "IndexError 0 False"),
        ("1", "BoundsError strict True"),
        ("Deferred", "BoundsError deferred True"),
        (" TRUE ", "BoundsError strict True"),
        ("off", "IndexError off False"),
    ],
)
def test_the_variable(value, printed):
    loaded = '"libsurefoot_core" in open("/proc/self/maps").read()'
    program = f'{PROBE}print(probe(), os.getenv("SUREFOOT"), {loaded})'
    result = run_python(program, env=with_variable(value) if value else None)
    assert result.stdout.strip() == printed, result.stderr


@pytest.mark.parametrize(
    ("values", "mode"), [(["on", "True", " YES"], "strict"), (["OFF", "False", "no ", " "], None)]
)
def test_the_usual_spellings_of_a_switch(values, mode, monkeypatch):
    for value in values:
        monkeypatch.setenv("SUREFOOT", value)
        assert mode_from_environment() == mode


def test_importing_the_package_before_torch():
    result = run_python(f"import surefoot\n{PROBE}print(probe())", env=with_variable("strict"))
    assert result.stdout == "BoundsError\n", result.stderr


def test_a_mistyped_value_lists_the_right_ones():
    result = run_python("import torch", env=with_variable("stict"))
    assert result.returncode == 1
    assert "'stict', but must be one of: strict, deferred, 1, 0" in result.stderr


@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]], ids=["script", "module"])
def test_run_passes_arguments_and_the_exit_status(target, tmp_path):
    write(tmp_path / "job.py", 'print(probe(), os.environ["SUREFOOT"], sys.argv[1:]); sys.exit(7)')
    arguments = ["--mode", "x", "-m", "--", "-h"]
    result = launch("surefoot", "run", "--mode", "deferred", *target, *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (7, f"BoundsError deferred {arguments}\n")


def test_run_takes_a_console_command(tmp_path):
    job = write(tmp_path / "job.py", "print(probe(), sys.argv[1:]); sys.exit(7)")
    (tmp_path / "bin").mkdir()
    (tmp_path / "trainer").mkdir()  # as a checkout of the same name would be
    command = tmp_path / "bin/trainer"
    command.write_text(f'#!/bin/sh\nexec {sys.executable} {job} "$@"')
    command.chmod(0o755)
    env = {**os.environ, "PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}"}
    words = ["--mode", "Strict", "trainer", "launch", "-m", "x"]
    result = launch("surefoot", "run", *words, cwd=tmp_path, env=env)
    assert (result.returncode, result.stdout) == (7, "BoundsError ['launch', '-m', 'x']\n")

    result = launch("surefoot", "run", "trainr", cwd=tmp_path, env=env)
    assert result.returncode == 2 and "'trainr' is neither" in result.stderr


def test_the_version_is_the_librarys():
    version = launch("surefoot", "--version").stdout.removeprefix("surefoot ").strip()
    assert f"version {version} for" in torch.ops.surefoot._build_info()


def test_doctor_names_a_library_that_took_our_place(tmp_path):
    source = """
        library = torch.library.Library("aten", "IMPL")
        library.impl("take", lambda *arguments: None, "BackendSelect")
    """
    write(tmp_path / "usurper.py", source)
    result = launch("surefoot", "doctor", "usurper", cwd=tmp_path)
    assert result.returncode == 1
    assert re.findall(r"  (aten::\S+) at BackendSelect .*", result.stdout) == ["aten::take"]


def test_run_reaches_forked_and_spawned_workers(tmp_path):
    source = """
        if __name__ == "__main__":
            for start in "fork", "spawn":
                print(*torch.utils.data.DataLoader(
                    [0], num_workers=1, collate_fn=probe, multiprocessing_context=start
                ))
    """
    result = launch("surefoot", "run", write(tmp_path / "job.py", source))
    assert result.stdout.split() == ["BoundsError"] * 2, result.stderr


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_a_bad_index_on_one_rank_ends_the_job_with_one_error(mode, tmp_path):
    source = """
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(50, 4).cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(10**6):
            tokens = torch.tensor([3, 61 if (rank, step) == (1, 2) else 4]).cuda()
            model(tokens).sum().backward()  # guilty
            optimizer.step()
    """
    script = write(tmp_path / "train.py", source)
    line = next(n for n, text in enumerate(script.read_text().split("\n"), 1) if "guilty" in text)
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    env = {**with_variable(mode), "GLOO_SOCKET_IFNAME": "lo"}

    result = launch("torch.distributed.run", *rendezvous, "--nproc-per-node=2", script, env=env)

    print(result.stderr)
    assert result.returncode == 1
    assert result.stderr.count("index 61 is out of bounds for dimension 0 with size 50") == 1
    assert f"(cuda:0, rank 1), called at {script}:{line}" in result.stderr
    assert "device-side assert" not in result.stderr
