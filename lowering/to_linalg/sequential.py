"""Running totals, sorts and scatters for a GPU: a few loops, whose iterations each get a thread.

None uses atomics, so the results are repeatable, and a scatter's are those of its updates in turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from mlir import ir

from dlcomp.dialects.attributes import MODE
from dlcomp.dialects.core import DType, Op, Tensor, dtypes
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph.reductions import COMBINERS, neutral
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import Size, SizeWriter, Symbol, emit, opaque, sizes
from dlcomp.lowering.emit import (
    Values,
    branch,
    compare,
    constant,
    convert,
    integer_type,
    loop,
    op,
    repeat_while,
    select,
)
from dlcomp.lowering.generic import empty
from dlcomp.lowering.to_linalg import scalars

Index = Sequence[Size]
_CHUNK, _MOST_LEVELS = 16, 5
"""Of a running total: the terms of one thread, and how often the chunks' totals are chunked."""
_ENOUGH_ROWS = 2**16
"""To keep a device busy with a thread for each."""
_FIRST_RUN, _LONGEST_ONLY_RUN = 32, 256
"""Of a sort: how many elements are ranked by comparing each with each."""


@dataclass(frozen=True)
class _Array:
    writer: SizeWriter
    value: ir.Value
    dtype: DType

    @classmethod
    def of(cls, writer: SizeWriter, tensor: Tensor) -> Self:
        return cls(writer, tensor.value, tensor.dtype)

    @classmethod
    def empty(cls, writer: SizeWriter, shape: Index, dtype: DType) -> Self:
        return cls(writer, empty(tuple(shape), scalars.memory_type(dtype)).value, dtype)

    def __getitem__(self, index: Index) -> ir.Value:
        at, stored = self.writer.write_all(index), scalars.memory_type(self.dtype)
        return scalars.from_memory(emit("tensor.extract", self.value, *at, to=stored), self.dtype)

    def put(self, index: Index, element: ir.Value) -> Self:
        at, stored = self.writer.write_all(index), scalars.to_memory(element, self.dtype)
        return replace(
            self, value=emit("tensor.insert", stored, self.value, *at, to=self.value.type)
        )


Arrays = Sequence[_Array]


def _renewed(arrays: Arrays, values: Values) -> list[_Array]:
    return [replace(x, value=y) for x, y in zip(arrays, values, strict=True)]


def _values(arrays: Arrays) -> list[ir.Value]:
    return [x.value for x in arrays]


def _in_parallel(shape: Index, arrays: Arrays, update: Callable[[Index, Arrays], Arrays]) -> Arrays:
    """Neighbouring threads get neighbouring indices."""
    writer, count = arrays[0].writer, sizes.product(shape)

    def one(counter: ir.Value, values: Values) -> Values:
        rest: Size = Symbol("thread", counter, limit=count).expr
        index = list[Size]()
        for size in reversed(shape):
            index.insert(0, Symbol("at", writer.write(rest % sizes.maximum(size, 1))).expr)
            rest //= sizes.maximum(size, 1)
        return _values(update(index, _renewed(arrays, values)))

    results = loop(writer, writer.write_all([0, count, 1]), _values(arrays), one)
    results[0].owner.attributes[MODE] = ir.StringAttr.get("parallel")
    return _renewed(arrays, results)


def _when(condition: ir.Value, arrays: Arrays, update: Callable[[], Arrays]) -> Arrays:
    old = _values(arrays)
    types, writer = [x.type for x in old], arrays[0].writer
    return _renewed(
        arrays, branch(writer, condition, types, lambda: _values(update()), lambda: old)
    )


def _fold(
    writer: SizeWriter,
    start: Size,
    stop: Size,
    first: Values,
    step: Callable[[Size, Values], Values],
) -> Values:
    limits = writer.write_all([start, stop, 1])
    return loop(writer, limits, first, lambda at, carried: step(opaque(at), carried))


def _first_failing(
    writer: SizeWriter, start: Size, stop: Size, holds: Callable[[Size], ir.Value]
) -> Size:
    """By bisection. `holds` is true up to some place, and false from there on."""

    def halve(ends: Values) -> Values:
        middle = op("arith.shrui", op("arith.addi", *ends), 1)
        is_later, after = holds(opaque(middle)), op("arith.addi", middle, 1)
        return select(is_later, after, ends[0]), select(is_later, ends[1], middle)

    ends = writer.write_all([start, stop])
    return opaque(repeat_while(writer, ends, lambda x: compare("slt", *x), halve)[0])


def cumulative(source: Cumulative, out: ir.Value) -> ir.Value:
    writer, x = SizeWriter(), source.input
    is_float_product = source.kind == "prod" and dtypes.kind(x.dtype) == "float"
    # The product of a chunk may overflow where the running one does not.
    levels = 0 if is_float_product else _MOST_LEVELS
    return _scan(source, _Array.of(writer, x), x.shape, _Array(writer, out, x.dtype), levels).value


