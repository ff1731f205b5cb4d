"""Reads config.json and safetensors, with the defaults of `transformers`."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from mlir import ir
from safetensors import SafetensorError, safe_open

from dlcomp.dialects.core import Array
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.block_formats import GROUP
from dlcomp.errors import DlcompError, require
from dlcomp.llm.checkpoint import (
    MOST_LAYERS,
    Config,
    Matrix,
    Rope,
    Settings,
    Weights,
    as_floats,
    frequencies_of,
    long_rope_magnitude,
)
from dlcomp.llm.decoder import decoder
from dlcomp.llm.program import module_of
from dlcomp.llm.readers.folders import settings_in, vocabulary_in
from dlcomp.llm.readers.gguf_blocks import from_blocks

_GEMMA = {"head_dim": 256, "tie_word_embeddings": True, "hidden_activation": "gelu_pytorch_tanh"}
_GEMMA2 = _GEMMA | {"query_pre_attn_scalar": 256, "sliding_window": 4096}
_CAPS = {"attn_logit_softcapping": 50, "final_logit_softcapping": 30}
ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("LLAMA", {"sliding_window": None}),
    "mistral": ("LLAMA", {"sliding_window": 4096}),
    "qwen2": ("QWEN2", {"sliding_window": 4096}),
    "qwen3": ("QWEN3", {"sliding_window": 4096, "head_dim": 128}),
    "gemma": ("GEMMA", _GEMMA),
    "gemma2": ("GEMMA2", _GEMMA2 | _CAPS | {"sliding_window_pattern": 2}),
    "gemma3_text": ("GEMMA3", _GEMMA2 | {"sliding_window_pattern": 6, "rope_theta": 1e6}),
    "phi3": ("PHI3", {"rms_norm_eps": 1e-5}),
}
"""By `model_type`: GGUF's name for it, and its defaults."""
_GATES = {
    "silu": "silu",
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_new": "gelu_tanh",
}


def read(folder: Path, quantize: str | None = None) -> ir.Module:
    stated = settings_in(folder / "config.json")
    if (kind := stated.get("model_type", str)) not in ARCHITECTURES:
        hint = f"the supported ones are {', '.join(ARCHITECTURES)}"
        raise DlcompError(f"{stated.place} has the unknown architecture {kind!r}", hint)
    for field in ("quantization_config", "use_bidirectional_attention"):
        require(not stated.fields.get(field), f"{stated.place}: '{field}' is not supported")
    architecture, defaults = ARCHITECTURES[kind]
    settings = Settings(defaults | stated.fields, stated.place)
    config = _config(kind, settings)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture], len(config.layers))
    readers = {
        names.get_name(name, (".weight", ".bias")) or name: (name, partial(_tensor, file, name))
        for file in map(_opened, _weight_files(folder))
        for name in file.keys()  # noqa: SIM118
        if not name.endswith("rotary_emb.inv_freq")
    }
    is_tied = settings.get("tie_word_embeddings", bool, False)
    require(is_tied or "output.weight" in readers, f"{folder} has no tensor 'lm_head.weight'")
    weights = Weights(readers)
    if kind.startswith("gemma"):
        weights.change(r".*norm\.weight", lambda x: as_floats(x).astype(FLOAT32) + 1)
    if quantize:
        weights.change(r"(?!token_embd|output\.).*", partial(_quantized, quantize))
        # Logits suffer most from few bits.
        weights.change(r"(token_embd|output)\..*", partial(_quantized, "q8_0"))
    vocabulary = vocabulary_in(folder, stated, settings_in(folder / "generation_config.json"))
    return module_of(decoder(config, weights), vocabulary)


def _weight_files(folder: Path) -> list[Path]:
    if (whole := folder / "model.safetensors").exists():
        return [whole]
    index = settings_in(folder / "model.safetensors.index.json")
    require(bool(index.fields), f"{folder} has no model.safetensors")
    present = {path.name: path for path in folder.glob("model*.safetensors")}
    names = sorted({*map(str, index.get("weight_map", dict).values())})
    for name in names:
        require(name in present, f"{index.place} needs {name!r}, which is not beside it")
    return [present[name] for name in names]


def _opened(path: Path) -> Any:
    try:
        return safe_open(path, "numpy")
    except (SafetensorError, OSError) as error:
        raise DlcompError(f"cannot read {path}, which may be cut short: {error}") from None


def _tensor(file: Any, name: str) -> Array:
    kind = file.get_slice(name).get_dtype()
    require(
        kind in ("F32", "F16", "BF16"), f"the tensor '{name}' is of the unsupported type {kind}"
    )
    return np.asarray(file.get_tensor(name))


