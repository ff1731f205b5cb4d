"""A `Gemm` as upstream's ops, which mean the same with or without a library."""

from mlir import ir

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
