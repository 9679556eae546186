"""Everyday calls in serving and training language models, and in mixtures of experts."""

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16

from bench.inputs import bytes_of, data, distinct, shuffled_rows, uniform
from bench.shape import Shape
from bench.workload import Family, Problem
from bench.workloads import kinds

VOCABULARY = 32000

everyday = Family("everyday")


def half(*sizes: int) -> Tensor:
    return data(*sizes, dtype=bfloat16)


def add_along_rows(out: Tensor, index: Tensor, source: Tensor) -> Tensor:
    return out.scatter_add_(1, index, source)


@everyday
def decode_embedding(s: Shape) -> Problem:
    return kinds.lookup(half(512, 4096), distinct(8, 512))


@everyday
def decode_cache_write(s: Shape) -> Problem:
    return kinds.rows_written(half(1024, 8, 128), distinct(256, 1024), half(256, 8, 128))


@everyday
def static_cache_prefill(s: Shape) -> Problem:
    cache, at, new = half(s.scale, 16, 512, 128), torch.arange(256), half(s.scale, 16, 256, 128)
    return Problem(
        lambda cache, at, new: cache.index_copy_(2, at, new),
        [cache, at, new],
        bytes_of(at, new, new),
    )


@everyday
def rope_rotate_half(s: Shape) -> Problem:
    """On `q.transpose(1, 2)`, as in Hugging Face's Llama."""
    q = half(s.scale, 256, 16, 128).transpose(1, 2)
    return Problem(
        lambda minus, q: torch.cat((minus, q[..., :64]), -1), [-q[..., 64:], q], 2 * q.nbytes
    )


@everyday
def rope_interleave(s: Shape) -> Problem:
    return kinds.joined(torch.stack, [half(s.count(256), 16, 64) for _ in range(2)], -1)


@everyday
def top_p_unsort(s: Shape) -> Problem:
    order = shuffled_rows(s.count(8), VOCABULARY)
    drop = torch.rand(order.shape) < 0.9
    return Problem(
        lambda drop, order: drop.scatter(1, order, drop), [drop, order], bytes_of(order, drop, drop)
    )


@everyday
def token_bin_counts(s: Shape) -> Problem:
    """vLLM's penalties."""
    ids = uniform(VOCABULARY + 1, s.count(16), 512)
    counts = ids.new_zeros(len(ids), VOCABULARY + 1)
    return Problem(add_along_rows, [counts, ids, torch.ones_like(ids)], 4 * ids.nbytes)


@everyday
def logprob_gather_backward(s: Shape) -> Problem:
    grad, labels = half(s.count(320), 1), uniform(4096, s.count(320), 1)
    out = grad.new_zeros(len(grad), 4096)
    return Problem(add_along_rows, [out, labels, grad], labels.nbytes + 3 * grad.nbytes)


@everyday
def cross_entropy_vocab(s: Shape) -> Problem:
    def gradient(logits: Tensor, labels: Tensor) -> Tensor:
        logits = logits.detach().requires_grad_()
        return torch.autograd.grad(F.cross_entropy(logits, labels), logits)[0]

    logits = data(s.count(16), VOCABULARY)
    inputs = logits, uniform(VOCABULARY, len(logits))
    return Problem(gradient, inputs, 3 * logits.nbytes, is_mixed=True, allowed_waits=1)


@everyday
def nll_backward_vocab(s: Shape) -> Problem:
    def gradient(one: Tensor, x: Tensor, labels: Tensor, total: Tensor) -> Tensor:
        result: Tensor = kinds.aten.nll_loss_backward(one, x, labels, None, 1, -100, total)
        return result

    x = data(s.count(16), VOCABULARY)
    inputs = torch.ones(()), x, uniform(VOCABULARY, len(x)), torch.tensor(float(len(x)))
    return Problem(gradient, inputs, x.nbytes)


@everyday.summing
def embedding_backward_short(s: Shape) -> Problem:
    """Up to 3,072 ids, stock takes one kernel and no sort."""
    return kinds.lookup_gradient(half(2048, 256), s.targets(2048, 4096, skewed=True), 4096)


@everyday
def mamba_conv_state(s: Shape) -> Problem:
    state, x = half(s.count(2), 1024, 3), half(s.count(2), 256, 1024)
    return kinds.joined(torch.cat, [state, x.transpose(1, 2)], -1)


@everyday
def moe_expert_combine(s: Shape) -> Problem:
    """Mixtral makes this call for each expert."""
    return kinds.rows_summed(
        kinds.index_add, half(1024, 1024), distinct(256, 1024), half(256, 1024)
    )


@everyday
def moe_decode_combine(s: Shape) -> Problem:
    return kinds.rows_summed(kinds.index_add, half(16, 4096), distinct(4, 16), half(4, 4096))


@everyday
def moe_unpermute(s: Shape) -> Problem:
    """Two experts for each token, all at once."""
    out, rows = half(s.count(2048), 256), half(s.count(4096), 256)
    return kinds.rows_summed(kinds.index_add, out, torch.randperm(len(rows)) // 2, rows)


def routing(s: Shape) -> tuple[Tensor, Tensor, Tensor]:
    tokens = s.count(4096)
    return half(tokens, 64), shuffled_rows(tokens, 64, 8), half(tokens, 8)


@everyday
def moe_router_scatter(s: Shape) -> Problem:
    inputs = routing(s)
    return Problem(
        lambda out, top, weights: out.scatter_(1, top, weights), inputs, bytes_of(*inputs)
    )


@everyday
def moe_router_backward(s: Shape) -> Problem:
    """The gradient of a gather along the last dimension."""
    inputs = routing(s)
    return Problem(add_along_rows, inputs, bytes_of(inputs[0], *inputs))


@everyday
def moe_one_hot(s: Shape) -> Problem:
    top = uniform(64, s.count(1024), 4)
    return Problem(lambda top: F.one_hot(top, 64), [top], 65 * top.nbytes)
