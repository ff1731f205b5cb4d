"""Copies and products of small float32 matrices, of which a ukernel is put together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from mlir import ir

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.codegen.transposing import QUAD, transposed
from dlcomp.lowering.emit import Values, constant, multiply_add, op
from dlcomp.lowering.ukernels.writer import WORD, KernelWriter
from dlcomp.target.tiles import MOST_VECTORS, most_rows

TILE_ROWS = 6


@dataclass(frozen=True)
class Matrix:
    """A pointer, and the elements from one row to the next and from one column to the next."""

    start: ir.Value
    down: Size
    across: Size = 1

    def offset(self, row: Size, column: Size) -> Size:
        return (row * self.down + column * self.across) * WORD

    def at(self, w: KernelWriter, row: Size, column: Size = 0) -> Self:
        return replace(self, start=w.address(self.start, self.offset(row, column)))

    @property
    def transposed(self) -> Self:
        return replace(self, down=self.across, across=self.down)

    def load(self, w: KernelWriter, row: Size, column: Size) -> ir.Value:
        return w.load(self.start, self.offset(row, column), w.floats)

    def store(self, w: KernelWriter, value: ir.Value, row: Size, column: Size) -> None:
        w.store(value, self.start, self.offset(row, column))


def clear(w: KernelWriter, matrix: Matrix, rows: Size, columns: int, value: float = 0) -> None:
    """Of one without gaps."""
    filler = constant(value, w.floats)
    w.each(rows * (columns // w.lanes), lambda n: matrix.store(w, filler, 0, n * w.lanes))


def copy(
    w: KernelWriter, source: Matrix, to: Matrix, rows: Size, columns: int, multiple: int = 1
) -> None:
    """Repeats the last row up to a `multiple` of rows."""

    def one(row: Size) -> None:
        given = sizes.minimum(row, rows - 1) if multiple > 1 else row
        for column in range(0, columns, w.lanes):
            to.store(w, source.load(w, given, column), row, column)

    w.each(sizes.ceildiv(rows, multiple) * multiple, one)


def transpose(w: KernelWriter, source: Matrix, to: Matrix, vectors: Size, columns: int) -> None:
    """Of as many rows as fill so many `vectors`."""

    def quads(vector: Size, number: Size) -> None:
        row, column, quad = vector * w.lanes, number * QUAD, w.vector(w.float, QUAD)
        loaded = [
            w.load(source.start, source.offset(row + n, column), quad) for n in range(w.lanes)
        ]
        for n, value in enumerate(transposed(loaded)):
            to.store(w, value, column + n, row)

    w.each(vectors, lambda vector: w.each(columns // QUAD, partial(quads, vector)))


def sum_of_outer_products(
    w: KernelWriter,
    depth: Size,
    accumulators: int,
    operands: Callable[[Size], tuple[Iterable[ir.Value], Values]],
) -> Values:
    """A register tile, row by row. A step's operands are a scalar for each row, and the vectors."""

    def step(k: Size, totals: Values) -> Values:
        (elements, panel), before = operands(k), iter(totals)
        return [multiply_add(x, y, next(before)) for x in map(w.spread, elements) for y in panel]

    return w.repeat(0, depth, [constant(0, w.floats)] * accumulators, step)


def multiply(
    w: KernelWriter,
    lhs: Matrix,
    rhs: Matrix,
    to: Matrix,
    extents: tuple[Size, Size, Size],
    *,
    adds: bool = False,
) -> None:
    """`extents` are the rows, the depth and the vectors. The last tile overhangs the rows."""
    rows, depth, vectors = extents

    def tile(width: int, column: Size, number: Size) -> None:
        left, right = lhs.at(w, number * TILE_ROWS), rhs.at(w, 0, column)

        def operands(k: Size) -> tuple[Iterable[ir.Value], Values]:
            elements = (w.load(left.start, left.offset(n, k), w.float) for n in range(TILE_ROWS))
            return elements, [right.load(w, k, n * w.lanes) for n in range(width)]

        result = to.at(w, number * TILE_ROWS, column)
        for n, total in enumerate(sum_of_outer_products(w, depth, TILE_ROWS * width, operands)):
            place = n // width, n % width * w.lanes
            total = op("arith.addf", result.load(w, *place), total) if adds else total
            result.store(w, total, *place)

    def panels(width: int, first: Size, count: Size) -> None:
        def panel(number: Size) -> None:
            column = (first + number * width) * w.lanes
            w.each(sizes.ceildiv(rows, TILE_ROWS), partial(tile, width, column))

        if count != 0:
            w.each(count, panel)

    widest = max(n for n in range(1, MOST_VECTORS + 1) if most_rows(w.target, n) >= TILE_ROWS)
    whole, rest = vectors // widest, vectors % widest
    panels(widest, 0, whole)
    narrow = rest if isinstance(rest, int) and rest else 1
    panels(narrow, whole * widest, rest // narrow)
