"""float32 log and log1p as arithmetic without branches, within 2 units in the last place."""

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

_MANTISSA_BITS = 23
_LEAST_NORMAL = 2.0**-126
_ROOT_OF_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
_LOG1P = (
    -0.49999988,
    0.33333325,
    -0.25001585,
    0.20001985,
    -0.16609052,
    0.1418162,
    -0.13243006,
    0.12905592,
    -0.076231085,
)
"""(log(1 + f) - f) / f², where 1 + f is within a factor of √2 of 1."""


def log(x: ir.Value) -> ir.Value:
    """x = (1 + f) * 2**n"""
    f32, is_denormal = ir.F32Type.get(), compare("olt", x, _LEAST_NORMAL)
    normal = select(is_denormal, op("arith.mulf", x, 2.0**_MANTISSA_BITS), x)
    bits = convert("arith.bitcast", normal, integer_type(32))
    exponent = op("arith.shrsi", op("arith.subi", bits, _ROOT_OF_HALF), _MANTISSA_BITS)
    near_one = op("arith.subi", bits, op("arith.shli", exponent, _MANTISSA_BITS))
    f = op("arith.subf", convert("arith.bitcast", near_one, f32), 1)
    n = convert("arith.sitofp", exponent, f32)
    n = select(is_denormal, op("arith.subf", n, _MANTISSA_BITS), n)
    small = multiply_add(op("arith.mulf", f, f), polynomial(f, _LOG1P), f)
    usual = select(compare("olt", x, math.inf), multiply_add(math.log(2), n, small), x)
    return select(compare("oeq", x, 0), -math.inf, select(compare("olt", x, 0), math.nan, usual))


def log1p(x: ir.Value) -> ir.Value:
    """Adds back what rounding has taken from 1 + x."""
    total = op("arith.addf", x, 1)
    lost = op("arith.divf", op("arith.subf", x, op("arith.subf", total, 1)), total)
    whole = op("arith.addf", log(total), select(compare("ord", lost, lost), lost, 0))
    return select(compare("oeq", total, 1), x, whole)
