"""float64 exp and log, and through them float32 pow, each within a unit in the last place.

Their series are Taylor's, cut short for pow. Zeros, infinities and NaN are as in libm.
"""

import math

import numpy as np
from mlir import ir

from dlcomp.lowering.emit import (
    compare,
    convert,
    integer_type,
    multiply_add,
    op,
    polynomial,
    select,
)

_MANTISSA_BITS = 52
_BIASED_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 1023
"""Adding this rounds to an integer n, and leaves the exponent of 2**n in the low bits."""
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""The first has 32 bits, so its products with exponents are exact."""
_EXP_IS_ZERO, _EXP_IS_INFINITE = -746.0, 710.0
_LEAST_NORMAL = 2.0**-1022
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


def exp(x: ir.Value, terms: int = 12) -> ir.Value:
    """exp(x) = exp(r) * 2**n. That power is two factors, since it may be out of range."""
    x = select(compare("olt", x, _EXP_IS_ZERO), _EXP_IS_ZERO, x)
    x = select(compare("ogt", x, _EXP_IS_INFINITE), _EXP_IS_INFINITE, x)
    n = op("arith.subf", multiply_add(1 / math.log(2), x, _BIASED_ROUNDER), _BIASED_ROUNDER)
    high, low = multiply_add(-_LN2_HIGH, n, x), op("arith.mulf", n, -_LN2_LOW)
    r = op("arith.addf", high, low)
    series = polynomial(r, [1 / math.factorial(k + 2) for k in range(terms)])
    small = op("arith.addf", high, multiply_add(op("arith.mulf", r, r), series, low))
    half = multiply_add(0.5, n, _BIASED_ROUNDER)
    rest = op("arith.subf", n, op("arith.subf", half, _BIASED_ROUNDER))
    result = op("arith.addf", small, 1)
    for biased in (half, op("arith.addf", rest, _BIASED_ROUNDER)):
        bits = op("arith.shli", convert("arith.bitcast", biased, integer_type(64)), _MANTISSA_BITS)
        result = op("arith.mulf", result, convert("arith.bitcast", bits, ir.F64Type.get()))
    return result


def log(x: ir.Value, terms: int = 10) -> ir.Value:
    """x = (1 + f) * 2**n, and log(1 + f) = 2 atanh(s), where s = f / (2 + f)."""
    f64, is_denormal = ir.F64Type.get(), compare("olt", x, _LEAST_NORMAL)
    normal = select(is_denormal, op("arith.mulf", x, 2.0**_MANTISSA_BITS), x)
    bits = convert("arith.bitcast", normal, integer_type(64))
    exponent = op("arith.shrsi", op("arith.subi", bits, _ROOT_OF_HALF), _MANTISSA_BITS)
    near_one = op("arith.subi", bits, op("arith.shli", exponent, _MANTISSA_BITS))
    f = op("arith.subf", convert("arith.bitcast", near_one, f64), 1)
    n = convert("arith.sitofp", convert("arith.trunci", exponent, integer_type(32)), f64)
    n = select(is_denormal, op("arith.subf", n, _MANTISSA_BITS), n)
    s = op("arith.divf", f, op("arith.addf", f, 2))
    square, half_square = op("arith.mulf", s, s), op("arith.mulf", op("arith.mulf", f, 0.5), f)
    series = polynomial(square, [2 / (2 * k + 3) for k in range(terms)])
    low = multiply_add(s, multiply_add(square, series, half_square), op("arith.mulf", n, _LN2_LOW))
    small = op("arith.subf", f, op("arith.subf", half_square, low))
    usual = select(compare("olt", x, math.inf), multiply_add(_LN2_HIGH, n, small), x)
    return select(compare("oeq", x, 0), -math.inf, select(compare("olt", x, 0), math.nan, usual))


def power(x: ir.Value, y: ir.Value) -> ir.Value:
    size = op("math.absf", x)
    base, exponent = (convert("arith.extf", each, ir.F64Type.get()) for each in (size, y))
    wide = exp(op("arith.mulf", exponent, log(base, terms=6)), terms=8)
    is_plain_one = op("arith.andi", compare("oeq", size, 1), compare("ord", y, y))
    result = select(is_plain_one, 1, convert("arith.truncf", wide, ir.F32Type.get()))
    is_whole, half = compare("oeq", op("math.floor", y), y), op("arith.mulf", y, 0.5)
    is_odd = op("arith.andi", is_whole, compare("one", op("math.floor", half), half))
    result = select(is_odd, op("math.copysign", result, x), result)
    is_negative = op("arith.andi", compare("olt", x, 0), compare("ogt", x, -math.inf))
    result = select(is_whole, result, select(is_negative, math.nan, result))
    return select(op("arith.ori", compare("oeq", x, 1), compare("oeq", y, 0)), 1, result)
