"""A `Gemm` as upstream's ops, which mean the same with or without a library."""

from collections.abc import Iterator
from itertools import pairwise, product

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph.gemm import Gemm
from dlcomp.lowering.emit import constant, element_type, fill, multiply_add, structured


def indexing_maps(transpose_lhs: int, transpose_rhs: int) -> ir.ArrayAttr:
    operands = ["k, m" if transpose_lhs else "m, k", "n, k" if transpose_rhs else "k, n", "m, n"]
    maps = (f"affine_map<(b, m, n, k) -> (b, {axes})>" for axes in operands)
    return ir.ArrayAttr.get([*map(ir.Attribute.parse, maps)])


def lower_gemm(source: Gemm, out: ir.Value) -> ir.Value:
    zeros = fill(constant(0, element_type(out.type)), out)
    maps = indexing_maps(source.transpose_lhs, source.transpose_rhs)
    operands = [source.lhs.value, source.rhs.value]
    matmul, block = structured("linalg.batch_matmul", operands, zeros, indexing_maps=maps)
    with ir.InsertionPoint(block):
        ir.Operation.create("linalg.yield", operands=[multiply_add(*block.arguments)])
    return matmul


def gemms(root: ir.Operation) -> Iterator[tuple[ir.Operation, ir.Operation, tuple[int, ...]]]:
    """Finds them in bufferized kernels: the fill, the matmul, and which operands are flipped."""
    for kernel in functions.kernels(root):
        pairs = [x for x in pairwise(walk.operations(walk.body(kernel))) if _is_gemm(*x)]
        for zeros, matmul in pairs:
            if flips := _flips(matmul):
                yield zeros, matmul, flips


def _is_gemm(fill: ir.Operation, matmul: ir.Operation) -> bool:
    if (fill.name, matmul.name) != ("linalg.fill", "linalg.batch_matmul"):
        return False
    (start, out), element = fill.operands, fill.operands[0].type
    source, types = walk.defining(start), [x.type for x in matmul.operands]
    return (
        isinstance(element, ir.F32Type | ir.F64Type)
        and out == matmul.operands[2]
        and all(x == ir.MemRefType.get(x.shape, element) for x in types)
        and source is not None
        and source.name == "arith.constant"
        and source.attributes["value"].value == 0
    )


def _flips(matmul: ir.Operation) -> tuple[int, ...] | None:
    """Whether each operand is transposed. None if one is broadcast."""
    maps = matmul.attributes["indexing_maps"]
    return next((x for x in product((0, 1), repeat=2) if indexing_maps(*x) == maps), None)
