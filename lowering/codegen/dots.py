"""The instructions that multiply the narrow elements of two words, and add them to a third."""

from collections.abc import Callable

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects.symbolic.size_ir import emit
from dlcomp.lowering.emit import element_bytes, integer_type, op


def _as(value: ir.Value, element: ir.Type) -> ir.Value:
    count = _bits(value) // 8 // element_bytes(element)
    return emit("vector.bitcast", value, to=ir.VectorType.get([count], element))


def _bits(value: ir.Value) -> int:
    return int(ir.VectorType(value.type).shape[0]) * 8 * element_bytes(value.type)


def _call(name: str, to: ir.Type, *operands: ir.Value) -> ir.Value:
    result: ir.Value = llvm.call_intrinsic(to, f"llvm.{name}", operands, [], [])
    return result


def _vpdpbusd(total: ir.Value, *factors: ir.Value) -> ir.Value:
    name = f"x86.avx512.vpdpbusd.{_bits(total)}"
    return _call(name, total.type, total, *(_as(x, integer_type(8)) for x in factors))


def _pmaddwd(total: ir.Value, data: ir.Value, weights: ir.Value) -> ir.Value:
    """The even and the odd bytes in turn, as 16 bits. `pmaddubsw` would saturate."""
    name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[_bits(total)]
    unsigned, signed = (_as(x, integer_type(16)) for x in (data, weights))
    even = op("arith.andi", unsigned, 0xFF), op("arith.shrsi", op("arith.shli", signed, 8), 8)
    odd = op("arith.shrui", unsigned, 8), op("arith.shrsi", signed, 8)
    for pair in (even, odd):
        total = op("arith.addi", total, _call(f"x86.{name}", total.type, *pair))
    return total


def _sdot(total: ir.Value, *factors: ir.Value) -> ir.Value:
    return _call(
        "aarch64.neon.sdot", total.type, total, *(_as(x, integer_type(8)) for x in factors)
    )


def _vdpbf16ps(total: ir.Value, *factors: ir.Value) -> ir.Value:
    name = f"x86.avx512bf16.dpbf16ps.{_bits(total)}"
    return _call(name, total.type, total, *(_as(x, ir.BF16Type.get()) for x in factors))


INSTRUCTIONS: dict[str, Callable[[ir.Value, ir.Value, ir.Value], ir.Value]] = {
    "vpdpbusd": _vpdpbusd,
    "pmaddwd": _pmaddwd,
    "sdot": _sdot,
    "vdpbf16ps": _vdpbf16ps,
}
"""Each takes vectors of totals, of words of data and of words of weights."""
