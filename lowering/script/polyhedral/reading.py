"""Reads a script as programs.

What is not affine, such as a `while` or an `if` on data, is one statement that may touch whatever
it can reach. A loop inside such a statement is a program of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl
from mlir import ir

from dlcomp.dialects.attributes import CLEARS, LOOP, MODE, REVERSED
from dlcomp.dialects.core import OpDict, OpSet, current_context, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.dialects.symbolic import Size, Symbol, sources
from dlcomp.lowering.emit import ALLOCATIONS
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.lowering.script.polyhedral import dependences, guards, sets
from dlcomp.lowering.script.polyhedral.program import (
    IF_ADJACENT,
    SERIAL,
    Access,
    Buffer,
    Level,
    Mark,
    Program,
    Statement,
)
from dlcomp.lowering.script.polyhedral.reductions import reduction_of
from dlcomp.lowering.script.polyhedral.sets import OUT, Parameters, Space
from dlcomp.lowering.script.polyhedral.statements import (
    buffer_of,
    hoist_invariants,
    is_statement,
    parts_of,
    separate,
    with_nested,
)

_ACCESSES = ("memref.load", "memref.store")


def read_script(script: ir.Operation) -> list[Program]:
    """The whole body's program comes first. The IR is changed, but not its meaning."""
    parameters = Parameters()
    block, context = guards.settle_guards(script, parameters)
    programs = _Reader(walk.operations(block)[:-1], parameters, context).programs
    for program in programs:
        dependences.check_marks(program)
    return programs


@dataclass(frozen=True)
class _Place:
    """The loops and branches around a block."""

    loops: tuple[ir.Operation, ...] = ()
    conditions: tuple[Size, ...] = ()


