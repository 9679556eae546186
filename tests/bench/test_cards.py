"""The benchmark and `./dev` on the simulator's other cards."""

import subprocess
from pathlib import Path

import pytest

import surefoot_simulator
from bench.records import Figures, Record, read_records
from bench.report.cards import cards
from bench.report.run import runs_in
from support import run_python

ROOT = Path(__file__).parents[2]
simulated = pytest.mark.skipif(not surefoot_simulator.active(), reason="a GPU is its own card")


def test_each_card_has_its_own_mean_and_its_own_losers(tmp_path):
    for card, ours in ("H100", 5), ("T4", 40):
        record = Record("everyday", "call", 1, "estimated", "simulator", "2.10", card=card)
        record.sides["stock"] = Figures(estimates={card: 10})
        record.sides["deferred"] = Figures(estimates={card: ours})
        record.append_to(tmp_path / "records")
    _, means, _, behind = cards(runs_in(read_records(tmp_path / "records")))
    assert "| calls | T4 | H100 |" in means and "| everyday | 0.25 | 2.00 |" in means
    assert behind.endswith("| T4 | `call` 0.25 |\n| H100 | None |")


@simulated
def test_the_planners_and_the_estimate_see_the_simulated_card(monkeypatch):
    monkeypatch.setenv("SUREFOOT_SIM_CARD", "a100_mig")
    program = """
import torch, surefoot, surefoot_simulator
ids = torch.zeros(2**22, dtype=torch.long).cuda()
surefoot.check_index(ids[:1], 1)
with surefoot_simulator.launches_off(), surefoot_simulator.counting() as report:
    surefoot.check_index(ids, 1)
assert report.microseconds() == report.microseconds("A100 MIG") != report.microseconds("H100")
print(max(kernel.profile.blocks * kernel.profile.threads for kernel in report.kernels))
"""
    result = run_python(program)
    assert result.returncode == 0, result.stderr
    assert 0 < int(result.stdout) <= 14 * 2048


def test_dev_lists_the_cards_when_it_is_given_an_unknown_one():
    command = [ROOT / "dev", "--card", "V100", "build"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert "there is no card 'V100'. The cards are H100, T4" in result.stderr
