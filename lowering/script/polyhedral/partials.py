"""Gives each part of a parallel reduction a result of its own."""

from dataclasses import replace

from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.lowering.script.polyhedral import dependences, nests, sets
from dlcomp.lowering.script.polyhedral.caches import Adding, footprint_of, in_own_copies
from dlcomp.lowering.script.polyhedral.program import (
    PARALLEL,
    SERIAL,
    Access,
    Buffer,
    Level,
    Move,
    Piece,
    Program,
    Statement,
)
from dlcomp.lowering.script.polyhedral.sets import SET

PARTS = 32
"""Of a parallel reduction. It is fixed, so that the result is the same on any number of threads."""
PART_STEP = 4096
"""The iterations that a part takes at a time, if their number is symbolic and each is short."""


def with_partial_results(program: Program) -> Program:
    """Makes each outermost parallel loop free of reductions, or else serial."""
    for piece in program.pieces:
        outer = program.statements[piece.first].loops[: piece.depth]
        kinds = [program.marks[name].kind for name in outer]
        if kinds[-1] == "parallel" and (
            found := [x for x, _ in dependences.carried(program, piece)]
        ):
            # The loop may be in other pieces too, which keep their mark.
            name = unused_name(f"{piece.name}_rest", program.marks)
            inside = program.with_statements(program.within(piece))
            renamed = nests.rename(inside, piece.name, name)
            program = program.replacing(piece, renamed.statements).with_marks({name: SERIAL})
            if "parallel" not in kinds[:-1]:
                accesses = {access for each in found for access in each.accesses}
                program = _in_parts(program, replace(piece, name=name), accesses) or program
            return with_partial_results(program)
    return program


def _in_parts(program: Program, piece: Piece, accesses: set[Access]) -> Program | None:
    uses = [(each, x) for each in program.within(piece) for x in each.accesses if x in accesses]
    inside = {statement.name for statement in program.within(piece)}
    is_entangled = any(
        {x.source, x.sink} <= inside and not x.is_reduction and not accesses.isdisjoint(x.accesses)
        for x in program.dependences
    )
    groups = {(x.buffer, x.combiner): None for _, x in uses}
    if (
        is_entangled
        or any(x.converts for x in accesses)
        or len({x for x, _ in groups}) < len(groups)
    ):
        return None
    low, high = nests.span(program, piece.name)
    is_deep = any(len(x.levels) > piece.depth for x in program.within(piece))
    step = 16 if is_deep else PART_STEP
    step = step if low is None or high is None else -(-(high - low + 1) // PARTS)
    part, turn = (unused_name(f"{piece.name}_{x}", program.marks) for x in ("part", "turn"))

    def in_turns(_: Statement, level: Level) -> list[Level]:
        block = sets.quotient(sets.shifted(level.value, -(low or 0)), step)
        return [
            Level(part, sets.remainder(block, PARTS)),
            Level(turn, sets.quotient(block, PARTS)),
            level,
        ]

    program = nests.changing(program, piece.name, in_turns).with_marks(
        {part: PARALLEL, turn: SERIAL}
    )
    statements, depth = list(program.within(piece)), piece.depth
    adding, starts, ends = Adding(program, replace(piece, name=part)), [], []
    for buffer, combiner in groups:
        own = [
            (each, x)
            for each in statements
            for x in each.accesses
            if x in accesses and x.buffer is buffer
        ]
        partial = Buffer(
            unused_name(f"{buffer.name}_part", program.buffers), buffer.element, buffer.shape
        )
        footprint = footprint_of(own, depth)
        at = sets.axes(footprint.dim(SET))
        starts.append(
            adding.statement(Move("start", str(combiner)), footprint, [(partial, at)], partial.name)
        )
        places = [(partial, at), (buffer, at[depth:])]
        adding.piece = replace(piece, depth=depth - 1)
        ends.append(
            adding.statement(
                Move("combine", str(combiner)), footprint, places, f"{partial.name}_all"
            )
        )
        adding.piece = replace(piece, name=part)
        statements = in_own_copies(statements, own, partial, depth)
    return dependences.analysed(adding.program.replacing(piece, [*starts, *statements, *ends]))
