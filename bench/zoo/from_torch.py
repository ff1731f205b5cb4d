"""Exports small seeded architectures with both exporters: `from_torch.py FOLDER [NAME ...]`.

Each gets a folder with `model.onnx` and inputs of three sizes, for `agreement.py --exported`.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from torch import nn

Axis = int | str
"""A size, or a key of `SIZES`."""

SIZES = {
    "batch": (2, 1, 3),
    "length": (9, 1, 37),
    "target": (5, 12, 1),
    "height": (64, 96, 32),
    "width": (96, 64, 160),
    "samples": (4000, 1700, 9001),
}
"""The first is the example's: the exporters silently fix an axis of size 1."""
WIDTH, VOCABULARY = 64, 200
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "embedding_size", "moe_intermediate_size"], WIDTH),
    **dict.fromkeys(["intermediate_size", "d_ff", "encoder_ffn_dim", "decoder_ffn_dim"], 96),
    **dict.fromkeys(["num_hidden_layers", "num_decoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "decoder_attention_heads"], 4),
    **dict.fromkeys(["head_dim", "d_kv"], 16),
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
}
"""What is set in any configuration that has it."""

TEXT = {"input_ids": ("batch", "length"), "attention_mask": ("batch", "length")}
TRANSLATION = TEXT | {"decoder_input_ids": ("batch", "target")}
IMAGE = {"pixel_values": ("batch", 3, "height", "width")}
SQUARE = {"pixel_values": ("batch", 3, 64, 64)}
SOUND = {"input_values": ("batch", "samples")}
FEATURES = {"x": ("batch", "length", WIDTH)}


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], Any]
    inputs: dict[str, Any]
    """The axes of each, under the name of its parameter."""


def hugging_face(kind: str, inputs: Any, task: str = "", /, **settings: Any) -> Architecture:
    def build() -> Any:
        usual = transformers.AutoConfig.for_model(kind)
        has = {*usual.to_dict(), *usual.attribute_map}
        if "depths" in settings:
            has -= {"num_hidden_layers", "num_attention_heads"}  # These go by stage there.
        config = type(usual)(**{key: SMALL[key] for key in SMALL.keys() & has} | settings)
        config.use_cache = False
        return getattr(transformers, f"AutoModel{task}").from_config(config)

    return Architecture(build, inputs)


def layers(inputs: tuple[Axis, ...], *modules: Any) -> Architecture:
    return Architecture(lambda: nn.Sequential(*modules), {"input": inputs})


def small_resnet(*stages: str) -> Any:
    return transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 32, 64, 64], depths=[1] * 4, out_features=[*stages]
    )


STAGES: dict[str, Any] = {"hidden_sizes": [16, 32, 48, 64], "depths": [1, 1, 1, 1]}
SPEECH: dict[str, Any] = {
    "conv_dim": [32] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}
DECODERS = "llama qwen3 gemma2 phi gpt_neox bloom falcon opt"
ENCODERS = "roberta distilbert albert deberta-v2 mpnet modernbert convbert"
SEGMENTER, DETECTOR = "ForSemanticSegmentation", "ForObjectDetection"

