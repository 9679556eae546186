"""Checks inside the code that Inductor compiles. docs/dev/architecture.md has the design."""

import warnings
from contextvars import ContextVar

adds_checks = ContextVar("adds_checks", default=False)  # to the graph that is being traced


def warn_unchecked(cause: str) -> None:
    warnings.warn(
        "Surefoot cannot check all the code that torch.compile generates, so a bad index there may "
        f"still kill the CUDA context. Eager code is checked. The cause: {cause}",
        RuntimeWarning,
        stacklevel=2,
    )
