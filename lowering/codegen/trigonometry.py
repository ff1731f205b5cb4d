"""float32 sin, cos and atan2 as arithmetic, within 2, 2 and 3 units in the last place."""

import math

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

LARGEST_REDUCED = 2.0**20
"""Of the arguments of `sine`. Reducing a larger one takes a table."""
_PI_HIGH, _PI_LOW = 3.141592651605606, 1.984187159361081e-09
"""The first has 30 bits, so its products with the counts of quarter turns are exact. The second is
positive, which keeps the sign of a zero."""
_ROUNDER = 1.5 * 2**52
_SINE = (1.0, -0.16666655, 0.00833216, -0.00019515214)
_COSINE = (1.0, -0.5, 0.04166662, -0.0013886681, 2.4383478e-05)
"""sin(r) / r and cos(r) in powers of r², up to an eighth of a turn."""
_ARCTANGENT = (
    -0.33333153,
    0.19993773,
    -0.14211056,
    0.10666003,
    -0.0755221,
    0.043211814,
    -0.0163679,
    0.0029206846,
)
"""(atan(t) - t) / t³ in powers of t², up to 1."""


def sine(x: ir.Value, *, is_cosine: bool) -> ir.Value:
    """With x = r + n π/2, which is worked out in float64. The cosine is a quarter turn ahead."""
    f32, word, wide = ir.F32Type.get(), integer_type(32), convert("arith.extf", x, ir.F64Type.get())
    rounded = multiply_add(2 / math.pi, wide, _ROUNDER)
    n = op("arith.subf", rounded, _ROUNDER)
    rest = multiply_add(-_PI_LOW / 2, n, multiply_add(-_PI_HIGH / 2, n, wide))
    r = convert("arith.truncf", rest, f32)
    low_bits = convert("arith.trunci", convert("arith.bitcast", rounded, integer_type(64)), word)
    quadrant, square = op("arith.addi", low_bits, int(is_cosine)), op("arith.mulf", r, r)
    value = select(
        compare("eq", op("arith.andi", quadrant, 1), 0),
        op("arith.mulf", r, polynomial(square, _SINE)),
        polynomial(square, _COSINE),
    )
    sign = op("arith.shli", op("arith.andi", quadrant, 2), 30)
    return convert(
        "arith.bitcast", op("arith.xori", convert("arith.bitcast", value, word), sign), f32
    )


def arctangent(y: ir.Value, x: ir.Value) -> ir.Value:
    """From the angle to the nearest axis. Two zeros lie on one, and two infinities between two."""
    height, width = op("math.absf", y), op("math.absf", x)
    is_steep = compare("ogt", height, width)
    t = op("arith.divf", select(is_steep, width, height), select(is_steep, height, width))
    corner = convert("arith.uitofp", compare("one", width, 0), ir.F32Type.get())
    t = select(compare("oeq", height, width), corner, t)
    square = op("arith.mulf", t, t)
    angle = multiply_add(op("arith.mulf", t, square), polynomial(square, _ARCTANGENT), t)
    angle = select(is_steep, op("arith.subf", math.pi / 2, angle), angle)
    is_left = compare("slt", convert("arith.bitcast", x, integer_type(32)), 0)
    return op("math.copysign", select(is_left, op("arith.subf", math.pi, angle), angle), y)
