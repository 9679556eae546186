"""Other people's models, unedited, from small configurations."""

import copy

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers

import surefoot
from support import assert_cuda_works, assert_mentions, served
from surefoot_simulator import counting


@pytest.fixture(autouse=True)
def convolutions_in_full_precision():
    with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
        yield


def gpt2():
    dropouts = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    ends = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    shape = {"vocab_size": 50, "n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape, **dropouts, **ends))


def gpt2_loss(model, device, mistake=False):
    tokens = torch.tensor([[5, 9, 9, 1, 49], [7, 3, 50 if mistake else 2, 8, 8]]).to(device)
    return model(tokens, labels=tokens).loss


def detr():
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], layer_type="basic", out_features=["stage1"]
    )
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    halves = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in sizes.items()}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        backbone=None,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        d_model=16,
        num_queries=5,
        num_labels=4,
        dropout=0.0,
        **halves,
    )
    model = transformers.DetrForObjectDetection(config)
    # The initial queries are so alike that rounding would decide the matching.
    torch.nn.init.normal_(model.model.query_position_embeddings.weight, std=20)
    torch.nn.init.normal_(model.model.decoder.layers[0].encoder_attn.v_proj.weight)
    return model


def detr_loss(model, device, mistake=False):
    generator = torch.Generator().manual_seed(1)
    images = torch.randn(2, 3, 16, 16, generator=generator).to(device)
    # The head has one more class, "no object", so a count from 1 only fails past that.
    targets = [
        {
            "class_labels": torch.tensor(labels).to(device) + (2 if mistake else 0),
            "boxes": (torch.rand(len(labels), 4, generator=generator) / 2 + 0.2).to(device),
        }
        for labels in ([0, 3], [2])
    ]
    return model(images, labels=targets).loss


def densenet():
    model = timm.models.DenseNet(growth_rate=4, block_config=(2, 2), num_classes=6, bn_size=2)
    return model.to(memory_format=torch.channels_last)


def densenet_loss(model, device, mistake=False):
    images = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(1))
    labels = torch.tensor([0, 5, 2]) + mistake
    scores = model(images.to(device, memory_format=torch.channels_last))
    return F.cross_entropy(scores, labels.to(device))


# Each model, its loss, ops that it must reach, and the facts of its classic mistake.
MODELS = {
    "gpt2": (
        gpt2,
        gpt2_loss,
        ["embedding", "embedding_dense_backward", "cross_entropy_loss"],
        [50, "modeling_gpt2.py", "token"],
    ),
    "detr": (
        detr,
        detr_loss,
        ["index", "index_put_", "cat", "cross_entropy_loss"],
        [5, "loss_for_object_detection.py", "counted from 1"],
    ),
    "densenet": (
        densenet,
        densenet_loss,
        ["cat", "avg_pool2d", "avg_pool2d_backward", "mean", "max_pool2d_with_indices_backward"],
        [6, "test_models.py", "counted from 1"],
    ),
}


def train(model, loss_of, device):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of(model, device)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, [parameter.detach().cpu() for parameter in model.parameters()]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("name", MODELS)
def test_training_agrees_with_the_cpu_and_names_the_classic_mistake(name, mode):
    build, loss_of, ops, facts = MODELS[name]
    reference = build()
    model = copy.deepcopy(reference).cuda()

    with served(*(f"aten::{op}" for op in ops)), surefoot.guard(mode):
        actual = train(model, loss_of, "cuda")
    expected = train(reference, loss_of, "cpu")
    print(name, "losses on CUDA", actual[0], "and on the CPU", expected[0])
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)

    with pytest.raises(RuntimeError) as caught, surefoot.guard(mode):
        loss_of(model, "cuda", mistake=True)
    print(caught.value)
    assert_mentions(caught.value, *facts)
    assert_cuda_works()


def segformer():
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[8, 16],
        patch_sizes=[7, 3],
        strides=[4, 2],
        sr_ratios=[2, 1],
        num_attention_heads=[1, 2],
        mlp_ratios=[1, 1],
        decoder_hidden_size=8,
        num_labels=5,
    )
    images, labels = torch.randn(2, 3, 32, 32).cuda(), torch.randint(5, [2, 32, 32]).cuda()
    labels[:, :3] = config.semantic_loss_ignore_index
    model = transformers.SegformerForSemanticSegmentation(config)
    return model, lambda model, _: model(images, labels=labels).loss


def swin():
    """Its maps are no multiple of its windows, so it pads them."""
    sizes = {"embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4, "mlp_ratio": 1}
    config = transformers.SwinConfig(image_size=24, num_labels=5, **sizes)
    images, labels = torch.randn(2, 3, 24, 24).cuda(), torch.tensor([4, 1]).cuda()
    model = transformers.SwinForImageClassification(config)
    return model, lambda model, _: model(images, labels=labels).loss


VISION = {
    segformer: ["upsample_bilinear2d", "upsample_bilinear2d_backward", "cross_entropy_loss"],
    swin: ["roll", "constant_pad_nd", "clone", "cross_entropy_loss"],
}


@pytest.mark.parametrize("build", VISION)
def test_training_with_dropout_agrees_with_stock(build):
    def trained():
        torch.manual_seed(0)
        model, loss_of = build()
        return train(model.cuda(), loss_of, "cuda")

    expected = trained()
    with served(*(f"aten::{op}" for op in VISION[build])), surefoot.guard("deferred"):
        actual = trained()
    print("losses with Surefoot", actual[0], "and on stock", expected[0])
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("beams", [1, 3])
def test_gpt2_generates_what_the_cpu_does(beams):
    model, prompt = gpt2().eval(), torch.tensor([[5, 9, 1]])
    torch.nn.init.normal_(model.transformer.wpe.weight)
    expected = model.generate(prompt, max_new_tokens=5, num_beams=beams)
    with served("aten::embedding", "aten::cat"), surefoot.guard():
        actual = model.cuda().generate(prompt.cuda(), max_new_tokens=5, num_beams=beams)
    assert actual.tolist() == expected.tolist()


def test_sampled_generation_gives_stocks_tokens_and_waits_no_more_often():
    model, prompt = gpt2().eval().cuda(), torch.tensor([[5, 9, 1]]).cuda()

    def generate():
        torch.manual_seed(3)
        with counting() as report:
            tokens = model.generate(prompt, min_new_tokens=6, max_new_tokens=6, do_sample=True)
        return tokens.tolist(), report.host_waits

    expected, stocks_waits = generate()
    with served(stock=["aten::multinomial"]), surefoot.guard("deferred"):
        generate()  # the first check of a process makes its slots
        actual, waits = generate()
    print("waits on stock", stocks_waits, "and with Surefoot", waits)
    assert actual == expected and waits <= stocks_waits
