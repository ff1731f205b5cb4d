"""Each thread multiplies its own tile, with plain arithmetic."""

from collections.abc import Sequence
from itertools import product

from mlir import ir

from dlcomp.dialects.symbolic import Size
from dlcomp.lowering.emit import Values, element_bytes, multiply_add, op
from dlcomp.lowering.gpu.blocks import Block
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.matmul.layouts import CHUNK_BYTES, Layout, Padded
from dlcomp.lowering.gpu.matmul.tiles import Slot, Tile
from dlcomp.lowering.gpu.runs import elements, load_vector
from dlcomp.lowering.gpu.steps import Multiply

Runs = list[tuple[Size, int]]
"""The start and the length of each."""


class ThreadTile(Tile):
    """A thread's rows lie in runs that one load fetches, and its neighbours' runs between them."""

    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        super().__init__(block, step, element, half)
        self.cell = element
        # A warp of 4 by 8 threads reads each bank once.
        down, across = step.rows // step.tile_rows, step.columns // step.tile_columns
        wide = min(across, max(8, WARP // down))
        warp, lane, warps = block.thread // WARP, block.thread % WARP, across // wide
        row, column = (
            warp // warps * (WARP // wide) + lane // wide,
            warp % warps * wide + lane % wide,
        )
        self._rows = self._runs(step.rows, step.tile_rows, row)
        self._columns = self._runs(step.columns, step.tile_columns, column)
        rows = (x + n for x, count in self._rows for n in range(count))
        self.runs, self.lanes_of_a_row = [(x, *y) for x in rows for y in self._columns], wide

    def _runs(self, side: int, tile: int, position: Size) -> Runs:
        length = min(tile, 4, CHUNK_BYTES // element_bytes(self.cell))
        return [(x + position * length, length) for x in range(0, side, side // tile * length)]

    def layout(self, side: int, is_along_sum: bool) -> Layout:
        return Padded(side, self.step.depth)

    def _multiply(self, slots: Sequence[Slot], state: Values) -> Values:
        block = self.block

        def read(slot: Slot, runs: Runs, at: Size) -> Values:
            places = ((block.writer.write(slot.address(block, x, at)), n) for x, n in runs)
            return [y for x in places for y in elements(load_vector(slot.buffer, *x))]

        def one_step(at: Size, sums: list[ir.Value]) -> Values:
            pairs = product(read(slots[0], self._rows, at), read(slots[1], self._columns, at))
            return [_added(*pair, total) for pair, total in zip(pairs, sums)]

        return block.repeat(self.step.depth, state, one_step, is_unrolled=True)


def _added(left: ir.Value, right: ir.Value, total: ir.Value) -> ir.Value:
    if isinstance(total.type, ir.FloatType):
        return multiply_add(left, right, total)
    return op("arith.addi", op("arith.muli", left, right), total)
