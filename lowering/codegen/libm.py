"""Keeps a CPU from calling libm for one lane after another.

Some arguments still take a call. That is a branch on data, which a kernel can have only once its
schedule has been applied. A GPU has these functions from NVIDIA's library.
"""

from collections.abc import Callable

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import SizeWriter, emit
from dlcomp.lowering.codegen import powers, trigonometry
from dlcomp.lowering.emit import branch, compare, convert, element_type, integer_type, op, select
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass

_LARGEST_QUOTIENT = 2.0**28
"""Of two float32s. Below it, float64 has its whole part right, and that part's product exactly."""


@register_pass("approximate-libm")
def approximate_libm(root: ir.Operation) -> None:
    """Expands float32 sin, cos, atan2, powf and remf, and float64 exp and log, into arithmetic."""
    for operation in walk.nested(root, *(name for name, _ in _FORMULAS)):
        if formula := _FORMULAS.get((operation.name, element_type(operation.result.type).width)):
            with ir.InsertionPoint(operation), operation.location:
                result = formula(*operation.operands)
            operation.result.replace_all_uses_with(result)
            erase(operation)


def _mended(near: ir.Value, is_far: ir.Value, name: str, *operands: ir.Value) -> ir.Value:
    """`near`, but in the lanes that are far for its formula, the op `name`."""
    has_far = is_far
    if isinstance(near.type, ir.VectorType):
        has_far = vector.reduction(integer_type(1), vector.CombiningKind.OR, is_far)

    def call() -> list[ir.Value]:
        return [select(is_far, emit(name, *operands), near)]

    return branch(SizeWriter(), has_far, [near.type], call, lambda: [near])[0]


def _wave(name: str, x: ir.Value) -> ir.Value:
    near = trigonometry.sine(x, is_cosine=name == "math.cos")
    return _mended(near, compare("ugt", op("math.absf", x), trigonometry.LARGEST_REDUCED), name, x)


def _remainder(x: ir.Value, y: ir.Value) -> ir.Value:
    a, b = (convert("arith.extf", op("math.absf", each), ir.F64Type.get()) for each in (x, y))
    times = op("math.floor", op("arith.divf", a, b))
    rest = select(compare("olt", a, b), a, op("arith.subf", a, op("arith.mulf", times, b)))
    near = op("math.copysign", convert("arith.truncf", rest, ir.F32Type.get()), x)
    return _mended(near, compare("oge", times, _LARGEST_QUOTIENT), "arith.remf", x, y)


_FORMULAS: dict[tuple[str, int], Callable[..., ir.Value]] = {
    ("math.sin", 32): lambda x: _wave("math.sin", x),
    ("math.cos", 32): lambda x: _wave("math.cos", x),
    ("math.atan2", 32): trigonometry.arctangent,
    ("math.powf", 32): powers.power,
    ("arith.remf", 32): _remainder,
    ("math.exp", 64): powers.exp,
    ("math.log", 64): powers.log,
}
"""By the op's name, and the width of its floats."""
