"""The decoder that Llama, Qwen, Gemma and Phi-3 are forms of."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Tensor
from dlcomp.dialects.core.dtypes import BOOL, FLOAT32
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.block_formats import Quantized
from dlcomp.dialects.dlgraph.composites import GeluTanh
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import activations, arrays
from dlcomp.frontend.nn.attention import rotate
from dlcomp.frontend.nn.decoding import PackedMatrix, append_to_cache, attend_to_cache
from dlcomp.frontend.nn.normalization import rms_norm
from dlcomp.llm.checkpoint import Config, Matrix, Rope, Weights
from dlcomp.llm.program import Network, Step

_GATES = {"silu": activations.swish, "gelu_tanh": lambda x: GeluTanh(x).build()}
_NORMS = "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"


def _joined(matrices: Sequence[Matrix], gate: str = "") -> PackedMatrix:
    """They are all of one `_kind`."""
    if quantized := [x for x in matrices if isinstance(x, Quantized)]:
        return PackedMatrix(Quantized.stacked(quantized), gate)
    return PackedMatrix(np.concatenate(matrices), gate)  # type: ignore[arg-type]


def _kind(matrix: Matrix) -> object:
    return matrix.format if isinstance(matrix, Quantized) else matrix.dtype


class _Projections:
    """Of one input, side by side. Neighbours of one type are one matmul."""

    def __init__(self, weights: Weights, depth: int, rows: dict[str, int], gate: str = "") -> None:
        matrices = [weights.take(f"{name}.weight", count, depth) for name, count in rows.items()]
        runs = [[*run] for _, run in groupby(matrices, _kind)]
        self.bias = None
        if any(f"{name}.bias" in weights for name in rows):
            self.bias = np.concatenate([weights.vector(f"{x}.bias", n) for x, n in rows.items()])
        is_fused = len(runs) == 1 and self.bias is None
        self.matrices = [_joined(run, gate if is_fused else "") for run in runs]
        self.gate = "" if is_fused else gate

    def __call__(self, x: Tensor) -> Tensor:
        y = build.join([matrix.project(x) for matrix in self.matrices], 1)
        y = y if self.bias is None else y + build.constant(self.bias)
        if not self.gate:
            return y
        gates, values = arrays.split(y, 1, [y.shape[1] // 2] * 2)
        return _GATES[self.gate](gates) * values


def _normed(x: Tensor, scale: Array | None, config: Config) -> Tensor:
    return x if scale is None else rms_norm(x, build.constant(scale), config.epsilon)


class _Layer:
    def __init__(self, config: Config, weights: Weights, number: int) -> None:
        self.config, self.number = config, number
        width, hidden, features = config.width, config.hidden, config.features
        queries, keys = config.heads * features, config.groups * features

        def projections(depth: int, gate: str = "", **rows: int) -> _Projections:
            return _Projections(weights, depth, {prefix + x: n for x, n in rows.items()}, gate)

        def norm(name: str, size: int) -> Array | None:
            is_used = name in ("attn_norm", "ffn_norm") or f"{prefix}{name}.weight" in weights
            return weights.vector(f"{prefix}{name}.weight", size) if is_used else None

        prefix = f"blk.{number}."
        self.norms = [norm(name, width) for name in _NORMS]
        self.head_norms = [norm(name, features) for name in ("attn_q_norm", "attn_k_norm")]
        if f"{prefix}attn_qkv.weight" in weights:
            self.heads = projections(width, attn_qkv=queries + 2 * keys)
        else:
            self.heads = projections(width, attn_q=queries, attn_k=keys, attn_v=keys)
        self.output = projections(queries, attn_output=width)
        if f"{prefix}ffn_gate.weight" in weights:
            self.up = projections(width, config.gate, ffn_gate=hidden, ffn_up=hidden)
        else:
            self.up = projections(width, config.gate, ffn_up=2 * hidden)
        self.down = projections(hidden, ffn_down=width)

    def __call__(self, x: Tensor, step: Step, angles: tuple[Tensor, Tensor]) -> Tensor:
        config, number, tokens = self.config, self.number, x.shape[0]
        before_attention, after_attention, before_mlp, after_mlp = self.norms

        def turned(heads: Tensor, norm: Array | None) -> Tensor:
            each_token = build.unsqueeze(_normed(heads, norm, config), [2])
            return build.reshape(rotate(each_token, *angles, interleaved=False), heads.shape)

        counts = [config.heads, config.groups, config.groups]
        heads = self.heads(_normed(x, before_attention, config))
        heads = build.reshape(heads, [tokens, sum(counts), config.features])
        query, key, value = arrays.split(heads, 1, counts)
        query, key = map(turned, (query, key), self.head_norms)
        step.caches[number] = cache = append_to_cache(step.caches[number], key, value, step.start)
        # After the last cache is written, nothing reads the other tokens.
        skipped = tokens - 1 if number == len(config.layers) - 1 else 0
        x, query = (build.narrow(y, 0, skipped, tokens - skipped) for y in (x, query))
        form = config.score_scale, config.layers[number][1], config.score_cap
        attended = attend_to_cache(query, cache, step.start + skipped, *form)
        x += _normed(self.output(attended), after_attention, config)
        return x + _normed(self.down(self.up(_normed(x, before_mlp, config))), after_mlp, config)


class _Decoder:
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config = config
        embedding = weights.take("token_embd.weight", None, config.width)
        self.token_count = embedding.shape[0]
        self.embedding = self.head = _joined([embedding])
        if "output.weight" in weights:
            self.head = _joined([weights.take("output.weight", *embedding.shape)])
        self.layers = [_Layer(config, weights, number) for number in range(len(config.layers))]
        self.norm = weights.vector("output_norm.weight", config.width)
        weights.check_all_taken()

    def __call__(self, step: Step) -> Tensor:
        config = self.config
        tokens = arrays.check_within(step.tokens, "the tokens", 0, self.token_count - 1)
        x = self.embedding.rows(tokens) * config.embedding_scale
        angles = {rope: self._angles(rope, step) for rope in dict(config.layers)}
        for layer, (rope, _) in zip(self.layers, config.layers):
            with located(ir.Location.name(f"layer {layer.number}")):
                x = layer(x, step, angles[rope])
        logits = arrays.flatten(self.head.project(_normed(x, self.norm, config)))
        cap = config.logit_cap
        return build.tanh(logits / cap) * cap if cap else logits

    def _angles(self, rope: Rope, step: Step) -> tuple[Tensor, Tensor]:
        frequencies = build.constant(rope.frequencies)
        if rope.long_frequencies is not None and (short := self.config.short_context):
            is_short = build.scalar(sizes.less_equal(step.length, short), BOOL)
            frequencies = build.select(is_short, frequencies, build.constant(rope.long_frequencies))
        positions = build.iota([step.tokens.shape[0], 1, 1]) + step.start
        angles = build.cast(positions, FLOAT32) * frequencies
        return build.cos(angles) * rope.magnitude, build.sin(angles) * rope.magnitude


def decoder(config: Config, weights: Weights) -> Network:
    caches = [(config.groups, config.features)] * len(config.layers)
    contexts = config.trained_context, config.short_context
    return Network(_Decoder(config, weights), caches, config.cache_type, *contexts)
