"""Random calls of every op that Surefoot registers, against the CPU in float64."""

import re

import pytest
import torch

from differential.case import Case
from differential.memory import Arena
from differential.row import Route
from differential.rows import ROWS

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|deprecated|was resized)")
REACHES = [
    lambda tensor: 2**31,
    lambda tensor: 2**32,
    lambda tensor: 2**31 * tensor.itemsize,
    lambda tensor: 2**32 * tensor.itemsize,
]


def rows(*routes):
    return [
        pytest.param(name, marks=[pytest.mark.ours_only] * row.ours_only)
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


@pytest.fixture(scope="module")
def arenas():
    """One for inputs and one for outputs. 16 GiB holds 2^32 floats, but a GPU may have less."""
    reach_bytes = min(2**34, torch.cuda.mem_get_info()[0] // 4)
    if reach_bytes < 2**32:
        pytest.skip("needs 16 GiB of free device memory")
    both = [Arena(reach_bytes), Arena(reach_bytes)]
    yield both
    both.clear()
    torch.cuda.empty_cache()


@pytest.mark.parametrize("name", rows(Route.OURS))
def test_offsets_past_32_bits(name, arenas, request):
    def run(case):
        for arena in arenas:
            arena.used_bytes = 0
        case.run(arenas, case.draw.choice(REACHES))

    run_cases(request, name, 24, run)


def registered_ops():
    """Those with a kernel from registration/ that is given CUDA tensors."""
    kernel = re.compile(r"^(BackendSelect|CUDA): registered at \S*registration/\w+\.cpp", re.M)
    names = torch._C._dispatch_get_all_op_names()
    return {name for name in names if kernel.search(torch._C._dispatch_dump(name))}


@pytest.mark.ours_only
def test_every_registered_op_has_a_row():
    assert {op.name() for row in ROWS.values() for op in row.overloads} == registered_ops()
