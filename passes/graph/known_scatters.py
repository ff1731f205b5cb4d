"""Turns a scatter that adds at constant indices around: each row gathers its own updates.

The gradient of an interpolation is such a scatter. A sum of gathers fuses, and uses all threads.
"""

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Op, Tensor, Trait, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Gather, Transpose
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.passes.infra.matching import sole_producer
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_MOST_WASTE = 3
"""Every row gathers as many as the fullest. They may be so many times the updates."""
_MOST_DEPTH = 3

gathering = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("gather-known-scatters")
def gather_known_scatters(root: ir.Operation) -> None:
    """Writes a scatter that adds evenly at constant indices as a sum of gathers."""
    gathering.apply(root)


def _updates_by_row(indices: Array, rows: int) -> Array | None:
    """For each row, the numbers of its updates, and then -1. None if that would be mostly -1."""
    (numbers,) = np.nonzero((indices >= 0) & (indices < rows))
    if not 0 < rows <= _MOST_WASTE * numbers.size:
        return None
    counts = np.bincount(indices[numbers], minlength=rows)
    if rows * counts.max() > _MOST_WASTE * numbers.size:
        return None
    table = np.full((rows, counts.max()), -1)
    is_filled = np.arange(counts.max()) < counts[:, None]
    table[is_filled] = numbers[indices[numbers].argsort(kind="stable")]
    return table


def _gathered(x: Tensor, table: Tensor, axis: int, depth: int = _MOST_DEPTH) -> Tensor:
    """From the operands of what is computed only for this, which then need not be stored."""
    op = sole_producer(x, Op)
    if depth and op is not None and op.has(Trait.ELEMENTWISE):
        return op.mapped(lambda operand: _gathered(operand, table, axis, depth - 1)).build()
    return Gather(x, table, axis).build()


@gathering.pattern
def sum_of_gathers(op: Scatter) -> Tensor | None:
    indices, rows = producer(op.indices, Literal), op.data.shape[0]
    if op.kind != "sum" or indices is None or not isinstance(rows, int):
        return None
    if (table := _updates_by_row(indices.evaluate(), rows)) is None:
        return None
    moved = sole_producer(op.updates, Transpose)
    updates, order = (moved.input, moved.perm) if moved else (op.updates, range(op.updates.rank))
    axis = order[0]
    terms = _gathered(updates, build.constant(np.maximum(table, 0)), axis)
    if (table < 0).any():
        exists = build.constant(np.expand_dims(table >= 0, (*range(2, terms.rank - axis),)))
        terms = build.select(exists, terms, 0)
    return op.data + build.transpose(build.reduce(terms, "sum", [axis + 1]), order)
