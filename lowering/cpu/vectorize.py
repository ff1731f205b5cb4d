"""Computes the body of a stage at one point of a tile: on scalars, or on a vector of lanes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import arith, vector

from dlcomp.dialects import sizes, walk
from dlcomp.dialects.size_ir import SizeWriter, emit
from dlcomp.dialects.sizes import Atom, Size, Symbol
from dlcomp.dialects.tensor import DYNAMIC, current_context
from dlcomp.lowering.emit import branch, constant, element_type, integer_type
from dlcomp.lowering.schedule.kernel import Access, Stage, is_index_arithmetic, shape_of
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
    """0 where a tile overhangs the last row. The point then repeats that row, but stores nothing."""


def is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


class VectorWriter(SizeWriter):
    """Builds each value once, which is what lets the points of a tile share their loads."""

    def once(self, key: Hashable, build: Callable[[], ir.Value]) -> ir.Value:
        if key not in self.written:
            self.written[key] = build()
        return self.written[key]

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
        stage: Stage,
        point: Point,
        temporary: Callable[[ir.Value], ir.Value],
    ) -> None:
        self.writer, self.nest, self.stage, self.point = writer, nest, stage, point
        self.temporary = temporary
        self.values: dict[ir.Value, ir.Value] = {}
        self.counters = dict(point.counters)
        self.mask: ir.Value | None = None
        if point.lane is not None and point.active != point.lane.width:
            self.mask = writer.first_lanes(point.active, point.lane.width)

    def run(self) -> list[ir.Value]:
        """Stores the outputs that are in memory, and gives the values of all."""
        if self._run_partial_write():
            return []
        results = self._block(self.stage.body)
        for access, value in zip(self.stage.outputs, results, strict=True):
            if not access.is_temporary:
                self.store(access, value)
        return results

    def _run_partial_write(self) -> bool:
        """Runs a body of the form `out = out if condition else value` without touching the rest."""
        body = self.stage.body
        choice = walk.defining(walk.terminator(body).operands[0])
        if len(self.stage.outputs) > 1 or choice is None or choice.name != "scf.if":
            return False
        kept, changed = walk.blocks(choice)
        condition = self._here(current_context().facts.size(choice.operands[0]))
        if list(walk.terminator(kept).operands) != list(body.arguments)[-1:] or _varies(condition):
            return False

        def write() -> list[ir.Value]:
            self._evaluate([x for x in walk.operations(body)[:-1] if x != choice])
            self.store(self.stage.outputs[0], self._block(changed)[0])
            return []

        branch(self.writer, self.writer.condition(1 - condition), [], write)
        return True

    def _block(self, block: ir.Block) -> list[ir.Value]:
        *operations, terminator = walk.operations(block)
        self._evaluate(operations)
        return [self._value(operand) for operand in terminator.operands]

    def _evaluate(self, operations: Sequence[ir.Operation]) -> None:
        for operation in operations:
            if operation.name == "scf.if":
                self.values.update(zip(operation.results, self._branch(operation), strict=True))
            elif operation.name == "memref.load":
                self.values[operation.result] = self.load(self.stage.accesses[operation.result])
            elif not is_index_arithmetic(operation):
                self._compute(operation)

    def _here(self, size: Size) -> Size:
        return sizes.substitute(self.nest.in_loops(size), self.counters)

    def _address(self, access: Access) -> Size:
        return sizes.substitute(self.nest.address(access), self.counters)

    def _value(self, value: ir.Value) -> ir.Value:
        if value in self.values:
            return self.values[value]
        if access := self.stage.accesses.get(value):
            return self.temporary(access.buffer) if access.is_temporary else self.load(access)
        operation = walk.defining(value)
        if operation is None or not is_index_arithmetic(operation):
            return value
        size = self._here(current_context().facts.size(value))
        is_index = isinstance(value.type, ir.IndexType)
        return self.writer.write(size) if is_index else self.writer.condition(size)

    def _compute(self, operation: ir.Operation) -> None:
        operands = self.writer.unify([self._value(operand) for operand in operation.operands])
        to, attributes = operation.result.type, dict(operation.attributes.items())
        if operands and isinstance(operands[0].type, ir.VectorType):
            to = ir.VectorType.get(operands[0].type.shape, to)

        def build() -> ir.Value:
            with operation.location:
                return emit(operation.name, *operands, to=to, **attributes)

        key = operation.name, to, *operands, *attributes.values()
        self.values[operation.result] = result = self.writer.once(key, build)
        if isinstance(operation.result.type, ir.IndexType):
            # An index that was read from a tensor: addresses know it as a symbol.
            symbol = sizes.as_atom(current_context().facts.size(operation.result))
            assert symbol is not None
            self.counters[symbol] = Symbol("read", result, low=symbol.low, high=symbol.high).expr

    def _branch(self, operation: ir.Operation) -> list[ir.Value]:
        condition = self._here(current_context().facts.size(operation.operands[0]))
        then, otherwise = walk.blocks(operation)
        if isinstance(condition, int):
            return self._block(then if condition else otherwise)
        flag, lane = self.writer.condition(condition), self.point.lane

        def widened(block: ir.Block) -> list[ir.Value]:
            results = self._block(block)
            return [self.writer.spread(x, lane.width) for x in results] if lane else results

        if not is_vector(flag):
            types = [x.type for x in operation.results]
            types = [ir.VectorType.get([lane.width], t) for t in types] if lane else types
            return branch(
                self.writer, flag, types, lambda: widened(then), lambda: widened(otherwise)
            )
        outer, outcomes = self.mask, []
        for block, taken in ((then, flag), (otherwise, self.writer.condition(1 - condition))):
            self.mask = taken if outer is None else emit("arith.andi", outer, taken)
            outcomes.append(widened(block))
        self.mask = outer
        return [emit("arith.select", flag, a, b) for a, b in zip(*outcomes, strict=True)]

    def load(self, access: Access) -> ir.Value:
        address = self._address(access)
        if access.is_temporary or any(
            access.buffer == write.buffer for s in self.nest.kernel.stages for write in s.writes
        ):
            return self._new_load(access.buffer, address)
        key = access.buffer, address, self.mask
        return self.writer.once(key, lambda: self._new_load(access.buffer, address))

    def _new_load(self, buffer: ir.Value, address: Size) -> ir.Value:
        writer, lane, element = self.writer, self.point.lane, element_type(buffer.type)
        flat = writer.flat(buffer)
        if lane is None or not _varies(address):
            return emit("memref.load", flat, writer.write(address), to=element)
        to = ir.VectorType.get([lane.width], element)
        start, stride = self._spacing(address, lane)

        def adjacent() -> list[ir.Value]:
            at = [writer.write(start)]
            if self.mask is None:
                return [vector.load(to, flat, at)]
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
            vector.store(value, flat, [writer.write(start)])
        else:
            vector.maskedstore(flat, [writer.write(start)], self.mask, value)

    @staticmethod
    def _spacing(address: Size, lane: Lane) -> tuple[Size, Size | None]:
        """The part of `address` that all lanes share, and the stride between them, if even."""
        terms = sizes.terms(address).items()
        start = sizes.from_terms(term for term in terms if not _varies(sizes.from_terms([term])))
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
