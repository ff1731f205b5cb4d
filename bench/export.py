"""Exports a Hugging Face model to one ONNX file: `export.py KIND NAME OUTPUT`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

BATCH = 2
"""The exporter silently fixes an axis of size 1, so examples have more."""
IMAGES = {"pixel_values": (torch.zeros(BATCH, 3, 224, 224), {0: "batch"})}
IMAGES_OF_ANY_SIZE = {
    "pixel_values": (torch.zeros(BATCH, 3, 224, 224), {0: "batch", 2: "height", 3: "width"})
}
SEEDED: dict[str, dict[str, Any]] = {
    "mobilenet_v2": {"tf_padding": False},
    "convnext": {"layer_scale_init_value": 0.5},  # The usual 1e-6 would hide every block's errors.
    "swin": {"attn_implementation": "eager"},  # The exporter fails on the default.
    "efficientnet": {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280},
    "deberta-v2": {
        "hidden_size": 768,
        "intermediate_size": 3072,
        "vocab_size": 30522,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
        "position_biased_input": False,
        "relative_attention": True,
        "position_buckets": 256,
        "pos_att_type": ["p2c", "c2p"],
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
    },
    "modernbert": {},
}
"""What makes MobileNetV2, ConvNeXt-tiny, Swin-tiny, EfficientNet-B0, DeBERTa-v3-base (with BERT's
vocabulary) and ModernBERT-base of each architecture's default configuration."""
OF_ANY_SIZE = {"convnext", "efficientnet"}
"""The exporter fixes the height and width of Swin."""


@dataclass(frozen=True)
class Recipe:
    model: Any
    forward: Callable[..., Any]
    inputs: dict[str, tuple[Any, dict[int, str]]]
    """An example of each, and the names of its dynamic axes."""
    outputs: list[str]


def tokens(length: int, axis: str = "sequence") -> tuple[Any, dict[int, str]]:
    return torch.ones(BATCH, length, dtype=torch.int64), {0: "batch", 1: axis}


def classifier(repository: str) -> Recipe:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return Recipe(model, lambda images: model(images).logits, IMAGES, ["logits"])


def seeded_classifier(name: str) -> Recipe:
    """Batch norm is calibrated on noise, or the activations of random weights would vanish."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, num_labels=1000, **SEEDED[name])
    model = transformers.AutoModelForImageClassification.from_config(config).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.reset_parameters()
    if name == "efficientnet":  # OpenVINO refuses its pooling, whose window overhangs the image.
        model.efficientnet.pooler = torch.nn.AdaptiveAvgPool2d(1)
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    images = IMAGES_OF_ANY_SIZE if name in OF_ANY_SIZE else IMAGES
    return Recipe(model, lambda images: model(images).logits, images, ["logits"])


def seeded_text_encoder(name: str) -> Recipe:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SEEDED[name])
    model = transformers.AutoModel.from_config(config)
    inputs = {name: tokens(16) for name in ("input_ids", "attention_mask")}
    return Recipe(model, lambda *xs: model(*xs).last_hidden_state, inputs, ["last_hidden_state"])


def text_encoder(repository: str) -> Recipe:
    model = transformers.AutoModel.from_pretrained(repository, add_pooling_layer=False)
    inputs = {name: tokens(16) for name in ("input_ids", "attention_mask", "token_type_ids")}
    return Recipe(model, lambda *xs: model(*xs).last_hidden_state, inputs, ["last_hidden_state"])


def speech_encoder(repository: str) -> Recipe:
    model = transformers.WhisperModel.from_pretrained(repository).encoder
    inputs = {"input_features": (torch.zeros(BATCH, model.num_mel_bins, 3000), {0: "batch"})}
    return Recipe(model, lambda x: model(x).last_hidden_state, inputs, ["last_hidden_state"])


def decoder(repository: str) -> Recipe:
    """One graph for prefill, where the cache is empty, and for decoding."""
    model = transformers.AutoModelForCausalLM.from_pretrained(repository)
    config, new, past = model.config, 3, 5
    names = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]

    def forward(ids: Any, mask: Any, *cached: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(list(zip(cached[::2], cached[1::2])))
        logits = model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    shape = BATCH, config.n_head, past, config.n_embd // config.n_head
    inputs = {"input_ids": tokens(new), "attention_mask": tokens(past + new, "total")}
    inputs |= {f"past.{name}": (torch.zeros(shape), {0: "batch", 2: "past"}) for name in names}
    return Recipe(model, forward, inputs, ["logits", *(f"present.{name}" for name in names)])


KINDS = {
    recipe.__name__: recipe
    for recipe in (
        *(classifier, text_encoder, speech_encoder, decoder),
        *(seeded_classifier, seeded_text_encoder),
    )
}


class Traced(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.function = recipe.model, recipe.forward

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def export(kind: str, repository: str, output: str) -> None:
    recipe = KINDS[kind](repository)
    examples, axes = zip(*recipe.inputs.values())
    torch.onnx.export(
        Traced(recipe).eval(),
        examples,
        output,
        input_names=list(recipe.inputs),
        output_names=recipe.outputs,
        dynamic_shapes=(axes,),
        dynamo=True,
        opset_version=20,
        external_data=False,
    )


if __name__ == "__main__":
    export(*sys.argv[1:])
