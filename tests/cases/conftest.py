import pytest


@pytest.fixture(autouse=True)
def always_enabled(enabled):
    pass
