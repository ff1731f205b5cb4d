"""Fuses the outer loops of nests that isl has left apart, since it wants whole bands or nothing."""

from collections.abc import Container

from dlcomp.lowering.script.auto.draft import Draft, Stride, extent, stride
from dlcomp.lowering.script.polyhedral import dependences, nests
from dlcomp.lowering.script.polyhedral.program import SERIAL, Buffer, Piece, Program

FARTHEST = 3
"""How many nests back to look."""


def fuse_rows(draft: Draft, apart: Container[str]) -> None:
    """A row that one nest has touched is then still in the cache for the next.

    The statements that are `apart` keep their loops.
    """
    position = 1
    while position < len(outermost := [x for x in draft.program.pieces if x.depth == 1]):
        for first in reversed(outermost[max(position - FARTHEST, 0) : position]):
            pair = first, outermost[position]
            is_free = all(x.name not in apart for each in pair for x in draft.program.within(each))
            if is_free and _gains(draft.program, *pair) and _fuse(draft, *pair):
                position = max(position - 1, 1)  # The fused nest may join an earlier one.
                break
        else:
            position += 1


def _swept(program: Program, piece: Piece) -> set[Buffer]:
    uses = ((each, x) for each in program.within(piece) for x in each.accesses)
    return {x.buffer for each, x in uses if stride(each, x, piece.name) is not Stride.STILL}


def _gains(program: Program, first: Piece, second: Piece) -> bool:
    extents = {extent(program.statements[x.first], x.name) for x in (first, second)}
    is_whole = all(len(program.pieces_of(x.name)) == 1 for x in (first, second))
    return is_whole and len(extents) == 1 and bool(_swept(program, first) & _swept(program, second))


def _fuse(draft: Draft, first: Piece, second: Piece) -> bool:
    """What stands between them goes before both."""
    old, marks = draft.program.statements, [draft.program.marks[x.name] for x in (first, second)]
    moved = [*old[: first.first], *old[first.stop : second.first], *old[first.first : first.stop]]
    # A short vector loop gives up its vectors to join a nest.
    mark = marks[0] if marks[0] == marks[1] else SERIAL
    was_free = not any(dependences.is_sequential(draft.program, x.name) for x in (first, second))

    def fused(program: Program) -> Program:
        program = program.with_statements([*moved, *old[second.first :]])
        return nests.rename(program, second.name, first.name).with_marks({first.name: mark})

    def stays_free(program: Program) -> bool:
        return not (was_free and dependences.is_sequential(program, first.name))

    return draft.attempt(fused, stays_free)
