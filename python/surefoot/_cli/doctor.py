"""`surefoot doctor`: what is installed, and whether it works on each device."""

import importlib
import os
import platform
import re
import warnings
from collections.abc import Sequence
from importlib import metadata

import torch
import torch.nn.functional as F

from .._hooks.table import HOOKS, When, install
from .._library import library_path, ops, stats
from .._runtime import stock
from .._runtime.faults import BoundsError
from .._runtime.switch import guard
from .._torch_internals import dispatcher_entries

_OUR_SOURCE = re.compile(r"\bregistration/\w+\.cpp:")


def autoload_problem() -> str | None:
    """Why SUREFOOT would have no effect, if it would not."""
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        return "TORCH_DEVICE_BACKEND_AUTOLOAD stops torch from loading Surefoot. Unset it."
    if not metadata.entry_points(group="torch.backends", name="surefoot"):
        return "Surefoot's entry point is not registered. Install Surefoot with pip."
    return None


def displaced_kernels() -> list[str]:
    """The dispatcher holds one kernel for an op at each key, and the last library to load wins."""
    return [
        f"{op} at {key} is now the one {places[0]}"
        for op, key, places in dispatcher_entries()
        if not _OUR_SOURCE.search(places[0]) and any(map(_OUR_SOURCE.search, places[1:]))
    ]


def broken_hooks() -> list[str]:
    """Puts in every hook that this torch has, with the modules that they wait for."""
    hooks = [each for each in HOOKS if each.applies and each.module.startswith("torch")]
    if not torch.distributed.is_available():
        hooks = [each for each in hooks if ".distributed." not in each.module]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for hook in hooks:
            try:
                importlib.import_module(hook.module)
            except ImportError as error:
                hook.step_aside(error)
        for when in When:
            install(when)
    return [f"{hook.target}: {problem}" for hook in hooks if (problem := hook.problem())]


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


def doctor(modules: Sequence[str] = ()) -> int:
    """Imports the modules, prints the report, and returns the exit status."""
    for name in modules:
        try:
            importlib.import_module(name)
        except ImportError as error:
            print(f"surefoot doctor: cannot import {name}: {error}")
            return 1
    problem = autoload_problem()
    print(f"surefoot  {library_path()}")
    print(f"built     {ops._build_info()}")
    print(f"running   torch {torch.__version__}, CUDA {torch.version.cuda}", end=", ")
    print(f"Python {platform.python_version()}")
    print(f"SUREFOOT  {problem or os.environ.get('SUREFOOT', 'not set')}")
    if names := os.environ.get(stock.VARIABLE):
        print(f"on stock  {names}")
    displaced = displaced_kernels()
    taken = "\n  ".join(["another library has taken Surefoot's place:", *displaced])
    print(f"kernels   {taken if displaced else 'all in place in the dispatcher'}")
    broken = broken_hooks()
    failed = "\n  ".join(["these do not work on this torch, or with these libraries:", *broken])
    print(f"hooks     {failed if broken else 'all in place'}")
    healthy = problem is None and not displaced and not broken
    if not torch.cuda.is_available():
        print("devices   none: torch sees no GPU, so only the checks on CPU tensors will work")
        return 1
    try:
        stock.follow_variable()
    except ValueError as error:
        print(error)
        return 1
    stock.override([])  # the self-test is of our own kernels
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