ARCHITECTURES = {
    **{kind: hugging_face(kind, TEXT, "ForCausalLM") for kind in DECODERS.split()},
    **{kind: hugging_face(kind, TEXT) for kind in ENCODERS.split()},
    **{kind: hugging_face(kind, TRANSLATION, "ForSeq2SeqLM") for kind in ("t5", "bart")},
    **{kind: hugging_face(kind, IMAGE, **STAGES) for kind in ("convnext", "convnextv2")},
    **{kind: hugging_face(kind, SOUND, **SPEECH) for kind in ("wav2vec2", "wavlm")},
    "mamba": hugging_face("mamba", {"input_ids": ("batch", 6)}, "ForCausalLM"),  # It is unrolled.
    "regnet": hugging_face("regnet", IMAGE, groups_width=8, **STAGES),
    "poolformer": hugging_face("poolformer", IMAGE, **STAGES),
    "efficientnet": hugging_face(
        "efficientnet", IMAGE, width_coefficient=0.5, depth_coefficient=0.2, hidden_dim=640
    ),
    "mobilevit": hugging_face("mobilevit", SQUARE, hidden_sizes=[32, 48, 64]),
    "swin": hugging_face(
        "swin", SQUARE, image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4
    ),
    "dinov2": hugging_face("dinov2", IMAGE, image_size=64, patch_size=16),
    "segformer": hugging_face(
        "segformer", IMAGE, SEGMENTER, num_attention_heads=[1, 2, 3, 4], **STAGES
    ),
    "deeplabv3": hugging_face("mobilenet_v2", IMAGE, SEGMENTER, depth_multiplier=0.5),
    "detr": hugging_face("detr", IMAGE, DETECTOR, backbone_config=small_resnet("stage4")),
    "deformable_detr": hugging_face(
        "deformable_detr",
        {"pixel_values": ("batch", 3, 96, 96)},  # Exported for a smaller one, it divides 0 by 0.
        DETECTOR,
        num_queries=10,
        backbone_config=small_resnet("stage2", "stage3", "stage4"),
    ),
    "yolos": hugging_face("yolos", IMAGE, DETECTOR, image_size=[64, 64]),
    "swin2sr": hugging_face(
        "swin2sr", SQUARE, "ForImageToImage", embed_dim=16, depths=[2], num_heads=[2]
    ),
    "lstm": layers(FEATURES["x"], nn.LSTM(WIDTH, 48, 2, batch_first=True, bidirectional=True)),
    "gru": layers(FEATURES["x"], nn.GRU(WIDTH, 48, 2, batch_first=True)),
    "generator": layers(
        IMAGE["pixel_values"],
        *(nn.ReflectionPad2d(3), nn.Conv2d(3, 32, 7, 2), nn.InstanceNorm2d(32, affine=True)),
        *(nn.PReLU(32), nn.ConvTranspose2d(32, 32, 3, 2, 1, 1), nn.GroupNorm(4, 32), nn.Mish()),
        *(nn.PixelShuffle(2), nn.Upsample(scale_factor=0.75, mode="bicubic"), nn.Conv2d(8, 3, 3)),
    ),
    "video": layers(
        ("batch", 3, 6, "height", "width"),
        *(nn.Conv3d(3, 16, 3, (1, 2, 2), 1), nn.BatchNorm3d(16), nn.Hardswish(), nn.MaxPool3d(2)),
        *(nn.Conv3d(16, 32, 3, padding=1), nn.AdaptiveAvgPool3d(1), nn.Flatten()),
    ),
}


class Traced(nn.Module):  # type: ignore[misc]
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.model, self.names = architecture.build(), list(architecture.inputs)

    def forward(self, *inputs: Any) -> Any:
        result = self.model(**dict(zip(self.names, inputs)))
        return tuple(tensors_in(result))[:2]


def tensors_in(result: Any) -> Iterator[Any]:
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, dict | tuple):
        for part in result.values() if isinstance(result, dict) else result:
            yield from tensors_in(part)


def seed_weights(model: Any) -> None:
    """The usual zeros, ones and tiny weights would hide errors."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and name.endswith("weight") and tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)


def example(name: str, axes: tuple[Axis, ...], number: int) -> Any:
    shape = [SIZES[axis][number] if isinstance(axis, str) else axis for axis in axes]
    if name.endswith("mask"):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[1:, 3:] = 0
        return mask
    return torch.randint(3, VOCABULARY, shape) if name.endswith("ids") else torch.randn(shape)


def export(architecture: Architecture, folder: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    model, inputs = Traced(architecture).eval(), architecture.inputs
    seed_weights(model)
    feeds = [{name: example(name, axes, n) for name, axes in inputs.items()} for n in range(3)]
    named = {
        name: {number: axis for number, axis in enumerate(axes) if isinstance(axis, str)}
        for name, axes in inputs.items()
    }
    dynamic = {"dynamic_shapes": (tuple(named.values()),)} if dynamo else {"dynamic_axes": named}
    folder.mkdir(parents=True, exist_ok=True)
    arguments = model, tuple(feeds[0].values()), folder / "model.onnx"
    torch.onnx.export(*arguments, input_names=list(inputs), dynamo=dynamo, **dynamic)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    session.run(None, {name: x.numpy() for name, x in feeds[0].items()})  # It may be invalid.
    for number, feed in enumerate(feeds):
        np.savez(folder / f"inputs-{number}.npz", **feed)


def main(folder: str, *names: str) -> None:
    for name in names or ARCHITECTURES:
        for exporter in ("torchscript", "dynamo"):
            try:
                export(
                    ARCHITECTURES[name], Path(folder, f"{name}-{exporter}"), exporter == "dynamo"
                )
            except Exception as error:  # Neither exporter takes every architecture.
                print(f"{exporter} cannot export {name}: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
