"""A `Gemm` as upstream's ops, which mean the same with or without a library."""

from mlir import ir

from dlcomp.dialects.dlgraph.gemm import Gemm
from dlcomp.lowering.emit import constant, element_type, multiply_add


def indexing_maps(transpose_lhs: int, transpose_rhs: int) -> ir.ArrayAttr:
    operands = ["k, m" if transpose_lhs else "m, k", "n, k" if transpose_rhs else "k, n", "m, n"]
    maps = (f"affine_map<(b, m, n, k) -> (b, {axes})>" for axes in operands)
    return ir.ArrayAttr.get([*map(ir.Attribute.parse, maps)])


def lower_gemm(source: Gemm, out: ir.Value) -> ir.Value:
    element = element_type(out.type)
    zeros, block = _structured("linalg.fill", [constant(0, element)], out)
    with ir.InsertionPoint(block):
        ir.Operation.create("linalg.yield", operands=[block.arguments[0]])
    maps = indexing_maps(source.transpose_lhs, source.transpose_rhs)
    factors = [source.lhs.value, source.rhs.value]
    product, block = _structured("linalg.batch_matmul", factors, zeros, indexing_maps=maps)
    with ir.InsertionPoint(block):
        ir.Operation.create("linalg.yield", operands=[multiply_add(*block.arguments)])
    return product


def _structured(
    name: str, inputs: list[ir.Value], out: ir.Value, **attributes: ir.Attribute
) -> tuple[ir.Value, ir.Block]:
    """The result of a named op, and its empty body. Upstream's builders are slow to import."""
    operands = [*inputs, out]
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([len(inputs), 1])
    operation = ir.Operation.create(name, [out.type], operands, attributes, regions=1)
    block = operation.regions[0].blocks.append(*(element_type(x.type) for x in operands))
    return operation.result, block
