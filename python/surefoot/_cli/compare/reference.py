"""The right results of a call, from the CPU in float64, and how far rounding may take them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .call import Call, mapped

SUMMING_EPSILONS = 64  # of the accumulator, on the sum of the terms' magnitudes


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor: Tensor) -> Tensor:
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    dtype = wide if is_inexact(tensor) else tensor.dtype
    return tensor.cpu().to(dtype, copy=True, memory_format=torch.contiguous_format)


def _magnitude(tensor: Tensor) -> Tensor:
    return tensor.abs().to(tensor.dtype) if is_inexact(tensor) else tensor.clone()


def _converted(call: Call, convert: Callable[[Tensor], Tensor]) -> Call:
    arguments = {name: mapped(convert, value) for name, value in call.arguments.items()}
    return call.replacing({**arguments, "dtype": None} if "dtype" in arguments else arguments)


def exact_call(call: Call) -> Call:
    """Gradients take their forward pass's input only for its shape, and it may have been freed."""
    if "grad_output" in call.arguments and "self" in call.arguments:
        shape, dtype = call.arguments["self"].shape, call.arguments["self"].dtype
        call = call.replacing({"self": torch.zeros(shape, dtype=dtype)})
    return _converted(call, widened)


def _nearest(call: Call) -> Tensor:
    """The CPU picks other pixels than CUDA at some sizes, so stock's forward kernel picks them."""
    options = dict(call.arguments)
    given = options.pop("self" if "self" in options else "grad_output")
    shape = options.pop("input_size", given.shape)
    numbers = torch.arange(math.prod(shape[2:]), dtype=torch.float64).view(1, 1, *shape[2:])
    forward = getattr(torch.ops.aten, call.name.removeprefix("aten::").removesuffix("_backward"))
    options = {name: value for name, value in options.items() if name not in call.written()}
    read = forward(numbers.cuda(), **options).cpu().long()[0, 0]
    if "self" in call.arguments:
        return torch.as_tensor(given.flatten(2)[:, :, read])
    sums = given.new_zeros(*shape[:2], numbers.numel())
    return torch.as_tensor(sums.index_add(2, read.flatten(), given.flatten(2)).view(shape))


def right_results(exact: Call) -> list[Tensor]:
    return [_nearest(exact)] if "upsample_nearest" in exact.name else exact.on_copies().run()


def summing_errors(exact: Call, right: list[Tensor]) -> list[Tensor]:
    """For each result, the error that is allowed in the accumulator, in its epsilons."""
    if exact.name == "aten::cross_entropy_loss":  # a logarithm near 0 has an absolute error
        level = exact.replacing({"self": torch.zeros_like(exact.arguments["self"])}).run()
        return [SUMMING_EPSILONS * (a.abs() + b.abs()) for a, b in zip(level, right, strict=True)]
    call = _converted(exact, _magnitude)  # so that no term cancels another
    if "alpha" in call.arguments:
        call = call.replacing({"alpha": abs(call.arguments["alpha"])})
    sums = [each.abs() if is_inexact(each) else each for each in right_results(call)]
    errors = [SUMMING_EPSILONS * each for each in sums]
    if "align_corners" in exact.arguments:  # a weight is the fraction of a rounded position
        given = exact.arguments["self" if "self" in exact.arguments else "grad_output"]
        side = max(*given.shape[2:], *sums[0].shape[2:])
        errors[0] += 2 * side * max(each.nan_to_num(0, 0, 0).abs().max() for each in (given, *sums))
    return errors
