"""Kernels for the ops that visit elements in order, as `scf` loops on tensors."""

from mlir import ir

from dlcomp.dialects.core import Op
from dlcomp.dialects.dlgraph.gemm import Gemm
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.errors import DlcompError
from dlcomp.lowering.to_linalg.gemm import lower_gemm
from dlcomp.lowering.to_linalg.sequential import parallel, serial
from dlcomp.target.cpu import Target


def lower_sequential(source: Op, out: ir.Value, target: Target) -> ir.Value:
    """`out`, with the result of `source` written to it."""
    kernels = parallel if target.device else serial
    match source:
        case Cumulative():
            return kernels.cumulative(source, out)
        case Argsort():
            return kernels.argsort(source, out)
        case Scatter():
            return kernels.scatter(source, out)
        case Gemm():
            return lower_gemm(source, out)
    raise DlcompError(f"{source.name} has no kernel, so it cannot be compiled")
