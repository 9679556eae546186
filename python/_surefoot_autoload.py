"""Called at the end of every `import torch`, through the `torch.backends` entry point.

Torch 2.4 has no such entry points, so surefoot.pth watches for its import while SUREFOOT is set.
It lies outside the package so that, with SUREFOOT unset, the library is not loaded.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from _surefoot.environment import COMPARE_VARIABLE, mode_from_environment
from _surefoot.imports import AfterImport


@contextmanager
def _ending_with_the_cause() -> Iterator[None]:
    """Torch would bury any other exception under one of its own, which advises something else."""
    try:
        yield
    except (ImportError, ValueError) as error:
        if getattr(error, "name", None) not in (None, "torch"):  # no refusal, but a broken import
            raise
        raise SystemExit(f"surefoot: {error}") from None


def autoload() -> None:
    with _ending_with_the_cause():
        if mode := mode_from_environment():
            # Not from the package itself, which is half imported if it is what imported torch.
            from surefoot._runtime.switch import enable

            enable(mode)
    if settings := os.environ.get(COMPARE_VARIABLE):
        from surefoot._cli.compare.observer import install

        install(settings)


def main() -> None:
    """The `surefoot` command, which must speak even where the package cannot be imported."""
    with _ending_with_the_cause():
        from surefoot._cli.main import main
    main()


def watch_for_old_torch() -> None:
    def stand_in(torch: ModuleType) -> None:
        is_allowed = os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1"
        if is_allowed and not hasattr(torch, "_import_device_backends"):
            autoload()

    sys.meta_path.insert(0, AfterImport("torch", stand_in))
