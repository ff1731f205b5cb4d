"""Emits the dot instruction of a micro-kernel."""

from collections.abc import Callable

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import constant, element_bytes, integer_type, op
from dlcomp.target.microkernels import MicroKernel


def _as(value: ir.Value, element: ir.Type) -> ir.Value:
    count = _bits(value) // 8 // element_bytes(element)
    return emit("vector.bitcast", value, to=ir.VectorType.get([count], element))


def _bits(value: ir.Value) -> int:
    return int(ir.VectorType(value.type).shape[0]) * 8 * element_bytes(value.type)


def _call(name: str, to: ir.Type, *operands: ir.Value) -> ir.Value:
    result: ir.Value = llvm.call_intrinsic(to, f"llvm.{name}", operands, [], [])
    return result


def _pair_sums(to: ir.Type, left: ir.Value, right: ir.Value) -> ir.Value:
    name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[_bits(left)]
    return _call(f"x86.{name}", to, left, right)


def _pmaddwd(accumulator: ir.Value, data: ir.Value, weights: ir.Value) -> ir.Value:
    """The data is stored as 16 bits, since `pmaddubsw` on bytes would saturate."""
    pairs = _as(data, integer_type(16))
    wide = emit("arith.extsi", _as(weights, integer_type(8)), to=pairs.type)
    return op("arith.addi", accumulator, _pair_sums(accumulator.type, pairs, wide))


def _pmaddubsw(accumulator: ir.Value, *operands: ir.Value) -> ir.Value:
    names = {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"}
    to = ir.VectorType.get([_bits(accumulator) // 16], integer_type(16))
    name, as_bytes = names[_bits(accumulator)], (_as(x, integer_type(8)) for x in operands)
    pairs = _call(f"x86.{name}", to, *as_bytes)
    return op("arith.addi", accumulator, _pair_sums(accumulator.type, pairs, constant(1, to)))


_SEQUENCES: dict[str, Callable[..., ir.Value]] = {"pmaddwd": _pmaddwd, "pmaddubsw": _pmaddubsw}


def emit_dot(kernel: MicroKernel, accumulator: ir.Value, *operands: ir.Value) -> ir.Value:
    """Takes vectors of accumulators, of packed data and of packed weights."""
    if kernel.intrinsic is None:
        return _SEQUENCES[kernel.name](accumulator, *operands)
    element = ir.BF16Type.get() if kernel.data == "bfloat16" else integer_type(8)
    name = kernel.intrinsic.format(bits=_bits(accumulator))
    return _call(name, accumulator.type, accumulator, *(_as(x, element) for x in operands))
