"""Matmuls whose operands are transposed or quantized."""

import math
from typing import Literal

import numpy as np

from dlcomp.dialects.core import Array, Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.block_formats import GROUP, BlockFormat, Quantized
from dlcomp.dialects.dlgraph.elementwise import Cast
from dlcomp.dialects.dlgraph.narrow_operands import Decode
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.nn.conversion import unpack_bits
from dlcomp.frontend.nn.decoding import PackedMatrix
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.onnx.operators import quantized
from dlcomp.frontend.onnx.operators.math.matmul import MatMulAttributes, transposed
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import Node, importer

_INT8_LEVEL = 4


@importer("FusedMatMul", domain=DOMAIN)
@importer("TransposeMatMul", domain=DOMAIN)
@in_working_type
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    form: MatMulAttributes,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Tensor:
    def arranged(x: Tensor, rows_first: bool, flag: bool) -> Tensor:
        return transposed(arrays.move_axis(x, 0, -2) if rows_first else x, flag)

    y = build.matmul(arranged(a, transBatchA, form.transA), arranged(b, transBatchB, form.transB))
    return y if form.alpha == 1 else form.alpha * y


@importer("MatMulIntegerToFloat", domain=DOMAIN)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = build.cast(quantized.matmul_integer(a, b, a_zero_point, b_zero_point), FLOAT32)
    y = sums * build.broadcast(widen(a_scale) * widen(b_scale), sums.shape)
    return build.cast(
        y if bias is None else y + build.broadcast(widen(bias), y.shape), b_scale.dtype
    )


@importer("DynamicQuantizeMatMul", domain=DOMAIN)
def dynamic_quantize_matmul(
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    values, scale, zero_point = quantized.dynamic_quantize_linear(a)
    return matmul_integer_to_float(values, b, scale, b_scale, zero_point, b_zero_point, bias)


@importer("QGemm", domain=DOMAIN)
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero_point: Tensor | None = None,
    *,
    form: MatMulAttributes,
) -> Tensor:
    """`c` has the scale of `a @ b`. Without `y_scale` the result is of floats."""
    a = transposed(expect_shape(a, "A", None, None), form.transA)
    b = transposed(expect_shape(b, "B", None, None), form.transB)
    sums = quantized.matmul_integer(a, b, a_zero_point, b_zero_point)
    if c is not None:
        sums += build.broadcast(c, sums.shape)
    y = build.cast(sums, FLOAT32) * build.broadcast(form.alpha * a_scale * b_scale, sums.shape)
    if y_scale is None:
        return y
    return quantized.quantize_linear(y, build.reshape(y_scale, ()), y_zero_point)


@importer("MatMulNBits", domain=DOMAIN)
@in_working_type
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    node: Node,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """`accuracy_level` 4 asks for `a` in int8. Lower levels only allow less precision."""
    if b.dtype != UINT8 or block_size < 1 or block_size * bits % 8:
        raise DlcompError(f"B must be of uint8 in blocks of whole bytes, but is {b.type}")
    blocks = sizes.ceildiv(K, block_size)

    def unpacked(x: Tensor, count: sizes.Size) -> Tensor:
        fields = unpack_bits(build.reshape(x, [N, sizes.ceildiv(count * bits, 8)]), bits)
        return build.cast(build.narrow(fields, 1, 0, count), a.dtype)

    def for_each_weight(x: Tensor) -> Tensor:
        x = build.reshape(x, [N, blocks])
        if g_idx is None:
            return build.narrow(arrays.repeat_each(x, 1, block_size), 1, 0, K)
        groups = arrays.pad_end(expect_shape(g_idx, "g_idx", None), 0, K, -1)
        return arrays.take(x, arrays.check_within(groups, "g_idx", 0, blocks - 1), 1)

    as_blocks = None
    if accuracy_level == _INT8_LEVEL and not node.is_portable and not g_idx and a.dtype == FLOAT32:
        as_blocks = _constant_blocks(
            b, scales, zero_points, (N, -(-K // block_size), block_size), bits
        )
    if zero_points is None:
        zero_points = build.full([N, blocks], 2 ** (bits - 1), a.dtype)
    elif zero_points.dtype == UINT8:
        zero_points = unpacked(zero_points, blocks)
    if as_blocks is not None:
        require(a.rank > 0, "A must not be a scalar")
        build.check_equal(a.shape[-1], K, "the last size of A and K")
        y = PackedMatrix(as_blocks).project(arrays.pad_end(a, a.rank - 1, as_blocks.shape[1]))
    elif g_idx is None and a.dtype == zero_points.dtype == scales.dtype == FLOAT32:
        zero, scale = (build.reshape(x, [N, blocks, 1]) for x in (zero_points, scales))
        packed = build.reshape(b, [N, blocks, block_size * bits // 8])
        y = _blocked_matmul(a, Decode(packed, zero, scale, 2, bits).build(), K)
    else:
        values = build.narrow(unpacked(b, blocks * block_size), 1, 0, K)
        weights = (values - for_each_weight(zero_points)) * for_each_weight(scales)
        y = build.matmul(a, build.transpose(weights, [1, 0]))
    return y if bias is None else y + expect_shape(bias, "bias", N)


def _constant_blocks(
    b: Tensor, scales: Tensor, zero_points: Tensor | None, shape: tuple[int, int, int], bits: int
) -> Quantized | None:
    """`shape` is the columns, the blocks and a block. None unless a `BlockFormat` can hold them."""
    (columns, blocks, block), given = shape, [b, scales, *filter(None, [zero_points])]
    known = [x for x in map(_known_before_widening, given) if x is not None and x.size]
    if len(known) < len(given) or block % GROUP or known[0].size * 8 != math.prod(shape) * bits:
        return None

    def fields(x: Array) -> Array:
        shifts = np.arange(0, 8, bits, dtype=UINT8)
        return np.asarray(x.reshape(columns, -1, 1) >> shifts & 2**bits - 1).reshape(columns, -1)

    terms = [known[1].reshape(columns, blocks).astype(FLOAT32)]
    for zeros in known[2:]:
        zeros = (
            fields(zeros)[:, :blocks] if zeros.dtype == UINT8 else zeros.reshape(columns, blocks)
        )
        terms.append((2 ** (bits - 1) - zeros.astype(FLOAT32)) * terms[0])
    stacked = np.stack(terms, 2)
    with np.errstate(over="ignore"):
        scale_bytes = 2 if np.array_equal(stacked.astype(np.float16), stacked) else 4
    format = BlockFormat(bits, 2 ** (bits - 1), block, len(terms) - 1, 0, scale_bytes)
    return Quantized.of(format, fields(known[0]), stacked)


def _known_before_widening(x: Tensor) -> Array | None:
    cast = producer(x, Cast)
    return build.known(cast.input if cast and cast.input.dtype == np.float16 else x)


def _blocked_matmul(a: Tensor, weights: Tensor, depth: int) -> Tensor:
    """`weights` are [columns, blocks, block], and may reach past `depth`."""
    require(a.rank > 0, "A must not be a scalar")
    build.check_equal(a.shape[-1], depth, "the last size of A and K")
    (*rows, _), (columns, *blocks) = a.shape, weights.shape
    matrix = build.reshape(a, [sizes.product(rows), depth])
    whole = build.pad(matrix, [0, 0], [0, sizes.product(blocks) - depth])
    y = build.contract("mbk,nbk->mn", build.reshape(whole, [matrix.shape[0], *blocks]), weights)
    return build.reshape(y, [*rows, columns])
