"""A pytest plugin: a deferred fault fails the test that made it, and not a later one.

It lies outside the package so that it imports nothing, and it does nothing while Surefoot is off.
"""

import sys

import pytest


def _check() -> None:
    __tracebackhide__ = True
    if (switch := sys.modules.get("surefoot._runtime.switch")) is not None and switch.is_on():
        sys.modules["surefoot._runtime.faults"].check()


@pytest.hookimpl(trylast=True)
def pytest_runtest_setup() -> None:
    _check()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call() -> None:
    _check()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown() -> None:
    """This also finds the fault of a test that has failed in some other way."""
    _check()
