"""Puts contractions into the form that a BLAS library takes, on request."""

from collections.abc import Sequence
from dataclasses import astuple

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.dialects.dlgraph.gemm import GEMM_TYPES, Gemm
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

LARGEST_BLAS_SIZE = 2**31 - 1

matmuls = Patterns("dlgraph")


@register_pass("use-blas")
def use_blas(root: ir.Operation) -> None:
    """Rewrites float32 and float64 contractions as batches of matmuls."""
    matmuls.apply(root)


def _grouped(x: Tensor, labels: str, groups: Sequence[str]) -> Tensor:
    """With one axis for each group of labels."""
    shape = [sizes.product(x.shape[labels.index(label)] for label in group) for group in groups]
    return build.reshape(build.transpose(x, map(labels.index, "".join(groups))), shape)


@matmuls.pattern
def multiply_matrices(op: Contract) -> Tensor | None:
    (lhs, rhs), (left, right, result), extents = op.inputs, op.labels(), op.extents()
    if lhs.dtype not in GEMM_TYPES or any(len(set(x)) < len(x) for x in (left, right)):
        return None
    if result[-1:] not in right:  # The library writes rows, so the last axis should be columns.
        lhs, left, rhs, right = rhs, right, lhs, left
    axes = Contraction.of(
        result, (x for x in left if x not in result), left.__contains__, right.__contains__
    )
    batch, rows, columns, depth = map("".join, astuple(axes))
    # Outer and dot products gain nothing, and the library cannot sum one operand alone.
    if not depth or not rows + columns or set(depth) != set(right) - set(result):
        return None
    lengths = map(op.count, (rows, columns, depth))
    if any(n == 0 or sizes.at_most(LARGEST_BLAS_SIZE + 1, n) for n in lengths):
        return None

    # Each operand keeps its last axis last, so it is copied only if its groups are interleaved.
    flips = left[-1] in rows, right[-1] in depth
    lhs = _grouped(lhs, left, [batch, depth, rows] if flips[0] else [batch, rows, depth])
    rhs = _grouped(rhs, right, [batch, columns, depth] if flips[1] else [batch, depth, columns])
    order, matmul = batch + rows + columns, Gemm(lhs, rhs, *map(int, flips)).build()
    matmul = build.reshape(matmul, [extents[x] for x in order])
    return build.transpose(matmul, map(order.index, result))
