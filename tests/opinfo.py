"""Runs PyTorch's own OpInfo samples on Surefoot, against the CPU with Surefoot off."""

import random
import warnings
from functools import partial

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import surefoot
from support import assert_cuda_works, at_offset, determinism, is_inexact, to_cpu, widened

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 1e-4, torch.complex64: 1e-4}


def op_infos(*names):
    found = [op for op in op_db if op.name in names]
    assert {op.name for op in found} == set(names)
    return found


def full_name(op):
    return ".".join(filter(None, [op.name, op.variant_test_name]))


def call(function, sample, convert, gradients):
    """The results, and the inputs that have a gradient, for a converted copy of the sample."""
    leaves = []

    def copy(tensor):
        converted = convert(tensor.detach())
        if gradients and tensor.requires_grad:
            leaves.append(converted.requires_grad_())
        return converted

    first, args, kwargs = tree_map_only(
        torch.Tensor, copy, (sample.input, sample.args, sample.kwargs)
    )
    return tree_leaves(function(first, *args, **kwargs)), leaves


def assert_agrees(actual, expected, dtype, sample):
    tolerance = TOLERANCES.get(dtype, 1e-9)
    for ours, exact in zip(actual, expected, strict=True):
        if ours.is_sparse:
            ours, exact = ours.to_dense(), exact.to_dense()
        ours = to_cpu(ours.resolve_conj())
        if ours.is_floating_point():  # a result that its type cannot hold is rightly infinite
            rounded = exact.to(ours.dtype)
            exact = torch.where(rounded.isinf(), rounded, exact)
        scale = (
            exact.detach().nan_to_num(0, 0, 0).abs().max()
            if is_inexact(exact) and exact.numel()
            else 0
        )
        torch.testing.assert_close(
            widened(ours),
            exact.detach(),
            rtol=tolerance,
            atol=tolerance * float(scale),
            equal_nan=True,
            msg=lambda text: f"{text}\n{sample.summary()}",
        )


def compare_with_cpu(op, dtype, offset, gradients=False, most=None):
    """Every sample, `offset` elements into its storage, in each of the op's forms.

    `most` takes a seeded choice, for an op whose samples are a large product of its options.
    """
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=gradients))
    assert samples
    if most is not None and len(samples) > most:
        samples = random.Random(0).sample(samples, most)
    for sample in samples:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compare_sample(op, sample, dtype, offset, gradients)


def compare_errors(op):
    """Each of the op's error inputs raises what it does in stock, and CUDA lives on."""
    errors = list(op.error_inputs("cuda"))
    assert errors
    for error in errors:
        sample = error.sample_input
        expected = pytest.raises(error.error_type, match=error.error_regex or None)
        with expected, warnings.catch_warnings(), surefoot.guard():
            # Stock's errors about an index's device are what the device mix rule replaces.
            warnings.simplefilter("error", surefoot.DeviceMixWarning)
            try:
                op(sample.input, *sample.args, **sample.kwargs)
            except surefoot.DeviceMixWarning as warning:
                raise error.error_type(error.error_regex) from warning
    assert_cuda_works()


def compare_sample(op, sample, dtype, offset, gradients):
    def on_cuda(tensor):
        return at_offset(tensor, offset)

    with determinism(False):  # stock refuses some ops under the flag
        expected, exact_leaves = call(op, sample, widened, gradients)
    with surefoot.guard():
        actual, leaves = call(op, sample, on_cuda, gradients)
        assert_agrees(actual, expected, dtype, sample)
        if op.inplace_variant and not gradients and not sample.broadcasts_input:
            assert_agrees(
                call(op.inplace_variant, sample, on_cuda, False)[0], expected, dtype, sample
            )
        if op.supports_out and not gradients:
            out = on_cuda(torch.empty([*actual[0].shape, 2], dtype=actual[0].dtype)[..., 0])
            call(partial(op, out=out), sample, on_cuda, False)
            assert_agrees([out], expected, dtype, sample)
    if not gradients or not expected[0].requires_grad:
        return
    upstream = torch.randn(expected[0].shape, dtype=dtype)
    references = torch.autograd.grad(
        expected[0], exact_leaves, widened(upstream), allow_unused=True
    )
    with surefoot.guard():
        ours = torch.autograd.grad(actual[0], leaves, on_cuda(upstream), allow_unused=True)
    assert [each is None for each in ours] == [each is None for each in references]
    ours, references = ([each for each in side if each is not None] for side in (ours, references))
    assert_agrees(ours, references, dtype, sample)
