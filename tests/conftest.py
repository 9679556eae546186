import pytest
import torch
from hypothesis import HealthCheck, settings

import surefoot
from support import determinism

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the tensors are small, and the tests run in parallel


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def enabled():
    surefoot.enable()
    yield
    surefoot.disable()


@pytest.fixture
def deterministic():
    with determinism(True):
        yield
