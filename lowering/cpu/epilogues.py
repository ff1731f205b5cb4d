"""Rolled epilogues: a tile stores its accumulators, and one loop finishes its rows.

Written out for each accumulator of each tile, the epilogue would be most of a kernel's code.
"""

import math

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Atom, Size, sizes
from dlcomp.lowering.codegen.lanes import Lanes, VectorWriter
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.emit import element_type
from dlcomp.lowering.schedule.kernel import is_index_arithmetic
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.planner import iterations

_LIGHT_EPILOGUE = 6
"""In ops."""
_SHORT_SUM = 32
"""In steps. After so few, the way through the stack would take a tenth of the time."""


def rows_of(nest: Nest) -> list[Loop]:
    return [x for x in nest.shared if x.mode is Mode.UNROLLED]


def columns_of(nest: Nest) -> list[Loop]:
    return [x for x in nest.shared if x.mode is Mode.VECTOR]


def row_at(rows: list[Loop], number: Size) -> dict[Atom, Size]:
    """The counters of a tile's row, so that one loop can visit all.

    LLVM takes a deeper loop for a hotter one. It would keep the constants of a nested epilogue in
    registers, and spill the accumulators of the sum.
    """
    outermost, *others = sorted(rows, key=lambda x: isinstance(x.extent, int))
    counters: dict[Atom, Size] = {}
    for loop in reversed(others):
        outer = sizes.floordiv(number, loop.extent)
        number, counters[loop.counter] = outer, number - outer * loop.extent
    return counters | {outermost.counter: number}


def should_roll(nest: Nest) -> bool:
    first, *others = nest.kernel.stages
    if len(others) != 1 or first.writes or not (rows_of(nest) and columns_of(nest)):
        return False
    length = sum(not is_index_arithmetic(x) for x in walk.operations(others[0].body)[:-1])
    if length > _LIGHT_EPILOGUE or not (depth := nest.private(first)):
        return True
    has_leftovers = any(x.counts is None for x in rows_of(nest))
    return has_leftovers and not sizes.at_most(iterations(depth), _SHORT_SUM)


class StoredTile:
    """The accumulators of one tile, on the stack."""

    def __init__(self, nest: Nest, writer: VectorWriter) -> None:
        (columns,), self.rows, self.writer = columns_of(nest), rows_of(nest), writer
        width = sizes.ceildiv(columns.span, columns.lanes) * columns.lanes
        spans = [sizes.bounds(x)[1] for x in (*(row.span for row in self.rows), width)]
        self.strides = sizes.row_major_strides(spans)
        is_task = any(x.mode is Mode.PARALLEL for x in nest.loops)
        block = ir.InsertionPoint.current.block if is_task else walk.body(nest.kernel.function)
        with ir.InsertionPoint.at_block_begin(block):
            self.slots = {
                x.buffer: memref.alloca(
                    ir.MemRefType.get([math.prod(spans)], element_type(x.buffer.type)),
                    [],
                    [],
                    alignment=64,
                )
                for x in nest.kernel.stages[0].outputs
            }

    def store(self, buffer: ir.Value, point: Point, value: ir.Value) -> None:
        Lanes(self.writer, point.lane, None).store(self.slots[buffer], self._address(point), value)

    def load(self, buffer: ir.Value, point: Point) -> ir.Value:
        return Lanes(self.writer, point.lane, None).load(self.slots[buffer], self._address(point))

    def _address(self, point: Point) -> Size:
        """The point's slot begins with its column."""
        assert point.lane is not None
        row = [point.counters[x.counter] for x in self.rows]
        return sizes.dot([*row, point.slot[0] + point.lane.expr], self.strides)