class _Reader:
    def __init__(
        self, operations: Sequence[ir.Operation], parameters: Parameters, context: isl.Set
    ) -> None:
        self.parameters, self.context = parameters, context
        self.size = current_context().analysis.size
        operations = hoist_invariants(operations)
        self.defined = {value for each in operations for value in walk.values_within(each)}
        self.buffers: dict[ir.Value, Buffer] = {}
        self.depths: dict[ir.Value, int] = {}
        self.marks: dict[str, Mark] = {}
        self.names = OpDict[str]()
        self.roots: list[tuple[ir.Operation, _Place]] = []
        operations = self._find(operations, _Place())
        # Those inside come first, since reading one may add variables to its statement.
        inner = [
            program
            for root, _ in self.roots
            for loop in _outermost_loops(root)
            if [loop] != operations
            for program in _Reader([loop], parameters, context).programs
        ]
        self.defined = {value for each in operations for value in walk.values_within(each)}
        statements = [self._statement(f"S{n}", *x) for n, x in enumerate(self.roots)]
        statements = [x for x in statements if not x.domain.is_empty()]
        program = Program(tuple(operations), parameters, context, tuple(statements), self.marks)
        self.programs: list[Program] = [
            dependences.analysed(_without_needless_clearing(program)),
            *inner,
        ]

    def _is_unknown(self, size: Size) -> bool:
        return any(source in self.defined for source in sources(size))

    def _is_affine(self, place: _Place, *all_sizes: Size) -> bool:
        space = self._space(place)
        used = (x for size in all_sizes for x in self.parameters.used_by(space.function(size)))
        return not any(map(self._is_unknown, used))

    def _space(self, place: _Place) -> Space:
        return Space(self.parameters, _counters(place))

    def _is_structure(self, operation: ir.Operation, place: _Place) -> bool:
        if len(operation.results) > 0:
            return False
        if operation.name == "scf.for" and LOOP in operation.attributes:
            start, stop, step = map(self.size, operation.operands)
            return isinstance(step, int) and step > 0 and self._is_affine(place, start, stop)
        condition = guards.condition_of(operation) if operation.name == "scf.if" else None
        return condition is not None and self._is_affine(place, condition)

    def _find(self, operations: Sequence[ir.Operation], place: _Place) -> list[ir.Operation]:
        structure = OpSet(x for x in operations if self._is_structure(x, place))
        self.defined |= {result for each in operations for result in each.results}
        operations = separate(operations, frozenset(self.defined), structure)
        self.defined |= {result for each in operations for result in each.results}
        for operation in operations:
            if operation.name in ALLOCATIONS:
                self.depths[operation.result] = len(place.loops)
            elif operation not in structure:
                self.roots += [(operation, place)] * is_statement(operation)
            elif operation.name == "scf.for":
                name = unused_name(scripts.text_of(operation, LOOP) or "i", self.marks)
                self.names[operation], self.marks[name] = name, _mark_of(operation)
                inside = replace(place, loops=(*place.loops, operation))
                self._find(walk.operations(walk.body(operation))[:-1], inside)
            else:
                holds = self.size(operation.operands[0])
                for block, condition in zip(walk.blocks(operation), (holds, 1 - holds)):
                    inside = replace(place, conditions=(*place.conditions, condition))
                    self._find(walk.operations(block)[:-1], inside)
        return operations

    def _statement(self, name: str, root: ir.Operation, place: _Place) -> Statement:
        space = self._space(place)
        domain, levels = sets.universe(space.rank), []
        for loop in place.loops:
            domain = domain.intersect(guards.iterations(space, loop))
            start, _, step = map(self.size, loop.operands)
            counter = guards.counter_of(loop).expr
            is_plain = step == 1 and REVERSED not in loop.attributes
            value = space.function(counter if is_plain else (counter - start) // step)
            levels.append(Level(self.names[loop], value))
        for condition in place.conditions:
            domain = domain.intersect(space.holds(condition))
        domain = domain.intersect_params(self.context).coalesce()
        accesses = tuple(self._accesses(root, place, domain))
        variables = tuple(level.name for level in levels)
        return Statement(
            name, root, root.location, domain, accesses, tuple(levels), variables, _counters(place)
        )

    def _accesses(self, root: ir.Operation, place: _Place, domain: isl.Set) -> Iterator[Access]:
        parts = parts_of(root, self.defined)
        own = {x.result for part in parts for x in walk.nested(part, *ALLOCATIONS)}
        has_loops = any(with_nested(part, "scf.for") for part in parts)
        found = [(x, part) for part in parts for x in with_nested(part, *_ACCESSES)]
        reductions = OpDict[tuple[str, bool]]()
        for store in (x for x, _ in found if x.name == "memref.store"):
            if (reduction := reduction_of(store)) is not None:
                reductions[store] = reductions[reduction[0]] = reduction[1:]
        for operation, part in found:
            if buffer_of(operation) not in own:
                access = self._access(operation, part, place, domain, is_opaque=has_loops)
                combiner, converts = reductions.get(operation, (None, False))
                yield replace(access, combiner=combiner, converts=converts)

    def _buffer(self, value: ir.Value) -> Buffer:
        if value not in self.buffers:
            name = unused_name(
                scripts.name_of(value) or "t", (x.name for x in self.buffers.values())
            )
            given = None if value in self.depths else value
            self.buffers[value] = Buffer(name, value.type.element_type, shape_of(value), given)
        return self.buffers[value]

    def _access(
        self,
        operation: ir.Operation,
        part: ir.Operation,
        place: _Place,
        domain: isl.Set,
        is_opaque: bool,
    ) -> Access:
        """An opaque statement's indices all go into `rest`, so that its loops can add their own."""
        value, writes, space = (
            buffer_of(operation),
            operation.name == "memref.store",
            self._space(place),
        )
        buffer, leading = self._buffer(value), sets.axes(space.rank)[: self.depths.get(value, 0)]
        given = [self.size(x) for x in operation.operands[1 + writes :]]
        are_affine = [self._is_affine(place, size) for size in given]
        reach = sets.graph(domain, [*leading, *map(space.function, given)])
        reach = reach.intersect_domain(_when(operation, part, space))
        for position, (size, is_affine) in enumerate(zip(buffer.shape, are_affine), len(leading)):
            if not is_affine:
                everywhere = Space(self.parameters, [(Symbol(""), 1)] * reach.dim(OUT))
                at = sets.axis(everywhere.rank, position)
                inside = at.nonneg_set().intersect(at.lt_set(everywhere.function(size)))
                reach = reach.intersect_range(inside)
        reach = self.parameters.without(reach.wrap(), self._is_unknown).unwrap().coalesce()
        kept = [x and not is_opaque for x in are_affine]
        index = (*leading, *(space.function(x if keep else 0) for x, keep in zip(given, kept)))
        rest = tuple(0 if keep else x for x, keep in zip(given, kept))
        is_sure = operation == part and all(kept)
        return Access(operation, buffer, writes, reach, index, rest, is_sure)


def _counters(place: _Place) -> tuple[tuple[Symbol, int], ...]:
    return tuple((guards.counter_of(x), -1 if REVERSED in x.attributes else 1) for x in place.loops)


def _when(operation: ir.Operation, part: ir.Operation, space: Space) -> isl.Set:
    """What must hold, inside `part`, for `operation` to run."""
    runs = sets.universe(space.rank)
    while operation != part:
        parent = operation.parent
        if parent.name == "scf.for":
            runs = runs.intersect(guards.iterations(space, parent))
        elif parent.name == "scf.if" and (condition := guards.condition_of(parent)) is not None:
            is_then = operation.block == walk.body(parent)
            runs = runs.intersect(space.holds(condition if is_then else 1 - condition))
        operation = parent
    return runs


def _outermost_loops(operation: ir.Operation) -> Iterator[ir.Operation]:
    if LOOP in operation.attributes and len(operation.results) == 0:
        yield operation
        return
    for block in walk.blocks(operation):
        for inner in walk.operations(block):
            yield from _outermost_loops(inner)


def _mark_of(loop: ir.Operation) -> Mark:
    mode = scripts.text_of(loop, MODE)
    if mode is None:
        is_clearing = any(CLEARS in x.attributes for x in walk.ancestors(loop))
        return IF_ADJACENT if is_clearing and not walk.nested(loop, "scf.for") else SERIAL
    return Mark(mode) if mode in {"parallel", "unroll", "vectorize"} else Mark("parallel", mode)


def _without_needless_clearing(program: Program) -> Program:
    for statement in program.statements:
        assert isinstance(statement.work, ir.Operation)
        if not any(CLEARS in x.attributes for x in walk.ancestors(statement.work)):
            continue
        others = program.with_statements(x for x in program.statements if x is not statement)
        for cleared in statement.accesses:
            left = cleared.reach.range()
            for _, access in others.uses(cleared.buffer):
                left = (
                    left.subtract(access.reach.range())
                    if access.writes and access.is_sure
                    else left
                )
            is_kept = cleared.buffer.value is not None and not left.is_empty()
            if not is_kept and not dependences.has_exposed_reads(others, cleared.buffer):
                marks = {
                    x: mark
                    for x, mark in program.marks.items()
                    if x not in statement.loops[-len(cleared.buffer.shape) :]
                }
                program = replace(others, marks=marks)
    return program
