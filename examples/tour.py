"""A tour of Surefoot: its kernels at work, then six failures without it and with it."""

import os
import re
import subprocess
import sys
import textwrap
import warnings
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

import surefoot


def kernels_at_an_odd_address() -> None:
    torch.ops.load_library(surefoot.library_path())  # importing the package does this too

    def compute(storage: torch.Tensor) -> dict[str, torch.Tensor]:
        x = storage[1:].view(4, 3, 10, 10)
        rows = torch.tensor([3, 0, -1]).to(x.device)
        return {"x[rows]": x[rows], "stack": torch.stack([x, x], 1), "pool": F.avg_pool2d(x, 2)}

    storage = torch.randn(1 + 4 * 3 * 10 * 10)
    expected, on_cuda = compute(storage), storage.cuda()
    print(f"On {torch.cuda.get_device_name()}, at address {on_cuda[1:].data_ptr():#x}:")
    with surefoot.guard():
        for name, actual in compute(on_cuda).items():
            torch.testing.assert_close(actual.cpu(), expected[name])
            print(f"  {name} agrees with the CPU")
    print(f"  whose kernels ran: {surefoot.stats()}")


def device_mix() -> object:
    """A mask on the GPU picks boxes that are on the CPU."""
    boxes, keep = torch.randn(4, 9), torch.tensor([True, False, True, True]).cuda()
    kept = boxes[keep]
    return f"{len(kept)} boxes, on {kept.device}"


def bad_index() -> object:
    """Labels are counted from 1."""
    prob, labels = torch.rand(600, 80).cuda(), torch.tensor([17, 80, 3]).cuda()
    return prob[:, labels].sum().item()


def ragged_batch() -> object:
    """One scene has more agents than the others."""
    scenes = [{"gt_labels": torch.arange(agents)} for agents in (23, 23, 23, 40)]
    return list(DataLoader(scenes, batch_size=2))  # type: ignore[arg-type]


class Masked(nn.Linear):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.to(next(self.parameters()).dtype) * self.weight


def empty_replica() -> object:
    """A DataParallel replica asks for its first parameter."""
    devices = [0, min(1, torch.cuda.device_count() - 1)]
    output = nn.DataParallel(Masked(3, 1).cuda(), devices)(torch.ones(4, 3).cuda())
    return f"an output of shape {list(output.shape)}"


def two_clouds() -> tuple[torch.Tensor, list[int]]:
    return torch.ones(43 + 101, 3).cuda(), [43, 101]


def misaligned_kernel() -> object:
    """An extension pools two point clouds, and the second starts at an odd address."""
    from careless_extension import SumOfClouds

    return SumOfClouds.apply(*two_clouds()).tolist()  # type: ignore[no-untyped-call]


def segment_op() -> object:
    features, sizes = two_clouds()
    clouds = (torch.arange(len(features)) >= sizes[0]).long().cuda()
    return f"surefoot.segment_sum gives {surefoot.segment_sum(features, clouds, 2).tolist()}"


def compiled_lookup() -> object:
    """Under torch.compile, a token was added without resizing the embedding."""
    table, tokens = torch.rand(50, 8).cuda(), torch.tensor([7, 50]).cuda()
    return torch.compile(lambda tokens: F.embedding(tokens, table) * 2)(tokens).sum().item()


FAILURES = [device_mix, bad_index, ragged_batch, empty_replica, misaligned_kernel, compiled_lookup]


def attempt(failure: Callable[[], object], whole_message: bool) -> str:
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = str(failure())
        except Exception as error:
            lines = str(error).strip().splitlines()
            outcome = f"{type(error).__name__}: " + "\n".join(lines if whole_message else lines[:1])
    for warning in caught:
        if warning.category is surefoot.DeviceMixWarning:
            outcome += f"\nDeviceMixWarning: {warning.message}"
    try:
        torch.ones(1).cuda().add(1).item()
    except RuntimeError:
        return f"{outcome}\nCUDA is now dead in this process."
    return outcome


def show(label: str, text: str) -> None:
    print(f"  {label:10}{textwrap.indent(text.strip(), ' ' * 12).lstrip()}", flush=True)


def apart(number: int, mode: str) -> subprocess.CompletedProcess[str]:
    """Runs a failure in a process of its own, which may not survive it."""
    command, variables = [sys.executable, __file__, str(number)], os.environ | {"SUREFOOT": mode}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def main() -> None:
    if sys.argv[1:]:
        print(attempt(FAILURES[int(sys.argv[1])], whole_message=False))
        return
    kernels_at_an_odd_address()
    for number, failure in enumerate(FAILURES):
        print(f"\n{number + 1}. {failure.__doc__}")
        show("stock", apart(number, "off").stdout)
        if failure is misaligned_kernel:  # Surefoot cannot save the context from that one
            report = re.search(
                r"^Surefoot.*\n(  .*\n)*", apart(number, "strict").stderr, re.MULTILINE
            )
            show("Surefoot", report[0] if report else "made no report")
            show("instead", attempt(segment_op, whole_message=True))
            continue
        surefoot.enable()
        show("Surefoot", attempt(failure, whole_message=True))
        surefoot.disable()
    print(f"\nCUDA still works in this process: 2 + 3 = {torch.tensor([2, 3]).cuda().sum().item()}")


if __name__ == "__main__":
    main()
