"""Quantization to types and in blocks that the default domain lacked at the time."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, INT64, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import unpack_bits
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators import quantized
from dlcomp.frontend.onnx.operators.layers.recurrent import RecurrentAttributes, lstm
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.microsoft.normalization import embed_layer_normalization
from dlcomp.frontend.onnx.registry import Node, importer

_FP4 = [x / 12 for x in (0, 0.0625, 8, 12, 4, 6, 2, 3)]
_NF4 = """-1 -0.6961928009986877 -0.5250730514526367 -0.39491748809814453 -0.28444138169288635
    -0.18477343022823334 -0.09105003625154495 0 0.07958029955625534 0.16093020141124725
    0.24611230194568634 0.33791524171829224 0.44070982933044434 0.5626170039176941
    0.7229568362236023 1"""
_BNB4 = [*_FP4, *(-x for x in _FP4)], [*map(float, _NF4.split())]
"""What the 16 codes of bitsandbytes' two types stand for."""

importer("QuantizeLinear", domain=DOMAIN)(quantized.quantize_linear)
importer("DequantizeLinear", domain=DOMAIN)(quantized.dequantize_linear)


@importer("GatherBlockQuantized", domain=DOMAIN)
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Gathers before it dequantizes if it can, so that the table stays small."""
    require(block_size >= 1, f"a block_size of {block_size} is not supported")
    rank = data.rank
    rows, axis = (build.axis_index(axis, rank) for axis in (gather_axis, quantize_axis))
    indices, size = build.cast(indices, INT64), data.shape[rows]
    is_inside = arrays.in_range(indices, -size, size)  # Any other index gives zeros.
    indices = build.select(is_inside, indices, 0)
    if gathers_first := rows != axis:
        data, scales = (build.gather(x, indices, rows) for x in (data, scales))
        zero_points = zero_points and build.gather(zero_points, indices, rows)
        axis += (data.rank - rank) * (axis > rows)
    if data.dtype == UINT8:
        require(gathers_first or bits == 8, "packed data cannot be gathered along its blocks")
        data = unpack_bits(data, bits)
        if zero_points is None:
            zero_points = build.full(scales.shape, 2 ** (bits - 1), data.dtype)
        else:
            zero_points = arrays.pad_end(unpack_bits(zero_points, bits), -1, scales.shape[-1])
    values = quantized.dequantize_linear(
        data, scales, zero_points, axis=axis, block_size=block_size
    )
    values = values if gathers_first else build.gather(values, indices, rows)
    return build.select(arrays.lead(is_inside, values.rank - rows), values, 0)


@importer("DynamicQuantizeLSTM", domain=DOMAIN)
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    sequence_lens: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero_point: Tensor,
    r_scale: Tensor,
    r_zero_point: Tensor,
    *,
    node: Node,
    stated: RecurrentAttributes,
    input_forget: bool = False,
) -> list[Tensor | None]:
    """The weights are [directions, inputs, gates]. Only they are rounded, and not the states."""

    def restored(values: Tensor, *terms: Tensor) -> Tensor:
        scale, zero = (
            build.cast(build.reshape(y, [y.shape[0], 1, *(y.shape[1:] or [1])]), FLOAT32)
            for y in terms
        )
        return build.transpose((build.cast(values, FLOAT32) - zero) * scale, [0, 2, 1])

    w, r = restored(w, w_scale, w_zero_point), restored(r, r_scale, r_zero_point)
    others = b, sequence_lens, initial_h, initial_c, p
    return lstm(x, w, r, *others, node=node, stated=stated, input_forget=input_forget)


@importer("QEmbedLayerNormalization", domain=DOMAIN)
def quantized_embed_layer_normalization(
    input_ids: Tensor, segment_ids: Tensor | None, *given: Tensor | None, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    """Three embeddings, gamma and beta; the mask; then the scales and zero points of the five."""
    require(len(given) == 16, "it takes 18 inputs")
    word, position, segment, gamma, beta = (
        x
        and scale
        and quantized.dequantize_linear(
            x, build.reshape(scale, ()), zero and build.reshape(zero, ())
        )
        for x, scale, zero in zip(given[:5], given[6:11], given[11:])
    )
    if not (word and position and gamma and beta):
        raise DlcompError("an embedding, gamma, beta or one of their scales is missing")
    tables = word, position, segment, gamma, beta
    return embed_layer_normalization(input_ids, segment_ids, *tables, given[5], epsilon=epsilon)[:2]


@importer("MatMulBnb4", domain=DOMAIN)
@in_working_type
def matmul_bnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    transB: bool = True,
    training_mode: int = 0,
) -> Tensor:
    """The high half of a byte comes first. Blocks run on across the rows of [N, K]."""
    require(block_size >= 1, f"a block_size of {block_size} is not supported")
    halves = build.flip(unpack_bits(build.reshape(b, [-(-N * K // 2), 1]), 4), 1)
    values = arrays.take(build.constant(_BNB4[quant_type], a.dtype), arrays.flatten(halves))
    scales = arrays.repeat_each(build.reshape(absmax, [-(-N * K // block_size)]), 0, block_size)
    weights = build.narrow(values, 0, 0, N * K) * build.narrow(scales, 0, 0, N * K)
    return build.matmul(
        a, build.transpose(build.reshape(weights, [N, K]), [1, 0] if transB else [0, 1])
    )
