"""Generates one statement at one point: on scalars, or on a vector of lanes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mlir import ir
from mlir.dialects import memref, vector

from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import Atom, Size, Symbol, emit, origin_of, sizes
from dlcomp.lowering.codegen.lanes import horizontal, is_vector, varies
from dlcomp.lowering.cpu.prefetch import prefetch_element
from dlcomp.lowering.emit import (
    ALLOCATIONS,
    branch,
    constant,
    convert,
    element_type,
    integer_type,
    select,
)
from dlcomp.lowering.schedule.kernel import is_index_arithmetic, shape_of
from dlcomp.lowering.script.codegen.point import Place, Point
from dlcomp.lowering.script.codegen.syntax import Element, Instance
from dlcomp.lowering.script.polyhedral.program import Move
from dlcomp.lowering.script.polyhedral.reductions import neutral
from dlcomp.lowering.script.polyhedral.statements import buffer_of

RunInner = Callable[[ir.Operation, "Evaluation"], bool]
"""Generates a loop that is a program of its own. False if it is none."""


def load(point: Point, row: ir.Value, address: Size, element: ir.Type) -> ir.Value:
    value = point.lanes.load(row, address)
    return value if row.type.element_type == element else convert("arith.trunci", value, element)


def store(point: Point, row: ir.Value, address: Size, value: ir.Value) -> None:
    if element_type(value.type) != row.type.element_type:
        value = convert("arith.extui", value, row.type.element_type)
    point.lanes.store(row, address, value)


def combine_lanes(
    point: Point, row: ir.Value, address: Size, combiner: str, parts: ir.Value
) -> None:
    """Into the one element at `address`."""
    alone, element = replace(point, lane=None, condition=None), element_type(parts.type)
    total = horizontal(combiner, [parts], neutral(combiner, element))
    store(alone, row, address, emit(combiner, load(alone, row, address, element), total))


def masked(
    point: Point, flag: ir.Value, types: Sequence[ir.Type], body: Callable[[Point], list[ir.Value]]
) -> list[ir.Value]:
    """Runs `body` on the lanes of `flag`, and not at all if there are none.

    What is the same in all lanes is loaded without a mask, and may be out of range for none.
    """
    mask = flag if (outer := point.mask) is None else emit("arith.andi", outer, flag)
    is_needed = vector.reduction(integer_type(1), vector.CombiningKind.OR, mask)
    inside = replace(point, condition=mask)
    return branch(
        point.writer,
        is_needed,
        types,
        lambda: body(inside),
        lambda: [constant(0, x) for x in types],
    )


class Evaluation:
    """What is the same in all lanes stays scalar."""

    def __init__(self, instance: Instance, point: Point, run_inner: RunInner) -> None:
        self.instance, self.point, self.writer = instance, point, point.writer
        self.run_inner, self.analysis = run_inner, current_context().analysis
        self.elements = instance.by_operation
        self.values: dict[ir.Value, ir.Value] = {}
        self.places: dict[ir.Value, Place] = {}
        self.symbols: dict[Atom, Size] = {x: point.size(at) for x, at in instance.counters.items()}

    def run(self) -> None:
        work, elements = self.instance.statement.work, self.instance.elements
        with self.instance.statement.location:
            if not isinstance(work, Move):
                self._run(work)
            elif work.kind == "fetch":
                if not varies((located := self._locate(elements[0]))[1]):
                    prefetch_element(located[0], self.writer.write(located[1]))
            elif work.value is not None:
                self._write(elements[-1], self.value(work.value))
            elif work.kind == "start":
                self._write(elements[0], neutral(work.combiner, elements[0].storage.buffer.element))
            else:
                values = self.writer.unify([self._read(x) for x in elements[:-1]])
                self._write(
                    elements[-1], emit(work.combiner, *values) if work.combiner else values[0]
                )

    # What an inner program asks for

    def size(self, size: Size) -> Size:
        for symbol in sizes.symbols(size) - self.symbols.keys():
            if (origin := origin_of(symbol)) not in self.point.defined:
                self.symbols[symbol] = self.point.outside.size(symbol.expr)
            else:
                self.symbols[symbol] = Symbol(
                    "read", self._computed(origin), low=symbol.low, high=symbol.high
                ).expr
        return self.writer.substitute(size, self.symbols)

    def value(self, value: ir.Value) -> ir.Value:
        if value not in self.point.defined:
            return self.point.outside.value(value)
        source = walk.defining(value)
        is_counter = source is None and value not in self.values
        if is_counter or (source is not None and is_index_arithmetic(source)):
            size = self.size(self.analysis.size(value))
            return (
                self.writer.write(size)
                if isinstance(value.type, ir.IndexType)
                else self.writer.condition(size)
            )
        return self._computed(value)

    def place(self, buffer: ir.Value) -> Place:
        if buffer in self.places:
            return self.places[buffer]
        for element in self.instance.elements:
            if buffer_of(element.access.operation) == buffer:
                whole = self.point.place(element.storage)
                return replace(whole, start=whole.address(self.point.index(element)))
        return self.point.outside.place(buffer)

    # Ops

    def _computed(self, value: ir.Value) -> ir.Value:
        if value not in self.values:
            self._run(value.owner.operation)
        return self.values[value]

    def _run(self, operation: ir.Operation) -> None:
        if len(operation.regions) > 0:
            self._prepare(walk.captures(operation))
        with operation.location:
            results = self._results(operation)
        self.values.update(zip(operation.results, results))

    def _prepare(self, values: Sequence[ir.Value]) -> None:
        """Before the region that uses them, which may not run, or may store first."""
        for value in values:
            if isinstance(value.type, ir.IndexType):
                self.size(self.analysis.size(value))
            elif not isinstance(value.type, ir.MemRefType):
                self.value(value)

    def _results(self, operation: ir.Operation) -> Sequence[ir.Value]:
        name = operation.name
        if name in ALLOCATIONS:
            shape = tuple(map(self.size, shape_of(operation.result)))
            self.places[operation.result] = self.point.allocate(
                shape, operation.result.type.element_type
            )
        elif operation in self.elements and name != "memref.store":
            return [self._read(self.elements[operation])]
        elif name == "memref.load":
            return [load(self.point, *self._locate_own(operation), operation.result.type)]
        elif name == "memref.store":
            value = self.value(operation.operands[0])
            if operation in self.elements:
                self._write(self.elements[operation], value)
            else:
                store(self.point, *self._locate_own(operation), value)
        elif name == "scf.if":
            return self._branch(operation)
        elif name != "scf.for" or not self.run_inner(operation, self):
            return self._copy(operation)
        return []

    def _copy(self, operation: ir.Operation) -> Sequence[ir.Value]:
        operands, types = (
            [*map(self.value, operation.operands)],
            [x.type for x in operation.results],
        )
        if operation.name == Report.name:
            operands = [*map(self._of_a_lane, operands)]
        elif any(map(is_vector, operands)):
            operands = self.writer.unify(operands)
            types = [ir.VectorType.get(operands[0].type.shape, x) for x in types]
        attributes, count = dict(operation.attributes.items()), len(operation.regions)
        copy = ir.Operation.create(operation.name, types, operands, attributes, regions=count)
        for source, region in zip(walk.blocks(operation), copy.regions, strict=True):
            block = region.blocks.append(*(x.type for x in source.arguments))
            self.values.update(zip(source.arguments, block.arguments, strict=True))
            with self.writer.inside(block):
                passed = self._block(source)
                ir.Operation.create(walk.terminator(source).name, [], passed)
        return list(copy.results)

    def _of_a_lane(self, index: ir.Value) -> ir.Value:
        """All the lanes here have failed a check, so any one will do."""
        if not is_vector(index):
            return index
        wide, mask = convert("arith.index_cast", index, integer_type(64)), self.point.mask
        wide = wide if mask is None else select(mask, wide, neutral("arith.minsi", wide.type))
        least = vector.reduction(integer_type(64), vector.CombiningKind.MINSI, wide)
        return convert("arith.index_cast", least, ir.IndexType.get())

    def _block(self, block: ir.Block) -> list[ir.Value]:
        *operations, terminator = walk.operations(block)
        for operation in operations:
            if not is_index_arithmetic(operation):
                self._run(operation)
        return [*map(self.value, terminator.operands)]

    def _branch(self, operation: ir.Operation) -> Sequence[ir.Value]:
        flag, point, lane = self.value(operation.operands[0]), self.point, self.point.lane
        types = [
            ir.VectorType.get([lane.width], x.type) if lane else x.type for x in operation.results
        ]

        def run(block: ir.Block, inside: Point) -> list[ir.Value]:
            self.point = inside
            results = self._block(block)
            self.point = point
            return [self.writer.spread(x, lane.width) for x in results] if lane else results

        blocks = walk.blocks(operation)
        if not is_vector(flag):
            return branch(self.writer, flag, types, *(partial(run, x, point) for x in blocks))
        flags = (flag, emit("arith.xori", flag, constant(1, flag.type)))
        outcomes = [masked(point, y, types, partial(run, x)) for x, y in zip(blocks, flags)]
        return [select(flag, *pair) for pair in zip(*outcomes)]

    # Memory

    def _locate(self, element: Element) -> tuple[ir.Value, Size]:
        place, rest = self.point.place(element.storage), tuple(map(self.size, element.access.rest))
        return place.row, place.address(self.point.index(element)) + place.address(
            rest
        ) - place.start

    def _locate_own(self, access: ir.Operation) -> tuple[ir.Value, Size]:
        """In a buffer that the statement allocates."""
        place, index = (
            self.places[buffer_of(access)],
            access.operands[1 + (access.name == "memref.store") :],
        )
        return place.row, place.address(tuple(self.size(self.analysis.size(x)) for x in index))

    def _adds_lanes(self, element: Element, address: Size) -> bool:
        """Whether all lanes are of one reduction. Each then starts from nothing."""
        return (
            self.point.lane is not None
            and element.access.combiner is not None
            and not varies(address)
        )

    def _read(self, element: Element) -> ir.Value:
        if register := self.point.registers.get(self.point.key(element)):
            return memref.load(register.variable, [])
        (row, address), to = self._locate(element), element.storage.buffer.element
        if self._adds_lanes(element, address):
            return neutral(str(element.access.combiner), to)
        return load(self.point, row, address, to)

    def _write(self, element: Element, value: ir.Value) -> None:
        point = self.point
        value = self.writer.spread(value, point.lane.width) if point.lane else value
        if register := point.registers.get(point.key(element)):
            if register.combiner and (mask := point.mask) is not None:
                value = select(mask, value, memref.load(register.variable, []))
            memref.store(value, register.variable, [])
        elif self._adds_lanes(element, (located := self._locate(element))[1]):
            combiner, mask = str(element.access.combiner), point.mask
            value = value if mask is None else select(mask, value, neutral(combiner, value.type))
            combine_lanes(point, *located, combiner, value)
        else:
            store(point, *located, value)