def _quantized(kind: str, matrix: Matrix) -> Matrix:
    if len(matrix.shape) != 2 or matrix.shape[1] % GROUP:
        return matrix
    blocks = gguf.quantize(
        as_floats(matrix).astype(FLOAT32), gguf.GGMLQuantizationType[kind.upper()]
    )
    return from_blocks(kind.upper(), blocks, matrix.shape[1])


def _config(kind: str, settings: Settings) -> Config:
    width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    features = settings.count("head_dim", max(width // heads, 1))
    activation = settings.get("hidden_activation", str, None) or settings.get(
        "hidden_act", str, "silu"
    )
    if kind == "gemma":  # Its first releases say "gelu", and mean the approximation.
        stated = settings.get("hidden_act", str, "gelu")
        activation = "gelu_pytorch_tanh" if stated == "gelu" else stated
    require(
        activation in _GATES, f"{settings.place}: the activation {activation!r} is not supported"
    )
    rope, short_context = _rope(settings, features, "full_attention")
    local = _rope(settings, features, "sliding_attention")[0] if kind == "gemma3_text" else rope
    return Config(
        width=width,
        hidden=settings.count("intermediate_size"),
        heads=heads,
        groups=settings.count("num_key_value_heads", heads),
        features=features,
        layers=[(local if window else rope, window) for window in _windows(kind, settings)],
        epsilon=settings.number("rms_norm_eps", 1e-6),
        gate=_GATES[activation],
        score_scale=(settings.number("query_pre_attn_scalar", 0) or features) ** -0.5,
        trained_context=settings.count("max_position_embeddings"),
        cache_type=FLOAT32,
        embedding_scale=width**0.5 if kind.startswith("gemma") else 1,
        score_cap=settings.number("attn_logit_softcapping", 0) if kind == "gemma2" else 0,
        logit_cap=settings.number("final_logit_softcapping", 0),
        short_context=short_context,
    )


def _windows(kind: str, settings: Settings) -> list[int]:
    numbers = range(settings.count("num_hidden_layers", most=MOST_LAYERS))
    window = 0 if kind in ("llama", "gemma") else settings.count("sliding_window", 0)
    if kind.startswith("qwen"):
        window *= settings.get("use_sliding_window", bool, False)
        slides = [number >= settings.get("max_window_layers", int, 28) for number in numbers]
    else:
        period = settings.count("sliding_window_pattern", 0)
        slides = [not period or (number + 1) % period > 0 for number in numbers]
    if (stated := settings.get("layer_types", list, None)) is not None:
        is_known = all(x in ("full_attention", "sliding_attention") for x in stated)
        require(is_known and len(stated) == len(numbers), f"{settings.place}: bad 'layer_types'")
        slides = [x == "sliding_attention" for x in stated]
    return [window * x for x in slides]


def _rope(settings: Settings, features: int, layer_type: str) -> tuple[Rope, int | None]:
    """Older files have the parameters at the top, and in `rope_scaling`."""
    older = settings.get("rope_scaling", dict, {})
    if layer_type == "sliding_attention":
        older = {"rope_theta": settings.number("rope_local_base_freq", 10000)}
    newer = Settings(settings.get("rope_parameters", dict, {}), settings.place)
    rope = Settings(
        settings.fields | older | newer.get(layer_type, dict, newer.fields), newer.place
    )
    rotated = int(features * min(rope.number("partial_rotary_factor", 1), 1))
    frequencies = frequencies_of(rope.number("rope_theta", 10000), rotated)
    context, original = (
        settings.count("max_position_embeddings"),
        "original_max_position_embeddings",
    )
    match rope.get("rope_type", str, None) or rope.get("type", str, "default"):
        case "default":
            return Rope(frequencies), None
        case "linear":
            return Rope(frequencies / rope.number("factor")), None
        case "llama3":
            low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
            turns = rope.count(original, context) * frequencies / (2 * math.pi)
            kept = np.interp(turns, [low, high], [0, 1]).astype(FLOAT32)
            return Rope(frequencies * (kept + (1 - kept) / rope.number("factor"))), None
        case "longrope" | "su":
            short = settings.count(original, 0) or rope.count(original, context)
            usual = long_rope_magnitude(rope.number("factor", context / short), short)
            factors = [np.array(rope.get(f"{x}_factor", list), FLOAT32) for x in ("short", "long")]
            fits = all(x.shape == frequencies.shape for x in factors)
            require(fits, f"{rope.place} must have {len(frequencies)} rotary factors of each kind")
            magnitude = rope.number("attention_factor", usual)
            return Rope(frequencies / factors[0], magnitude, frequencies / factors[1]), short
        case other:
            raise DlcompError(f"{rope.place}: the rotary scaling {other!r} is not supported")
