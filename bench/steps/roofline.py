"""The price of a call that Surefoot does not serve, which is the same on every side.

It is one launch, and the longer of its arithmetic and its memory traffic on an H100.
"""

import functools

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import flop_registry

from bench.steps.calls import Call, Operand, operands_in
from surefoot_simulator.cards import CARDS
from surefoot_simulator.time_model import LAUNCH_MICROSECONDS

BYTES_PER_MICROSECOND = 1e6 * CARDS["H100"].terabytes_per_second
# Assumed: 60% of the peak, for half types. float32 runs as TF32, at half of that.
HALF_FLOPS_PER_MICROSECOND = 6e8
# Of the bandwidth. They are what the time model gives stock's kernels: for one flat loop, as in a
# sum or a cast, and for the rest, as in a broadcast, a norm or a softmax.
FLAT_SHARE, OTHER_SHARE = 0.7, 0.5

OVERWRITES = "copy_", "fill_", "zero_", "bernoulli_", "uniform_", "normal_"


def launches_nothing(call: Call) -> bool:
    is_view = call.op.is_view or torch.Tag.inplace_view in call.op.tags
    return is_view or "empty" in call.name or call.name == "_unsafe_view"


def bytes_moved(call: Call) -> int:
    """The operands are read, unless they only lend a shape, and the results are written."""
    read, written = call.operands, list(call.results)
    name = call.name
    if name in OVERWRITES or name.startswith("new_") or name.endswith("_like"):
        read = read[1:]
    elif name == "_fused_adamw_":
        written = list(operands_in((call["self"], call["exp_avgs"], call["exp_avg_sqs"])))
    elif name.endswith("_backward") and ("pool" in name or "pad" in name):
        del read[1]
    return sum(operand.nbytes for operand in read + written)


def flops(call: Call) -> float:
    if "attention" in call.name:
        query, key = call["query"], call["key"]
        products = 5 if call.name.endswith("backward") else 2
        is_causal = any(value is True for name, value in call.arguments if name == "is_causal")
        return float(products * query.numel * key.sizes[2] * (1 if is_causal else 2))
    if count := flop_registry.get(call.op.overloadpacket):
        values = [value for _, value in call.arguments], call.results
        arguments, results = tree_map_only(Operand, lambda x: x.empty("meta"), values)
        is_backward = call.name.endswith("backward")  # whose results that are not needed are None
        missing = [None] * (3 - len(results)) if is_backward else []
        if is_backward and not call["output_mask"][0]:
            results, missing = (None, *results), missing[1:]
        return float(count(*arguments, out_val=(*results, *missing) if is_backward else results[0]))
    return 0


def is_flat(call: Call) -> bool:
    """Whether one loop over memory walks all of its tensors."""
    walks = {
        tuple((size, stride) for size, stride in zip(x.sizes, x.strides, strict=True) if size > 1)
        for x in (*call.operands, *call.results)
        if x.sizes
    }
    is_fill = call.name.startswith("new_")
    return (
        is_fill or call.name == "_fused_adamw_" or (len(walks) <= 1 and "softmax" not in call.name)
    )


@functools.cache
def microseconds(call: Call) -> float:
    if launches_nothing(call):
        return 0
    traffic = bytes_moved(call) / BYTES_PER_MICROSECOND
    if work := flops(call):
        rate = HALF_FLOPS_PER_MICROSECOND * 2 / call.operands[0].dtype.itemsize
        return LAUNCH_MICROSECONDS + max(traffic, work / rate)
    return LAUNCH_MICROSECONDS + traffic / (FLAT_SHARE if is_flat(call) else OTHER_SHARE)
