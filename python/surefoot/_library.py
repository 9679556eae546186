"""Loads the shared library. Other modules reach its ops through `ops`."""

import ctypes
import os
from pathlib import Path

import torch

SETTINGS = {"off": 0, "strict": 1, "deferred": 2}  # Setting, in backend/core/key.h

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
# No message gives a line in these as the user's. Triton is installed beside torch.
_TORCH = Path(torch.__file__).parent
LIBRARY_FOLDERS = f"{_TORCH}{os.sep}", f"{_TORCH.with_name('triton')}{os.sep}", PACKAGE_FOLDER


def library_path() -> str:
    """The file to give to `torch.ops.load_library`."""
    return str(Path(__file__).parent / "lib" / "libsurefoot.so")


def kernels_path() -> Path:
    """The library that holds the machine code for this torch's CUDA."""
    major = str(torch.version.cuda).partition(".")[0]
    return Path(library_path()).parent / f"cuda-{major}" / "libsurefoot_kernels.so"


def _load() -> ctypes.CDLL:
    try:
        torch.ops.load_library(library_path())
    except (OSError, SystemError):  # how a refusal arrives, by the version of torch
        if not Path(library_path()).exists():
            raise ImportError(
                f"{library_path()} is missing. Install Surefoot with pip: its source folder "
                "cannot be imported as it is."
            ) from None
    refusal = ctypes.CDLL(library_path()).surefoot_refusal
    refusal.restype = ctypes.c_char_p
    if reason := refusal():
        raise ImportError(reason.decode())
    return ctypes.CDLL("libsurefoot_core.so")  # by its SONAME: the copy that is already loaded


core = _load()
core.surefoot_end_foreign_call.argtypes = [ctypes.c_uint64]
ops = torch.ops.surefoot


def stats(reset: bool = False) -> dict[str, dict[str, int]]:
    """For each op called on CUDA tensors with Surefoot on, how often whose kernels served it.

    For example, `{"aten::index.Tensor": {"surefoot": 12, "stock": 1}}`. The counts cover every
    thread, since the process began or since the last call with `reset`, which returns them and
    starts again from 0.
    """
    counts = ops._stats(reset).items()
    return {op: {"surefoot": ours, "stock": stock} for op, (ours, stock) in counts}
