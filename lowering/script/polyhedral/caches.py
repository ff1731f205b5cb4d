"""The steps that add buffers and copies: caches and prefetches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import islpy as isl
from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.script.polyhedral import dependences, sets
from dlcomp.lowering.script.polyhedral.program import (
    IF_ADJACENT,
    SERIAL,
    Access,
    Buffer,
    Level,
    Move,
    Piece,
    Program,
    Statement,
)
from dlcomp.lowering.script.polyhedral.sets import IN, SET
from dlcomp.passes.infra.effects import is_pure

Uses = Sequence[tuple[Statement, Access]]


def expanded(
    access: Access, buffer: Buffer, statement: Statement, leading: Sequence[isl.PwAff]
) -> Access:
    """The same element of `buffer`, which has more axes in front."""
    reach = sets.graph(statement.domain, leading).flat_range_product(access.reach)
    return replace(access, buffer=buffer, reach=reach, index=(*leading, *access.index))


def _redirected(
    statements: Sequence[Statement], uses: Uses, change: Callable[[Statement, Access], Access]
) -> list[Statement]:
    chosen = {access for _, access in uses}
    return [
        replace(each, accesses=tuple(change(each, x) if x in chosen else x for x in each.accesses))
        for each in statements
    ]


def in_own_copies(
    statements: Sequence[Statement], uses: Uses, to: Buffer, depth: int
) -> list[Statement]:
    """The uses go to `to`, of which each iteration of the outermost loops has a part."""
    return _redirected(statements, uses, lambda each, x: expanded(x, to, each, each.values(depth)))


def footprint_of(uses: Uses, depth: int) -> isl.Set:
    """The counters of the outermost loops, then the index of an element that they touch."""
    return sets.pairs(sets.union(statement.touched(access, depth) for statement, access in uses))


@dataclass
class Adding:
    """Makes the statements that go into one piece."""

    program: Program
    piece: Piece

    def statement(
        self,
        work: Move,
        domain: isl.Set,
        places: Sequence[tuple[Buffer, Sequence[isl.PwAff]]],
        stem: str,
        order: Sequence[int] | None = None,
    ) -> Statement:
        """`domain` starts with the counters around the piece's body. The rest get new loops."""
        program, depth, at = self.program, self.piece.depth, sets.axes(domain.dim(SET))
        neighbour, own = program.statements[self.piece.first], list[Level]()
        for number, position in enumerate(order or range(depth, len(at))):
            own.append(Level(unused_name(f"{stem}_{number}", program.marks), at[position]))
            is_innermost = depth + len(own) == len(at) and work.kind != "fetch"
            program = program.with_marks({own[-1].name: IF_ADJACENT if is_innermost else SERIAL})
        self.program, outer = program, neighbour.loops[:depth]
        accesses = [Access(None, x, False, sets.graph(domain, y), tuple(y)) for x, y in places]
        accesses[-1] = replace(accesses[-1], writes=work.kind != "fetch")
        if work.kind == "combine":
            accesses[-1] = replace(accesses[-1], combiner=work.combiner)
            accesses.insert(1, replace(accesses[-1], writes=False))
        levels = (*map(Level, outer, at), *own)
        name = unused_name(f"{stem}_{work.kind}", program.number_of)
        return Statement(name, work, neighbour.location, domain, tuple(accesses), levels, outer)


def _in_each_piece(
    program: Program,
    name: str,
    loop: str,
    change: Callable[[Adding, Buffer, Uses], Sequence[Statement] | None],
) -> Program:
    """`change` gives the piece's new statements, or None to leave it."""
    buffer, is_changed = program.buffer(name), False
    for piece in reversed(program.pieces_of(loop)):
        uses = [x for x in program.uses(buffer, piece) if x[0].work != Move("fetch")]
        adding = Adding(program, piece)
        if uses and (statements := change(adding, buffer, uses)) is not None:
            program, is_changed = adding.program.replacing(piece, statements), True
    if not is_changed:
        raise DlcompError(f"the loop '{loop}' does not use '{name}' in this way")
    return dependences.analysed(program)


def cache(program: Program, name: str, loop: str, cache_name: str, *, writes: bool) -> Program:
    def change(adding: Adding, buffer: Buffer, uses: Uses) -> Sequence[Statement] | None:
        stores, piece = [x for x in uses if x[1].writes], adding.piece
        if stores and not writes:
            raise DlcompError(f"the loop '{loop}' also writes '{name}'", "use cache_write")
        if writes and not stores:
            return None
        local = Buffer(
            unused_name(cache_name, adding.program.buffers), buffer.element, buffer.shape
        )
        if not writes and (packed := _packed(adding, local, uses)) is not None:
            return packed
        footprint = footprint_of(uses, piece.depth)
        at = sets.axes(footprint.dim(SET))
        places = [(buffer, at[piece.depth :]), (local, at)]
        inside = in_own_copies(adding.program.within(piece), uses, local, piece.depth)
        is_needed = dependences.has_exposed_reads(adding.program, buffer, piece)
        if is_needed or not all(access.is_sure for _, access in stores):
            inside.insert(0, adding.statement(Move("copy"), footprint, places, local.name))
        if stores:
            written = footprint_of(stores, piece.depth)
            inside.append(
                adding.statement(Move("copy"), written, places[::-1], f"{local.name}_out")
            )
        return inside

    return _in_each_piece(program, name, loop, change)


