"""The examples that the manual gives do what their comments say."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import surefoot
from support import needs_torch, run_python
from surefoot._hooks.table import HOOKS
from surefoot._torch_internals import COMPILED_CHECKS_FROM, TORCH_VERSION

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


# What a page leaves to its reader goes before its examples, and a look at their results after.
READERS_PARTS = {
    "sparse-pooling.md": (
        """
import sys, types, torch, surefoot
def sparse_tensor(features, coordinate_map_key=None, coordinate_manager=None):
    keys = dict(coordinate_map_key=coordinate_map_key, coordinate_manager=coordinate_manager)
    return types.SimpleNamespace(F=features, C=coordinates, **keys)
sys.modules["MinkowskiEngine"] = types.SimpleNamespace(SparseTensor=sparse_tensor)
coordinates = torch.tensor([[row >= 37, row, 0, 0] for row in range(138)], dtype=torch.int32).cuda()
x, batch_size = sparse_tensor(torch.randn(138, 32).cuda()), 2
model = surefoot.nn.SegmentInstanceNorm(32)
torch.save({"weight": torch.full((1, 32), 2.0), "bias": torch.zeros(1, 32)}, "checkpoint.pth")
""",
        """
adapted = ME.MinkowskiInstanceNorm(32).cuda()(sparse_tensor(features))
torch.testing.assert_close(adapted.F, normed)
torch.testing.assert_close(pooled[0], features[:2].mean(0))
assert model.weight.eq(2).all()
""",
    )
}


def blocks_of(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    if page.name == "compiled.md" and TORCH_VERSION < COMPILED_CHECKS_FROM:
        pytest.skip("this torch gets a warning in place of checks in compiled code")
    before, after = READERS_PARTS.get(page.name, ("", ""))
    program = "\n".join([before, *blocks_of(page), after])
    result = run_python(program, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for promised in re.findall(r"print\(.*\)  # (.*)", program):
        assert promised in result.stdout


def test_the_reference_has_every_public_name():
    folders = "backend/**/*.cpp", "python/**/*.py"
    source = "".join(file.read_text() for folder in folders for file in ROOT.glob(folder))
    names = {
        *surefoot.__all__,
        *surefoot.nn.__all__,
        *re.findall(r'"(SUREFOOT\w*)"', source),
        *re.findall(r'"(--[a-z-]+)"', (ROOT / "python/surefoot/_cli/main.py").read_text()),
        *re.findall(r"option\((\w+)", (ROOT / "CMakeLists.txt").read_text()),
        *re.findall(r"_API .*?(\w+)(?:\(| \{)", (ROOT / "include/surefoot/surefoot.h").read_text()),
    }
    words = re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text())
    assert not names - {*words, "__attribute__"}


def test_the_reference_lists_every_hook():
    section = (
        (ROOT / "docs/reference.md").read_text().partition("## Hooks")[2].partition("\n## ")[0]
    )
    assert {hook.name for hook in HOOKS} <= set(re.findall(r"`([\w.]+)`", section))


def test_the_manual_has_every_name_that_can_go_to_stock():
    with pytest.raises(ValueError) as caught:
        surefoot.enable(stock="?")
    names = re.findall(r"\w+", str(caught.value).partition("\n")[2].replace("or any of", ""))
    page = (ROOT / "docs/compare.md").read_text()
    assert names and not [name for name in names if f"`{name}`" not in page]


def test_the_op_in_the_guide_is_the_one_in_the_source():
    (block,) = blocks_of(ROOT / "docs/architecture.md", "cpp")
    body, binding = block.split("\n\n")
    assert body in (ROOT / "backend/indexing/reads.cpp").read_text()
    assert binding in (ROOT / "registration/indexing.cpp").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


@needs_torch(*COMPILED_CHECKS_FROM)
def test_the_tour_shows_each_failure_twice():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/tour.py"], text=True)
    kernels, *failures, ending = printed.split("\n\n")
    assert kernels.count("agrees with the CPU") == 3 and "'stock': 1" not in kernels
    stock, ours = zip(*(failure.split("  Surefoot  ") for failure in failures), strict=True)
    symptoms = ["same device", "CUDA is now dead", "[23] at entry 0", "StopIteration", "misaligned"]
    symptoms.append("CUDA is now dead")
    cures = [
        "3 boxes, on cpu",
        "index 80",
        "gt_labels",
        "shape [4, 3]",
        "cloud: float32 [101, 3], not 16-byte aligned",
        "index 50",
    ]
    assert all(map(str.__contains__, stock, symptoms)) and all(map(str.__contains__, ours, cures))
    assert "SumOfClouds" in ours[4] and "[[43.0, 43.0, 43.0], [101.0" in ours[4]
    assert "2 + 3 = 5" in ending
