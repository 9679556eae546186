"""The host's time for small calls from Python, on the simulator with its launches switched off."""

import itertools
import sys
import time
import timeit
from collections.abc import Callable
from statistics import median

import torch
import torch.nn.functional as F

import surefoot
import surefoot_simulator

CALLS, REPEATS = 200, 200
FRAMES = 40  # about as deep as a layer of a real model runs
SHAPES = 40  # more than the pools' plans that a thread remembers


def small_calls() -> dict[str, Callable[[], torch.Tensor]]:
    x, idx = torch.randn(80, 4).cuda(), torch.randint(80, (57,)).cuda()
    cache, step = torch.randn(1, 8, 15, 64).cuda(), torch.randn(1, 8, 1, 64).cuda()
    image = torch.randn(1, 16, 8, 8).cuda()
    images = itertools.cycle([torch.randn(1, 16 + i, 8, 8).cuda() for i in range(SHAPES)])
    return {
        "`x[idx]`": lambda: x[idx],
        "`cat`": lambda: torch.cat((cache, step), 2),
        "`avg_pool2d`": lambda: F.avg_pool2d(image, 2),
        "`avg_pool2d`, planned anew": lambda: F.avg_pool2d(next(images), 2),
    }


def microseconds(call: Callable[[], torch.Tensor], frames: int = FRAMES) -> float:
    if frames:
        return microseconds(call, frames - 1)
    return 1e6 * timeit.timeit(call, number=CALLS, timer=time.process_time) / CALLS


def row(name: str, call: Callable[[], torch.Tensor]) -> str:
    """The ratio is taken within each turn, so that a busy spell falls on both of its sides."""
    stock, deferred, strict = [], [], []
    for _ in range(REPEATS):
        stock.append(microseconds(call))
        with surefoot.guard("deferred"):
            deferred.append(microseconds(call))
        with surefoot.guard("strict"):
            strict.append(microseconds(call))
    times = " | ".join(f"{median(side):.2f}" for side in (stock, deferred, strict))
    ratio = median(ours / theirs for ours, theirs in zip(deferred, stock, strict=True))
    return f"| {name} | {times} | {ratio:.2f} |"


def main() -> None:
    if not surefoot_simulator.active():
        sys.exit("only the simulator can switch launches off")
    torch.set_num_threads(1)
    calls = small_calls()
    for name, call in calls.items():
        with surefoot.guard("deferred"), surefoot_simulator.counting() as report:
            call()
        if not any("surefoot::" in kernel.name for kernel in report.kernels):
            sys.exit(f"Surefoot did not serve {name}")
    print("Small calls from Python. Timed on the host, with the simulator's launches off.\n")
    print("| call | stock, µs | deferred, µs | strict, µs | deferred over stock |")
    print("| --- | --: | --: | --: | --: |")
    with surefoot_simulator.launches_off():
        for name, call in calls.items():
            print(row(name, call))


if __name__ == "__main__":
    main()