def _scan(source: Cumulative, terms: _Array, shape: Index, out: _Array, levels: int) -> _Array:
    """A thread takes a chunk, and starts from the running total of the chunks before it."""
    writer, axis, wide = out.writer, source.axis, source.total_type
    length, combine = shape[axis], partial(scalars.RULES[COMBINERS[source.kind]], wide)
    nothing = constant(neutral(source.kind, source.input.dtype), scalars.register_type(wide))

    def moved(index: Index, at: Size) -> Index:
        return [*index[:axis], at, *index[axis + 1 :]]

    def add(total: ir.Value, index: Index) -> ir.Value:
        return combine(total, scalars.cast(terms[index], terms.dtype, wide))

    def scan_from(index: Index, ends: Index, first: ir.Value, into: _Array) -> Arrays:
        def step(at: Size, carried: Values) -> Values:
            total, so_far = add(carried[1], moved(index, at)), replace(into, value=carried[0])
            return so_far.put(moved(index, at), scalars.cast(total, wide, into.dtype)).value, total

        return _renewed([into], _fold(writer, ends[0], ends[1], [into.value, first], step)[:1])

    def scan_row(index: Index, into: Arrays) -> Arrays:
        return scan_from(index, (0, length), nothing, *into)

    def add_chunk(index: Index, into: Arrays) -> Arrays:
        def step(at: Size, total: Values) -> Values:
            return [add(total[0], moved(index, index[axis] * _CHUNK + at))]

        return [into[0].put(index, *_fold(writer, 0, _CHUNK, [nothing], step))]

    def scan_chunk(index: Index, into: Arrays) -> Arrays:
        start, has_earlier = index[axis] * _CHUNK, sizes.less_equal(1, index[axis])
        (first,) = branch(
            writer,
            writer.condition(has_earlier),
            [nothing.type],
            lambda: [earlier[moved(index, index[axis] - 1)]],
            lambda: [nothing],
        )
        return scan_from(index, (start, sizes.minimum(start + _CHUNK, length)), first, *into)

    rows = moved(shape, 1)
    is_busy = axis < len(shape) - 1 and sizes.at_most(_ENOUGH_ROWS, sizes.product(rows))
    if not levels or is_busy or sizes.at_most(length, 2 * _CHUNK):
        return _in_parallel(rows, [out], scan_row)[0]
    followed = moved(shape, sizes.maximum(length - 1, 0) // _CHUNK)
    (totals,) = _in_parallel(followed, [_Array.empty(writer, followed, wide)], add_chunk)
    earlier = _scan(source, totals, followed, _Array.empty(writer, followed, wide), levels - 1)
    return _in_parallel(moved(shape, sizes.ceildiv(length, _CHUNK)), [out], scan_chunk)[0]


def argsort(source: Argsort, out: ir.Value) -> ir.Value:
    writer, keys = SizeWriter(), source.input
    sorter = _MergeSort(_Array.of(writer, keys), keys.shape, source.count[0], source.descending)
    return sorter.order(_Array(writer, out, INT64)).value


@dataclass(frozen=True)
class _MergeSort:
    """An element finds its own place: in the first runs by counting, and later by bisection.

    A run keeps only as many as are wanted. Each round reads one of two copies and writes the other.
    """

    keys: _Array
    shape: Index
    wanted: Size
    is_descending: int = 0

    def order(self, out: _Array) -> _Array:
        writer, (*rows, length) = out.writer, self.shape
        if sizes.at_most(length, _LONGEST_ONLY_RUN):
            return _in_parallel(self.shape, [out], partial(self._rank, length, []))[0]
        runs: Arrays = [_Array.empty(writer, [2, *self.shape], x) for x in (INT64, self.keys.dtype)]
        runs = _in_parallel(self.shape, runs, partial(self._rank, _FIRST_RUN, [0]))

        def merge_pairs(state: Values) -> Values:
            width, copy = map(opaque, state[:2])
            heads = [*rows, sizes.ceildiv(length, width), sizes.minimum(width, self.wanted)]
            merge = partial(self._merge, width, copy)
            merged = _in_parallel(heads, _renewed(runs, state[2:]), merge)
            return [*writer.write_all([2 * width, 1 - copy]), *_values(merged)]

        def has_pairs(state: Values) -> ir.Value:
            return compare("slt", state[0], writer.write(length))

        state = [*writer.write_all([_FIRST_RUN, 0]), *_values(runs)]
        _, copy, positions, _ = repeat_while(writer, state, has_pairs, merge_pairs)
        found = _Array(writer, positions, INT64)

        def take(index: Index, into: Arrays) -> Arrays:
            return [into[0].put(index, found[[opaque(copy), *index]])]

        return _in_parallel([*rows, self.wanted], [out], take)[0]

    def _comes_first(self, other: ir.Value, own: ir.Value, wins_ties: ir.Value) -> ir.Value:
        x, y = (own, other) if self.is_descending else (other, own)
        is_less, is_greater = _is_less(x, y, self.keys.dtype), _is_less(y, x, self.keys.dtype)
        return op("arith.ori", is_less, select(is_greater, 0, wins_ties))

    def _place(self, runs: Arrays, first: Index, rank: Size, element: Values) -> Arrays:
        """`first` is the index of its run's."""
        index, writer = [*first[:-1], first[-1] + rank], self.keys.writer
        is_wanted = compare("slt", *writer.write_all([rank, self.wanted]))
        return _when(is_wanted, runs, lambda: [x.put(index, y) for x, y in zip(runs, element)])

    def _rank(self, width: Size, copy: Index, index: Index, runs: Arrays) -> Arrays:
        writer, (*row, at), own = self.keys.writer, index, self.keys[index]
        start, word = at // sizes.maximum(width, 1) * width, integer_type(32)

        def count(other: Size, rank: Values) -> Values:
            wins_ties = compare("slt", *writer.write_all([other, at]))
            comes_first = self._comes_first(self.keys[[*row, other]], own, wins_ties)
            return [op("arith.addi", rank[0], convert("arith.extui", comes_first, word))]

        stop = sizes.minimum(start + width, self.shape[-1])
        (counted,) = _fold(writer, start, stop, [constant(0, word)], count)
        rank = opaque(convert("arith.index_castui", counted, ir.IndexType.get()))
        position = convert("arith.index_cast", writer.write(at), integer_type(64))
        return self._place(runs, [*copy, *row, start], rank, [position, own])

    def _merge(self, width: Size, copy: Size, index: Index, runs: Arrays) -> Arrays:
        writer, (*row, run, offset), length = self.keys.writer, index, self.shape[-1]
        at, pair = run * width + offset, run // 2 * 2 * width

        def move() -> Arrays:
            position, own = (x[[copy, *row, at]] for x in runs)
            start, wins_ties = pair + (1 - run % 2) * width, writer.condition(run % 2)
            stop = sizes.minimum(start + sizes.minimum(width, self.wanted), length)

            def comes_first(other: Size) -> ir.Value:
                return self._comes_first(runs[1][[copy, *row, other]], own, wins_ties)

            rank = offset + _first_failing(writer, start, stop, comes_first) - start
            return self._place(runs, [1 - copy, *row, pair], rank, [position, own])

        return _when(compare("slt", *writer.write_all([at, length])), runs, move)


def scatter(source: Scatter, out: ir.Value) -> ir.Value:
    """With the indices sorted, the updates of a row are adjacent. The last's thread does them."""
    writer, dtype, (count,) = SizeWriter(), source.data.dtype, source.indices.shape
    indices, updates = (_Array.of(writer, x) for x in (source.indices, source.updates))
    order = _MergeSort(indices, [count], count).order(_Array.empty(writer, [count], INT64))

    def number_of(at: Size) -> Size:
        return _as_size(order[[at]])

    def row_of(at: Size) -> ir.Value:
        return indices[[number_of(at)]]

    def update(index: Index, data: Arrays) -> Arrays:
        (last, *column), row = index, row_of(index[0])
        target = [_as_size(row), *column]

        def step(at: Size, so_far: Values) -> Values:
            combine = scalars.RULES[COMBINERS[source.kind]]
            return [
                scalars.rounded(combine(dtype, *so_far, updates[[number_of(at), *column]]), dtype)
            ]

        def result() -> ir.Value:
            if source.kind == "replace":
                return updates[[number_of(last), *column]]
            first = _first_failing(writer, 0, last, lambda x: compare("slt", row_of(x), row))
            return _fold(writer, first, last + 1, [data[0][target]], step)[0]

        following = sizes.minimum(last + 1, count - 1)
        is_very_last = compare("eq", *writer.write_all([following, last]))
        is_last = op("arith.ori", is_very_last, compare("ne", row_of(following), row))
        is_inside = compare("ult", *writer.write_all([target[0], source.data.shape[0]]))
        return _when(
            op("arith.andi", is_last, is_inside), data, lambda: [data[0].put(target, result())]
        )

    return _in_parallel(source.updates.shape, [_Array(writer, out, dtype)], update)[0].value


def _is_less(x: ir.Value, y: ir.Value, dtype: DType) -> ir.Value:
    """NaN counts as the greatest."""
    if (kind := dtypes.kind(dtype)) == "float":
        return op("arith.andi", compare("ult", x, y), compare("ord", x, x))
    return compare("slt" if kind == "signed" else "ult", x, y)


def _as_size(integer: ir.Value) -> Size:
    return opaque(convert("arith.index_cast", integer, ir.IndexType.get()))


ON_DEVICE: dict[type[Op], Callable[[Any, ir.Value], ir.Value]] = {
    Cumulative: cumulative,
    Argsort: argsort,
    Scatter: scatter,
}
"""Each takes the op and its destination, and gives that with the result written to it."""
