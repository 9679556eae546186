"""Says which side is right, where two results differ."""

import math
from typing import Any

import torch
from torch import Tensor

from .call import Call
from .records import Agreement
from .reference import exact_call, is_inexact, right_results, summing_errors, widened

ROUNDINGS = 2  # to the result's type
MUCH_WORSE = 4  # a long sum may pass the allowance on both sides, by amounts that vary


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
    kept = widened(result).flatten()[targets]
    won = (kept == values) | (kept.isnan() & values.isnan())
    return expected.flatten().index_put((targets[won],), values[won]).view(expected.shape)


def _errors(result: Tensor, expected: Tensor, slack: Tensor) -> Tensor:
    """Each element's, in units of what rounding allows."""
    if not is_inexact(result):
        return torch.where(result == expected, 0, math.inf)
    own, wide = torch.finfo(result.dtype), widened(result)
    summing = min(own.eps, torch.finfo(torch.float32).eps) * slack.nan_to_num(0, 0)
    allowed = ROUNDINGS * own.eps * expected.abs() + summing + own.tiny
    is_equal = (wide == widened(expected.to(result.dtype))) | (wide.isnan() & expected.isnan())
    return ((wide - expected).abs() / allowed).nan_to_num(math.inf, math.inf).where(~is_equal, 0)


def _have_same_bits(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    packed = (each.new_empty(each.numel()).copy_(each.flatten()) for each in (a, b))
    return torch.equal(*(each.view(torch.uint8) for each in packed))


def _judge_result(
    exact: Call, ours: Tensor, stock: Tensor, expected: Tensor, slack: Tensor
) -> tuple[Agreement, str]:
    if (ours.shape, ours.dtype) != (stock.shape, stock.dtype):
        is_stocks_fault = ours.shape == expected.shape != stock.shape
        forms = f"Surefoot {ours.dtype}{list(ours.shape)}, stock {stock.dtype}{list(stock.shape)}"
        return Agreement.STOCK_OFF if is_stocks_fault else Agreement.WRONG, forms
    our_errors, stock_errors = (
        _errors(each, _with_winners(exact, expected, each), slack) for each in (ours, stock)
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
        exact = exact_call(call)
        right = right_results(exact)
        results = zip(ours, stock, right, summing_errors(exact, right), strict=True)
        verdicts = [
            _judge_result(exact, *each) for each in results if not _have_same_bits(*each[:2])
        ]
    except (RuntimeError, IndexError, MemoryError) as error:
        return Agreement.UNJUDGED, f"the CPU failed: {error}".splitlines()[0]
    return max(verdicts, key=lambda verdict: list(Agreement).index(verdict[0]))
