"""Sizes that differ between the lanes of a vector, and the loads and stores at such addresses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, pairwise

import numpy as np
from mlir import ir
from mlir.dialects import arith, vector

from dlcomp.dialects.core import DYNAMIC
from dlcomp.dialects.symbolic import Apply, Atom, Size, SizeWriter, Symbol, emit, sizes
from dlcomp.lowering.codegen.shuffles import nearby_offsets, shuffled_load
from dlcomp.lowering.emit import branch, compare, constant, element_type, integer_type
from dlcomp.lowering.host import abi
from dlcomp.lowering.schedule.kernel import Access, shape_of
from dlcomp.target.cpu import Target

_LARGEST_NARROW_OFFSET = 2**31 // 8


_KIND = vector.CombiningKind
HORIZONTAL = {
    "arith.addf": (_KIND.ADD, 0),
    "arith.addi": (_KIND.ADD, 0),
    "arith.mulf": (_KIND.MUL, 1),
    "arith.muli": (_KIND.MUL, 1),
    "arith.andi": (_KIND.AND, -1),
    "arith.ori": (_KIND.OR, 0),
    "arith.xori": (_KIND.XOR, 0),
    "arith.maximumf": (_KIND.MAXIMUMF, None),
    "arith.maxnumf": (_KIND.MAXNUMF, None),
    "arith.minimumf": (_KIND.MINIMUMF, None),
    "arith.maxsi": (_KIND.MAXSI, None),
    "arith.minsi": (_KIND.MINSI, None),
    "arith.maxui": (_KIND.MAXUI, None),
    "arith.minui": (_KIND.MINUI, None),
}
"""How to combine lanes, and what partial results start from if not from the initial value."""


class Lane(Symbol):
    """The number of a lane within a vector."""

    def __init__(self, width: int) -> None:
        super().__init__("lane", limit=width)
        self.width = width


def is_vector(value: ir.Value) -> bool:
    return isinstance(value.type, ir.VectorType)


class VectorWriter(SizeWriter):
    """Builds each value once, which is what lets the points of a tile share their loads."""

    def __init__(self, target: Target | None = None) -> None:
        super().__init__()
        self.target = target
        self._substituted: dict[Hashable, Size] = {}

    def substitute(self, size: Size, values: Mapping[Atom, Size]) -> Size:
        """Remembers its results, since most points of a tile share each address with others."""
        key = size, *map(values.get, sizes.symbols(size))
        if (known := self._substituted.get(key)) is None:
            known = self._substituted[key] = sizes.substitute(size, values)
        return known

    def spread(self, value: ir.Value, width: int) -> ir.Value:
        if isinstance(element := value.type, ir.VectorType):
            return value

        def broadcast() -> ir.Value:
            return emit("vector.broadcast", value, to=ir.VectorType.get([width], element))

        return self.once((value, width), broadcast)

    def unify(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """All vectors, if one is."""
        for value in values:
            if isinstance(to := value.type, ir.VectorType):
                width = to.shape[0]
                return [each if each is value else self.spread(each, width) for each in values]
        return list(values)

    def symbol(self, symbol: Symbol) -> ir.Value:
        if isinstance(symbol, Lane):
            return emit("vector.step", to=ir.VectorType.get([symbol.width], ir.IndexType.get()))
        return super().symbol(symbol)

    def combine(self, name: str, *operands: ir.Value) -> ir.Value:
        return super().combine(name, *self.unify(operands))

    def compare(self, predicate: arith.CmpIPredicate, *operands: ir.Value) -> ir.Value:
        return super().compare(predicate, *self.unify(operands))

    def condition(self, size: Size) -> ir.Value:
        if tests := conjunction(size):
            return reduce(partial(self.combine, "arith.andi"), map(self._less_equal, tests))
        if conjunction(1 - size):
            holds = self.condition(1 - size)
            return emit("arith.xori", holds, constant(1, holds.type))
        return super().condition(size)

    def _less_equal(self, test: Apply) -> ir.Value:
        """Compares lanes in 32 bits where it can. An index has 64, and would take two registers."""
        gap = test.arguments[1] - test.arguments[0]
        lane = next((x for x in test.symbols if isinstance(x, Lane)), None)
        step = lane and sizes.slope(gap, lane)
        if not (lane and isinstance(step, int) and 0 < abs(step) < _LARGEST_NARROW_OFFSET // 64):
            return super().condition(test.expr)
        if varies(first := gap - step * lane.expr):
            return super().condition(test.expr)

        def build() -> ir.Value:
            reach, word = abs(step) * lane.width, integer_type(32)
            near = self.write(sizes.minimum(sizes.maximum(first, -reach), reach))
            limit = self.spread(emit("arith.index_cast", near, to=word), lane.width)
            falls = (np.arange(lane.width) * -step).astype(np.int32)
            value = ir.DenseElementsAttr.get(falls, type=limit.type)
            return compare("sle", emit("arith.constant", to=limit.type, value=value), limit)

        return self.once(("lanes", test), build)

    def first_lanes(self, count: Size, width: int) -> ir.Value:
        to = ir.VectorType.get([width], integer_type(1))
        return self.once(
            ("mask", count, width), lambda: emit("vector.create_mask", self.write(count), to=to)
        )

    def place(self, buffer: ir.Value, row: ir.Value) -> None:
        """Says where the elements of a buffer that is no argument are."""
        self.written["flat", buffer] = row

    def flat(self, buffer: ir.Value, count: Size | None = None) -> ir.Value:
        """A buffer as one row of elements."""

        def reinterpret() -> ir.Value:
            return emit(
                "memref.reinterpret_cast",
                buffer,
                self.write(sizes.product(shape_of(buffer)) if count is None else count),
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


def conjunction(condition: Size) -> list[Apply]:
    """The comparisons `<=` that it is the product of, if it is one."""
    (monomial, factor), *others = sizes.terms(condition).items()
    tests = [x for x in monomial if isinstance(x, Apply) and x.function == "le"]
    return tests if factor == 1 and not others and len(tests) == len(monomial) else []


def in_all_lanes(condition: Size, lane: Lane) -> Size | None:
    """Whether it holds in every lane, if one lane can tell for each comparison."""
    holds: Size = 1
    for test in (tests := conjunction(condition)):
        if not isinstance(step := sizes.slope(test.arguments[1] - test.arguments[0], lane), int):
            return None
        holds *= sizes.substitute(test.expr, {lane: 0 if step >= 0 else lane.width - 1})
    return holds if tests and not varies(holds) else None


def varies(size: Size) -> bool:
    """Whether `size` differs between lanes."""
    return any(map(_is_by_lane, sizes.symbols(size)))


def _is_by_lane(symbol: Symbol) -> bool:
    if (origin := symbol.origin) is None:
        return isinstance(symbol, Lane)
    return isinstance(origin, ir.Value) and is_vector(origin)


@dataclass(frozen=True)
class Lanes:
    """Those of `mask`, or all. Without a `lane`, an access is to one element."""

    writer: VectorWriter
    lane: Lane | None
    mask: ir.Value | None
    count: int | None = None
    """Of the first lanes, if the mask is known to have just those."""

    def load(self, flat: ir.Value, address: Size) -> ir.Value:
        writer, lane = self.writer, self.lane
        element = element_type(flat.type)
        if lane is None or not varies(address):
            return emit("memref.load", flat, writer.write(address), to=element)
        to = ir.VectorType.get([lane.width], element)
        start, stride = self._spacing(address, lane)

        def adjacent() -> list[ir.Value]:
            at = [writer.write(start)]
            if self.mask is None:
                return [emit("vector.load", flat, *at, to=to)]
            return [vector.maskedload(to, flat, at, self.mask, constant(0, to))]

        def scattered() -> list[ir.Value]:
            if offsets := nearby_offsets(address - start, lane, lane.width):
                first = writer.write(start + min(offsets))
                return [shuffled_load(flat, first, offsets, self.mask)]
            places = self._places(address, lane)
            return [vector.gather(to, flat, *places, constant(0, to))]

        if stride is None or (is_adjacent := sizes.equal(stride, 1)) == 0:
            return scattered()[0]
        if is_adjacent == 1:
            return adjacent()[0]
        return branch(writer, writer.condition(is_adjacent), [to], adjacent, scattered)[0]

    def store(self, flat: ir.Value, address: Size, value: ir.Value) -> None:
        writer, lane = self.writer, self.lane
        if lane is None:
            ir.Operation.create("memref.store", [], [value, flat, writer.write(address)])
            return
        value = writer.spread(value, lane.width)
        start, stride = self._spacing(address, lane)
        if stride != 1:
            vector.scatter(None, flat, *self._places(address, lane), value)
        else:
            self.store_adjacent(flat, start, value)

    def store_adjacent(self, flat: ir.Value, start: Size, value: ir.Value) -> None:
        writer = self.writer
        is_cheap = writer.target is None or writer.target.has_cheap_masks
        if self.mask is None:
            ir.Operation.create("vector.store", [], [value, flat, writer.write(start)])
        # LLVM makes a masked store of one lane a plain one, but forgets a truncation before it.
        elif self.count is None or (is_cheap and self.count > 1):
            vector.maskedstore(flat, [writer.write(start)], self.mask, value)
        else:
            for piece in _pieces(self.count):
                _store_piece(flat, writer.write(start + piece.start), value, piece)

    @staticmethod
    def _spacing(address: Size, lane: Lane) -> tuple[Size, Size | None]:
        """The part of `address` that all lanes share, and the stride between them, if even."""
        if not varies(start := address - lane.expr):
            return start, 1
        terms = sizes.terms(address).items()
        varying = {atom for atom in sizes.atoms(address) if varies(atom.expr)}
        start = sizes.from_terms(term for term in terms if varying.isdisjoint(term[0]))
        stride = sizes.slope(address - start, lane)
        if stride is None or varies(stride) or address != start + stride * lane.expr:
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


def _pieces(count: int) -> list[range]:
    """Cover the first `count` lanes with powers of two, from the largest down."""
    lengths = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def _store_piece(flat: ir.Value, at: ir.Value, value: ir.Value, piece: range) -> None:
    if len(piece) == 1:
        ir.Operation.create("memref.store", [], [vector.extract(value, [], [*piece]), flat, at])
    else:
        ir.Operation.create("vector.store", [], [vector.shuffle(value, value, [*piece]), flat, at])


def horizontal(combiner: str, parts: list[ir.Value], initial: ir.Value) -> ir.Value:
    kind, neutral = HORIZONTAL[combiner]
    flags = {}
    if isinstance(initial.type, ir.FloatType):
        promise = "nnan" if combiner == "arith.maxnumf" else "reassoc"
        flags["fastmath"] = ir.Attribute.parse(f"#arith.fastmath<{promise}>")
    while len(parts) > 1:
        parts = [*parts[2:], emit(combiner, *parts[:2], **flags)]
    start = None if neutral is None else initial
    return vector.reduction(initial.type, kind, parts[0], acc=start, **flags)
