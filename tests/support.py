"""What the tests share."""

import re
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import contextmanager
from functools import cache

import pytest
import torch

import surefoot
import surefoot_simulator
from surefoot._torch_internals import TORCH_VERSION

ALONG_DIM_WRAPS = TORCH_VERSION >= (2, 10)  # take_along_dim's negative indices

# For a test of a CUDA graph. Before 2.12, torch seeds each capture and replay with a stock kernel.
ours_only_with_a_graph = pytest.mark.ours_only if TORCH_VERSION >= (2, 12) else lambda test: test


def needs_torch(*version):
    """For a test of something that an older torch does not have."""
    reason = f"needs torch {'.'.join(map(str, version))}"
    return pytest.mark.skipif(version > TORCH_VERSION, reason=reason)


def _calls(side):
    return Counter({op: counts[side] for op, counts in surefoot.stats().items()})


@contextmanager
def served(*ops, stock=()):
    """Surefoot's kernels run each of `ops` in the block, and only `stock` is left to stock's.

    An op is named as in `surefoot.stats()`, with or without its overload. "a|b" is either.
    """
    ours_before, stock_before = _calls("surefoot"), _calls("stock")
    yield
    ours, theirs = _calls("surefoot") - ours_before, _calls("stock") - stock_before
    names = {*ours, *(name.split(".")[0] for name in ours)}
    for op in ops:
        assert names.intersection(op.split("|")), f"no {op} in {dict(ours)}"
    assert {name.split(".")[0] for name in theirs} == set(stock), f"stock ran {dict(theirs)}"


@contextmanager
def determinism(required):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(required)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


_side_stream = cache(torch.cuda.Stream)


@contextmanager
def on_side_stream():
    """The simulator then runs only what is waited for, so a launch on another stream is missed."""
    with surefoot_simulator.lazy(gpu_seconds=0.005), torch.cuda.stream(_side_stream()):
        yield


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor):
    if not is_inexact(tensor):
        return tensor.clone()
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64, copy=True)


def span_of(shape, strides):
    """The elements from a tensor's first to its last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def at_offset(tensor, offset, device="cuda"):
    """A copy with the same strides, which starts `offset` elements into its storage."""
    tensor = tensor.detach()
    span = span_of(tensor.shape, tensor.stride())
    storage = torch.zeros(offset + span, dtype=tensor.dtype)
    storage[offset:] = tensor.as_strided([span], [1]).cpu()
    return storage.to(device).as_strided(tensor.shape, tensor.stride(), offset)


def to_cpu(tensor):
    """As `.cpu()`, but by a plain copy of the storage, whatever the strides."""
    tensor = tensor.detach()
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().cpu(), *layout)


def assert_mentions(error, *facts):
    """Messages are checked for their facts, never their prose."""
    message = str(error)
    for fact in facts:
        pattern = rf"(?<![\d-]){re.escape(str(fact))}(?!\d)"
        assert re.search(pattern, message), f"no {fact} in: {message}"


def assert_cuda_works():
    assert torch.arange(4).cuda().sum().item() == 6


def run_python(source, *arguments, **options):
    """Runs a program in a process of its own."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@contextmanager
def fake_ranks(count, folder, device="cuda"):
    """A mesh, as its first rank sees it. Its collectives do nothing."""
    from torch.distributed.device_mesh import DeviceMesh
    from torch.testing._internal.distributed import fake_pg  # noqa: F401  (registers the backend)

    store = torch.distributed.FileStore(str(folder / "store"), 1)
    torch.distributed.init_process_group("fake", store=store, rank=0, world_size=count)
    try:
        yield DeviceMesh(device, list(range(count)))
    finally:
        torch.distributed.destroy_process_group()
