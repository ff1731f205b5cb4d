"""Which iterations touch the same element, and whether a schedule keeps them in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import islpy as isl

from dlcomp.dialects.core import locations
from dlcomp.errors import ScheduleError
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.program import (
    Access,
    Buffer,
    Dependence,
    Move,
    Piece,
    Program,
    Statement,
)
from dlcomp.lowering.script.polyhedral.sets import PARAM, SET


def common_depth(program: Program, first: Statement, second: Statement) -> int:
    return program.around(program.number_of[x.name] for x in (first, second))[-1].depth


def together(first: Statement, second: Statement, depth: int) -> isl.Map:
    """The pairs of iterations in which the outermost loops have the same counters."""
    return first.time(depth).apply_range(second.time(depth).reverse())


def earlier(program: Program, first: Statement, second: Statement) -> isl.Map:
    """The pairs in which the iteration of `first` runs before that of `second`."""
    depth = common_depth(program, first, second)
    compare = (
        isl.Map.lex_le_map
        if program.number_of[first.name] < program.number_of[second.name]
        else isl.Map.lex_lt_map
    )
    return compare(first.time(depth), second.time(depth))


def meeting(first: Access, second: Access) -> isl.Map:
    return first.reach.apply_range(second.reach.reverse())


def analysed(program: Program) -> Program:
    """With the dependences of its present order."""
    found, orders = [], dict[tuple[str, str], isl.Map]()
    for buffer in program.buffers.values():
        uses = [x for x in program.uses(buffer) if x[0].work != Move("fetch")]
        for (source, first), (sink, second) in product(uses, uses):
            if (first.writes or second.writes) and not (pairs := meeting(first, second)).is_empty():
                if (key := (source.name, sink.name)) not in orders:
                    orders[key] = earlier(program, source, sink)
                if not (pairs := pairs.intersect(orders[key])).is_empty():
                    found.append(Dependence(*key, (first, second), pairs.coalesce()))
    return replace(program, dependences=tuple(found))


def has_exposed_reads(program: Program, buffer: Buffer, piece: Piece | None = None) -> bool:
    """Whether an element may be read before the same iteration of `piece` has written it."""
    uses, depth = program.uses(buffer, piece), piece.depth if piece else 0
    for reader, read in (x for x in uses if not x[1].writes):
        exposed = read.reach
        for writer, write in (x for x in uses if x[1].writes and x[1].is_sure):
            before = earlier(program, writer, reader).intersect(together(writer, reader, depth))
            exposed = exposed.subtract(before.reverse().apply_range(write.reach))
        if not exposed.is_empty():
            return True
    return False


def check_order(program: Program) -> None:
    """That its dependences, which stem from another order, hold in this one."""
    reversals: dict[tuple[str, str], isl.Map] = {}
    for each in program.dependences:
        if not each.is_reduction:
            if (key := (each.source, each.sink)) not in reversals:
                reversals[key] = earlier(
                    program, program[each.sink], program[each.source]
                ).reverse()
            refuse(program, each, reversals[key], "they would change places")


def carried(program: Program, piece: Piece) -> Iterator[tuple[Dependence, isl.Map]]:
    """The dependences between different iterations of one run of a loop."""
    for each in program.dependences:
        if all(program.number_of[x] in piece.numbers for x in (each.source, each.sink)):
            ends = program[each.source], program[each.sink]
            pairs = each.pairs.intersect(together(*ends, piece.depth - 1))
            if not (pairs := pairs.subtract(together(*ends, piece.depth))).is_empty():
                yield each, pairs


def is_sequential(program: Program, loop: str) -> bool:
    """Whether its iterations must keep their order. Those of a reduction need not."""
    found = (x for piece in program.pieces_of(loop) for x, _ in carried(program, piece))
    return not all(x.is_reduction for x in found)


def check_marks(program: Program) -> None:
    for piece in program.pieces:
        if (kind := program.marks[piece.name].kind) in {"parallel", "vectorize"}:
            what = "parallel" if kind == "parallel" else "vectorized"
            for each, pairs in carried(program, piece):
                if not each.is_reduction:
                    refuse(program, each, pairs, f"the loop '{piece.name}' cannot be {what}")


def refuse(program: Program, dependence: Dependence, pairs: isl.Map, outcome: str) -> None:
    """Raises, with an example, if any of the dependence's pairs is among `pairs`."""
    if (wrong := dependence.pairs.intersect(pairs)).is_empty():
        return
    (first, second), source, sink = (
        dependence.accesses,
        program[dependence.source],
        program[dependence.sink],
    )
    with_element = wrong.domain_map().apply_range(first.reach)
    with_element = with_element.intersect(wrong.range_map().apply_range(second.reach))
    point = _example(sets.pairs(with_element))
    element = point[len(point) - len(first.buffer.shape) :]
    shown = first.buffer.name + (str(element) if first.buffer.shape else "")
    verbs = ["writes" if access.writes else "reads" for access in (first, second)]
    raise ScheduleError(
        f"{outcome}:\n"
        f"  {_iteration(source, first, point)} {verbs[0]} {shown}\n"
        f"  {_iteration(sink, second, point[source.rank :])} {verbs[1]} it afterwards"
    )


def _example(points: isl.Set) -> list[int]:
    """With small coordinates, if there is such a one."""
    points = points.project_out(PARAM, 0, points.dim(PARAM))
    rank, natural = points.dim(SET), points
    for position in range(rank):
        natural = natural.intersect(sets.axis(rank, position).nonneg_set())
    point = (points if natural.is_empty() else natural.lexmin()).sample_point()
    return [point.get_coordinate_val(SET, position).to_python() for position in range(rank)]


def _iteration(statement: Statement, access: Access, values: Sequence[int]) -> str:
    place = locations.describe(
        access.operation.location if access.operation else statement.location
    )
    counters = ", ".join(f"{name}={value}" for name, value in zip(statement.variables, values))
    return f"{place}: " * bool(place) + (f"iteration ({counters})" if counters else "this")
