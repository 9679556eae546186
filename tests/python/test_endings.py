"""No fault is lost when a process, a test or a cell ends."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from support import run_python

DEFERRED = {**os.environ, "SUREFOOT": "deferred", "SUREFOOT_SIM_LAZY": "1"}


@pytest.mark.parametrize(
    ("start", "imports_first"),
    [("fork", True), ("fork", False), ("forkserver", True), ("spawn", False)],
)
def test_a_child_with_a_pending_fault_fails(start, imports_first, tmp_path):
    script = tmp_path / "job.py"
    source = f"""
        import multiprocessing
        {"import torch" * imports_first}

        def work(index):
            import torch
            torch.ones(4).cuda()[torch.tensor([index]).cuda()]

        if __name__ == "__main__":
            for index in {[9, 1] if imports_first else [9]}:
                worker = multiprocessing.get_context("{start}").Process(target=work, args=[index])
                worker.start()
                worker.join()
                print(worker.exitcode)
    """
    script.write_text(textwrap.dedent(source))
    done = subprocess.run(
        [sys.executable, script], env=DEFERRED, capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stdout.split()) == (0, ["1", "0"][: 1 + imports_first])
    assert done.stderr.count("index 9 is out of bounds") == 1, done.stderr


def run_pytest(folder, source, env):
    (folder / "test_user.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", folder]
    return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("ci", ["", "true"])  # on CI, pytest's summary has whole messages
def test_pytest_fails_the_guilty_test(ci, tmp_path):
    source = """
        import pytest, torch

        def look_up(index):
            return torch.rand(5).cuda()[torch.tensor([index]).cuda()]

        @pytest.fixture
        def spoiled():
            look_up(6)

        def test_guilty(): look_up(5)
        def test_innocent(): look_up(1).item()
        def test_fixture(spoiled): pass
        def test_twice(): look_up(7); assert False
        def test_innocent_too(): look_up(1).item()
    """
    lines = run_pytest(tmp_path, source, {**DEFERRED, "COLUMNS": "200", "CI": ci}).splitlines()
    verdicts = {line.split(" is out")[0] for line in lines if re.match("FAILED|ERROR", line)}
    assert verdicts == {
        "FAILED test_user.py::test_guilty - surefoot.BoundsError: index 5",
        "ERROR test_user.py::test_fixture - surefoot.BoundsError: index 6",
        "FAILED test_user.py::test_twice - assert False",
        "ERROR test_user.py::test_twice - surefoot.BoundsError: index 7",
    }


def test_the_plugin_imports_nothing_while_surefoot_is_off(tmp_path):
    source = """
        import sys

        def test_modules():
            assert "_surefoot_pytest" in sys.modules
            assert not {"torch", "surefoot"} & set(sys.modules)
    """
    assert "1 passed" in run_pytest(tmp_path, source, None)


def test_an_ipython_cell_reports_its_own_fault(tmp_path):
    source = """
        from IPython import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "import torch; x = torch.ones(4).cuda()",
            "y = x[torch.tensor([9]).cuda()]",
            "y = x[torch.tensor([1]).cuda()].item()",
        ]:
            print("success:", shell.run_cell(cell).success)
    """
    done = run_python(source, env={**DEFERRED, "IPYTHONDIR": str(tmp_path)})
    assert re.findall(r"success: (\w+)|(index 9)", done.stdout) == [
        ("True", ""),
        ("", "index 9"),
        ("False", ""),
        ("True", ""),
    ]
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("ending", ["pass", "surefoot.check()"])
def test_a_report_outlives_a_context_that_something_else_killed(ending):
    source = f"""
        import torch, surefoot
        x, bad = torch.ones(4).cuda(), torch.tensor([9]).cuda()
        x[bad]
        past_surefoot = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
        torch.ops.aten._assert_async.default.redispatch(past_surefoot, x[0] * 0)
        try:
            torch.cuda.synchronize()
        finally:
            {ending}
    """
    done = run_python(source, env=DEFERRED)
    assert done.returncode == 1 and "CUDA error" in done.stderr
    assert done.stderr.count("index 9 is out of bounds") == 1, done.stderr
    assert "atexit" not in done.stderr
