"""`surefoot doctor`: what is installed, and whether it works on each device."""

import os
import platform
from importlib import metadata

import torch
import torch.nn.functional as F

from ._faults import BoundsError
from ._library import library_path, ops, stats
from ._switch import guard


def autoload_problem() -> str | None:
    """Why SUREFOOT would have no effect, if it would not."""
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        return "TORCH_DEVICE_BACKEND_AUTOLOAD stops torch from loading Surefoot. Unset it."
    if not metadata.entry_points(group="torch.backends", name="surefoot"):
        return "Surefoot's entry point is not registered. Install Surefoot with pip."
    return None


def _our_calls() -> int:
    return sum(counts["surefoot"] for counts in stats().values())


def self_test(device: torch.device) -> None:
    """Runs one kernel of each family at an odd address, and none of stock's."""
    storage = torch.randn(1 + 5 * 6 * 8)
    index = torch.tensor([4, 0, -1])

    def compute(x: torch.Tensor) -> list[torch.Tensor]:
        x = x[1:].view(5, 6, 8)
        return [x[index.to(x.device)], torch.cat([x, x], 1), F.avg_pool2d(x, 2)]

    expected, on_device, calls = compute(storage), storage.to(device), _our_calls()
    with guard():
        try:
            on_device[torch.tensor([len(storage)]).to(device)]
        except BoundsError:
            pass
        else:
            raise AssertionError("a bad index was not caught")
        results = compute(on_device)
    if _our_calls() - calls <= len(results):
        raise AssertionError("Surefoot's kernels did not run")
    torch.testing.assert_close([result.cpu() for result in results], expected)


def doctor() -> int:
    """Prints the report, and returns the exit status."""
    problem = autoload_problem()
    print(f"surefoot  {library_path()}")
    print(f"built     {ops._build_info()}")
    print(f"running   torch {torch.__version__}, CUDA {torch.version.cuda}", end=", ")
    print(f"Python {platform.python_version()}")
    print(f"SUREFOOT  {problem or os.environ.get('SUREFOOT', 'not set')}")
    healthy = problem is None
    if not torch.cuda.is_available():
        print("devices   none: torch sees no GPU, so only the checks on CPU tensors will work")
        return 1
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        verdict = "self-test passed"
        try:
            self_test(torch.device("cuda", index))
        except (AssertionError, RuntimeError) as error:
            healthy, verdict = False, f"self-test FAILED: {error}"
            if "no kernel image" in verdict:
                verdict += f"\nRebuild Surefoot with TORCH_CUDA_ARCH_LIST={major}.{minor}"
        print(f"cuda:{index}    {torch.cuda.get_device_name(index)} ({major}.{minor}): {verdict}")
    return 0 if healthy else 1
