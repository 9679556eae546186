"""Says which side is right, where two results differ."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .call import Call, mapped
from .records import Agreement

ROUNDINGS = 2  # to the result's type
SUMMING_EPSILONS = 64  # of the accumulator, on the sum of the terms' magnitudes
MUCH_WORSE = 4  # a long sum may pass the allowance on both sides, by amounts that vary


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _widened(tensor: Tensor) -> Tensor:
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    dtype = wide if _is_inexact(tensor) else tensor.dtype
    return tensor.cpu().to(dtype, copy=True, memory_format=torch.contiguous_format)


def _magnitude(tensor: Tensor) -> Tensor:
    return tensor.abs().to(tensor.dtype) if _is_inexact(tensor) else tensor.clone()


def _converted(call: Call, convert: Callable[[Tensor], Tensor]) -> Call:
    arguments = {name: mapped(convert, value) for name, value in call.arguments.items()}
    return call.replacing({**arguments, "dtype": None} if "dtype" in arguments else arguments)


def _exact_call(call: Call) -> Call:
    """Gradients take their forward pass's input only for its shape, and it may have been freed."""
    if "grad_output" in call.arguments and "self" in call.arguments:
        shape, dtype = call.arguments["self"].shape, call.arguments["self"].dtype
        call = call.replacing({"self": torch.zeros(shape, dtype=dtype)})
    return _converted(call, _widened)


def _magnitudes(exact: Call) -> list[Tensor]:
    """The results if no term cancelled another. A sum's error goes by these."""
    call = _converted(exact, _magnitude)
    if "alpha" in call.arguments:
        call = call.replacing({"alpha": abs(call.arguments["alpha"])})
    return [result.abs() if _is_inexact(result) else result for result in call.run()]


def _rivals(call: Call, numbers: Tensor) -> tuple[Tensor, Tensor] | None:
    """For a plain write: the number of the element that each value goes to, and the values."""
    given, name = call.arguments, call.name.removeprefix("aten::").strip("_")
    if given.get("accumulate") or "reduce" in given:
        return None
    if name in ("index_put", "index_put_impl"):
        targets = torch.ops.aten.index(numbers, given["indices"])
        return targets, given["values"].expand_as(targets)
    if name == "index_copy":
        return numbers.index_select(given["dim"], given["index"]), given["source"]
    if name == "put":
        return numbers.take(given["index"]), given["source"]
    if name == "scatter" and "src" in given:
        index, source = torch.atleast_1d(given["index"], given["src"])
        targets = numbers.gather(given["dim"], given["index"])
        return targets, source[tuple(map(slice, index.shape))]
    return None


def _with_winners(exact: Call, expected: Tensor, result: Tensor) -> Tensor:
    """Of several values that are written to one element, any may stay."""
    rivals = _rivals(exact, torch.arange(expected.numel()).view(expected.shape))
    if rivals is None:
        return expected
    targets, values = (each.flatten() for each in rivals)
    kept = _widened(result).flatten()[targets]
    won = (kept == values) | (kept.isnan() & values.isnan())
    return expected.flatten().index_put((targets[won],), values[won]).view(expected.shape)


def _errors(result: Tensor, expected: Tensor, magnitude: Tensor) -> Tensor:
    """Each element's, in units of what rounding allows."""
    if not _is_inexact(result):
        return torch.where(result == expected, 0, math.inf)
    own, wide = torch.finfo(result.dtype), _widened(result)
    summing = SUMMING_EPSILONS * min(own.eps, torch.finfo(torch.float32).eps)
    allowed = ROUNDINGS * own.eps * expected.abs() + summing * magnitude.nan_to_num(0, 0) + own.tiny
    is_equal = (wide == _widened(expected.to(result.dtype))) | (wide.isnan() & expected.isnan())
    return ((wide - expected).abs() / allowed).nan_to_num(math.inf, math.inf).where(~is_equal, 0)


def _have_same_bits(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    packed = (each.new_empty(each.numel()).copy_(each.flatten()) for each in (a, b))
    return torch.equal(*(each.view(torch.uint8) for each in packed))


def _judge_result(
    exact: Call, ours: Tensor, stock: Tensor, expected: Tensor, magnitude: Tensor
) -> tuple[Agreement, str]:
    if (ours.shape, ours.dtype) != (stock.shape, stock.dtype):
        is_stocks_fault = ours.shape == expected.shape != stock.shape
        forms = f"Surefoot {ours.dtype}{list(ours.shape)}, stock {stock.dtype}{list(stock.shape)}"
        return Agreement.STOCK_OFF if is_stocks_fault else Agreement.WRONG, forms
    our_errors, stock_errors = (
        _errors(each, _with_winners(exact, expected, each), magnitude) for each in (ours, stock)
    )
    our_worst, stock_worst = our_errors.max().item(), stock_errors.max().item()
    if our_worst <= 1 and stock_worst <= 1:
        return Agreement.CLOSE, ""
    if our_worst <= 1:
        agreement, errors = Agreement.STOCK_OFF, stock_errors
    else:
        is_ours = our_worst > MUCH_WORSE * stock_worst
        agreement, errors = Agreement.WRONG if is_ours else Agreement.BOTH_OFF, our_errors
    place: Any = [int(i) for i in torch.unravel_index(errors.argmax(), errors.shape)]
    our_value, stock_value, right = (each[tuple(place)].item() for each in (ours, stock, expected))
    return agreement, f"at {place} Surefoot {our_value}, stock {stock_value}, the CPU {right}"


def judge(call: Call, ours: list[Tensor], stock: list[Tensor]) -> tuple[Agreement, str]:
    """The agreement of two sides' results, which are on the CPU, and the evidence for it."""
    if all(map(_have_same_bits, ours, stock)):
        return Agreement.SAME, ""
    try:
        exact = _exact_call(call)
        results = zip(ours, stock, exact.on_copies().run(), _magnitudes(exact), strict=True)
        verdicts = [
            _judge_result(exact, *each) for each in results if not _have_same_bits(*each[:2])
        ]
    except (RuntimeError, IndexError, MemoryError) as error:
        return Agreement.UNJUDGED, f"the CPU failed: {error}".splitlines()[0]
    return max(verdicts, key=lambda verdict: list(Agreement).index(verdict[0]))
