"""Reads a GGUF file. Where it is silent, the defaults are llama.cpp's."""

from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array
from dlcomp.dialects.core.dtypes import BFLOAT16
from dlcomp.errors import DlcompError, require
from dlcomp.llm.checkpoint import (
    MOST_LAYERS,
    Config,
    Matrix,
    Rope,
    Settings,
    Weights,
    frequencies_of,
    long_rope_magnitude,
)
from dlcomp.llm.decoder import decoder
from dlcomp.llm.program import module_of
from dlcomp.llm.readers.gguf_blocks import TYPES, from_blocks
from dlcomp.llm.readers.gguf_tokenizer import vocabulary_of

ARCHITECTURES = ("llama", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "phi3")
_FLOATS = {"F32": np.dtype("<f4"), "F16": np.dtype("<f2"), "BF16": BFLOAT16}
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6}
"""The last of each so many layers sees all keys."""
_SCALED_BY_WIDTH = {("gemma2", 46), ("gemma3", 62)}
"""The files do not state the scale of scores, and that of the largest Gemmas is another."""


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        """The package would read on past the end, for as long as a count says."""
        to = np.dtype(dtype).newbyteorder(override_order or self.byte_order)
        if offset + to.itemsize * int(count) > len(self.data):
            raise EOFError(f"it is cut short: it ends at byte {len(self.data):,}")
        return np.frombuffer(self.data, to, int(count), offset)


def read(path: Path) -> ir.Module:
    with path.open("rb") as file:
        require(file.read(4) == b"GGUF", f"{path} is neither a GGUF file nor a saved model")
    try:
        reader = _Reader(path)
        fields = {name: field.contents() for name, field in reader.fields.items()}
    except (EOFError, ValueError, LookupError, OverflowError, RecursionError) as error:
        raise DlcompError(f"cannot read {path}: {error}") from None
    require(reader.endianess == gguf.GGUFEndian.LITTLE, f"{path} is big-endian")
    general = Settings(fields, str(path))
    if general.count("split.count", 0) > 1:
        raise DlcompError(
            f"{path} is one part of a model", "join them with llama-gguf-split --merge"
        )
    if (architecture := general.get("general.architecture", str)) not in ARCHITECTURES:
        hint = f"the supported ones are {', '.join(ARCHITECTURES)}"
        raise DlcompError(f"{path} has the unknown architecture {architecture!r}", hint)
    for tensor in reader.tensors:
        if (kind := tensor.tensor_type.name) not in (kinds := [*_FLOATS, *TYPES]):
            cause = f"{path}: the tensor '{tensor.name}' is of the unsupported type {kind}"
            raise DlcompError(cause, f"the supported ones are {', '.join(kinds)}")
    own = {name.removeprefix(f"{architecture}."): value for name, value in fields.items()}
    weights = Weights({x.name: (x.name, partial(_matrix, x)) for x in reader.tensors})
    config = _config(architecture, Settings(own, str(path)), weights)
    if architecture == "llama":
        weights.change(r"blk\.\d+\.attn_[qk]\..*", partial(_in_halves, config))
    return module_of(decoder(config, weights), vocabulary_of(general))


def _matrix(tensor: Any) -> Matrix:
    if (kind := tensor.tensor_type.name) in _FLOATS:
        return np.asarray(tensor.data.view(_FLOATS[kind]))
    if tensor.data.ndim != 2 or not tensor.data.size:
        return np.asarray(gguf.dequantize(tensor.data, tensor.tensor_type))
    return from_blocks(kind, tensor.data, int(tensor.shape[0]))


def _in_halves(config: Config, matrix: Matrix) -> Matrix:
    """Llama's files have the two features that turn together next to each other."""
    rotated = 2 * len(config.layers[0][0].frequencies)
    order = np.r_[0:rotated:2, 1:rotated:2, rotated : config.features]
    return matrix[np.arange(matrix.shape[0]).reshape(-1, config.features)[:, order].ravel()]


def _config(architecture: str, settings: Settings, weights: Weights) -> Config:
    width, heads = settings.count("embedding_length"), settings.count("attention.head_count")
    features = settings.count("attention.key_length", width // heads)
    count, context = (
        settings.count("block_count", most=MOST_LAYERS),
        settings.count("context_length"),
    )
    is_gemma, is_second = architecture.startswith("gemma"), architecture == "gemma2"
    rotated = settings.count("rope.dimension_count", features, most=features)
    rope, short_context = _rope(settings, weights, rotated, context)
    layers = [(rope, 0)] * count
    if window := settings.count("attention.sliding_window", 4096 * is_second) * (
        architecture in (*_WINDOW_PERIODS, "phi3")
    ):
        local = rope
        if architecture == "gemma3":
            local = Rope(frequencies_of(settings.number("rope.freq_base_swa", 10000), rotated))
        period = _WINDOW_PERIODS.get(architecture, 0)
        pattern = settings.get("attention.sliding_window_pattern", int | list, period)
        if isinstance(pattern, int):
            pattern = [not pattern or (number + 1) % pattern for number in range(count)]
        require(len(pattern) == count, f"{settings.place} has windows for {len(pattern)} layers")
        layers = [(local, window) if slides else (rope, 0) for slides in pattern]
    by_width = (architecture, count) in _SCALED_BY_WIDTH
    return Config(
        width=width,
        hidden=settings.count("feed_forward_length"),
        heads=heads,
        groups=settings.count("attention.head_count_kv", heads),
        features=features,
        layers=layers,
        epsilon=settings.number("attention.layer_norm_rms_epsilon"),
        gate="gelu_tanh" if is_gemma else "silu",
        score_scale=settings.number("attention.scale", 0)
        or max(width // heads if by_width else features, 1) ** -0.5,
        trained_context=context,
        cache_type=np.dtype(np.float16),
        embedding_scale=width**0.5 if is_gemma else 1,
        score_cap=settings.number("attn_logit_softcapping", 50) if is_second else 0,
        logit_cap=settings.number("final_logit_softcapping", 30 * is_second),
        short_context=short_context,
    )


def _rope(
    settings: Settings, weights: Weights, rotated: int, context: int
) -> tuple[Rope, int | None]:
    frequencies = frequencies_of(settings.number("rope.freq_base", 10000), rotated)
    kind = settings.get("rope.scaling.type", str, "linear")
    require(kind in ("none", "linear", "longrope"), f"the rotary scaling {kind!r} is not supported")
    if kind == "linear":
        older = settings.number("rope.scale_linear", 0)
        frequencies /= settings.number("rope.scaling.factor", older) or 1

    def slowed(name: str) -> Array:
        return np.asarray(frequencies / weights.vector(f"{name}.weight", rotated // 2))

    if "rope_factors_long.weight" not in weights:
        return Rope(slowed("rope_freqs") if "rope_freqs.weight" in weights else frequencies), None
    short = settings.count("rope.scaling.original_context_length")
    usual = long_rope_magnitude(context / short, short)
    magnitude = settings.number("rope.scaling.attn_factor", usual)
    return Rope(slowed("rope_factors_short"), magnitude, slowed("rope_factors_long")), short
