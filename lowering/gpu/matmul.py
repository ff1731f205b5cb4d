"""Generates a `Multiply`: matmuls and convolutions, through shared memory."""

from collections.abc import Sequence
from functools import partial

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.codegen.vectorize import Evaluation, Point
from dlcomp.lowering.emit import Values, constant
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block, Counters
from dlcomp.lowering.gpu.steps import Mma, Multiply
from dlcomp.lowering.gpu.tiles import ThreadTile, Tile, WarpTile
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.matmul import Operand, matmul_of
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.lowering.schedule.planner import iterations

Buffers = Sequence[ir.Value]
"""In shared memory: that of the rows, and that of the columns."""


class Multiplying:
    def __init__(self, nest: Nest, step: Multiply) -> None:
        matmul = matmul_of(nest)
        assert matmul is not None
        self.nest, self.step, self.matmul, self.threads = nest, step, matmul, step.threads
        self.sides = [
            (matmul.lhs, matmul.axes.rows, step.rows),
            (matmul.rhs, matmul.axes.columns, step.columns),
        ]
        self.down, self.across = (sizes.ceildiv(iterations(x), n) for _, x, n in self.sides)
        self.blocks = iterations(matmul.axes.batch) * self.down * self.across

    def run(self, block: Block, number: Size, outer: Counters) -> None:
        down, across = sizes.maximum(self.down, 1), sizes.maximum(self.across, 1)
        corner = number // across % down * self.step.rows, number % across * self.step.columns
        in_batch = number // across // down if self.matmul.axes.batch else 0
        block.at(
            in_batch,
            self.matmul.axes.batch,
            outer,
            lambda x: _OneBlock(self, block, corner, x).run(),
        )


class _OneBlock:
    def __init__(
        self, whole: Multiplying, block: Block, corner: Sequence[Size], batch: Counters
    ) -> None:
        self.nest, self.step, self.matmul, self.sides = (
            whole.nest,
            whole.step,
            whole.matmul,
            whole.sides,
        )
        self.block, self.corner, self.batch = block, corner, batch
        kind = WarpTile if isinstance(self.step, Mma) else ThreadTile
        self.tile: Tile = kind(block, self.matmul, self.step)

    def run(self) -> Values:
        step, tile = self.step, self.tile
        buffers = [
            [grid.shared_memory(tile.cell, [step.cells(side)]) for *_, side in self.sides]
            for _ in range(step.buffers)
        ]
        count = sizes.ceildiv(iterations(self.matmul.axes.summed), step.depth)
        accumulators = tile.start(self.nest.kernel.initial[self.matmul.accumulator])
        if len(buffers) == 1 or sizes.at_most(count, 1):
            accumulators = self.block.repeat(
                (0, count, 1), accumulators, partial(self._in_turn, buffers[0])
            )
        else:
            self._put(buffers[0], self._fetch(0))
            accumulators = self.block.repeat(
                (0, count, 2), accumulators, partial(self._overlapped, buffers, count)
            )
        with grid.one_step(self.block.writer):
            self._finish(accumulators)
        return []

    def _in_turn(self, buffers: Buffers, at: Size, accumulators: Values) -> Values:
        self._put(buffers, self._fetch(at))
        return self.tile.multiply(buffers, accumulators)

    def _overlapped(
        self, buffers: Sequence[Buffers], count: Size, at: Size, accumulators: Values
    ) -> Values:
        """Loads are issued before a multiplication, and waited for only after it."""

        def half(number: int, accumulators: Values) -> Values:
            fetched = self._fetch(at + number + 1)
            accumulators = self.tile.multiply(buffers[number], accumulators)
            self._put(buffers[1 - number], fetched)
            return accumulators

        accumulators = half(0, accumulators)
        has_second = 1 if count % 2 == 0 else sizes.less_equal(at + 2, count)
        return self.block.when(has_second, lambda: half(1, accumulators), accumulators)

    def _fetch(self, number: Size) -> list[list[tuple[Size, ir.Value]]]:
        """This thread's share of those steps of each operand, with where it is to be stored."""
        found = []
        for (operand, loops, side), first in zip(self.sides, self.corner):
            own, depth, innermost = [], self.step.depth, self.matmul.axes.summed[-1]
            is_along_k = any(self.nest.stride(x, innermost) == 1 for x in operand.reads)
            for start in range(0, side * depth, self.step.threads):
                cell = start + self.block.thread
                along = (cell // depth, cell % depth) if is_along_k else (cell % side, cell // side)
                value = self._element(operand, loops, first + along[0], number * depth + along[1])
                own.append((self.tile.address(side, *along), value))
            found.append(own)
        return found

    def _element(self, operand: Operand, loops: list[Loop], index: Size, step: Size) -> ir.Value:
        """0 beyond the operand's edges."""
        block, zero = self.block, [constant(0, self.matmul.element)]

        def compute(counters: Counters) -> Values:
            return Evaluation(block.writer, self.nest, Point(counters)).results(operand.body)

        def of_row(counters: Counters) -> Values:
            return block.at(step, self.matmul.axes.summed, counters, compute, zero)

        return block.at(index, loops, self.batch, of_row, zero)[0]

    def _put(self, buffers: Buffers, fetched: list[list[tuple[Size, ir.Value]]]) -> None:
        with grid.one_step(writer := self.block.writer):
            for buffer, own in zip(buffers, fetched):
                for address, value in own:
                    memref.store(self.tile.stored(value), buffer, [writer.write(address)])

    def _finish(self, accumulators: Values) -> None:
        block, stage = self.block, self.nest.kernel.stages[1]
        body, (top, left) = read_body(stage), self.corner

        def epilogue(accumulator: ir.Value, counters: Counters) -> Values:
            evaluation = Evaluation(block.writer, self.nest, Point(counters), lambda _: accumulator)
            evaluation.run(body, stage.outputs)
            return []

        def whole_row(columns: list[tuple[Size, ir.Value]], counters: Counters) -> Values:
            for column, accumulator in columns:
                block.at(
                    left + column,
                    self.matmul.axes.columns,
                    counters,
                    partial(epilogue, accumulator),
                )
            return []

        for row, columns in self.tile.results(accumulators):
            block.at(top + row, self.matmul.axes.rows, self.batch, partial(whole_row, columns))
