"""`./dev on-off`."""

import os
import sys

from dev.on_off import MODES, print_differences, run_suite

SUITE = """
import pytest, torch

def test_alike():
    assert torch.ones(2).cuda()[torch.tensor([1]).cuda()].item() == 1

@pytest.mark.skip
def test_skipped():
    pass

def test_mix():
    torch.ones(2).cuda().index_select(0, torch.tensor([1]))
"""


def test_only_the_test_whose_outcome_differs_is_printed(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_theirs.py").write_text(SUITE)
    runs = {mode: run_suite(sys.executable, dict(os.environ), ["."], mode) for mode in MODES}
    assert print_differences(runs) == 1
    printed = capfd.readouterr().out
    assert printed.startswith("test_theirs::test_mix\n  off      failed: RuntimeError")
    assert "test_alike" not in printed and "deferred 2 passed, 1 skipped" in printed
