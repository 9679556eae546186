"""Random calls of every op that Surefoot registers, against the CPU in float64."""

import os
import re
import subprocess
import sys

import pytest
import torch

from differential.case import Case
from differential.memory import REACHES
from differential.row import Route
from differential.rows import ROWS
from tuning import LARGEST, thresholds, tuned

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|deprecated|was resized)")


@pytest.fixture(autouse=True)
def no_deterministic_fill():
    """It is a stock kernel, which tests that are `ours_only` must not launch."""
    torch.utils.deterministic.fill_uninitialized_memory = False
    yield
    torch.utils.deterministic.fill_uninitialized_memory = True


def rows(*routes):
    return [
        pytest.param(name, marks=[pytest.mark.ours_only] * row.is_ours_only())
        for name, row in ROWS.items()
        if row.route in routes
    ]


def run_cases(request, name, default_count, run):
    first = request.config.getoption("seed")
    for seed in range(first, first + (request.config.getoption("cases") or default_count)):
        case = Case(name, ROWS[name], seed)
        try:
            run(case)
        except (Exception, pytest.fail.Exception) as error:
            rerun = f"./dev test '{request.node.nodeid}' --seed={seed} --cases=1"
            raise AssertionError(f"{error}\n{case}\nTo run this case alone: {rerun}") from error


@pytest.mark.parametrize("name", rows(*Route))
def test_any_layout(name, request):
    run_cases(request, name, 100 if ROWS[name].route is Route.OURS else 10, Case.run)


@pytest.mark.memory_hungry
@pytest.mark.parametrize("name", rows(Route.OURS))
def test_offsets_past_32_bits(name, arenas, request):
    def run(case):
        for arena in arenas:
            arena.used_bytes = 0
        case.run(arenas, case.draw.choice(REACHES))

    run_cases(request, name, 24, run)


@pytest.mark.parametrize("name", rows(Route.OURS))
def test_any_tuning(name, request):
    def run(case):
        extremes = {
            field: case.draw.choice([1, 2, usual // 2 + 1, usual, 3 * usual, LARGEST])
            for field, usual in thresholds().items()
        }
        with tuned(**extremes):
            case.run()

    run_cases(request, name, 24, run)


def test_with_exact_bounds(request):
    """Without the caching allocator, the simulator and compute-sanitizer know each one's bounds."""
    options = [f"{__file__}::test_any_layout", "--cases=25", "--seed=500", "-q", "--tb=line"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options],
        env={**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"with PYTORCH_NO_CUDA_MEMORY_CACHING=1:\n{result.stdout}"


def registered_ops():
    """Those with a kernel from registration/ that is given CUDA tensors.

    The sync points only wait, and tests/python/test_sync_points.py has a table of them. The
    checks that only compiled graphs call are tested in tests/compiled.
    """
    source = r"\S*registration/(?!sync_points|compiled)\w+\.cpp"
    kernel = re.compile(rf"^(BackendSelect|(Sparse|SparseCsr)?CUDA): registered at {source}", re.M)
    names = torch._C._dispatch_get_all_op_names()
    dumps = {name: torch._C._dispatch_dump(name) for name in names}
    # Without torchvision, its ops have our kernels but no schema.
    return {
        name for name, dump in dumps.items() if kernel.search(dump) and "schema: (none)" not in dump
    }


@pytest.mark.ours_only
def test_every_registered_op_has_a_row():
    assert {op.name() for row in ROWS.values() for op in row.overloads} == registered_ops()
