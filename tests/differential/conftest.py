import gc

import pytest
import torch

import surefoot_simulator
from differential.memory import Arena

FULL_REACH_BYTES = 2**34  # 2^32 floats


@pytest.fixture(scope="module")
def reserved_arenas():
    """A GPU may have room for less than the full reach."""
    reach_bytes = FULL_REACH_BYTES
    if not surefoot_simulator.active():
        reach_bytes = min(reach_bytes, torch.cuda.mem_get_info()[0] // 4)
    if reach_bytes < 2**32:
        pytest.skip("needs 16 GiB of free device memory")
    both = [Arena(reach_bytes), Arena(reach_bytes)]
    yield both
    both.clear()
    gc.collect()  # the tracebacks of expected errors hold views
    torch.cuda.empty_cache()


@pytest.fixture
def arenas(reserved_arenas):
    """One for inputs and one for outputs."""
    for arena in reserved_arenas:
        arena.used_bytes = 0
    return reserved_arenas
