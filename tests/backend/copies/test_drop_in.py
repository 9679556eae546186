"""The whole family against stock CUDA, and under each way of calling it."""

import json
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import func
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

import surefoot
from late_faults import capture, enabled
from opinfo import compare_sample, compare_with_cpu, full_name, op_infos
from support import assert_cuda_works, served

aten = torch.ops.aten

# By the name that SUREFOOT_STOCK takes: a call, and the ops of its two passes.
CALLS = {
    "clone": (lambda x: x.mT.contiguous(), ["clone"]),
    "roll": (lambda x: x.roll((1, -2), (2, 3)), ["roll"]),
    "constant_pad_nd": (lambda x: F.pad(x, (1, -1, 0, 2), value=3), ["constant_pad_nd"]),
    "reflection_pad": (
        lambda x: F.pad(x, (1, 2, 3, 0), "reflect"),
        ["reflection_pad2d", "reflection_pad2d_backward"],
    ),
    "replication_pad": (
        lambda x: F.pad(x, (1, 2, 3, 0, 0, 1), "replicate"),
        ["replication_pad3d", "replication_pad3d_backward"],
    ),
}


def ops_of(name):
    return [f"aten::{op}" for op in CALLS[name][1]]


def image():
    """Whole numbers, so that the order of a sum does not matter."""
    return torch.randint(9, (2, 3, 4, 5)).float().cuda()


def both_ways(call, x):
    result = call(x := x.detach().requires_grad_())
    return result.detach(), torch.autograd.grad(result, x, result.detach())[0]


LAYOUTS = {
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "one channel": lambda x: x.contiguous(memory_format=torch.channels_last)[:, :1],
    "permuted": lambda x: x.permute(1, 0, 3, 2)[..., :4, :],
    "expanded": lambda x: x[:1].expand_as(x),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_strides_are_stocks(name, layout):
    step = partial(both_ways, CALLS[name][0], LAYOUTS[layout](image()))
    with surefoot.guard(), served(*ops_of(name)):
        ours = step()
    torch.testing.assert_close(ours, step(), rtol=0, atol=0, check_stride=True)


MALFORMED = {
    "a format of another rank": lambda x: x[0].mT.clone(memory_format=torch.channels_last),
    "roll: no such dimension": lambda x: x.roll(1, 4),
    "roll: too few shifts": lambda x: x.roll(1, (0, 1)),
    "roll: no shifts": lambda x: x.roll(()),
    "an odd number of pads": lambda x: aten.constant_pad_nd(x, (1, 1, 1)),
    "too many pads": lambda x: aten.constant_pad_nd(x, (1,) * 10),
    "a crop of more than all": lambda x: F.pad(x, (-6, 3)),
    "a value too large": lambda x: F.pad(x.byte(), (1, 1), value=300),
    "a value too large for a half": lambda x: F.pad(x.half(), (1, 1), value=1e6),
    "a reflection too wide": lambda x: F.pad(x, (5, 0, 0, 0), "reflect"),
    "a reflection of booleans": lambda x: F.pad(x > 0, (1, 1, 1, 1), "reflect"),
    "nothing left": lambda x: F.pad(x[0], (-3, -2), "replicate"),
    "another rank": lambda x: aten.replication_pad1d(x, (1, 1)),
    "out= of another type": lambda x: aten.replication_pad1d(x[0], (1, 1), out=x.double()),
    "a gradient of another width": lambda x: aten.reflection_pad2d_backward(x, x, (1, 1, 0, 0)),
    "a gradient of other channels": lambda x: aten.replication_pad3d_backward(x[:1], x, (0,) * 6),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_call_gets_stocks_error(name):
    def error():
        with pytest.raises((RuntimeError, IndexError)) as caught:
            MALFORMED[name](image())
        return caught.type, str(caught.value)

    with surefoot.guard():
        ours = error()
    assert ours == error()
    assert_cuda_works()


TRANSFORMS = {
    "vmap": lambda call, x: func.vmap(call)(x[None]),
    "grad": lambda call, x: func.grad(lambda x: call(x).square().sum())(x),
    "jvp": lambda call, x: func.jvp(call, (x,), (x,))[1],
    "functionalize": lambda call, x: func.functionalize(call)(x),
    "subclass": lambda call, x: call(TwoTensor(x, -x)).b,
}


@pytest.mark.parametrize("name", CALLS)
def test_transforms_modes_and_subclasses_see_stocks_ops(name):
    def outcomes():
        traced = [make_fx(call, tracing_mode=mode)(x).code for mode in ("real", "fake")]
        return traced, {kind: each(call, x).tolist() for kind, each in TRANSFORMS.items()}

    call, x = CALLS[name][0], image()
    with surefoot.guard(), served(*ops_of(name)):
        ours = outcomes()
    assert ours == outcomes()


@pytest.mark.parametrize("name", CALLS)
def test_in_a_captured_graph(name):
    step = partial(both_ways, CALLS[name][0], x := image())
    with enabled(), served(*ops_of(name)):
        graph, results = capture(step)
        x.copy_(image())
        graph.replay()
    torch.testing.assert_close(results, step(), rtol=0, atol=0)


@pytest.mark.parametrize("name", CALLS)
def test_each_can_be_given_back_to_stock(name, monkeypatch):
    for given in name, "copies":
        monkeypatch.setenv("SUREFOOT_STOCK", given)
        with surefoot.guard(), served(stock=ops_of(name)):
            both_ways(CALLS[name][0], image())


def test_compare_sees_each(tmp_path):
    (tmp_path / "step.py").write_text(
        "import torch\n"
        "x = torch.ones(2, 3, 4, 5).cuda().requires_grad_()\n"
        "y = x.contiguous(memory_format=torch.channels_last).roll(1, 2)\n"
        "for mode in 'constant', 'reflect', 'replicate':\n"
        "    y = torch.nn.functional.pad(y, (1, 2, 0, 1), mode)\n"
        "y.backward(y.detach())\n"
    )
    command = [sys.executable, "-m", "surefoot", "compare", "--json", "out.json", "step.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (report,) = json.loads((tmp_path / "out.json").read_text())["processes"]
    assert {row["group"] for row in report["rows"]} == CALLS.keys() and not report["skipped"]
    assert {row["agreement"] for row in report["rows"]} == {"same bits"}


# For each OpInfo, the op of ours that it must reach.
REACHES = {
    "roll": "aten::roll",
    "constant_pad_nd": "aten::constant_pad_nd",
    "nn.functional.pad.constant": "aten::constant_pad_nd",
    "nn.functional.pad.reflect": "aten::reflection_pad3d",
    "nn.functional.pad.replicate": "aten::replication_pad3d",
    "nn.functional.pad.replicate_negative": "aten::replication_pad2d",
}
OPS = op_infos("roll", "constant_pad_nd", "nn.functional.pad")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.complex128], ids=str)
@pytest.mark.parametrize("op", [op for op in OPS if full_name(op) in REACHES], ids=full_name)
def test_opinfo(op, dtype):
    with served(REACHES[full_name(op)]):
        compare_with_cpu(op, dtype, 3, gradients=dtype != torch.uint8)


@pytest.mark.parametrize("op", op_infos("clone", "contiguous"), ids=full_name)
def test_opinfo_with_strided_inputs(op):
    """Only the reference inputs have any."""
    with served("aten::clone"):
        for sample in op.reference_inputs("cpu", torch.float32):
            compare_sample(op, sample, torch.float32, 3, gradients=False)
