"""float32 sin and cos as arithmetic on whole vectors, within 2 units in the last place.

Reducing a large argument takes a table, so libm does that, for the lanes that have one. That is a
branch on data, which a kernel can have only once its schedule has been applied.
"""

import math

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import SizeWriter, emit
from dlcomp.lowering.emit import (
    branch,
    compare,
    convert,
    element_type,
    integer_type,
    multiply_add,
    op,
    polynomial,
    select,
)
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass

LARGEST_REDUCED = 2.0**20
_PI_HIGH, _PI_LOW = 3.141592651605606, 1.984187159361081e-09
"""The first has 30 bits, so its products with the counts of quarter turns are exact. The second is
positive, which keeps the sign of a zero."""
_ROUNDER = 1.5 * 2**52
_SINE = (1.0, -0.16666655, 0.00833216, -0.00019515214)
_COSINE = (1.0, -0.5, 0.04166662, -0.0013886681, 2.4383478e-05)
"""sin(r) / r and cos(r) in powers of r², up to an eighth of a turn."""


@register_pass("approximate-trigonometry")
def approximate_trigonometry(root: ir.Operation) -> None:
    """Expands float32 sin and cos into a polynomial, and keeps them for large arguments."""
    for operation in walk.nested(root, "math.sin", "math.cos"):
        if isinstance(element_type(operation.result.type), ir.F32Type):
            with ir.InsertionPoint(operation), operation.location:
                result = _everywhere(operation.name, operation.operands[0])
            operation.result.replace_all_uses_with(result)
            erase(operation)


def _everywhere(name: str, x: ir.Value) -> ir.Value:
    near = _sine(x, is_cosine=name == "math.cos")
    has_far = is_far = compare("ugt", op("math.absf", x), LARGEST_REDUCED)
    if isinstance(x.type, ir.VectorType):
        has_far = vector.reduction(integer_type(1), vector.CombiningKind.OR, is_far)

    def mended() -> list[ir.Value]:
        return [select(is_far, emit(name, x), near)]

    return branch(SizeWriter(), has_far, [x.type], mended, lambda: [near])[0]


def _sine(x: ir.Value, is_cosine: bool) -> ir.Value:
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
