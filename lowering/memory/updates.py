"""Cuts long chains of updates in place, over which bufferization takes cubic time."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph.build import MOST_PIECES
from dlcomp.dialects.symbolic import emit

LONGEST_CHAIN = MOST_PIECES
"""A concatenation is such a chain, and is never cut."""


def cut_update_chains(host: ir.Operation) -> None:
    """Puts in a copy now and then, which `elide-copies` takes out again."""
    lengths: dict[ir.Value, int] = {}
    for call in filter(functions.is_kernel_call, walk.nested(host, "func.call")):
        last = len(call.operands) - 1
        if (length := lengths.get(destination := call.operands[last], 0)) == LONGEST_CHAIN:
            with ir.InsertionPoint(call), call.location:
                segments = ir.DenseI32ArrayAttr.get([0, 1, 0])
                call.operands[last] = emit(
                    "bufferization.alloc_tensor", destination, operandSegmentSizes=segments
                )
        lengths.update(dict.fromkeys(call.results, length % LONGEST_CHAIN + 1))
