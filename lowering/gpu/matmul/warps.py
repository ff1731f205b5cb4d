"""Each warp multiplies its tile on a tensor core, by `mma.m16n8k16`."""

from collections.abc import Sequence
from itertools import product

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.lowering.emit import Values, constant, convert, integer_type, select
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.matmul.layouts import Layout, Swizzled
from dlcomp.lowering.gpu.matmul.tiles import Results, Slot, Tile
from dlcomp.lowering.gpu.runs import joined
from dlcomp.lowering.gpu.steps import MMA_COLUMNS, MMA_DEPTH, MMA_ROWS, Multiply


class FragmentTile(Tile):
    """Of 16 rows and 8 columns, a lane has a pair of sums in one row, and a pair 8 rows further."""

    lanes_of_a_row = 4

    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        super().__init__(block, step, element, half)
        self.cell = integer_type(16)

    def _lay_out(self, tops: Sequence[Size], left: Size) -> None:
        row, column = self.block.thread % WARP // 4, left + self.block.thread % 4 * 2
        corners = product(tops, range(0, self.step.tile_columns, MMA_COLUMNS), (0, 8))
        self.runs = [(top + row + lower, column + first, 2) for top, first, lower in corners]

    def layout(self, side: int, is_along_sum: bool) -> Layout:
        return Swizzled(side, self.step.depth, 2, is_along_sum)

    def stored(self, value: ir.Value) -> Values:
        narrow = convert("arith.truncf", value, ir.Type.parse(str(self.half)))
        return [convert("arith.bitcast", narrow, self.cell)]

    def in_long_runs(self, sums: Values) -> Results:
        """Neighbouring lanes swap pairs, which leaves each with runs of 4."""
        pairs, odd = [*self.as_they_lie(sums)], self.block.thread % 2
        if self.step.tile_columns == MMA_COLUMNS:
            yield from pairs
            return
        is_odd = self.block.writer.condition(sizes.equal(odd, 1))
        for number in (x + lower for x in range(0, len(pairs), 4) for lower in (0, 1)):
            (row, column, near), (*_, far) = pairs[number], pairs[number + 2]
            taken = [grid.from_other_lane(select(is_odd, *x), 1) for x in zip(near, far)]
            run = [select(is_odd, *x) for x in zip([*taken, *far], [*near, *taken])]
            yield row, column + odd * (MMA_COLUMNS - 2), run


class WarpTile(FragmentTile):
    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        super().__init__(block, step, element, half)
        warp, across = block.thread // WARP, step.columns // step.tile_columns
        top, left = warp // across * step.tile_rows, warp % across * step.tile_columns
        self._rows = [top + n for n in range(0, step.tile_rows, MMA_ROWS)]
        self._columns = [left + n for n in range(0, step.tile_columns, MMA_COLUMNS)]
        self._lay_out(self._rows, left)

    def start(self, sums: Values) -> Values:
        pairs = [joined(pair) for *_, pair in self.as_they_lie(sums)]
        empty = constant(0, ir.VectorType.get([2, 2], self.element))
        return [
            vector.insert(lower, vector.insert(upper, empty, [], [0]), [], [1])
            for upper, lower in zip(pairs[::2], pairs[1::2])
        ]

    def _multiply(self, slots: Sequence[Slot], state: Values) -> Values:
        shape = ir.ArrayAttr.get([*map(integer, (MMA_ROWS, MMA_COLUMNS, MMA_DEPTH))])
        for at in range(0, self.step.depth, MMA_DEPTH):
            rows = [self._fragment(slots[0], x, MMA_ROWS, at) for x in self._rows]
            columns = [self._fragment(slots[1], x, MMA_COLUMNS, at) for x in self._columns]
            state = [
                emit("nvgpu.mma.sync", *pair, sums, mmaShape=shape)
                for pair, sums in zip(product(rows, columns), state)
            ]
        return state

    def _fragment(self, slot: Slot, first: Size, count: int, at: int) -> ir.Value:
        """It is made of squares of 8 by 8. Each 8 lanes say where the lines of one are."""
        block, down = self.block, count // 8
        square, line = block.thread // 8 % (2 * down), block.thread % 8
        index, step = first + square % down * 8, at + square // down * 8
        index, step = (index + line, step) if slot.layout.is_along_sum else (index, step + line)
        address = block.writer.write(slot.address(block, index, step))
        to, is_flipped = ir.VectorType.get([2 * down, 2], self.cell), not slot.layout.is_along_sum
        bits = grid.nvidia("nvgpu").ldmatrix(to, slot.buffer, [address], is_flipped, 2 * down)
        return convert("arith.bitcast", bits, ir.Type.parse(str(self.half)))

    def finish(self, state: Values) -> Values:
        places = [*product((0, 1), repeat=2)]
        return [vector.extract(fragment, [], [*place]) for fragment in state for place in places]
