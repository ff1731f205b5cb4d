"""Computes the body of a stage at one point of a tile: on scalars, or on a vector of lanes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import arith, vector

from dlcomp.dialects import sizes
from dlcomp.dialects.size_ir import SizeWriter, emit
from dlcomp.dialects.sizes import Atom, Size, Symbol
from dlcomp.dialects.tensor import DYNAMIC
from dlcomp.lowering.cpu import abi
from dlcomp.lowering.cpu.bodies import (
    MULTIPLY_ADD,
    RUNNING_MAXIMUM,
    Body,
    Choice,
    Compute,
    Index,
    Node,
    Outcome,
    Outside,
    Read,
)
from dlcomp.lowering.cpu.dots import INSTRUCTIONS
from dlcomp.lowering.emit import (
    branch,
    compare,
    constant,
    element_type,
    integer_type,
    multiply_add,
    select,
)
from dlcomp.lowering.schedule.kernel import Access, shape_of
from dlcomp.lowering.schedule.nest import Nest

_LARGEST_NARROW_OFFSET = 2**31 // 8


class Lane(Symbol):
    """The number of a lane within a vector."""

    def __init__(self, width: int) -> None:
        super().__init__("lane", limit=width)
        self.width = width


@dataclass(frozen=True)
class Point:
    """One copy of the body in a tile."""

    counters: Mapping[Atom, Size] = field(default_factory=dict)
    """The values of the unrolled and vector loops."""
    slot: tuple[int, ...] = ()
    """Which of the tile's accumulators it uses."""
    part: int = 0
    """Which vector of partial results it adds to, if its lanes run along a reduction."""
    lane: Lane | None = None
    active: Size = 1
    """How many of its lanes are in use."""
    exists: Size = 1
    """0 where a tile overhangs the last row. The point repeats that row, but stores nothing."""


def is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


class VectorWriter(SizeWriter):
    """Builds each value once, which is what lets the points of a tile share their loads."""

    def __init__(self) -> None:
        super().__init__()
        self._substituted: dict[Hashable, Size] = {}

    def once(self, key: Hashable, build: Callable[[], ir.Value]) -> ir.Value:
        for scope in self.written.maps:
            if (value := scope.get(key)) is not None:
                return value
        self.written[key] = value = build()
        return value

    def substitute(self, size: Size, values: Mapping[Atom, Size]) -> Size:
        """Remembers its results, since most points of a tile share each address with others."""
        key = size, frozenset((x, values[x]) for x in sizes.symbols(size) if x in values)
        if key not in self._substituted:
            self._substituted[key] = sizes.substitute(size, values)
        return self._substituted[key]

    def spread(self, value: ir.Value, width: int) -> ir.Value:
        if is_vector(value):
            return value
        to = ir.VectorType.get([width], value.type)
        return self.once((value, width), lambda: emit("vector.broadcast", value, to=to))

    def unify(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """All vectors, if one is."""
        for value in values:
            if isinstance(value.type, ir.VectorType):
                return [self.spread(each, value.type.shape[0]) for each in values]
        return list(values)

    def symbol(self, symbol: Symbol) -> ir.Value:
        if isinstance(symbol, Lane):
            return emit("vector.step", to=ir.VectorType.get([symbol.width], ir.IndexType.get()))
        return super().symbol(symbol)

    def combine(self, name: str, *operands: ir.Value) -> ir.Value:
        return super().combine(name, *self.unify(operands))

    def compare(self, predicate: arith.CmpIPredicate, *operands: ir.Value) -> ir.Value:
        return super().compare(predicate, *self.unify(operands))

    def first_lanes(self, count: Size, width: int) -> ir.Value:
        to = ir.VectorType.get([width], integer_type(1))
        return self.once(
            ("mask", count, width), lambda: emit("vector.create_mask", self.write(count), to=to)
        )

    def place(self, buffer: ir.Value, row: ir.Value) -> None:
        """Says where the elements of a buffer that is no argument are."""
        self.written["flat", buffer] = row

    def flat(self, buffer: ir.Value) -> ir.Value:
        """A buffer as one row of elements."""

        def reinterpret() -> ir.Value:
            return emit(
                "memref.reinterpret_cast",
                buffer,
                self.write(sizes.product(shape_of(buffer))),
                to=ir.MemRefType.get([DYNAMIC], element_type(buffer.type)),
                static_offsets=ir.DenseI64ArrayAttr.get([0]),
                static_sizes=ir.DenseI64ArrayAttr.get([DYNAMIC]),
                static_strides=ir.DenseI64ArrayAttr.get([1]),
                operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 1, 0]),
            )

        return self.once(("flat", buffer), reinterpret)

    def row_of(self, access: Access) -> ir.Value:
        """The row of elements, or of words, that the address of `access` counts in."""
        flat = self.flat(access.buffer)
        if access.group == 1:
            return flat
        words = ir.MemRefType.get([DYNAMIC], integer_type(8 * access.size))
        return self.once(("words", access.buffer), lambda: abi.reinterpret(flat, words))


