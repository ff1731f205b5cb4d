"""Exports a Hugging Face model to one ONNX file: `export.py KIND REPOSITORY OUTPUT`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

BATCH = 2
"""The exporter silently fixes an axis of size 1, so examples have more."""
IMAGES = {"pixel_values": (torch.zeros(BATCH, 3, 224, 224), {0: "batch"})}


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


def seeded_mobilenet(_: str) -> Recipe:
    """Batch norm is calibrated on noise, or the activations of random weights would vanish."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    return Recipe(model, lambda images: model(images).logits, IMAGES, ["logits"])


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
    for recipe in (classifier, seeded_mobilenet, text_encoder, speech_encoder, decoder)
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
