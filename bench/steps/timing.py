"""Times a step on each side. The sides share one model, so that a large one fits the card."""

import gc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from bench.measure import WrongError, noting_errors, requested_bytes
from bench.records import Figures, Record
from bench.sides import STOCK, Side, tally
from bench.steps.step import Model, Steps
from bench.stopwatch import Work, time_sides

TOLERANCE = 0.05  # the sides round differently, and compiled dropout draws other masks


def norms(result: Tensor, model: Model) -> Tensor:
    """Of the loss or the logits, and of all gradients together."""
    gradients = [x.grad.norm().item() for x in model.module.parameters() if x.grad is not None]
    return torch.tensor([result.float().norm().item(), torch.tensor(gradients).norm().item()])


def time_on(steps: Steps, sides: Sequence[Side], record: Record, samples: int) -> None:
    """A side's first step compiles and tunes. Its second is checked, and gives the memory."""
    works: dict[Side, Work] = {}
    results: dict[Side, Tensor] = {}
    for side in dict.fromkeys([STOCK, *sides]):
        with noting_errors(record, side):
            step = steps.on(side)
            with side.active():
                step()
            torch.manual_seed(0)
            torch.cuda.reset_peak_memory_stats()
            with side.active(), tally() as calls:
                result = step()
            figures = record.sides[side.name] = Figures(peak_bytes=requested_bytes("peak"))
            results[side] = norms(result, steps.model)
            if side.mode and not side.is_compiled and not calls["surefoot"]:
                raise WrongError("no Surefoot op ran")
            # A side may fit where stock does not, and then has nothing to be compared with.
            expected = results.get(STOCK, results[side])
            figures.is_inexact = not results[side].allclose(expected, rtol=TOLERANCE)
            if figures.is_inexact and side.mode:
                raise WrongError("the result differs from stock's")
            works[side] = step
    if works:
        time_sides(works, record.sides, samples, on_device=False)


def time_step(
    build: Callable[[], Model], sides: Sequence[Side], record: Record, samples: int
) -> None:
    torch.manual_seed(0)
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")  # TF32, as the census assumes
    with noting_errors(record, STOCK):
        with torch.device("cuda"):
            model = build()
        time_on(Steps(model), sides, record, samples)
        del model
    torch.set_float32_matmul_precision(precision)
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
