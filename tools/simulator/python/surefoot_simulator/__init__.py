"""Controls the CUDA simulator from Python.

The simulator is found at run time. On a real GPU `active()` is false, the context managers change
nothing and every count is zero.
"""

import torch  # noqa: F401  (first: torch's autoload imports this package in turn)

from surefoot_simulator.control import (
    Counts,
    Kernel,
    Report,
    active,
    counting,
    launches_off,
    lazy,
    shuffled,
)
from surefoot_simulator.fallbacks import install_library_fallbacks

__all__ = [
    "Counts",
    "Kernel",
    "Report",
    "active",
    "counting",
    "install_library_fallbacks",
    "launches_off",
    "lazy",
    "shuffled",
]