def _varies(size: Size) -> bool:
    """Whether `size` differs between lanes."""
    return any(
        isinstance(s, Lane) or (isinstance(s.origin, ir.Value) and is_vector(s.origin))
        for s in sizes.symbols(size)
    )


class Evaluation:
    """One run of a stage's body. What is the same in all lanes stays scalar."""

    def __init__(
        self,
        writer: VectorWriter,
        nest: Nest,
        point: Point,
        temporary: Callable[[ir.Value], ir.Value] = lambda buffer: buffer,
    ) -> None:
        self.writer, self.nest, self.point, self.temporary = writer, nest, point, temporary
        self.values: dict[Node | Choice, list[ir.Value]] = {}
        self.counters = dict(point.counters)
        self.mask: ir.Value | None = None
        if point.lane is not None and point.active != point.lane.width:
            self.mask = writer.first_lanes(point.active, point.lane.width)

    def run(self, body: Body, outputs: Sequence[Access]) -> list[ir.Value]:
        """Stores the outputs that are in memory, and gives the values of all."""
        if self._run_partial_write(body, outputs):
            return []
        results = self._body(body)
        for access, value in zip(outputs, results, strict=True):
            if not access.is_temporary:
                self.store(access, value)
        return results

    def _run_partial_write(self, body: Body, outputs: Sequence[Access]) -> bool:
        """Runs a body of the form `out = out if condition else value` without touching the rest."""
        match body.results, outputs:
            case [Outcome(Choice(test, Body([], [Read(kept)]), changed) as choice)], [out]:
                if kept != out or out.is_temporary or _varies(condition := self._here(test)):
                    return False
            case _:
                return False

        def write() -> list[ir.Value]:
            self._body(Body([step for step in body.steps if step is not choice], []))
            self.store(out, self._body(changed)[0])
            return []

        branch(self.writer, self.writer.condition(1 - condition), [], write)
        return True

    def _body(self, body: Body) -> list[ir.Value]:
        for step in body.steps:
            if isinstance(step, Compute):
                self.values[step] = [self._compute(step)]
            elif isinstance(step, Choice):
                self.values[step] = self._choose(step)
            else:
                self.values[step] = [self.load(step.access)]
        return [self._value(node) for node in body.results]

    def _here(self, size: Size) -> Size:
        return self.writer.substitute(self.nest.in_loops(size), self.counters)

    def _address(self, access: Access) -> Size:
        return self.writer.substitute(self.nest.address(access), self.counters)

    def _value(self, node: Node) -> ir.Value:
        if node in self.values:
            return self.values[node][0]
        if isinstance(node, Read):
            access = node.access
            return self.temporary(access.buffer) if access.is_temporary else self.load(access)
        if isinstance(node, Outcome):
            return self.values[node.choice][node.number]
        if isinstance(node, Index):
            size = self._here(node.size)
            return self.writer.condition(size) if node.is_condition else self.writer.write(size)
        assert isinstance(node, Outside)
        return node.value

    def _compute(self, step: Compute) -> ir.Value:
        given = [self._value(operand) for operand in step.operands]

        def build() -> ir.Value:
            operands, to = self.writer.unify(given), step.type
            if step.name in INSTRUCTIONS:
                return INSTRUCTIONS[step.name](*operands)
            if step.name == RUNNING_MAXIMUM:
                return select(compare("ogt", *operands[::-1]), *operands[::-1])
            if operands and isinstance(first := operands[0].type, ir.VectorType):
                to = ir.VectorType.get(first.shape, to)
            elif step.name == MULTIPLY_ADD:
                return multiply_add(*operands)
            create = ir.Operation.create
            return create(step.name, [to], operands, {**step.attributes}, loc=step.location).result

        result = self.writer.once((step.name, step.type, *given, *step.attributes.values()), build)
        if symbol := step.symbol:
            self.counters[symbol] = Symbol("read", result, low=symbol.low, high=symbol.high).expr
        return result

    def _choose(self, choice: Choice) -> list[ir.Value]:
        condition, then, otherwise = self._here(choice.condition), choice.then, choice.otherwise
        if isinstance(condition, int):
            return self._body(then if condition else otherwise)
        flag, lane = self.writer.condition(condition), self.point.lane

        def widened(body: Body) -> list[ir.Value]:
            results = self._body(body)
            return [self.writer.spread(x, lane.width) for x in results] if lane else results

        if not is_vector(flag):
            types = [ir.VectorType.get([lane.width], t) if lane else t for t in choice.types]
            return branch(
                self.writer, flag, types, lambda: widened(then), lambda: widened(otherwise)
            )
        outer, outcomes = self.mask, []
        for body, taken in ((then, flag), (otherwise, self.writer.condition(1 - condition))):
            self.mask = taken if outer is None else emit("arith.andi", outer, taken)
            outcomes.append(widened(body))
        self.mask = outer
        return [emit("arith.select", flag, a, b) for a, b in zip(*outcomes, strict=True)]

    def load(self, access: Access) -> ir.Value:
        address = self._address(access)
        if access.buffer in self.nest.kernel.written:
            return self._new_load(access, address)
        key = access.buffer, access.group, address, self.mask
        return self.writer.once(key, lambda: self._new_load(access, address))

    def _new_load(self, access: Access, address: Size) -> ir.Value:
        writer, lane, flat = self.writer, self.point.lane, self.writer.row_of(access)
        element = element_type(flat.type)
        if lane is None or not _varies(address):
            return emit("memref.load", flat, writer.write(address), to=element)
        to = ir.VectorType.get([lane.width], element)
        start, stride = self._spacing(address, lane)

        def adjacent() -> list[ir.Value]:
            at = [writer.write(start)]
            if self.mask is None:
                return [emit("vector.load", flat, *at, to=to)]
            return [vector.maskedload(to, flat, at, self.mask, constant(0, to))]

        def scattered() -> list[ir.Value]:
            places = self._places(address, lane)
            return [vector.gather(to, flat, *places, constant(0, to))]

        if stride is None or (is_adjacent := sizes.equal(stride, 1)) == 0:
            return scattered()[0]
        if is_adjacent == 1:
            return adjacent()[0]
        return branch(writer, writer.condition(is_adjacent), [to], adjacent, scattered)[0]

    def store(self, access: Access, value: ir.Value) -> None:
        def write() -> list[ir.Value]:
            self._store(access, value)
            return []

        if self.point.exists == 1:
            write()
        else:
            branch(self.writer, self.writer.condition(self.point.exists), [], write)

    def _store(self, access: Access, value: ir.Value) -> None:
        writer, lane = self.writer, self.point.lane
        flat, address = writer.flat(access.buffer), self._address(access)
        if lane is None:
            ir.Operation.create("memref.store", [], [value, flat, writer.write(address)])
            return
        value = writer.spread(value, lane.width)
        start, stride = self._spacing(address, lane)
        if stride != 1:
            vector.scatter(None, flat, *self._places(address, lane), value)
        elif self.mask is None:
            ir.Operation.create("vector.store", [], [value, flat, writer.write(start)])
        else:
            vector.maskedstore(flat, [writer.write(start)], self.mask, value)

    @staticmethod
    def _spacing(address: Size, lane: Lane) -> tuple[Size, Size | None]:
        """The part of `address` that all lanes share, and the stride between them, if even."""
        terms = sizes.terms(address).items()
        varying = {atom for atom in sizes.atoms(address) if _varies(atom.expr)}
        start = sizes.from_terms(term for term in terms if varying.isdisjoint(term[0]))
        if [term for term in terms if not varying.isdisjoint(term[0])] == [((lane,), 1)]:
            return start, 1
        stride = sizes.slope(address - start, lane)
        if stride is None or _varies(stride) or address != start + stride * lane.expr:
            return start, None
        return start, stride

    def _places(self, address: Size, lane: Lane) -> tuple[list[ir.Value], ir.Value, ir.Value]:
        """The base, offsets and mask of a gather or scatter."""
        writer, (start, _) = self.writer, self._spacing(address, lane)
        offsets = writer.spread(writer.write(address - start), lane.width)
        is_narrow = max(map(abs, sizes.bounds(address - start))) < _LARGEST_NARROW_OFFSET
        to = ir.VectorType.get([lane.width], integer_type(32 if is_narrow else 64))
        mask = self.mask if self.mask is not None else writer.first_lanes(lane.width, lane.width)
        return [writer.write(start)], emit("arith.index_cast", offsets, to=to), mask
