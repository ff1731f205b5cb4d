"""Decides whether a matmul packs each panel into scratch, once for all the tiles that read it."""

from mlir import ir

from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.codegen.transposing import can_transpose
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.matmul import operands_of
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner, iterations
from dlcomp.lowering.schedule.steps import BlockK
from dlcomp.target import tiles

_ROWS_TO_DECODE, _ROWS_TO_COPY = 144, 512
"""With so many in a block, packing takes a few hundredths of the time."""
_WIDE_ROW = 8
"""In vectors."""


def packs_panel(
    plan: Planner, panel: Access, data: Access, rows: list[Loop], columns: Loop
) -> bool:
    if _is_widened(plan):
        may_pack = _has_room(plan) and _repays_widening_once(plan, data, rows, columns)
    else:
        may_pack = can_pack(plan) or is_unpacked_matrix(plan, panel, columns)
    is_many = not sizes.at_most(iterations(rows), tiles.FEW_ROWS)
    return may_pack and plan.choose.whether("pack", is_many)


def can_pack(plan: Planner) -> bool:
    """Whether the weights take decoding, which is best done once for many rows."""
    if not _has_room(plan):
        return False
    is_decoded = len(plan.first.reads) > 2 and any(
        len(x.reads) > 1 for x in operands_of(plan.first)
    )
    return is_decoded or _is_widened(plan)


def is_unpacked_matrix(plan: Planner, panel: Access, columns: Loop) -> bool:
    """Whether its panels along `columns` would be gathered, or be short pieces of long rows."""
    nest, (first, *others), depth = plan.nest, plan.kernel.stages, plan.depth
    if nest.fused or len(first.reads) != 2 or len(others) != 1 or not nest.is_shared(columns):
        return False
    if len({x.source for x in depth}) != 1 or not isinstance(iterations(depth), int):
        return False
    if [x for x in first.reads if nest.stride(x, columns) != 0] != [panel]:
        return False
    if nest.stride(panel, columns) == 1:
        row = nest.stride(panel, depth[-1])
        is_wide = row is not None and plan.typical(row) > _WIDE_ROW * plan.lanes
        is_large = plan.footprint(panel, nest.loops) > plan.target.l2_bytes // 4
        is_scattered, fewest = is_wide and is_large, tiles.PACKED_ROWS
    else:
        is_scattered, fewest = can_transpose(nest, panel, depth[-1]), tiles.FEW_ROWS
    rows = (x for x in plan.free if nest.stride(panel, x) == 0)
    return (
        is_scattered
        and sizes.at_most(iterations(depth), tiles.LONGEST_PACKED_SUM)
        and not sizes.at_most(iterations(rows), fewest)
        and not sizes.at_most(columns.span, plan.lanes // 2)
        and all(nest.stride(x, columns) == 1 for x in others[0].writes)
        and panel.buffer.type.element_type == ir.F32Type.get()
        and bool(operands_of(first))
    )


def block_for_packing(plan: Planner, columns: Loop) -> int:
    """Cuts the sum of a plain matrix, so that a panel stays cached. Gives the rows of a block."""
    if can_pack(plan):
        return _ROWS_TO_DECODE
    outermost, length = plan.depth[0], plan.typical(iterations(plan.depth))
    size = length * plan.typical(columns.span) * plan.first.outputs[0].size
    blocks = min(-(-size // (plan.target.l2_bytes // 4)), tiles.MOST_PLAIN_BLOCKS)
    if (blocks := max(blocks, -(-2 * length // tiles.LONGEST_PANEL))) > 1:
        steps = -(-plan.typical(outermost.span) // blocks)
        if len(plan.depth) == 1:
            steps += -steps % plan.lanes
        if plan.split(outermost, steps).name != outermost.name:
            plan.do(BlockK(outermost.name))
    return _ROWS_TO_COPY


def _has_room(plan: Planner) -> bool:
    is_short = sizes.at_most(iterations(plan.depth), tiles.LONGEST_PANEL)
    is_float = isinstance(plan.first.outputs[0].buffer.type.element_type, ir.FloatType)
    return is_short and is_float and not plan.nest.fused


def _is_widened(plan: Planner) -> bool:
    """Whether converting half floats takes time from the multiply-adds."""
    if plan.target.widens_for_free or plan.first.dot:
        return False
    return sum(x.narrow in ("float16", "bfloat16") for x in operands_of(plan.first)) == 1


def _repays_widening_once(plan: Planner, data: Access, rows: list[Loop], columns: Loop) -> bool:
    """Not in a convolution, which gains more from pairs of panels and from a sum in blocks."""
    summed = plan.depth[-1]
    if plan.nest.stride(data, summed) != 1 or plan.typical(summed.span) <= 2 * plan.lanes:
        return False
    panel = plan.typical(iterations([*plan.depth, columns])) * plan.first.outputs[0].size
    return (
        panel <= plan.target.l2_bytes // 4 and plan.typical(iterations(rows)) >= tiles.ROWS_TO_WIDEN
    )
