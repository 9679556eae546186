"""The examples that the manual gives do what their comments say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def programs_of(page):
    """The Python blocks that stand alone, which start by importing what is installed."""
    return re.findall(r"```python\n(import (?!Minkowski).*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", filter(programs_of, PAGES), ids=lambda page: page.name)
def test_examples_run(page):
    program = "\n".join(programs_of(page))
    result = run_python(program)
    assert result.returncode == 0, result.stderr
    for promised in re.findall(r"print\(.*\)  # (.*)", program):
        assert promised in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def test_the_tour_shows_each_failure_twice():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/tour.py"], text=True)
    kernels, *failures, ending = printed.split("\n\n")
    assert kernels.count("agrees with the CPU") == 3 and "'stock': 1" not in kernels
    stock, ours = zip(*(failure.split("  Surefoot  ") for failure in failures), strict=True)
    symptoms = ["same device", "CUDA is now dead", "[23] at entry 0", "StopIteration", "means are"]
    cures = ["3 boxes, on cpu", "index 80", "gt_labels", "shape [4, 3]", "0.00 and"]
    assert all(map(str.__contains__, stock, symptoms)) and all(map(str.__contains__, ours, cures))
    assert "2 + 3 = 5" in ending
