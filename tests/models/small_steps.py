"""Steps like the benchmark's, cut down until the simulator runs them whole."""

from importlib import import_module

import torch
import torch.nn.functional as F
from torch import nn

from bench.inputs import data, uniform
from bench.steps.models import hugging_face
from bench.steps.step import Model
from models.graph_network import Batch, GraphClassifier

DECODER = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}


def gpt2_training():
    sizes = {"vocab_size": 512, "n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = hugging_face("GPT2", "LMHeadModel", bos_token_id=0, eos_token_id=0, **sizes)
    tokens = uniform(512, 4, 16)
    return Model(model, lambda: model(tokens, labels=tokens, use_cache=False).loss, autocasts=True)


def decoding(model, cache):
    """One token for each of 4 prompts."""
    tokens = uniform(DECODER["vocab_size"], 4, 9)
    with torch.no_grad():
        model.bfloat16().eval()(tokens[:, :-1], past_key_values=cache, logits_to_keep=1)
    return Model(model, lambda: model(tokens[:, -1:], past_key_values=cache).logits)


def mixtral_decoding():
    """The experts run one after another."""
    model = hugging_face("Mixtral", "ForCausalLM", experts_implementation="eager", **DECODER)
    for weight in model.model.layers[0].mlp.gate.weight, model.model.embed_tokens.weight:
        nn.init.normal_(weight, std=1)  # or rounding would choose the experts
    return decoding(model, import_module("transformers").DynamicCache())


def llama_decoding():
    model = hugging_face("Llama", "ForCausalLM", **DECODER)
    cache = import_module("transformers").StaticCache(model.config, max_cache_len=32)
    return decoding(model, cache)


def densenet_training():
    model = import_module("timm").models.DenseNet(growth_rate=8, block_config=(2, 2), num_classes=9)
    model.to(memory_format=torch.channels_last)
    images, labels = data(4, 3, 32, 32, layout=torch.channels_last), uniform(9, 4)
    return Model(model, lambda: F.cross_entropy(model(images), labels))


def graph_training():
    model, batch = GraphClassifier(), Batch.random()
    return Model(model, lambda: model(batch))


SMALL_STEPS = gpt2_training, mixtral_decoding, llama_decoding, densenet_training, graph_training
