"""Picks the loops of a kernel that reads its elements in another order than it writes them."""

from itertools import product

from dlcomp.dialects.symbolic import Symbol, sizes
from dlcomp.lowering.codegen.interleaving import can_interleave
from dlcomp.lowering.codegen.lanes import Lane
from dlcomp.lowering.codegen.shuffles import nearby_offsets, vectors_covering
from dlcomp.lowering.codegen.transposing import QUAD, can_transpose
from dlcomp.lowering.schedule import planner
from dlcomp.lowering.schedule.bodies import Choice, read_body
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop

_BLOCK_STEPS, _BLOCK_QUADS = 8, 8
_COPIED_ROWS = 16
_SHORT_PIECE = 256
"""In bytes."""


def loads_for(plan: planner.Planner, access: Access, loop: Loop) -> int | None:
    """How many vectors hold what the lanes along `loop` read, if they are few."""
    lane, start = Lane(plan.lanes), Symbol("vector").expr * plan.lanes
    address = plan.nest.in_loops(access.address)
    first, each = (sizes.substitute(address, {loop.counter: start + n}) for n in (0, lane.expr))
    if each == first:
        return 1
    offsets = nearby_offsets(each - first, lane, plan.lanes)
    return vectors_covering(offsets) if offsets else None


def transposed_loop(plan: planner.Planner, columns: Loop) -> Loop | None:
    """The loop along which an operand lies, if the lanes would have to gather it."""
    if len(plan.kernel.stages) > 1 or plan.nest.fused:
        return None
    if plan.first.other_indices and any(isinstance(x, Choice) for x in read_body(plan.first).steps):
        return None
    gathered = [x for x in plan.first.reads if plan.nest.stride(x, columns) not in (0, 1)]
    gathered = [x for x in gathered if (loads_for(plan, x, columns) or QUAD) >= QUAD]
    for access, loop in product(gathered, plan.free):
        is_plain = loop.extent == loop.span and not sizes.at_most(loop.extent, QUAD - 1)
        if is_plain and not plan.bounds_another(loop) and can_transpose(plan.nest, access, loop):
            return loop
    return None


def transposed_block(plan: planner.Planner, quads: Loop, vectors: Loop) -> list[Loop]:
    """A quad is a part of a cache line, which must still be cached when the next quad is read."""
    between = plan.nest.loops[plan.nest.loops.index(quads) + 1 :]
    cached_lines = plan.target.l2_bytes // 8 // plan.target.line_bytes
    is_cached = sizes.at_most(planner.iterations(between), QUAD * cached_lines)
    if not plan.choose.whether("transposed_blocks", not is_cached):
        return []
    return [plan.split(quads, _BLOCK_QUADS), plan.split(vectors, _BLOCK_STEPS)]


def copied_block(plan: planner.Planner, columns: Loop) -> list[Loop]:
    """If each step would read a short piece of another row, a few rows are read to their end."""
    nest, around = plan.nest, [x for x in plan.free if x.source != columns.source]
    if len(plan.kernel.stages) > 1 or len(around) < 2 or nest.fused:
        return []
    *outer, down = around
    own = [x for x in nest.loops if x.source == columns.source]
    if any(x.extent != x.span for x in around):
        return []
    for access in plan.first.reads:
        piece, apart = nest.stretch(access, [down, *own])
        along = next((x for x in outer if nest.stride(access, x) == piece), None)
        is_large = plan.footprint(access, nest.loops) > plan.target.l2_bytes // 2
        if (
            along
            and apart == [down]
            and is_large
            and sizes.at_most(piece * access.size, _SHORT_PIECE)
        ):
            rows = plan.split(down, _COPIED_ROWS)
            if rows.name == down.name:
                return []
            plan.order(plan.current([*(x for x in outer if x is not along), down, along]))
            return plan.current([rows, *(x for x in own if x.name != columns.name)])
    return []


def phase_loop(plan: planner.Planner, columns: Loop) -> Loop | None:
    """The short loop that fills the gaps between the elements which the lanes store."""
    if len(plan.kernel.stages) > 1 or len(writes := plan.first.writes) != 1:
        return None
    return next((x for x in plan.free if can_interleave(plan.nest, writes[0], x, columns)), None)
