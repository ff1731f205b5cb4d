"""Emits the dot instruction of a micro-kernel."""

from collections.abc import Callable

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import compare, constant, element_bytes, integer_type, op, select
from dlcomp.target.microkernels import MicroKernel


def as_elements(value: ir.Value, element: ir.Type) -> ir.Value:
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
    pairs = as_elements(data, integer_type(16))
    if _bits(weights) < _bits(pairs):
        weights = emit("arith.extsi", as_elements(weights, integer_type(8)), to=pairs.type)
    sums = _pair_sums(accumulator.type, pairs, as_elements(weights, integer_type(16)))
    return op("arith.addi", accumulator, sums)


def byte_pair_sums(unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """`pmaddubsw`: the products of adjacent bytes, added in 16 bits, which may saturate."""
    names = {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"}
    to = ir.VectorType.get([_bits(signed) // 16], integer_type(16))
    return _call(f"x86.{names[_bits(signed)]}", to, unsigned, signed)


def widened(halves: ir.Value) -> ir.Value:
    """The sums of adjacent 16-bit lanes, in 32 bits."""
    to = ir.VectorType.get([_bits(halves) // 32], integer_type(32))
    return _pair_sums(to, halves, constant(1, halves.type))


def with_signs(data: ir.Value, signs: ir.Value) -> ir.Value:
    """Bytes, negated where `signs` are negative. Where those are 0, a byte may become 0."""
    if name := {128: "ssse3.psign.b.128", 256: "avx2.psign.b"}.get(_bits(data)):
        return _call(f"x86.{name}", data.type, data, signs)
    return select(compare("slt", signs, 0), op("arith.subi", 0, data), data)


def _pmaddubsw(accumulator: ir.Value, *operands: ir.Value) -> ir.Value:
    pairs = byte_pair_sums(*(as_elements(x, integer_type(8)) for x in operands))
    return op("arith.addi", accumulator, widened(pairs))


_SEQUENCES: dict[str, Callable[..., ir.Value]] = {"pmaddwd": _pmaddwd, "pmaddubsw": _pmaddubsw}


def emit_dot(kernel: MicroKernel, accumulator: ir.Value, *operands: ir.Value) -> ir.Value:
    """Takes vectors of accumulators, of packed data and of packed weights."""
    if kernel.intrinsic is None:
        return _SEQUENCES[kernel.name](accumulator, *operands)
    element = ir.BF16Type.get() if kernel.data == "bfloat16" else integer_type(8)
    name = kernel.intrinsic.format(bits=_bits(accumulator))
    return _call(name, accumulator.type, accumulator, *(as_elements(x, element) for x in operands))