def pack(program: Program, name: str, number: int, loop: str) -> Program:
    """As `cache`, for one access of one statement, and only if it can be laid out in order.

    What is done to the element alone, such as scaling it, is done once, while it is copied.
    """
    statement = program[name]
    (piece,) = (x for x in program.pieces_of(loop) if statement in program.within(x))
    adding, access = Adding(program, piece), statement.accesses[number]
    assert access.operation is not None
    buffer, value = access.buffer, _derived(access.operation.result, program.defined)
    local = Buffer(unused_name(f"{buffer.name}_packed", program.buffers), value.type, ())
    is_written = any(x.writes for _, x in program.uses(buffer, piece))
    packed = None if is_written else _packed(adding, local, [(statement, access)], value)
    if packed is None:
        raise DlcompError(f"'{buffer.name}' cannot be packed")
    return dependences.analysed(adding.program.replacing(piece, packed))


def _derived(value: ir.Value, defined: frozenset[ir.Value]) -> ir.Value:
    while len(users := walk.users(value)) == 1 and is_pure(user := users[0]):
        is_number = isinstance(user.result.type, ir.FloatType | ir.IntegerType)
        if not is_number or any(x != value and x in defined for x in user.operands):
            break
        value = user.result
    return value


def _packed(
    adding: Adding, local: Buffer, uses: Uses, value: ir.Value | None = None
) -> list[Statement] | None:
    """The copy has an axis for each inner loop that moves the access, so it is read in order."""
    (statement, access), depth = uses[0], adding.piece.depth
    if not all(x is statement and y.is_sure and y.reach.is_equal(access.reach) for x, y in uses):
        return None
    element, kept = statement.touched(access, len(statement.levels)), statement.values()
    for position in reversed(range(depth, len(kept))):
        if (shorter := element.project_out(IN, position, 1)).is_single_valued():
            element = shorter
            del kept[position]
    counters = sets.graph(element.domain(), sets.axes(len(kept))[:depth])
    if not counters.flat_range_product(element).is_injective():
        return None
    source, local = sets.functions_of(element), replace(local, shape=())

    def moved_axis(position: int) -> int:
        return next((n for n, x in enumerate(source) if sets.depends(x, position)), 0)

    places = [(access.buffer, source), (local, sets.axes(len(kept)))]
    order = sorted(range(depth, len(kept)), key=moved_axis)
    copy = adding.statement(Move("copy", value=value), element.domain(), places, local.name, order)
    if value is not None:
        load = replace(copy.accesses[0], operation=access.operation)
        copy = replace(copy, accesses=(load, copy.accesses[1]))
    reach = sets.graph(statement.domain, kept)
    return [
        copy,
        *_redirected(
            adding.program.within(adding.piece),
            uses,
            lambda _, x: Access(
                walk.defining(value) if value else x.operation, local, False, reach, tuple(kept)
            ),
        ),
    ]


def fetch(program: Program, name: str, loop: str, distance: int, line_bytes: int) -> Program:
    def change(adding: Adding, buffer: Buffer, uses: Uses) -> Sequence[Statement]:
        if buffer.value is None or not buffer.shape or not all(x.is_sure for _, x in uses):
            raise DlcompError(f"'{name}' must be an argument or a result, with affine indices")
        depth, length = adding.piece.depth, max(line_bytes // element_bytes(buffer.element), 1)
        footprint = footprint_of(uses, depth)
        at = sets.axes(footprint.dim(SET))
        ahead = [*at[: depth - 1], sets.shifted(at[depth - 1], -distance), *at[depth:-1]]
        lines = sets.graph(footprint, [*ahead, sets.quotient(at[-1], length)]).range()
        present = uses[0][0].time(depth).range()
        lines = lines.intersect(present.add_dims(SET, len(at) - depth))
        places = [(buffer, [*at[depth:-1], sets.scaled(at[-1], length)])]
        fetching = adding.statement(Move("fetch"), lines, places, f"{name}_ahead")
        return [fetching] * (not lines.is_empty()) + [*adding.program.within(adding.piece)]

    return _in_each_piece(program, name, loop, change)
