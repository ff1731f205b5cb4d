"""Steps on quantized values. Their scales are powers of two, so sums are exact in any order."""

from dataclasses import replace

import numpy as np

from random_graphs.draft import F32, require, volume
from random_graphs.pointwise import cast_to
from random_graphs.products import COLUMNS, grouping, times
from random_graphs.reductions import sliding

U8, I8 = np.dtype(np.uint8), np.dtype(np.int8)
_LONGEST_EXACT_SUM = 2**24 // (255 * 64)


def _can_be_quantized(x):
    require(x.rank > 1 and x.dtype == F32 and x.exact and min(volume(x.shape)) > 0)


def _small_weights(draft, shape, dtype=I8):
    """ONNX Runtime adds pairs of products in 16 bits on some CPUs, where larger ones saturate."""
    return draft.constant(draft.numbers.integers(-64 * (dtype == I8), 64, shape), dtype)


def integer_matmul(draft, x):
    _can_be_quantized(x)
    columns, signed = draft.pick(*COLUMNS), draft.pick(I8, I8, U8)
    zero = draft.constant(draft.pick(0, 128, 77), U8)
    codes = draft.op("QuantizeLinear", x, 1 / 64, zero, dtype=U8)
    matrix = _small_weights(draft, (x.shape[-1].fixed, columns), signed)
    operands = matrix, zero, draft.constant(draft.pick(0, 0, 3), signed)
    shape, sums = x.resized(x.rank - 1, columns), np.dtype(np.int32)
    total = draft.op("MatMulInteger", codes, *operands, shape=shape, dtype=sums)
    return draft.op("Mul", cast_to(draft, total, F32), 1e-4)


def _through_bytes(draft, x):
    dtype, zero = draft.pick((U8, 0), (U8, 128), (U8, 77), (I8, 0), (I8, -20))
    parameters = draft.constant(2.0 ** -draft.pick(3, 4, 5), F32), draft.constant(zero, dtype)
    codes = draft.op("QuantizeLinear", x, *parameters, dtype=dtype)
    return draft.op("DequantizeLinear", codes, *parameters, dtype=F32, rounds=False)


def _dequantized_weights(draft, shape, axis):
    powers = draft.numbers.integers(7, 10, shape[axis] if draft.chance(0.6) else ())
    scale = draft.constant(2.0**-powers, F32)
    return draft.op("DequantizeLinear", _small_weights(draft, shape), scale, dtype=F32, axis=axis)


def _requantized(draft, y, terms):
    require(terms <= _LONGEST_EXACT_SUM)
    y = replace(y, exact=True)
    y = draft.op("Relu", y, rounds=False) if draft.chance(0.4) else y
    return _through_bytes(draft, y) if draft.chance(0.7) else y


def qdq_matmul(draft, x):
    _can_be_quantized(x)
    weights = _dequantized_weights(draft, (depth := x.shape[-1].fixed, draft.pick(*COLUMNS)), 1)
    return _requantized(draft, times(draft, _through_bytes(draft, x), weights), depth)


def qdq_conv(draft, x):
    _can_be_quantized(x)
    attributes, counts = sliding(draft, x, (1, 1, 2, 3, 3, 5))
    groups, features = grouping(draft, x.shape[1].fixed)
    window = x.shape[1].fixed // groups, *attributes["kernel_shape"]
    operands = _through_bytes(draft, x), _dequantized_weights(draft, (features, *window), 0)
    y = draft.op(
        "Conv", *operands, shape=[x.shape[0], features, *counts], group=groups, **attributes
    )
    return _requantized(draft, y, np.prod(window))


def four_bit_matmul(draft, x):
    require(x.rank > 1 and x.dtype == F32 and min(volume(x.shape)) > 0)
    depth, columns, block = x.shape[-1].fixed, draft.pick(*COLUMNS), draft.pick(16, 32)
    blocks = -(-depth // block)
    packed = draft.constant(draft.numbers.integers(0, 256, (columns, blocks, block // 2)), U8)
    scales = draft.constant(draft.sample([columns * blocks], F32, 0.03), F32)
    layout = {"K": depth, "N": columns, "bits": 4, "block_size": block, "domain": "com.microsoft"}
    return draft.op(
        "MatMulNBits", x, packed, scales, shape=x.resized(x.rank - 1, columns), **layout
    )


STEPS = {integer_matmul: 1, qdq_matmul: 1, qdq_conv: 1, four_bit_matmul: 1}
