"""The models, built from configurations on the default device. Each takes its batch size."""

import functools
from collections.abc import Callable
from importlib import import_module
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, channels_last, contiguous_format, nn

from bench.inputs import data, uniform, zipf
from bench.steps.step import Model


def hugging_face(kind: str, head: str, **config: Any) -> Any:
    transformers = import_module("transformers")
    return getattr(transformers, kind + head)(getattr(transformers, kind + "Config")(**config))


def language(model: Any, batch: int, length: int, labelled: float = 1) -> Model:
    tokens = zipf(batch * length, model.config.vocab_size).view(batch, length)
    labels = tokens.where(torch.rand(batch, length) < labelled, -100)
    return Model(model, lambda: model(tokens, labels=labels).loss, True, labelled)


def qwen(batch: int) -> Model:
    model = hugging_face(
        "Qwen2",
        "ForCausalLM",
        hidden_size=1536,
        intermediate_size=8960,
        num_hidden_layers=28,
        num_attention_heads=12,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return language(model, batch, 2048)


def gpt2(batch: int) -> Model:
    return language(hugging_face("GPT2", "LMHeadModel", use_cache=False), batch, 1024)


def bert(batch: int) -> Model:
    """As in its pretraining, only the 15% of the tokens that are masked have a label."""
    return language(hugging_face("Bert", "ForMaskedLM"), batch, 512, labelled=0.15)


def llama_decoding(attention: str, batch: int) -> Model:
    """Llama 3 8B gives each prompt of 4,096 tokens one more."""
    transformers = import_module("transformers")
    config = transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8
    )
    model = transformers.AutoModelForCausalLM.from_config(
        config, dtype=bfloat16, attn_implementation=attention
    )
    cache, tokens = transformers.DynamicCache(), uniform(config.vocab_size, batch, 1)
    for layer in range(config.num_hidden_layers):
        cache.update(*torch.randn(2, batch, 8, 4096, 128, dtype=bfloat16), layer)
    return Model(model.eval(), lambda: model(tokens, past_key_values=cache).logits)


def classifier(name: str, layout: torch.memory_format, batch: int) -> Model:
    model = import_module("timm").create_model(name)
    for weight in model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.to(memory_format=layout)
    images, labels = data(batch, 3, 224, 224, layout=layout), uniform(1000, batch)
    return Model(model, lambda: F.cross_entropy(model(images), labels), True)


def segformer(widths: list[int], depths: list[int], head: int, batch: int) -> Model:
    sizes = {"hidden_sizes": widths, "depths": depths, "decoder_hidden_size": head}
    model = hugging_face("Segformer", "ForSemanticSegmentation", num_labels=150, **sizes)
    images, labels = data(batch, 3, 512, 512), uniform(150, batch, 512, 512)
    return Model(model, lambda: model(images, labels=labels).loss, True)


def unet(batch: int) -> Model:
    def block(*widths: int) -> nn.Module:
        layers = [
            (nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairwise(widths)
        ]
        return nn.Sequential(*(module for layer in layers for module in layer))

    down = [block(a, b, b) for a, b in pairwise((3, 64, 128, 256, 512, 512))]
    up = [block(a, a // 2, b) for a, b in ((1024, 256), (512, 128), (256, 64), (128, 64))]
    head = nn.Conv2d(64, 19, 1)
    images, labels = data(batch, 3, 512, 512), uniform(19, batch, 512, 512)

    def forward() -> Tensor:
        skips = [down[0](images)]
        for stage in down[1:]:
            skips.append(stage(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for stage in up:
            x = F.interpolate(x, scale_factor=2, mode="bilinear")
            x = stage(torch.cat([skips.pop(), x], 1))
        return F.cross_entropy(head(x), labels)

    return Model(nn.ModuleList([*down, *up, head]), forward, True)


def gcn(nodes: int) -> Model:
    """With the widths and the mean degree of ogbn-arxiv, and a message for each edge."""
    layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((128, 256, 256, 40)))
    edges = nodes * 2_484_941 // 169_343
    features, labels = data(nodes, 128), uniform(40, nodes)
    sources, targets, norms = uniform(nodes, edges), uniform(nodes, edges), torch.rand(edges, 1)

    def forward() -> Tensor:
        x = features
        for layer in layers:
            messages = layer(x.relu()).index_select(0, sources) * norms
            x = x.new_zeros(nodes, messages.shape[1]).index_add_(0, targets, messages)
        return F.cross_entropy(x, labels)

    return Model(layers, forward)


def dlrm(batch: int) -> Model:
    """26 tables of 100,000 rows, with dense gradients. A sample has 20 ids for each."""

    def perceptron(*widths: int) -> nn.Module:
        layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(widths)]
        return nn.Sequential(*(module for layer in layers for module in layer))

    tables = [nn.EmbeddingBag(100_000, 64, mode="sum") for _ in range(26)]
    bottom, top = perceptron(13, 512, 256, 64), perceptron(64 + 351, 1024, 1024, 512, 256)
    head = nn.Linear(256, 1)
    dense, clicks = data(batch, 13), torch.rand(batch, 1).round()
    ids, offsets = [zipf(20 * batch, 100_000) for _ in tables], 20 * torch.arange(batch)
    i, j = torch.tril_indices(27, 27, -1, device=dense.device)

    def forward() -> Tensor:
        x = bottom(dense)
        bags = [table(each, offsets) for table, each in zip(tables, ids, strict=True)]
        features = torch.stack([x, *bags], 1)
        pairs = torch.bmm(features, features.mT)[:, i, j]
        return F.binary_cross_entropy_with_logits(head(top(torch.cat([x, pairs], 1))), clicks)

    return Model(nn.ModuleList([*tables, bottom, top, head]), forward)


_with = functools.partial

# What builds a model, its batch size, and what a batch holds that many of.
MODELS: dict[str, tuple[Callable[[int], Model], int, str]] = {
    "segformer_b0": (_with(segformer, [32, 64, 160, 256], [2, 2, 2, 2], 256), 8, "images of 512²"),
    "segformer_b2": (_with(segformer, [64, 128, 320, 512], [3, 4, 6, 3], 768), 8, "images of 512²"),
    "unet": (unet, 8, "images of 512²"),
    "swin_t": (
        _with(classifier, "swin_tiny_patch4_window7_224", contiguous_format),
        128,
        "images of 224²",
    ),
    "vit_b": (_with(classifier, "vit_base_patch16_224", contiguous_format), 128, "images of 224²"),
    "densenet121": (_with(classifier, "densenet121", channels_last), 128, "images of 224²"),
    "bert_base": (bert, 32, "texts of 512 tokens"),
    "gpt2": (gpt2, 16, "texts of 1,024 tokens"),
    "qwen2_5_1_5b": (qwen, 4, "texts of 2,048 tokens"),
    "llama3_8b_decoding": (_with(llama_decoding, "sdpa"), 64, "caches of 4,096 tokens"),
    "llama3_8b_decoding_eager": (_with(llama_decoding, "eager"), 64, "caches of 4,096 tokens"),
    "gcn": (gcn, 169_343, "nodes"),
    "dlrm": (dlrm, 8192, "samples"),
}
