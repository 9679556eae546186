"""The examples that the manual gives do what their comments say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import needs_torch, run_python
from surefoot._hooks.table import HOOKS
from surefoot._torch_internals import COMPILED_CHECKS_FROM, TORCH_VERSION

ROOT = Path(__file__).parents[1]
USERS_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [
    *USERS_PAGES,
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/dev/*.md")),
]


# What a page leaves to its reader goes before its examples, and a look at their results after.
READERS_PARTS = {
    "sparse-pooling.md": (
        """
import sys, types, torch, surefoot
def sparse_tensor(features, coordinate_map_key=None, coordinate_manager=None):
    keys = dict(coordinate_map_key=coordinate_map_key, coordinate_manager=coordinate_manager)
    return types.SimpleNamespace(F=features, C=coordinates, tensor_stride=[1, 1, 1], **keys)
sys.modules["MinkowskiEngine"] = types.SimpleNamespace(SparseTensor=sparse_tensor)
coordinates = torch.tensor([[row >= 37, row, 0, 0] for row in range(138)], dtype=torch.int32).cuda()
x, batch_size = sparse_tensor(torch.randn(138, 32).cuda()), 2
model = surefoot.nn.SegmentInstanceNorm(32)
torch.save({"weight": torch.full((1, 32), 2.0), "bias": torch.zeros(1, 32)}, "checkpoint.pth")
""",
        """
adapted = ME.MinkowskiInstanceNorm(32).cuda()(sparse_tensor(features))
torch.testing.assert_close(adapted.F, normed)
torch.testing.assert_close(pooled[0], x.F[:2].mean(0))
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


COMMANDS = {
    line.partition("#")[0].strip(): page.name
    for page in USERS_PAGES
    for block in blocks_of(page, "sh")
    for line in block.splitlines()
    if not line.endswith("# needs a GPU")
}
TRAIN = """
import sys, torch

assert torch.arange(4.0).cuda()[torch.tensor([3]).cuda()].item() == 3
print(sys.modules["surefoot"].stats()["aten::index.Tensor"])
"""


@pytest.mark.parametrize("command", [each for each in COMMANDS if "train.py" in each])
def test_commands_run_a_program_on_surefoots_kernels(command, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    for name, module in {"surefoot": "surefoot", "torchrun": "torch.distributed.run"}.items():
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {sys.executable} -m {module} "$@"\n')
        (tmp_path / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    printed = subprocess.check_output(command, shell=True, cwd=tmp_path, env=variables, text=True)
    assert printed == "{'surefoot': 1, 'stock': 0}\n"


def test_ci_or_the_matrix_runs_every_other_command():
    """`./dev matrix` takes its commands from the first two blocks of the page on installing."""
    installing = "".join(blocks_of(ROOT / "docs/install.md", "sh")[:2])
    lines = [*installing.splitlines(), *(ROOT / ".ci/run").read_text().splitlines()]
    run = {line.partition("#")[0].strip() for line in lines}
    assert {each for each in COMMANDS if "train.py" not in each} <= run


@pytest.mark.parametrize("tensor_stride", [[1, 1, 1], [2, 2, 2], [4, 4, 4], [1, 2, 4]], ids=str)
@pytest.mark.parametrize("stride", [1, 2, 4])
@pytest.mark.parametrize("kind", ["mean", "sum", "max"])
def test_the_recipe_for_strided_pooling_agrees_with_a_dense_pool(kind, stride, tensor_stride):
    blocks, names = blocks_of(ROOT / "docs/sparse-pooling.md"), {"surefoot": surefoot}
    exec(next(each for each in blocks if "def pool" in each).partition("\n\n\n")[0], names)
    dense, is_point = torch.rand(2, 3, 8, 8, 8) + 1, torch.rand(2, 1, 8, 8, 8) < 0.3
    corner, scale = torch.tensor([0, 4, 4, 4]), torch.tensor([1, *tensor_stride])
    voxels = is_point[:, 0].nonzero()
    features, coordinates = dense.movedim(1, -1)[is_point[:, 0]], (voxels - corner) * scale

    reduce = getattr(surefoot, f"segment_{kind}")
    pooled, cells = names["pool"](
        features.cuda(), coordinates.int().cuda(), tensor_stride, stride, reduce
    )

    sums, counts = (
        F.avg_pool3d(each, stride, divisor_override=1)
        for each in (dense * is_point, is_point.float())
    )
    expected = {"sum": sums, "mean": sums / counts, "max": F.max_pool3d(dense * is_point, stride)}
    occupied = counts[:, 0].nonzero() * torch.tensor([1, *[stride] * 3])
    assert cells.tolist() == ((occupied - corner) * scale).tolist()
    torch.testing.assert_close(pooled.cpu(), expected[kind].movedim(1, -1)[counts[:, 0] > 0])


def test_the_readmes_figures_are_the_benchmarks():
    rows = re.findall(r"^\|.*\d \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    figures = [each for row in rows for each in re.findall(r"\| (\d\.\d\d)(?= \|)", row)]
    measured = (ROOT / "docs/performance.md").read_text()
    assert len(figures) > 15 and not [each for each in figures if f"| {each} |" not in measured]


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
    (block,) = blocks_of(ROOT / "docs/dev/architecture.md", "cpp")
    body, binding = block.split("\n\n")
    assert body in (ROOT / "backend/indexing/reads.cpp").read_text()
    assert binding in (ROOT / "registration/indexing.cpp").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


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
