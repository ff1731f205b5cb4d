"""Leaves a matmul's operand unpacked, where each thread had better pack its own panels.

A packed copy of the whole is too much work beside few rows, or too large for the caches. The
kernel's schedule then has a `pack` step.
"""

from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Tensor, Trait, producer, view, walk
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.movement import View
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, Pack, Unpack, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import (
    is_constant,
    sole_producer,
    stride_along,
    unviewed,
    unwidened,
)
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.tiles import LONGEST_PACKED_SUM

_ROWS_THAT_REPAY_A_COPY = 320
_FEWEST_PANELS = 8
"""Threads share out panels, and not tiles."""
_CHEAP_ROWS = 8
"""With so few for each panel, the copy costs more than idle threads do."""
_LOOKAHEAD = 64

late = Patterns("dltensor")


@register_pass("pack-late")
def pack_late(root: ir.Operation, *, target: str = "host") -> None:
    """Drops the packed copy of a matrix that is read at run time, if it would not pay."""
    late.apply(root, find_target(target))


@late.pattern
def read_in_place(op: Contract, target: Target) -> Tensor | None:
    axes, result = op.axes(), op.labels()[2]
    name = "rhs" if result[-1:] in op.labels()[1] else "lhs"
    seen = sole_producer(getattr(op, name), Unpack)
    packing = sole_producer(seen.input, Pack) if seen else None
    if packing is None or axes.batch or len(op.summed()) != 1:
        return None
    matrix = packing.input
    if matrix.dtype != FLOAT32 or matrix.rank != 2 or is_constant(matrix):
        return None
    is_short = sizes.at_most(op.count(op.summed()), LONGEST_PACKED_SUM)
    if not is_short or any(unwidened(x) != x for x in op.inputs):
        return None
    if not _lies_in_rows(matrix) or _is_one_of_several_parts(op):
        return None
    rows = op.count(axes.rows if name == "rhs" else axes.columns)
    is_few = not sizes.at_most(_ROWS_THAT_REPAY_A_COPY, rows)
    size = sizes.product(matrix.shape) * FLOAT32.itemsize
    if not isinstance(size, int) or size <= (target.l2_bytes // 4 if is_few else target.l3_bytes):
        return None
    panels = sizes.ceildiv(matrix.shape[packing.axis], packing.block)
    if sizes.at_most(panels, _FEWEST_PANELS - 1) and not sizes.at_most(rows, panels * _CHEAP_ROWS):
        return None
    return into_new(replace(op, lhs=matrix) if name == "lhs" else replace(op, rhs=matrix))


def _lies_in_rows(matrix: Tensor) -> bool:
    steps = [stride_along(matrix, axis) for axis in (0, 1)]
    return 1 in steps and None not in steps


def _is_one_of_several_parts(op: Contract) -> bool:
    """Such a kernel, as that of attention, has other uses for its scratch."""
    if any(producer(unviewed(x), IntermediateBuffer) for x in op.inputs):
        return True
    users = [*map(view, walk.users(op.result.value))]
    for user in users:
        if isinstance(user, IntermediateBuffer):
            return True
        passes_on = user and (isinstance(user, View) or user.has(Trait.ELEMENTWISE))
        if user and passes_on and len(users) < _LOOKAHEAD:
            users += map(view, walk.users(user.result.value))
    return False
