"""Schedules a program by itself.

Each matmul with reuse gets a register tile and packed operands. isl's scheduler fuses and skews
the rest, which is then tiled, has its best loop sunk and vectorized, and is made parallel. Every
move is checked as a user's step is, and left out if it is refused.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import islpy as isl

from dlcomp.errors import ScheduleError
from dlcomp.lowering.script.auto.bands import arrange_band, interleave_rows, make_parallel
from dlcomp.lowering.script.auto.draft import Draft
from dlcomp.lowering.script.auto.fusion import fuse_rows
from dlcomp.lowering.script.auto.matmul import block_matmul, contraction_of
from dlcomp.lowering.script.codegen.syntax import identifier, named
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.dependences import together
from dlcomp.lowering.script.polyhedral.program import (
    SERIAL,
    Dependence,
    Level,
    Move,
    Program,
    Statement,
)
from dlcomp.lowering.script.polyhedral.sets import CONTEXT, IN, OUT
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import Target

CONTEXT.set_schedule_maximize_coincidence(1)
CONTEXT.set_schedule_whole_component(0)
CONTEXT.set_schedule_max_coefficient(8)
CONTEXT.set_schedule_max_constant_term(8)

MOST_STATEMENTS = 16
"""That isl schedules together. Its time grows much faster than their number."""
MOST_PARTS = 48
"""Convex ones, of a group's dependences. isl cannot be stopped in time if they are intricate."""
MOST_OPERATIONS = 100_000
"""Of isl, for one such group. It then keeps the loops that it has."""


def schedule_automatically(
    program: Program, target: Target, taken: Sequence[str], choose: Chooser
) -> Program:
    """`taken` are names that no loop may get."""
    program = program.with_statements(x for x in program.statements if x.work != Move("fetch"))
    kept = _loops_over_blocks(program)
    draft = Draft(replace(program, marks=dict.fromkeys(kept, SERIAL)), target, taken, choose)
    draft.kept, groups = kept, list(_groups(program, kept))
    matmuls = [group[0].name for is_matmul, group in groups if is_matmul]
    bands: list[list[str]] = []

    def regrouped(_: Program) -> Program:
        placed: list[Statement] = []
        for is_matmul, group in groups:
            is_kept = (
                is_matmul or len(group) > MOST_STATEMENTS or not kept.isdisjoint(group[0].loops)
            )
            placed += (_renamed if is_kept else _rescheduled)(
                draft, group, [] if is_matmul else bands
            )
        return draft.program.with_statements(placed)

    if draft.attempt(regrouped):
        for number, name in enumerate(matmuls):
            block_matmul(draft, name, choose.within(str(number)) if number else choose)
    else:  # A variable would have to be kept for a number of iterations that depends on data.
        bands.clear()
        statements = _renamed(draft, list(program.statements), bands)
        draft.program = draft.program.with_statements(statements)
    for band in bands:
        arrange_band(draft, band)
    fuse_rows(draft, matmuls)
    for statement in program.statements:
        interleave_rows(draft, statement.name)
    make_parallel(draft)
    return draft.finished()


def _loops_over_blocks(program: Program) -> set[str]:
    """Those around the declaration of an array that a matmul writes, as in flash attention.

    Taking the matmul out of them would make that array as large as all its blocks together.
    """
    kept = set[str]()
    for statement in program.statements:
        for result in (x for x in statement.accesses if x.writes and x.buffer.value is None):
            around = statement.loops[: result.reach.dim(OUT) - len(result.buffer.shape)]
            if around and contraction_of(program, statement, around):
                kept.update(around)
    return kept


def _is_within_a_block(program: Program, dependence: Dependence, kept: set[str]) -> bool:
    ends = program[dependence.source], program[dependence.sink]
    depth = len(kept.intersection(ends[0].loops, ends[1].loops))
    return not (depth and dependence.pairs.intersect(together(*ends, depth)).is_empty())


def _groups(program: Program, kept: set[str]) -> Iterator[tuple[bool, list[Statement]]]:
    """Runs of statements that can be done one run after the other. A matmul is alone in its."""
    backward = [
        range(program.number_of[x.sink] + 1, program.number_of[x.source] + 1)
        for x in program.dependences
        if not x.is_reduction and _is_within_a_block(program, x, kept)
    ]
    cycles: list[list[Statement]] = []
    for number, statement in enumerate(program.statements):
        if not any(number in each for each in backward):
            cycles.append([])
        cycles[-1].append(statement)
    for is_matmul, run in groupby(
        cycles, lambda x: len(x) == 1 and contraction_of(program, x[0], kept) is not None
    ):
        group: list[Statement] = []
        for cycle in run:
            is_in_block = not kept.isdisjoint(x for each in group + cycle for x in each.loops)
            if group and (is_matmul or is_in_block or len(group + cycle) > MOST_STATEMENTS):
                yield is_matmul, group
                group = []
            group += cycle
        yield is_matmul, group


