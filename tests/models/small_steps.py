"""Whole steps of real models, built from configurations.

From scale 32 they have realistic sizes. Below it they are small enough for the simulator.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import surefoot
import surefoot_simulator
from bench.graph_network import Batch, GraphClassifier
from bench.measure import WrongError, figures_of, noting_errors
from bench.records import Record
from bench.sides import STOCK, Side, tally
from bench.stopwatch import Work, time_sides

Step = Callable[[], Tensor]  # returns what is compared with stock's
FULL_SCALE = 32
TOLERANCE = 0.02  # of the largest value: the sides round differently, in bfloat16 and TF32


def training(loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, watched: Tensor) -> Step:
    """Returns the gradient of the first layer, which depends on every other."""

    def step() -> Tensor:
        optimizer.zero_grad()
        loss().backward()  # type: ignore[no-untyped-call,unused-ignore]
        optimizer.step()
        assert watched.grad is not None
        return watched.grad

    return step


def gpt2_training(side: Side, scale: int) -> Step:
    import transformers

    sizes: dict[str, Any] = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    if scale < FULL_SCALE:
        sizes |= {"vocab_size": 2048, "n_positions": 64, "n_embd": 64, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, use_cache=False, **sizes)
    model: Any = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(config.vocab_size, (4, config.n_positions)).cuda()
    forward = side.wrap(model.cuda())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    return training(lambda: forward(tokens, labels=tokens).loss, optimizer, model.lm_head.weight)


def decoder_sizes(width: int, layers: int) -> dict[str, Any]:
    return {
        "vocab_size": 16 * width,
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 32,
        "num_key_value_heads": width // 64,
    }


def mixtral_decoding(side: Side, scale: int) -> Step:
    """One token for each of 8 prompts, with the experts run one after another."""
    import transformers

    width, layers, prompt = (128, 2, 16) if scale < FULL_SCALE else (1024, 8, 256)
    sizes = {**decoder_sizes(width, layers), "experts_implementation": "eager"}
    model: Any = transformers.MixtralForCausalLM(transformers.MixtralConfig(**sizes))
    for layer in model.model.layers:  # or rounding would choose the experts
        nn.init.normal_(layer.mlp.gate.weight, std=1)
    nn.init.normal_(model.model.embed_tokens.weight, std=1)
    model = model.bfloat16().eval().requires_grad_(False).cuda()
    tokens = torch.randint(sizes["vocab_size"], (8, prompt + 1)).cuda()
    cache = model(tokens[:, :-1], logits_to_keep=1).past_key_values
    prefilled = [(layer.keys, layer.values) for layer in cache.layers]
    forward, last = side.wrap(model), tokens[:, -1:].contiguous()

    def step() -> Tensor:
        for layer, (keys, values) in zip(cache.layers, prefilled, strict=True):
            layer.keys, layer.values = keys, values
        logits: Tensor = forward(last, past_key_values=cache).logits
        return logits

    return step


def llama_decoding(side: Side, scale: int) -> Step:
    """One token for each of 8 prompts, into a static cache."""
    import transformers

    width, layers, prompt = (128, 4, 16) if scale < FULL_SCALE else (2048, 16, 256)
    sizes = decoder_sizes(width, layers)
    model: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    model = model.bfloat16().eval().requires_grad_(False).cuda()
    tokens = torch.randint(sizes["vocab_size"], (8, prompt + 1)).cuda()
    cache: Any = transformers.StaticCache(model.config, max_cache_len=4 * prompt)
    model(tokens[:, :-1], past_key_values=cache, logits_to_keep=1)
    forward, last = side.wrap(model), tokens[:, -1:].contiguous()
    lengths = [layer.cumulative_length for layer in cache.layers]

    def step() -> Tensor:
        logits: Tensor = forward(last, past_key_values=cache).logits
        torch._foreach_sub_(lengths, 1)  # so that any number of steps fits
        return logits

    return step


def densenet_training(side: Side, scale: int) -> Step:
    import timm

    growth, blocks, batch, pixels = (
        (16, (3, 3), 4, 32) if scale < FULL_SCALE else (32, (6, 12, 24, 16), 32, 224)
    )
    model: Any = timm.models.densenet.DenseNet(growth_rate=growth, block_config=blocks)
    forward = side.wrap(model.to(memory_format=torch.channels_last).cuda())
    images = torch.randn(batch, 3, pixels, pixels).to(memory_format=torch.channels_last).cuda()
    labels = torch.randint(1000, (batch,)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    first = model.features.conv0.weight
    return training(lambda: F.cross_entropy(forward(images), labels), optimizer, first)


def graph_training(side: Side, scale: int) -> Step:
    model, batch = GraphClassifier().cuda(), Batch.random(scale)
    forward, optimizer = side.wrap(model), torch.optim.SGD(model.parameters(), lr=1e-5)
    return training(lambda: forward(batch), optimizer, next(model.parameters()))


MODELS = {
    make.__name__: make
    for make in (gpt2_training, mixtral_decoding, llama_decoding, densenet_training, graph_training)
}


def measure_model(name: str, sides: Sequence[Side], record: Record, samples: int) -> None:
    """Each side has its own copy of the model. Its second step is counted, and checked."""
    torch.ops.load_library(surefoot.library_path())
    works: dict[Side, Work] = {}
    expected = None
    for side in dict.fromkeys([STOCK, *sides]):
        with noting_errors(record, side):
            torch.manual_seed(0)
            step = MODELS[name](side, record.scale)
            with side.active():
                step()
            with side.active(), tally() as calls, surefoot_simulator.counting() as report:
                result = step()
            result = result.detach().cpu().float()
            if side.mode and not calls["surefoot"]:
                raise WrongError("no Surefoot op ran")
            expected = result if side is STOCK else expected
            if expected is None:
                raise WrongError("there is no result of stock's to compare with")
            figures = record.sides[side.name] = figures_of(report)
            figures.is_inexact = (
                not (result - expected).abs().max() <= TOLERANCE * expected.abs().max()
            )
            if figures.is_inexact and side.mode:
                raise WrongError("the result differs from stock's")
            works[side] = step
    if record.method == "timed" and works:
        time_sides(works, record.sides, samples, on_device=False)
