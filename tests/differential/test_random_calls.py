"""Random calls of every op that Surefoot registers, against the CPU in float64."""

import math
import os
import re
import subprocess
import sys

import pytest
import torch

from differential.case import Case
from differential.draw import Draw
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
    count = math.ceil((request.config.getoption("cases") or default_count) * ROWS[name].share)
    for seed in range(first, first + count):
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


def has_an_index(name):
    draws = [Draw(f"{name} {seed}", ROWS[name].moves_only) for seed in range(6)]
    return any(ROWS[name].arguments(draw) and draw.indices for draw in draws)


@pytest.mark.parametrize("name", [each for each in rows(*Route) if has_an_index(*each.values)])
def test_a_bad_index_acts_as_its_stand_in(name, request):
    """In deferred mode, with the device lagging. Only a sparse tensor's constructor waits."""
    checked = []

    def run(case):
        case.device, case.mode, case.may_alias, case.chance_of_fault = "cuda", "deferred", False, 1
        case.run()
        checked.append(case.has_checked_stand_in)

    run_cases(request, name, 36 if ROWS[name].route is Route.OURS else 10, run)
    assert any(checked) != (name == "sparse_coo")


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

    GradScaler's op only waits, as tests/python/hooks/test_sync_points.py shows. The checks that
    only compiled graphs and hooks call are tested beside those.
    """
    source = r"\S*registration/\w+\.cpp"
    kernel = re.compile(rf"^(BackendSelect|(Sparse|SparseCsr)?CUDA): registered at {source}", re.M)
    names = torch._C._dispatch_get_all_op_names()
    dumps = {name: torch._C._dispatch_dump(name) for name in names}
    exempt = re.compile("aten::_amp_foreach|surefoot::_check_")
    # Without torchvision, its ops have our kernels but no schema.
    return {
        name
        for name, dump in dumps.items()
        if kernel.search(dump) and "schema: (none)" not in dump and not exempt.match(name)
    }


@pytest.mark.ours_only
def test_every_registered_op_has_a_row():
    assert {op.name() for row in ROWS.values() for op in row.overloads} == registered_ops()
