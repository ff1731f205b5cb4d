"""Casts between all element types, including the float8 and sub-byte ones that `build` lacks."""

from typing import Literal

import ml_dtypes
import numpy as np

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64, INT8, INT32, INT64, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Saturate
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.frontend.nn import arrays, float_sizes

Rounding = Literal["up", "down", "nearest"]

POWER_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)

_SUB_BYTE_INTEGERS = {np.dtype(name) for name in ("int2", "uint2", "int4", "uint4")}


def is_integer(dtype: DType) -> bool:
    return dtypes.kind(dtype) in ("signed", "unsigned") or dtype in _SUB_BYTE_INTEGERS


def bit_width(dtype: DType) -> int:
    if dtypes.kind(dtype) != "storage":
        return 8 * dtype.itemsize
    return ml_dtypes.iinfo(dtype).bits if is_integer(dtype) else ml_dtypes.finfo(dtype).bits


def convert(x: Tensor, dtype: DType, *, saturate: bool = True, rounding: Rounding = "up") -> Tensor:
    """`saturate` concerns the 8-bit floats only, and `rounding` the one that has no mantissa."""
    if x.dtype == dtype:
        return x
    x = decode(x)
    if dtype == INT64 and (size := float_sizes.truncated(x)):
        return size
    if dtypes.kind(dtype) != "storage":
        return build.cast(x, dtype)
    if is_integer(dtype):
        if dtypes.kind(x.dtype) == "float" and not _floats_wrap_around(dtype):
            lowest, highest = dtypes.extremes(dtype)
            fits = build.bitwise_and(build.less(lowest - 1, x), build.less(x, highest + 1))
            x = build.select(fits, x, 0)
        encoded = build.bitwise_and(build.cast(x, UINT8), 2 ** bit_width(dtype) - 1)
    elif dtype == POWER_OF_TWO:
        encoded = _encode_power_of_two(x, saturate, rounding)
    else:
        encoded = _encode_float(x, dtype, saturate)
    return build.bitcast(build.cast(encoded, UINT8), dtype)


def _floats_wrap_around(dtype: DType) -> bool:
    """ONNX leaves a float out of range undefined, so this follows ml_dtypes, as its reference does.

    That wraps around up to release 0.6, and gives 0 after it.
    """
    with np.errstate(invalid="ignore"):
        return int(np.array(2 ** bit_width(dtype) + 1, FLOAT32).astype(dtype)) == 1


def round_and_saturate(x: Tensor, dtype: DType, offset: Tensor | None = None) -> Tensor:
    """The nearest integers, plus `offset`, within the range of `dtype`. NaN gives the lowest."""
    whole = build.round_even(x) if offset is None else build.round_even(x) + offset
    if x.dtype == FLOAT32 and bit_width(dtype) in (8, 16):
        return Saturate(whole, dtype).build()
    lowest, highest = map(float, dtypes.extremes(dtype))
    raised = build.select(build.less(lowest, whole), whole, lowest)
    return convert(build.minimum(raised, highest), dtype)


def decode(x: Tensor) -> Tensor:
    """A float8 or sub-byte tensor as int8 or float32, which hold it exactly; any other as it is."""
    if dtypes.kind(x.dtype) != "storage":
        return x
    bits = bit_width(x.dtype)
    if is_integer(x.dtype):
        encoded = build.bitcast(x, UINT8)
        if dtypes.extremes(x.dtype)[0] == 0:
            return build.cast(build.bitwise_and(encoded, 2**bits - 1), INT8)
        return build.shift_right(build.shift_left(build.cast(encoded, INT8), 8 - bits), 8 - bits)
    values = np.arange(256, dtype=UINT8).view(x.dtype).astype(FLOAT32)
    return Gather(build.constant(values), build.cast(build.bitcast(x, UINT8), INT64), 0).build()


def _encode_float(x: Tensor, dtype: DType, saturate: bool) -> Tensor:
    def bits_of(value: float) -> int:
        return int(np.array(value, FLOAT32).astype(dtype).view(UINT8))

    wide, word = (FLOAT64, INT64) if x.dtype == FLOAT64 else (FLOAT32, INT32)
    source, target = np.finfo(wide), ml_dtypes.finfo(dtype)
    bias, largest = source.maxexp - 1, float(target.max)
    x = build.cast(x, wide)

    # The magnitude in units of its last place, which subnormal numbers share with the next ones.
    magnitude = build.minimum(build.absolute(x), largest if saturate else 2 * largest)
    exponent = build.shift_right(build.bitcast(magnitude, word), source.nmant) - bias
    exponent = build.maximum(exponent, target.minexp)
    per_unit = build.bitcast(build.shift_left(bias + target.nmant - exponent, source.nmant), wide)
    units = build.cast(build.round_even(magnitude * per_unit), word)
    encoded = build.shift_left(exponent - target.minexp, target.nmant) + units

    encoded = build.select(build.less(bits_of(largest), encoded), bits_of(np.inf), encoded)
    encoded = build.select(build.equal(x, x), encoded, bits_of(np.nan))
    is_negative = build.less(build.bitcast(x, word), 0)
    if bits_of(-0.0) == 0:
        is_negative = build.bitwise_and(is_negative, build.less(0, encoded))
    return build.select(is_negative, build.bitwise_or(encoded, 1 << (target.bits - 1)), encoded)


def _encode_power_of_two(x: Tensor, saturate: bool, rounding: Rounding) -> Tensor:
    # The least power, 2^-127, is subnormal in float32.
    magnitude = build.absolute(build.cast(x, FLOAT64))
    source, target = np.finfo(FLOAT64), ml_dtypes.finfo(POWER_OF_TWO)
    limited = arrays.clamp(magnitude, float(target.min), float(target.max))
    carry = {"down": 0, "nearest": 2 ** (source.nmant - 1), "up": 2**source.nmant - 1}[rounding]
    exponent = build.shift_right(build.bitcast(limited, INT64) + carry, source.nmant)
    encoded = exponent - (source.maxexp - 1) - target.minexp
    return build.select(build.equal(limited, limited if saturate else magnitude), encoded, 0xFF)


def unpack_bits(packed: Tensor, bits: int, run: int = 1) -> Tensor:
    """The fields of `bits` in the bytes of the last axis, lowest first, as int32.

    Each `run` of bytes gives all its first fields, then all its second, and so on.
    """
    *outer, count = packed.shape
    runs = build.reshape(build.cast(packed, INT32), [*outer, count // run, 1, run])
    shifts = build.constant(np.arange(0, 8, bits).reshape(-1, 1), INT32)
    fields = build.bitwise_and(build.shift_right(runs, shifts), 2**bits - 1)
    return build.reshape(fields, [*outer, count * (8 // bits)])
