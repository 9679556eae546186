from contextlib import nullcontext

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.utils.rnn import pad_sequence

import surefoot
import surefoot_simulator
from differential.rows.stacking import padded_by_hand
from late_faults import assert_same_as_off
from layouts import assert_same, on_cuda, values
from support import assert_mentions, needs_torch, served

DEVICES = ["cpu", "cuda"]
FORMS = [(batch_first, side) for batch_first in (True, False) for side in ("left", "right")]


def to(device, tensors):
    return [on_cuda(tensor) if device == "cuda" else tensor for tensor in tensors]


@pytest.mark.parametrize("trailing", [[], [80]])
@pytest.mark.parametrize(("batch_first", "side"), FORMS)
def test_one_launch_writes_each_sector_once(batch_first, side, trailing):
    sequences = [values([8 * (1 + i % 4), *trailing]).cuda().requires_grad_() for i in range(256)]
    with surefoot.guard(), served("aten::pad_sequence"), surefoot_simulator.counting() as report:
        batch = pad_sequence(sequences, batch_first, padding_side=side)
    assert report.launches == surefoot_simulator.active()
    assert report.store_sectors == batch.nbytes // 32 * surefoot_simulator.active()


def test_pad_stack_of_images_whose_axes_overflow_one_table():
    images = [values([2, 2 + i % 13, 2 + i // 13]) for i in range(150)]
    assert_same(surefoot.pad_stack(to("cuda", images), -1)[0], padded_by_hand(images, -1))


@pytest.mark.parametrize("device", DEVICES)
def test_pad_stack_gives_the_sizes_on_the_cpu(device):
    batch, sizes = surefoot.pad_stack(to(device, [values([2, 0]), values([1, 3])]))
    assert (batch.device.type, sizes.device.type) == (device, "cpu")
    assert sizes.tolist() == [[2, 0], [1, 3]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64])
def test_pad_stack_promotes(dtype, device):
    tensors = [values([2], torch.int32), values([3], dtype), values([1]).requires_grad_()]
    inputs = [tensor.to(device) for tensor in tensors]
    batch, _ = surefoot.pad_stack(inputs, 0.5)
    assert_same(batch.detach(), padded_by_hand([each.detach().to(dtype) for each in tensors], 0.5))
    batch.backward(torch.full(batch.shape, 2, dtype=dtype).to(device))
    assert (tensors[2].grad.dtype, tensors[2].grad.tolist()) == (torch.float32, [2.0])


def test_pad_stack_keeps_an_integer_fill_exact():
    batch, _ = surefoot.pad_stack([torch.arange(0), torch.arange(1)], 2**62 + 1)
    assert batch.tolist() == [[2**62 + 1], [0]]


@pytest.mark.parametrize(("batch_first", "side"), FORMS)
def test_pad_sequence_gradients(batch_first, side):
    def pad(*sequences):
        return pad_sequence([*sequences, constant], batch_first, 1.5, side)

    constant = values([2, 2], torch.float64).cuda()
    leaves = [values([n, 2], torch.float64).cuda().requires_grad_() for n in (3, 1)]
    with surefoot.guard(), served("aten::pad_sequence"):
        assert "Padding" in pad(*leaves).grad_fn.name()
        assert torch.autograd.gradcheck(pad, leaves, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(pad, leaves)


@pytest.mark.parametrize("device", DEVICES)
def test_pad_stack_gradients(device):
    def pad(*tensors):
        return surefoot.pad_stack(tensors, 1.5)[0]

    leaves = [
        values(shape, torch.float64).to(device).requires_grad_() for shape in [(1, 3), (2, 2)]
    ]
    assert torch.autograd.gradcheck(pad, leaves, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(pad, leaves)


def test_pad_stack_under_transforms():
    def pad(a, b):
        return surefoot.pad_stack([a, b], -1)[0]

    a, b = values([4, 2, 3]), values([4, 3, 1])
    expected = padded_by_hand([a, b], -1)
    with torch.inference_mode():
        assert_same(pad(a, b), expected)
    assert_same(torch.vmap(pad, out_dims=1)(a, b).contiguous(), expected)
    assert_same(torch.func.grad(lambda x: pad(x, b).sum())(a).contiguous(), torch.ones_like(a))
    assert_same(torch.compile(pad, backend="aot_eager", fullgraph=True)(a, b), expected)
    assert pad(a.to("meta"), b.to("meta")).shape == expected.shape


@pytest.mark.parametrize("context", [nullcontext, surefoot.guard])
def test_compiled_pad_sequence_keeps_its_lengths_symbolic(context):
    torch.compiler.reset()
    backend = CompileCounterWithBackend("aot_eager")
    pad = torch.compile(lambda *both: pad_sequence(both), backend=backend, dynamic=True)
    with context():
        for length in 5, 6, 7:
            sequences = [values([length, 3]), values([4, 3])]
            assert_same(pad(*sequences), pad_sequence(sequences))
    assert backend.frame_count == 1


def test_pad_sequence_converts_to_the_first_type():
    sequences = [values([3, 4], torch.bfloat16), values([5, 4]), values([2, 4], torch.int8)]
    with torch.inference_mode(), surefoot.guard(), served("aten::pad_sequence"):
        assert_same(pad_sequence(to("cuda", sequences)), pad_sequence(sequences))


@pytest.mark.parametrize(
    "odd_one",
    [lambda: values([2, 1]).cuda(), lambda: values([2, 4])],
    ids=["broadcast", "on the CPU"],
)
def test_what_stock_also_accepts_is_left_to_it(odd_one):
    sequences = [values([3, 4]).cuda(), odd_one().requires_grad_()]
    with surefoot.guard(), served(stock=["aten::pad_sequence"]):
        batch = pad_sequence(sequences)
    assert_same(batch.detach(), pad_sequence([each.detach().cpu() for each in sequences]))
    batch.sum().backward()
    assert sequences[1].grad.sum().item() == 8


MISTAKES = {
    "trailing sizes": lambda x: pad_sequence([x, x[:1, :2]]),
    "no dimensions": lambda x: pad_sequence([x[0, 0]]),
    "side": lambda x: pad_sequence([x], padding_side="middle"),
    "value": lambda x: pad_sequence([x], padding_value=1000),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_pad_sequence_errors_start_with_stocks(mistake, device):
    errors = []
    for context in nullcontext(), surefoot.guard():
        with context, pytest.raises((RuntimeError, IndexError)) as caught:
            MISTAKES[mistake](values([2, 3], torch.int8).to(device))
        errors.append((caught.type, str(caught.value).splitlines()[0]))
    assert errors[0] == errors[1]
    if mistake == "trailing sizes":
        assert_mentions(caught.value, "[2, 3]", "[1, 2]")


def test_pad_stack_names_what_it_cannot_join():
    with pytest.raises(ValueError, match="at least one"):
        surefoot.pad_stack([])
    with pytest.raises(RuntimeError, match="number of dimensions") as caught:
        surefoot.pad_stack([values([5, 4]), values([7])])
    assert_mentions(caught.value, "[5, 4]", "[7]")
    with pytest.raises(RuntimeError, match="same device") as caught:
        surefoot.pad_stack([values([5]), values([7]).cuda()])
    assert_mentions(caught.value, "cpu", "cuda:0")
    with pytest.raises(RuntimeError, match="overflow"):
        surefoot.pad_stack([values([5], torch.int8)], fill=1000)


@needs_torch(2, 10)
def test_the_gradient_of_pad_sequence_is_one_graph_under_compiled_autograd():
    def gradients(*lengths):
        rows = [torch.ones(n).cuda().requires_grad_() for n in lengths]
        loss = (pad_sequence(rows) * torch.arange(2.0 * max(lengths)).view(-1, 2).cuda()).sum()
        with torch._dynamo.compiled_autograd._enable(
            torch.compile(backend="aot_eager", fullgraph=True)
        ):
            loss.backward()
        return [row.grad.tolist() for row in rows]

    torch.compiler.reset()
    assert_same_as_off(lambda: [gradients(1, 3), gradients(4, 2), gradients(5, 5)])
