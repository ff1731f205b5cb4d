"""Elementwise ops on one element, in `arith` and `math`.

In memory, every type but float32 and float64 is a signless integer of whole bytes. In
registers, a bool is `i1`, and a narrow float is an `f32` that is rounded after each op.
"""

from collections.abc import Callable

import ml_dtypes
import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import FROM_BFLOAT16
from dlcomp.dialects.core import Array, DType, dtypes, walk
from dlcomp.dialects.core.dtypes import BOOL
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import compare, constant, convert, element_type, integer_type, op, select

Rule = Callable[..., ir.Value]
"""Takes the element type of the last operand, then the operands."""

_BFLOAT16_NAN = 0x7FC0


def _is_narrow_float(dtype: DType) -> bool:
    return dtypes.working_type(dtype) != dtype


def memory_type(dtype: DType) -> ir.Type:
    if dtypes.kind(dtype) == "float" and not _is_narrow_float(dtype):
        return dtypes.to_mlir(dtype)
    return integer_type(8 * dtype.itemsize)


def register_type(dtype: DType) -> ir.Type:
    return integer_type(1) if dtype == BOOL else memory_type(dtypes.working_type(dtype))


def from_memory(value: ir.Value, dtype: DType) -> ir.Value:
    if dtype == BOOL:
        return compare("ne", value, 0)
    if dtype == np.float16:
        half = convert("arith.bitcast", value, ir.F16Type.get())
        return convert("arith.extf", half, ir.F32Type.get())
    if dtype == ml_dtypes.bfloat16:
        bits = op("arith.shli", convert("arith.extui", value, integer_type(32)), 16)
        wide = convert("arith.bitcast", bits, ir.F32Type.get())
        wide.owner.attributes[FROM_BFLOAT16] = ir.UnitAttr.get()
        return wide
    return value


def to_memory(value: ir.Value, dtype: DType) -> ir.Value:
    if dtype == BOOL:
        return convert("arith.extui", value, integer_type(8))
    if dtype == np.float16:
        half = convert("arith.truncf", value, ir.F16Type.get())
        return convert("arith.bitcast", half, integer_type(16))
    if dtype == ml_dtypes.bfloat16:
        if (source := walk.defining(value)) is not None and FROM_BFLOAT16 in source.attributes:
            bits = op("arith.shrui", source.operands[0], 16)
            return convert("arith.trunci", bits, integer_type(16))
        # By hand, since LLVM would call a function that older C libraries lack.
        bits = convert("arith.bitcast", value, integer_type(32))
        odd, low = op("arith.andi", op("arith.shrui", bits, 16), 1), op("arith.andi", bits, 0xFFFF)
        nearest = op("arith.shrui", op("arith.addi", op("arith.addi", bits, 0x7FFF), odd), 16)
        # A NaN that fits keeps its bits, which a bitcast may have put there.
        is_lost = op("arith.andi", compare("uno", value, value), compare("ne", low, 0))
        kept = select(is_lost, _BFLOAT16_NAN, nearest)
        return convert("arith.trunci", kept, integer_type(16))
    return value


def rounded(value: ir.Value, dtype: DType) -> ir.Value:
    return from_memory(to_memory(value, dtype), dtype) if _is_narrow_float(dtype) else value


def literal(value: Array) -> ir.Value:
    """The one element of `value`."""
    is_storage = dtypes.kind(value.dtype) == "storage"
    plain = value.view(np.uint8) if is_storage else value.astype(dtypes.working_type(value.dtype))
    return constant(plain.item(), register_type(value.dtype))


def _by_kind(floating: str = "", signed: str = "", unsigned: str = "") -> Rule:
    def rule(dtype: DType, *operands: ir.Value) -> ir.Value:
        name = {"float": floating, "signed": signed}.get(dtypes.kind(dtype), unsigned or signed)
        return op(name, *operands)

    return rule


