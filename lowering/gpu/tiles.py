"""How the threads of a block multiply what lies in shared memory: on their own, or by warps."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Protocol

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Size, emit
from dlcomp.lowering.emit import (
    Values,
    constant,
    convert,
    element_bytes,
    integer_type,
    multiply_add,
    op,
)
from dlcomp.lowering.gpu.blocks import Block
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.steps import MMA_COLUMNS, MMA_DEPTH, MMA_ROWS, Multiply
from dlcomp.lowering.schedule.matmul import Matmul

Results = Iterator[tuple[Size, list[tuple[Size, ir.Value]]]]
"""A thread's rows within the block, each with its columns and their accumulators."""

_WIDEST_LOAD = 16
"""In bytes."""


class Tile(Protocol):
    cell: ir.Type

    def stored(self, value: ir.Value) -> ir.Value: ...
    def address(self, side: int, index: Size, step: Size) -> Size: ...
    def start(self, initial: ir.Value) -> Values: ...
    def multiply(self, buffers: Sequence[ir.Value], accumulators: Values) -> Values: ...
    def results(self, accumulators: Values) -> Results: ...


def _load(block: Block, buffer: ir.Value, address: Size, count: int) -> ir.Value:
    to = ir.VectorType.get([count], buffer.type.element_type)
    alignment = integer(count * element_bytes(to))
    return emit("vector.load", buffer, block.writer.write(address), to=to, alignment=alignment)


class ThreadTile:
    """A thread's rows lie in runs that one load fetches, and its neighbours' runs between them."""

    def __init__(self, block: Block, matmul: Matmul, step: Multiply) -> None:
        self._block, self._step, self.cell = block, step, matmul.element
        across = step.columns // step.tile_columns
        self._rows = self._runs(step.rows, step.tile_rows, block.thread // across)
        self._columns = self._runs(step.columns, step.tile_columns, block.thread % across)

    def _runs(self, side: int, tile: int, position: Size) -> list[tuple[Size, int]]:
        length = min(tile, 4, _WIDEST_LOAD // element_bytes(self.cell))
        return [
            (start + position * length, length) for start in range(0, side, side // tile * length)
        ]

    def stored(self, value: ir.Value) -> ir.Value:
        return value

    def address(self, side: int, index: Size, step: Size) -> Size:
        return step * self._step.pitch(side) + index

    def start(self, initial: ir.Value) -> Values:
        return [initial] * (self._step.tile_rows * self._step.tile_columns)

    def multiply(self, buffers: Sequence[ir.Value], accumulators: Values) -> Values:
        step = self._step

        def read(buffer: ir.Value, side: int, runs: list[tuple[Size, int]], at: Size) -> Values:
            loaded = [_load(self._block, buffer, self.address(side, x, at), n) for x, n in runs]
            return [vector.extract(x, [], [n]) for x in loaded for n in range(x.type.shape[0])]

        def one_step(at: Size, accumulators: list[ir.Value]) -> Values:
            rows = read(buffers[0], step.rows, self._rows, at)
            columns = read(buffers[1], step.columns, self._columns, at)
            return [
                _added(*pair, accumulator)
                for pair, accumulator in zip(product(rows, columns), accumulators)
            ]

        return self._block.repeat((0, step.depth, 1), accumulators, one_step)

    def results(self, accumulators: Values) -> Results:
        rows, columns = (
            [x + n for x, count in y for n in range(count)] for y in (self._rows, self._columns)
        )
        each = iter(accumulators)
        return ((row, [(column, next(each)) for column in columns]) for row in rows)


def _added(left: ir.Value, right: ir.Value, accumulator: ir.Value) -> ir.Value:
    if isinstance(accumulator.type, ir.FloatType):
        return multiply_add(left, right, accumulator)
    return op("arith.addi", op("arith.muli", left, right), accumulator)


class WarpTile:
    """The fragments are laid out as PTX's `mma.m16n8k16` has them.

    A lane has pairs of neighbours. Its `group` is their row, or their column of the second operand.
    """

    def __init__(self, block: Block, matmul: Matmul, step: Multiply) -> None:
        self._block, self._step, self.cell = block, step, integer_type(16)
        self._narrow = ir.Type.parse(str(matmul.half))
        warp, lane, across = (
            block.thread // WARP,
            block.thread % WARP,
            step.columns // step.tile_columns,
        )
        self._group, self._pair = lane // 4, lane % 4 * 2
        top, left = warp // across * step.tile_rows, warp % across * step.tile_columns
        self._rows = [top + n for n in range(0, step.tile_rows, MMA_ROWS)]
        self._columns = [left + n for n in range(0, step.tile_columns, MMA_COLUMNS)]

    def stored(self, value: ir.Value) -> ir.Value:
        """It was widened from this, so nothing is lost."""
        if isinstance(self._narrow, ir.F16Type):
            return convert("arith.bitcast", convert("arith.truncf", value, self._narrow), self.cell)
        upper = op("arith.shrui", convert("arith.bitcast", value, integer_type(32)), 16)
        return convert("arith.trunci", upper, self.cell)

    def address(self, side: int, index: Size, step: Size) -> Size:
        return index * self._step.pitch(side) + step

    def start(self, initial: ir.Value) -> Values:
        fragment = emit("vector.broadcast", initial, to=ir.VectorType.get([2, 2], initial.type))
        return [fragment] * (len(self._rows) * len(self._columns))

    def multiply(self, buffers: Sequence[ir.Value], accumulators: Values) -> Values:
        shape = ir.ArrayAttr.get([*map(integer, (MMA_ROWS, MMA_COLUMNS, MMA_DEPTH))])
        for at in range(0, self._step.depth, MMA_DEPTH):
            rows = [self._fragment(buffers[0], at, [x, x + 8]) for x in self._rows]
            columns = [self._fragment(buffers[1], at, [x]) for x in self._columns]
            accumulators = [
                emit("nvgpu.mma.sync", *pair, accumulator, mmaShape=shape)
                for pair, accumulator in zip(product(rows, columns), accumulators)
            ]
        return accumulators

    def _fragment(self, buffer: ir.Value, at: int, firsts: Sequence[Size]) -> ir.Value:
        places = [(x + self._group, at + half + self._pair) for half in (0, 8) for x in firsts]
        fragment = constant(0, ir.VectorType.get([len(places), 2], self._narrow))
        for number, place in enumerate(places):
            pair = _load(self._block, buffer, self.address(0, *place), 2)
            fragment = vector.insert(
                convert("arith.bitcast", pair, self._narrow), fragment, [], [number]
            )
        return fragment

    def results(self, accumulators: Values) -> Results:
        count = len(self._columns)
        for (number, top), half in product(enumerate(self._rows), (0, 1)):
            fragments = zip(self._columns, accumulators[number * count : (number + 1) * count])
            yield (
                top + 8 * half + self._group,
                [
                    (left + self._pair + n, vector.extract(fragment, [], [half, n]))
                    for left, fragment in fragments
                    for n in (0, 1)
                ],
            )
