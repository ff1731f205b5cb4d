"""Gives each buffer that a program allocates the least memory that its schedule allows."""

from dataclasses import dataclass

import islpy as isl

from dlcomp.dialects.core import Sizes
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import DlcompError
from dlcomp.lowering.script.buffers import is_given
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.program import Access, Buffer, Piece, Program, Statement
from dlcomp.lowering.script.polyhedral.sets import OUT


@dataclass(frozen=True, eq=False)
class Storage:
    """A box around the elements that one iteration of `piece` touches."""

    buffer: Buffer
    shape: Sizes
    piece: Piece | None = None
    corner: tuple[isl.PwAff, ...] = ()

    def coordinates(self, statement: Statement, access: Access) -> list[isl.PwAff]:
        if self.piece is None:
            return list(access.index)
        counters = statement.values(self.piece.depth)
        corner = (sets.composed(x, statement.rank, counters) for x in self.corner)
        return [at.sub(start) for at, start in zip(access.index, corner, strict=True)]


def storage_of(program: Program, buffer: Buffer) -> Storage:
    if buffer.value is not None:
        return Storage(buffer, buffer.shape)
    uses = program.uses(buffer)
    for piece in reversed(program.around(program.number_of[x.name] for x, _ in uses)):
        touched = sets.union(statement.touched(access, piece.depth) for statement, access in uses)
        if touched.is_injective():  # No other iteration can then tell what became of an element.
            break
    sides = [_side(program, touched, axis) for axis in range(touched.dim(OUT))]
    leading = len(sides) - len(buffer.shape)
    for axis in [n for n, (_, size) in enumerate(sides) if not is_given(size)]:
        if axis < leading:
            raise DlcompError(f"the memory that '{buffer.name}' needs would depend on the data")
        sides[axis] = sets.number(piece.depth, 0), buffer.shape[axis - leading]
    return Storage(buffer, tuple(x for _, x in sides), piece, tuple(x for x, _ in sides))


def check_storage(program: Program) -> None:
    """That the size of each buffer will be known when the script starts."""
    if not all(map(is_given, program.parameters.sizes.values())):
        for buffer in program.buffers.values():
            storage_of(program, buffer)


def _side(program: Program, touched: isl.Map, axis: int) -> tuple[isl.PwAff, Size]:
    """Where it starts, and how long it is."""
    along = touched.project_out(OUT, axis + 1, touched.dim(OUT) - axis - 1).project_out(
        OUT, 0, axis
    )
    rank = along.dim(sets.IN)
    if along.is_empty():
        return sets.number(rank, 0), 1
    low, high = sets.span(along.range(), sets.axis(1, 0))
    start = along.dim_min(0).gist(along.domain()).coalesce()
    offsets = along.sum(isl.Map.from_pw_aff(start.neg())).range()
    _, farthest = sets.span(offsets, sets.axis(1, 0))
    if low is not None and (farthest is None or high == low + farthest):  # It need not move.
        start, offsets = sets.number(rank, low), along.range()
        offsets = sets.graph(offsets, [sets.shifted(sets.axis(1, 0), -low)]).range()
    if farthest is not None:
        return start, farthest + 1
    build = isl.AstBuild.from_context(program.context)
    longest = build.expr_from_pw_aff(sets.shifted(offsets.dim_max(0), 1))
    return start, sets.to_size(longest, program.parameters.sizes)
