"""Converts float16 with integer arithmetic, on CPUs that have no instruction for it.

LLVM would call a function of the C compiler's library for each element, which older systems lack.
"""

from mlir import ir

from dlcomp.dialects.core import functions
from dlcomp.lowering.emit import compare, convert, element_type, integer_type, op, select
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import find_target

_DROPPED_BITS = 13
_INFINITY, _HALF_INFINITY, _HALF_NAN = 0x7F800000, 0x7C00, 0x7E00
_OVERFLOWS, _IS_NORMAL = 0x47800000, 0x38800000
"""The bits of 2**16 and of 2**-14."""
_BIAS_GAP = 127 - 15
_ONE_HALF = 0x3F000000
"""The last bit of 0.5 is worth as much as that of a denormal float16."""

conversions = Patterns()


@register_pass("expand-half-conversions")
def expand_half_conversions(root: ir.Operation, *, target: str = "host") -> None:
    """Writes out conversions between float16 and float32, unless the target has instructions."""
    if not (cpu := find_target(target)).has_float16 and not cpu.device:
        for function in functions.definitions(root):
            conversions.apply(function)


def _types(operation: ir.Operation) -> list[str]:
    return [str(element_type(x.type)) for x in (operation.operands[0], operation.result)]


def _as(value: ir.Value, element: ir.Type) -> ir.Value:
    return convert("arith.bitcast", value, element)


@conversions.on("arith.extf")
def widen(operation: ir.Operation) -> ir.Value | None:
    if _types(operation) != ["f16", "f32"]:
        return None
    word, wide = integer_type(32), ir.F32Type.get()
    bits = convert("arith.extui", _as(operation.operands[0], integer_type(16)), word)
    moved = op("arith.shli", op("arith.andi", bits, 0x7FFF), _DROPPED_BITS)
    finite = _as(op("arith.mulf", _as(moved, wide), 2.0**_BIAS_GAP), word)
    is_finite = compare("slt", moved, _HALF_INFINITY << _DROPPED_BITS)
    magnitude = select(is_finite, finite, op("arith.ori", moved, _INFINITY))
    return _as(
        op("arith.ori", magnitude, op("arith.shli", op("arith.andi", bits, 0x8000), 16)), wide
    )


@conversions.on("arith.truncf")
def narrow(operation: ir.Operation) -> ir.Value | None:
    if _types(operation) != ["f32", "f16"]:
        return None
    word = integer_type(32)
    size = op("arith.andi", bits := _as(operation.operands[0], word), 2**31 - 1)
    kept = op("arith.shrui", size, _DROPPED_BITS)
    rebiased = op("arith.addi", size, (1 << _DROPPED_BITS - 1) - 1 - (_BIAS_GAP << 23))
    normal = op("arith.shrui", op("arith.addi", rebiased, op("arith.andi", kept, 1)), _DROPPED_BITS)
    denormal = op(
        "arith.subi", _as(op("arith.addf", _as(size, ir.F32Type.get()), 0.5), word), _ONE_HALF
    )
    nan = op("arith.ori", op("arith.andi", kept, 0x3FF), _HALF_NAN)
    finite = select(compare("slt", size, _IS_NORMAL), denormal, normal)
    beyond = select(compare("sgt", size, _INFINITY), nan, _HALF_INFINITY)
    magnitude = select(compare("slt", size, _OVERFLOWS), finite, beyond)
    signed = op("arith.ori", magnitude, op("arith.andi", op("arith.shrui", bits, 16), 0x8000))
    return _as(convert("arith.trunci", signed, integer_type(16)), ir.F16Type.get())