def _renamed(draft: Draft, group: list[Statement], bands: list[list[str]]) -> list[Statement]:
    """In loops of their own."""
    loops = dict.fromkeys(x for each in group for x in each.loops if x not in draft.kept)
    names = {x: draft.new_loop(x) for x in loops}
    for _, chain in groupby(names, lambda name: [name in each.loops for each in group]):
        bands.append([names[name] for name in chain])
    return [
        each.with_levels(Level(names.get(x.name, x.name), x.value) for x in each.levels)
        for each in group
    ]


def _rescheduled(draft: Draft, group: list[Statement], bands: list[list[str]]) -> list[Statement]:
    """Adds to `bands` the names of the loops that may be permuted with each other."""
    if (tree := _schedule_by_isl(draft.program, group)) is None:
        return _renamed(draft, group, bands)

    def read(node: isl.ScheduleNode, statements: list[Statement]) -> list[Statement]:
        kind, types = node.get_type(), isl.schedule_node_type
        if kind == types.filter:
            inside = node.filter_get_filter()
            statements = [x for x in statements if not inside.intersect(named(x)).is_empty()]
        elif kind == types.band:
            partial = node.band_get_partial_schedule()
            names = []
            for member in range(node.band_n_member()):
                values = [_value(partial.get_union_pw_aff(member), x) for x in statements]
                names.append(draft.new_loop(_variable(statements, values)))
                statements = [
                    x.with_levels([*x.levels, Level(names[-1], y)])
                    for x, y in zip(statements, values)
                ]
            bands.extend([names] if node.band_get_permutable() else [[x] for x in names])
        children = (node.child(number) for number in range(node.n_children()))
        return (
            [x for child in children for x in read(child, statements)]
            if node.n_children()
            else statements
        )

    return read(tree.get_root(), [x.with_levels(()) for x in group])


def _schedule_by_isl(program: Program, group: list[Statement]) -> isl.Schedule | None:
    members, domain = {x.name: x for x in group}, reduce(isl.UnionSet.union, map(named, group))
    order = near = isl.UnionMap.empty(domain.get_space())
    for each in program.dependences:
        if each.source in members and each.sink in members and not each.is_reduction:
            ends = members[each.source], members[each.sink]
            order = order.union(_without_ends(each.pairs, *ends))
            if (nearest := each.pairs.reverse().lexmax().reverse()).is_single_valued():
                near = near.union(_without_ends(nearest, *ends))
    maps = order.coalesce().get_map_list()
    parts = [x for n in range(len(maps)) for x in maps.get_at(n).get_basic_maps()]
    is_exact = all(x.is_sure for each in group for x in each.accesses if x.writes)
    if not is_exact or len(parts) > MOST_PARTS or any(x.dim(isl.dim_type.div) for x in parts):
        return None
    wishes = isl.ScheduleConstraints.on_domain(domain).set_context(program.context)
    wishes = wishes.set_validity(order.coalesce()).set_coincidence(order.coalesce())
    try:
        with sets.bounded_effort(MOST_OPERATIONS):
            return wishes.set_proximity(near.coalesce()).compute_schedule()
    except (ScheduleError, isl.Error):  # With more pairs than there really are, it may find none.
        return None


def _without_ends(pairs: isl.Map, source: Statement, sink: Statement) -> isl.Map:
    """As if the loops never ended. isl's time grows with the corners, and each end doubles them."""

    def ends(statement: Statement) -> isl.Set:
        below = sets.universe(statement.rank)
        for position, at in enumerate(sets.axes(statement.rank)):
            last = statement.domain.dim_max(position).insert_domain(below.get_space())
            below = below.intersect(at.le_set(last))
        return below

    pairs = pairs.gist_domain(ends(source)).gist_range(ends(sink))
    return pairs.set_tuple_id(IN, identifier(source.name)).set_tuple_id(OUT, identifier(sink.name))


def _value(values: isl.UnionPwAff, statement: Statement) -> isl.PwAff:
    own = isl.UnionMap.from_union_pw_aff(values).intersect_domain(named(statement))
    function = isl.Map.from_union_map(own).reset_tuple_id(IN).gist_domain(statement.domain)
    return sets.functions_of(function)[0]


def _variable(statements: list[Statement], values: list[isl.PwAff]) -> str:
    """The innermost one that the deepest statement's counter depends on."""
    statement, value = max(zip(statements, values), key=lambda pair: pair[0].rank)
    used = [x for n, x in enumerate(statement.variables) if sets.depends(value, n)]
    return used[-1] if used else "t"
