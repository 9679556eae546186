"""Cross entropy. A real vocabulary leaves few rows at a small scale, which flatters us: stock gives
each row one block."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, float16

from bench.inputs import bytes_of, data, uniform
from bench.shape import Shape
from bench.workload import Family, Problem

workload = Family("losses", is_swept=True)


def loss_step(logits: Tensor, labels: Tensor, *, autocast: bool = False, **options: Any) -> Problem:
    """The floor reads the labelled rows each way, and writes the whole gradient."""

    def call(logits: Tensor, labels: Tensor) -> Tensor:
        leaf = logits.detach().requires_grad_()
        with torch.autocast("cuda", bfloat16, enabled=autocast and leaf.is_cuda):
            loss = F.cross_entropy(leaf, labels, **options)
        return torch.autograd.grad(loss, leaf)[0]

    labelled = int((labels != options.get("ignore_index", -100)).sum())
    read = labelled * logits.size(1) * logits.element_size()
    floor = 2 * (labels.nbytes + read) + logits.nbytes
    # Autograd fills the loss's own gradient with a kernel of stock's.
    return Problem(call, [logits, labels], floor, is_mixed=True, allowed_waits=1)


def tokens(s: Shape, rows: int, classes: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    logits = data(s.count(rows), s.width(classes), dtype=s.dtype(dtype))
    return logits, uniform(logits.size(1), len(logits))


def some_of(labels: Tensor, share: float, ignored: int) -> Tensor:
    return labels.where(torch.rand(labels.shape) < share, ignored)


@workload
def loss_gpt2_step(s: Shape) -> Problem:
    return loss_step(*tokens(s, 16, 50257, torch.float32))


@workload
def loss_qwen_step(s: Shape) -> Problem:
    return loss_step(*tokens(s, 8, 151936, bfloat16))


@workload
def loss_bert_step(s: Shape) -> Problem:
    """15% of the tokens are masked, and only those have a label."""
    logits, labels = tokens(s, 64, 30522, bfloat16)
    return loss_step(logits, some_of(labels, 0.15, -100), autocast=True)


@workload
def loss_transposed_step(s: Shape) -> Problem:
    logits = data(s.count(2), s.side(16), s.width(50257), dtype=s.dtype(bfloat16))
    return loss_step(logits.transpose(1, 2), uniform(logits.size(2), *logits.shape[:2]))


@workload
def loss_segmentation_step(s: Shape) -> Problem:
    logits = data(s.count(2), s.width(19), s.side(128), s.side(128), dtype=s.dtype())
    labels = uniform(logits.size(1), len(logits), *logits.shape[2:])
    return loss_step(logits, some_of(labels, 0.9, 255), ignore_index=255)


@workload
def loss_smoothed_step(s: Shape) -> Problem:
    return loss_step(*tokens(s, 1024, 1000, float16), autocast=True, label_smoothing=0.1)


@workload
def loss_per_token(s: Shape) -> Problem:
    """Evaluation."""
    inputs = tokens(s, 64, 50257, float16)
    return Problem(lambda x, y: F.cross_entropy(x, y, reduction="none"), inputs, bytes_of(*inputs))
