"""`compute_at`: moves the statements that fill a buffer into a loop that reads it."""

from dataclasses import replace

import islpy as isl

from dlcomp.errors import DlcompError
from dlcomp.lowering.script.polyhedral import dependences, sets
from dlcomp.lowering.script.polyhedral.caches import expanded
from dlcomp.lowering.script.polyhedral.program import (
    Access,
    Buffer,
    Level,
    Piece,
    Program,
    Statement,
)

MOST_ROUNDS = 8
"""Of following what the needed iterations need in turn. A scan would never end."""


def compute_at(program: Program, name: str, loop: str) -> Program:
    """What several iterations of `loop` read is computed in each of them."""
    buffer = program.buffer(name)
    if buffer.value is not None:
        raise DlcompError(f"'{name}' is an argument or a result, which must be there as a whole")
    producers, private = _producers(program, buffer)
    readers = [x for x, _ in program.uses(buffer) if x not in producers]
    numbers = [program.number_of[x.name] for x in readers]
    piece = next((x for x in program.around(numbers or [0]) if x.name == loop), None)
    if piece is None or not readers or not producers:
        raise DlcompError(f"all that reads '{name}' must be inside the loop '{loop}'")
    if any(program.number_of[x.name] >= piece.first for x in producers):
        raise DlcompError(f"all that writes '{name}' must come before the loop '{loop}'")
    shared, *others = {dependences.common_depth(program, x, readers[0]) for x in producers}
    if others:
        raise DlcompError(f"'{name}' is written both inside and outside a loop around '{loop}'")
    _check_inputs(program, producers, private, piece, shared)
    needed = _needed(program, producers, buffer, piece, shared)
    copies = {x: replace(x) for x in private}

    def in_copies(statement: Statement) -> Statement:
        def moved(x: Access) -> Access:
            leading = statement.values(piece.depth)
            return expanded(x, copies[x.buffer], statement, leading) if x.buffer in copies else x

        return replace(statement, accesses=tuple(map(moved, statement.accesses)))

    outer = readers[0].loops[: piece.depth]
    placed = [_repeated(x, needed[x], outer, shared) for x in producers if not needed[x].is_empty()]
    program = program.replacing(piece, [*map(in_copies, [*placed, *program.within(piece)])])
    program = program.with_statements(x for x in program.statements if x not in producers)
    if any(dependences.has_exposed_reads(program, x) for x in copies.values()):
        raise DlcompError(
            f"'{name}' keeps values from earlier iterations of a loop around '{loop}'"
        )
    return dependences.analysed(program)


def _producers(program: Program, buffer: Buffer) -> tuple[list[Statement], set[Buffer]]:
    """Those that write `buffer`, and the variables that only they and their helpers use."""
    members, private = {x for x, access in program.uses(buffer) if access.writes}, {buffer}
    while True:
        used = {x.buffer for statement in members for x in statement.accesses} - private
        depths = {
            x: program.around(program.number_of[y.name] for y, _ in program.uses(x)) for x in used
        }
        consumers = [program.number_of[x.name] for x, _ in program.uses(buffer)]
        outside = program.around(consumers)
        variables = {x for x in used if x.value is None and depths[x][-1] not in outside}
        variables = {
            x
            for x in variables
            if any(program.number_of[y.name] in depths[x][-1].numbers for y in members)
        }
        if not variables:
            return [x for x in program.statements if x in members], private
        private |= variables
        members |= {statement for x in variables for statement, _ in program.uses(x)}


def _check_inputs(
    program: Program, producers: list[Statement], private: set[Buffer], piece: Piece, shared: int
) -> None:
    for access in (x for statement in producers for x in statement.accesses):
        if access.writes and access.buffer not in private:
            raise DlcompError(f"the same statements also write '{access.buffer.name}'")
    for each in program.dependences:
        source, sink = program[each.source], program[each.sink]
        is_passed = program.number_of[each.source] < program.number_of[each.sink] < piece.stop
        if source in producers and is_passed and each.accesses[0].buffer not in private:
            pairs = dependences.together(source, sink, shared)
            dependences.refuse(program, each, pairs, "an input would be overwritten first")


def _needed(
    program: Program, producers: list[Statement], buffer: Buffer, piece: Piece, shared: int
) -> dict[Statement, isl.Map]:
    """From the counters around the piece's body to the iterations that it needs."""

    def sources(reader: Statement, wanted: isl.Map, writer: Statement) -> list[isl.Map]:
        order = dependences.earlier(program, writer, reader)
        order = order.intersect(dependences.together(writer, reader, shared)).reverse()
        return [
            wanted.apply_range(dependences.meeting(read, write).intersect(order))
            for read in reader.accesses
            for write in writer.accesses
            if write.writes and not read.writes and read.buffer is write.buffer
        ]

    fresh = {x: x.time(piece.depth).reverse() for x in program.within(piece)}
    nothing = isl.Map.from_domain(sets.universe(piece.depth).complement())
    needed = {x: nothing.add_dims(sets.OUT, x.rank) for x in producers}
    for _ in range(MOST_ROUNDS):
        grown = {
            x: sets.union([needed[x], *(y for pair in fresh.items() for y in sources(*pair, x))])
            for x in producers
        }
        fresh = {x: grown[x] for x in producers if not grown[x].is_subset(needed[x])}
        if not fresh:
            return needed
        needed = grown
    raise DlcompError(f"each element of '{buffer.name}' needs a long chain of others")


def _repeated(
    statement: Statement, needed: isl.Map, outer: tuple[str, ...], shared: int
) -> Statement:
    """Its iterations get the counters of the `outer` loops as further coordinates."""
    domain = sets.pairs(needed.reverse()).coalesce()
    at = sets.axes(statement.rank + len(outer))
    own = at[: statement.rank]
    original = sets.graph(domain, own)

    def widened(function: isl.PwAff) -> isl.PwAff:
        return sets.composed(function, len(at), own)

    accesses = tuple(
        replace(x, reach=original.apply_range(x.reach), index=tuple(map(widened, x.index)))
        for x in statement.accesses
    )
    inner = (Level(x.name, widened(x.value)) for x in statement.levels[shared:])
    levels = (*map(Level, outer, at[statement.rank :]), *inner)
    return replace(statement, domain=domain, accesses=accesses, levels=levels)