def _comparison(floating: str, signed: str, unsigned: str) -> Rule:
    def rule(dtype: DType, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        predicate = {"float": floating, "signed": signed}.get(dtypes.kind(dtype), unsigned)
        return compare(predicate, lhs, rhs)

    return rule


def _division(name: str) -> Rule:
    """x86 traps on a divisor of 0, and on the lowest integer divided by -1."""

    def rule(dtype: DType, lhs: ir.Value, rhs: ir.Value) -> ir.Value:
        if dtypes.kind(dtype) == "float":
            return op(f"arith.{name}f", lhs, rhs)
        if dtypes.kind(dtype) == "unsigned":
            unsafe = compare("eq", rhs, 0)
            result = op(f"arith.{name}ui", lhs, select(unsafe, 1, rhs))
        else:
            unsafe = compare("ule", op("arith.addi", rhs, 1), 1)
            result = op(f"arith.{name}si", lhs, select(unsafe, 1, rhs))
        return select(unsafe, op("arith.muli", lhs, rhs) if name == "div" else 0, result)

    return rule


def _shift_left(dtype: DType, value: ir.Value, count: ir.Value) -> ir.Value:
    return select(compare("ult", count, 8 * dtype.itemsize), op("arith.shli", value, count), 0)


def _shift_right(dtype: DType, value: ir.Value, count: ir.Value) -> ir.Value:
    bits = 8 * dtype.itemsize
    if dtypes.kind(dtype) == "signed":
        return op("arith.shrsi", value, op("arith.minui", count, bits - 1))
    return select(compare("ult", count, bits), op("arith.shrui", value, count), 0)


def _negate(dtype: DType, x: ir.Value) -> ir.Value:
    return op("arith.negf", x) if dtypes.kind(dtype) == "float" else op("arith.subi", 0, x)


def _magnitude(dtype: DType, x: ir.Value) -> ir.Value:
    return x if dtypes.kind(dtype) == "unsigned" else _by_kind("math.absf", "math.absi")(dtype, x)


RULES: dict[type[ops.Elementwise], Rule] = {
    ops.Add: _by_kind("arith.addf", "arith.addi"),
    ops.Sub: _by_kind("arith.subf", "arith.subi"),
    ops.Mul: _by_kind("arith.mulf", "arith.muli"),
    ops.Div: _division("div"),
    ops.Rem: _division("rem"),
    ops.Max: _by_kind("arith.maximumf", "arith.maxsi", "arith.maxui"),
    ops.Min: _by_kind("arith.minimumf", "arith.minsi", "arith.minui"),
    ops.And: _by_kind(signed="arith.andi"),
    ops.Or: _by_kind(signed="arith.ori"),
    ops.Xor: _by_kind(signed="arith.xori"),
    ops.ShiftLeft: _shift_left,
    ops.ShiftRight: _shift_right,
    ops.Equal: _comparison("oeq", "eq", "eq"),
    ops.Less: _comparison("olt", "slt", "ult"),
    ops.LessEqual: _comparison("ole", "sle", "ule"),
    ops.Neg: _negate,
    ops.Abs: _magnitude,
    ops.Pow: _by_kind("math.powf"),
    ops.Exp: _by_kind("math.exp"),
    ops.Expm1: _by_kind("math.expm1"),
    ops.Log: _by_kind("math.log"),
    ops.Log1p: _by_kind("math.log1p"),
    ops.Sqrt: _by_kind("math.sqrt"),
    ops.Erf: _by_kind("math.erf"),
    ops.Tanh: _by_kind("math.tanh"),
    ops.Sin: _by_kind("math.sin"),
    ops.Cos: _by_kind("math.cos"),
    ops.Atan2: _by_kind("math.atan2"),
    ops.Floor: _by_kind("math.floor"),
    ops.Round: _by_kind("math.roundeven"),
    ops.Select: lambda _, *operands: select(*operands),
}


def apply(operation: ops.Elementwise, *operands: ir.Value) -> ir.Value:
    source, result = operation.inputs[-1].dtype, operation.result_dtype()
    if isinstance(operation, ops.Bitcast):
        bits = convert("arith.bitcast", to_memory(operands[0], source), memory_type(result))
        return from_memory(bits, result)
    if isinstance(operation, ops.Cast):
        return cast(operands[0], source, result)
    if isinstance(operation, ops.Saturate):
        return _clamped(operands[0], result)
    if (rule := RULES.get(type(operation))) is None:
        raise DlcompError(
            f"{operation.name} has no rule in dlcomp.lowering.to_linalg.scalars.RULES"
        )
    return rounded(rule(source, *operands), result)


def cast(x: ir.Value, source: DType, result: DType) -> ir.Value:
    return rounded(_cast(x, source, result), result)


def _cast(x: ir.Value, source: DType, result: DType) -> ir.Value:
    to = register_type(result)
    is_float, sign = dtypes.kind(source) == "float", "s" if dtypes.kind(source) == "signed" else "u"
    if element_type(x.type) == to:
        return x
    if result == BOOL:
        return compare("une" if is_float else "ne", x, 0)
    if dtypes.kind(result) == "float":
        if is_float:
            return convert("arith.extf" if result == np.float64 else "arith.truncf", x, to)
        return convert(f"arith.{sign}itofp", x, to)
    if is_float:
        via = ops.saturation_type(result)
        return _cast(_saturate(x, via), via, result)
    is_wider = source == BOOL or result.itemsize > source.itemsize
    return convert(f"arith.ext{sign}i" if is_wider else "arith.trunci", x, to)


def _in_range(x: ir.Value, dtype: DType, offset: int = 0) -> ir.Value:
    """Such that adding `offset` gives a value in the range of `dtype`, the lowest for NaN."""
    lowest, highest = (limit - offset for limit in dtypes.extremes(dtype))
    x = select(compare("ogt", x, lowest), x, lowest)
    return select(compare("olt", x, highest), x, highest)


def _clamped(x: ir.Value, dtype: DType) -> ir.Value:
    """The nearest value of a narrow integer type towards zero."""
    whole = convert("arith.fptosi", _in_range(x, dtype), integer_type(32))
    return convert("arith.trunci", whole, register_type(dtype))


def quantized(x: ir.Value, offset: int, dtype: DType) -> ir.Value:
    """`saturate(round(x) + offset)`. Adding 1.5 * 2**23 leaves a number rounded in the low bits."""
    shifted = op("arith.addf", _in_range(x, dtype, offset), 1.5 * 2**23)
    whole = convert("arith.bitcast", shifted, integer_type(32))
    whole = op("arith.addi", whole, offset) if offset else whole
    return convert("arith.trunci", whole, register_type(dtype))


def _saturate(x: ir.Value, dtype: DType) -> ir.Value:
    lowest, highest = dtypes.extremes(dtype)
    name = "arith.fptosi" if dtypes.kind(dtype) == "signed" else "arith.fptoui"
    whole = convert(name, x, register_type(dtype))
    whole = select(compare("oge", x, highest + 1), highest, whole)
    whole = select(compare("ole", x, lowest), lowest, whole)
    return select(compare("uno", x, x), 0, whole)
