"""Running totals, sorts and scatters for a CPU: one element after another."""

from collections.abc import Callable, Sequence

from mlir import ir

from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph.reductions import COMBINERS, neutral
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import Size, SizeWriter, sizes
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
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.sequential.access import comes_first, read, write


def _each(
    writer: SizeWriter,
    shape: Sequence[Size],
    tensor: ir.Value,
    update: Callable[[list[ir.Value], ir.Value], ir.Value],
    outer: Values = (),
) -> ir.Value:
    """Updates `tensor` once for each index of `shape`."""
    if not shape:
        return update([*outer], tensor)
    (result,) = loop(
        writer,
        writer.write_all([0, shape[0], 1]),
        [tensor],
        lambda at, carried: [_each(writer, shape[1:], carried[0], update, [*outer, at])],
    )
    return result


def cumulative(source: Cumulative, out: ir.Value) -> ir.Value:
    x, axis, wide, writer = source.input, source.axis, source.total_type, SizeWriter()
    combine = scalars.RULES[COMBINERS[source.kind]]

    def scan_row(others: list[ir.Value], tensor: ir.Value) -> ir.Value:
        def step(at: ir.Value, carried: list[ir.Value]) -> Values:
            index = [*others[:axis], at, *others[axis:]]
            term = scalars.cast(read(x.value, x.dtype, index), x.dtype, wide)
            total = combine(wide, carried[1], term)
            return write(carried[0], x.dtype, index, scalars.cast(total, wide, x.dtype)), total

        start = constant(neutral(source.kind, x.dtype), scalars.register_type(wide))
        return loop(writer, writer.write_all([0, x.shape[axis], 1]), [tensor, start], step)[0]

    return _each(writer, x.shape[:axis] + x.shape[axis + 1 :], out, scan_row)


def scatter(source: Scatter, out: ir.Value) -> ir.Value:
    dtype, (size, *rest), writer = source.data.dtype, source.data.shape, SizeWriter()

    def update_row(number: list[ir.Value], tensor: ir.Value) -> ir.Value:
        row = convert(
            "arith.index_cast", read(source.indices.value, INT64, number), ir.IndexType.get()
        )

        def update(index: list[ir.Value], current: ir.Value) -> ir.Value:
            value = read(source.updates.value, dtype, number + index)
            if source.kind != "replace":
                old = read(current, dtype, [row, *index])
                value = scalars.RULES[COMBINERS[source.kind]](dtype, old, value)
            return write(current, dtype, [row, *index], value)

        inside = compare("ult", row, writer.write(size))
        return branch(
            writer,
            inside,
            [tensor.type],
            lambda: [_each(writer, rest, tensor, update)],
            lambda: [tensor],
        )[0]

    return _each(writer, source.indices.shape, out, update_row)


def argsort(source: Argsort, out: ir.Value) -> ir.Value:
    rows, writer = source.input.shape[:-1], SizeWriter()
    return _each(writer, rows, out, lambda row, order: _RowSorter(source, row, writer).sort(order))


class _RowSorter:
    """Heapsort, which needs no scratch memory. Ties go by position, which makes it stable.

    The heap holds only as many as are wanted, so most of a long row costs one comparison each.
    """

    def __init__(self, source: Argsort, row: Values, writer: SizeWriter) -> None:
        self.source, self.keys, self.row, self.writer = source, source.input, row, writer

    def sort(self, order: ir.Value) -> ir.Value:
        writer = self.writer
        (wanted,), length = self.source.count, self.keys.shape[-1]
        zero, one, count = writer.write_all([0, 1, wanted])
        (order,) = loop(writer, [zero, count, one], [order], lambda i, t: [self._put(t[0], i, i)])

        def heapify(step: ir.Value, carried: list[ir.Value]) -> Values:
            return [self._sift_down(carried[0], op("arith.subi", half, step), count)]

        def offer(position: ir.Value, carried: list[ir.Value]) -> Values:
            (heap,) = carried
            return branch(
                writer,
                self._is_before(position, self._get(heap, zero)),
                [heap.type],
                lambda: [self._sift_down(self._put(heap, zero, position), zero, count)],
                lambda: [heap],
            )

        def take_largest(step: ir.Value, carried: list[ir.Value]) -> Values:
            end = op("arith.subi", count, step)
            return [self._sift_down(self._swap(carried[0], zero, end), zero, end)]

        half = op("arith.shrui", count, 1)
        (order,) = loop(writer, [one, op("arith.addi", half, 1), one], [order], heapify)
        if wanted != length:
            end = writer.write(sizes.select(sizes.equal(wanted, 0), 0, length))
            (order,) = loop(writer, [count, end, one], [order], offer)
        return loop(writer, [one, count, one], [order], take_largest)[0]

    def _get(self, order: ir.Value, at: ir.Value) -> ir.Value:
        return convert("arith.index_cast", read(order, INT64, [*self.row, at]), ir.IndexType.get())

    def _put(self, order: ir.Value, at: ir.Value, position: ir.Value) -> ir.Value:
        value = convert("arith.index_cast", position, integer_type(64))
        return write(order, INT64, [*self.row, at], value)

    def _swap(self, order: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        at_a, at_b = self._get(order, a), self._get(order, b)
        return self._put(self._put(order, a, at_b), b, at_a)

    def _precedes(self, order: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._is_before(self._get(order, a), self._get(order, b))

    def _is_before(self, first: ir.Value, second: ir.Value) -> ir.Value:
        x, y = (read(self.keys.value, self.keys.dtype, [*self.row, at]) for at in (first, second))
        wins_ties = compare("ult", first, second)
        return comes_first(x, y, wins_ties, self.keys.dtype, self.source.descending)

    def _sift_down(self, order: ir.Value, start: ir.Value, end: ir.Value) -> ir.Value:
        def left_child(parent: ir.Value) -> ir.Value:
            return op("arith.addi", op("arith.muli", parent, 2), 1)

        def descend(carried: list[ir.Value]) -> Values:
            heap, parent = carried
            left = left_child(parent)
            right = op("arith.minui", op("arith.addi", left, 1), op("arith.subi", end, 1))
            child = select(self._precedes(heap, left, right), right, left)
            sinks = self._precedes(heap, parent, child)
            return self._swap(heap, parent, select(sinks, child, parent)), select(sinks, child, end)

        def has_child(carried: list[ir.Value]) -> ir.Value:
            return compare("ult", left_child(carried[1]), end)

        return repeat_while(self.writer, [order, start], has_child, descend)[0]
