"""The kernel of `dlgraph.argsort`, whose time is linear in the length of a row.

Elements become integer keys of the same order. If only the first few are wanted, a bound sifts
out most of the others. What is left is ranked by comparing each with each, or radix-sorted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.dlgraph.sequential import Argsort
from dlcomp.dialects.symbolic import Size, opaque, sizes
from dlcomp.lowering.emit import (
    Values,
    branch,
    compare,
    constant,
    convert,
    integer_type,
    op,
    select,
)
from dlcomp.lowering.ukernels.writer import KernelWriter, across, lane

_LONG = 8
"""The bytes of a position, and of a count."""
_DIGITS = 256
_RANKED_VECTORS = 8
"""More keys than fill these are sorted sooner by their digits."""
_SIFTED_SHARE = 8
"""Of a row, the most that may be wanted for a bound to repay finding it."""


@dataclass(frozen=True)
class _Run:
    """Pointers to keys, and to where in the row each is from."""

    keys: ir.Value
    positions: ir.Value


class SortWriter:
    def __init__(self, source: Argsort, out: ir.Value, w: KernelWriter) -> None:
        self.source, self.out, self.w, self.input = source, out, w, w.input(source.input)
        self.dtype, (self.wanted,) = source.input.dtype, source.count
        *self.rows, self.length = source.input.shape
        self.width = max(self.dtype.itemsize, 4)
        self.lanes, self.key = w.target.vector_bytes // self.width, integer_type(8 * self.width)
        self.keys, self.long = w.vector(self.key, self.lanes), integer_type(8 * _LONG)
        self.greatest = 2 ** (8 * self.width - 1) - 1

    def write(self) -> None:
        w, room = self.w, sizes.ceildiv(self.length, 16) * 16 + 16
        run_bytes = room * (self.width + _LONG)
        scratch_bytes = w.write(2 * run_bytes + _DIGITS * _LONG)

        def sort(row: Size) -> None:
            block = w.scratch(scratch_bytes)
            first, second = (
                _Run(w.address(block, at), w.address(block, at + room * self.width))
                for at in (0, run_bytes)
            )
            self._sort(row, first, second, w.address(block, 2 * run_bytes))

        w.in_chunks(sizes.product(self.rows), 4 * self.length, sort)

    def _sort(self, row: Size, run: _Run, spare: _Run, counts: ir.Value) -> None:
        w, out = self.w, self.w.address(self.out, row * self.wanted * _LONG)

        def read(at: Size, lanes: int | None) -> None:
            offset = (row * self.length + at) * self.dtype.itemsize
            key = self._key_of(w.load_elements(self.input, offset, self.dtype, lanes))
            w.store(key, run.keys, at * self.width)

        w.in_vectors(self.length, self.lanes, read)
        count = self._sift(run, spare.keys)
        w.either(
            sizes.less_equal(count, _RANKED_VECTORS * self.lanes),
            lambda: self._rank(run, count, out, spare.keys),
            lambda: self._sort_by_digits(run, spare, count, counts, out),
        )

    def _key_of(self, x: ir.Value) -> ir.Value:
        """Signed. The two zeros get one key, and any NaN the greatest."""
        kind, is_narrow = dtypes.kind(self.dtype), self.dtype.itemsize < self.width
        if kind == "float":
            bits = convert("arith.bitcast", op("math.absf", x), self.key)
            key = select(compare("olt", x, 0), op("arith.subi", 0, bits), bits)
            key = select(compare("uno", x, x), self.greatest, key)
        elif is_narrow:
            key = convert("arith.extsi" if kind == "signed" else "arith.extui", x, self.key)
        else:
            key = x if kind == "signed" else op("arith.xori", x, ~self.greatest)
        return op("arith.xori", key, -1) if self.source.descending else key

    def _sift(self, run: _Run, scratch: ir.Value) -> Size:
        """Moves the keys that may be wanted to the front, with their positions. Gives how many."""
        w, length = self.w, self.length
        vectors = sizes.maximum(sizes.ceildiv(self.wanted, self.lanes), 2)
        is_few = sizes.less_equal(_SIFTED_SHARE * vectors * self.lanes, length)
        if is_few == 0 or self.wanted == length:
            w.each(length, lambda at: w.store(self._long(at), run.positions, at * _LONG))
            return length
        (bound,) = branch(
            w,
            w.condition(is_few),
            [self.key],
            lambda: [self._bound(run.keys, vectors, scratch)],
            lambda: [constant(self.greatest, self.key)],
        )

        def keep(start: Size, stop: Size, count: Values) -> Values:
            def one(at: Size, carried: Values) -> Values:
                key, kept = w.load(run.keys, at * self.width, self.key), opaque(carried[0])
                w.store(key, run.keys, kept * self.width)
                w.store(self._long(at), run.positions, kept * _LONG)
                return [op("arith.addi", carried[0], _index(compare("sle", key, bound)))]

            return w.repeat(start, stop, count, one)

        def keep_from_vector(number: Size, count: Values) -> Values:
            start = number * self.lanes
            keys = w.load(run.keys, start * self.width, self.keys)
            hits = compare("sle", keys, w.spread(bound, self.lanes))
            has_one = vector.reduction(integer_type(1), vector.CombiningKind.OR, hits)
            some = partial(keep, start, start + self.lanes, count)
            return branch(w, has_one, [count[0].type], some, lambda: count)

        whole = length // self.lanes
        count = w.repeat(0, whole, [w.write(0)], keep_from_vector)
        return opaque(keep(whole * self.lanes, length, count)[0])

    def _bound(self, keys: ir.Value, vectors: Size, least: ir.Value) -> ir.Value:
        """Each lane of `vectors` takes the least of a share of the keys. None is over the bound."""
        w, step = self.w, self.lanes * self.width

        def lower(turn: Size, number: Size) -> None:
            new = w.load(keys, (turn * vectors + number) * step, self.keys)
            old = w.load(least, number * step, self.keys)
            w.store(op("arith.minsi", old, new), least, number * step)

        def higher(number: Size, most: Values) -> Values:
            return [op("arith.maxsi", *most, w.load(least, number * step, self.keys))]

        w.each(vectors, lambda n: w.store(constant(self.greatest, self.keys), least, n * step))
        turns = self.length // (vectors * self.lanes)
        w.each(turns, lambda turn: w.each(vectors, lambda number: lower(turn, number)))
        most = w.repeat(0, vectors, [constant(~self.greatest, self.keys)], higher)
        return lane(across(most, lambda a, b: op("arith.maxsi", a, b)))

    def _rank(self, run: _Run, count: Size, out: ir.Value, ranks: ir.Value) -> None:
        """A key's rank is how many are less, or equal and before it."""
        w = self.w

        def rank_vector(number: Size) -> None:
            start = number * self.lanes
            own = w.load(run.keys, start * self.width, self.keys)
            places = op("arith.addi", w.counting_from(0, self.keys), self._in_lanes(start))

            def count_one(at: Size, ranks: Values) -> Values:
                other = w.spread(w.load(run.keys, at * self.width, self.key), self.lanes)
                is_before = compare("slt", self._in_lanes(at), places)
                wins = select(is_before, compare("sle", other, own), compare("slt", other, own))
                return [select(wins, op("arith.addi", *ranks, 1), *ranks)]

            (found,) = w.repeat(0, count, [constant(0, self.keys)], count_one)
            w.store(found, ranks, start * self.width)

        def place(at: Size) -> None:
            rank = opaque(_index(w.load(ranks, at * self.width, self.key)))
            position = w.load(run.positions, at * _LONG, self.long)
            is_wanted = 1 if count == self.wanted else sizes.less_equal(rank + 1, self.wanted)
            w.either(is_wanted, lambda: w.store(position, out, rank * _LONG), lambda: None)

        w.each(sizes.ceildiv(count, self.lanes), rank_vector)
        w.each(count, place)

    def _sort_by_digits(
        self, run: _Run, spare: _Run, count: Size, counts: ir.Value, out: ir.Value
    ) -> None:
        """A stable pass for each byte, the lowest first, unless all keys agree in it."""
        w, first = self.w, self.w.load(run.keys, 0, self.key)

        def differences(at: Size, so_far: Values) -> Values:
            key = w.load(run.keys, at * self.width, self.key)
            return [op("arith.ori", *so_far, op("arith.xori", key, first))]

        def by_byte(byte: Size, pointers: Sequence[ir.Value]) -> Values:
            shift = convert("arith.index_cast", w.write(8 * byte), self.key)

            def move() -> Values:
                self._pass(_Run(*pointers[:2]), _Run(*pointers[2:]), count, counts, shift)
                return *pointers[2:], *pointers[:2]

            varies = compare("ne", _digit(varying, shift), 0)
            return branch(w, varies, [x.type for x in pointers], move, lambda: pointers)

        def copy(at: Size) -> None:
            w.store(w.load(order, at * _LONG, self.long), out, at * _LONG)

        (varying,) = w.repeat(0, count, [constant(0, self.key)], differences)
        pointers = run.keys, run.positions, spare.keys, spare.positions
        order = w.repeat(0, self.width, pointers, by_byte)[1]
        w.each(self.wanted, copy)

    def _pass(self, old: _Run, new: _Run, count: Size, counts: ir.Value, shift: ir.Value) -> None:
        w = self.w

        def next_place(key: ir.Value) -> Size:
            digit = opaque(_index(_digit(op("arith.xori", key, ~self.greatest), shift)))
            place = w.load(counts, digit * _LONG, self.long)
            w.store(op("arith.addi", place, 1), counts, digit * _LONG)
            return opaque(_index(place))

        def tally(at: Size) -> None:
            next_place(w.load(old.keys, at * self.width, self.key))

        def begin(digit: Size, total: Values) -> Values:
            own = w.load(counts, digit * _LONG, self.long)
            w.store(total[0], counts, digit * _LONG)
            return [op("arith.addi", *total, own)]

        def move(at: Size) -> None:
            place = next_place(key := w.load(old.keys, at * self.width, self.key))
            w.store(key, new.keys, place * self.width)
            w.store(w.load(old.positions, at * _LONG, self.long), new.positions, place * _LONG)

        w.store(constant(0, w.vector(self.long, _DIGITS)), counts, 0)
        w.each(count, tally)
        w.repeat(0, _DIGITS, [constant(0, self.long)], begin)
        w.each(count, move)

    def _long(self, size: Size) -> ir.Value:
        return convert("arith.index_cast", self.w.write(size), self.long)

    def _in_lanes(self, size: Size) -> ir.Value:
        return self.w.spread(convert("arith.index_cast", self.w.write(size), self.key), self.lanes)


def _digit(key: ir.Value, shift: ir.Value) -> ir.Value:
    return op("arith.andi", op("arith.shrui", key, shift), _DIGITS - 1)


def _index(integer: ir.Value) -> ir.Value:
    return convert("arith.index_castui", integer, ir.IndexType.get())
