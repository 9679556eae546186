"""Prints what the build needs to know about this interpreter's torch, as CMake assignments."""

import sys
from pathlib import Path

import torch


def first_holding(name: str, *folders: Path) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return folder.resolve()
    sys.exit(f"torch {torch.__version__} has no {name}. Surefoot needs a CUDA build of torch.")


def main() -> None:
    package = Path(torch.__file__).parent
    prefix = package / "../../../.."  # conda keeps the headers in the environment's own include/
    capabilities = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
    facts = {
        "VERSION": ".".join(torch.__version__.split(".")[:2]),
        "CUDA_VERSION": torch.version.cuda or "",
        "CXX11_ABI": int(torch.compiled_with_cxx11_abi()),
        "INCLUDE_DIR": first_holding("ATen/ATen.h", package / "include", prefix / "include"),
        "LIBRARY_DIR": first_holding("libc10_cuda.so", package / "lib", prefix / "lib"),
        "LOCAL_ARCHS": ";".join(f"{major}.{minor}" for major, minor in sorted(capabilities)),
    }
    for name, value in facts.items():
        print(f'set(TORCH_{name} "{value}")')


if __name__ == "__main__":
    main()
