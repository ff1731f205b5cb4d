"""What is needed of those that multiply: threads, warps, or groups of four warps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.symbolic import Size
from dlcomp.lowering.emit import Values
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block
from dlcomp.lowering.gpu.matmul.layouts import Layout
from dlcomp.lowering.gpu.runs import elements, store_vector
from dlcomp.lowering.gpu.steps import Multiply

Results = Iterator[tuple[Size, Size, Values]]
"""A row and a column within the block, and the sums from there on, to which that is aligned."""
Chore = Callable[[], None]


@dataclass(frozen=True)
class Slot:
    """One operand's tile in shared memory."""

    buffer: ir.Value
    layout: Layout
    start: Size = 0

    def address(self, block: Block, index: Size, step: Size, piece: int = 0) -> Size:
        inside = self.layout.address(block.writer, index, step)
        return self.start + piece * self.layout.cells + inside


class Tile:
    """Between calls of `multiply`, a thread's sums are a state, which only `finish` can read."""

    cell: ir.Type
    """Of shared memory."""
    runs: Sequence[tuple[Size, Size, int]]
    """Where a thread's sums lie: the row, the column and the length of each run."""
    lanes_of_a_row: int
    """So many adjacent threads have the same rows."""
    lag = 0
    """For how many further turns a slot may still be read."""

    def __init__(self, block: Block, step: Multiply, element: ir.Type, half: str | None) -> None:
        self.block, self.step, self.element, self.half = block, step, element, half

    def layout(self, side: int, is_along_sum: bool) -> Layout:
        """`is_along_sum` is how the operand lies where it comes from."""
        raise NotImplementedError

    def allocate(self, side: int, is_along_sum: bool) -> Slot:
        """The first of the step's buffers."""
        layout = self.layout(side, is_along_sum)
        cells = self.step.buffers * self.step.pieces * layout.cells
        return Slot(grid.shared_memory(self.cell, [cells], layout.alignment), layout)

    def stored(self, value: ir.Value) -> Values:
        """The pieces that shared memory holds of it."""
        return [value]

    def put(self, slot: Slot, index: Size, step: Size, run: ir.Value, is_along_sum: bool) -> None:
        block, write = self.block, self.block.writer.write
        is_whole = isinstance(run.type, ir.VectorType) and is_along_sum == slot.layout.is_along_sum
        for piece, stored in enumerate(self.stored(run)):
            if is_whole:
                store_vector(stored, slot.buffer, write(slot.address(block, index, step, piece)))
                continue
            for n, element in enumerate(elements(stored)):
                address = slot.address(block, index, step + n, piece)
                memref.store(element, slot.buffer, [write(address)])

    def publish(self) -> None:
        """Comes between a thread's stores to shared memory and the barrier."""

    def filled(self, value: ir.Value) -> Values:
        return [value] * sum(length for *_, length in self.runs)

    def start(self, sums: Values) -> Values:
        return sums

    def multiply(
        self, slots: Sequence[Slot], state: Values, meanwhile: Chore = lambda: None
    ) -> Values:
        """Does `meanwhile` too, where that delays it least."""
        meanwhile()
        return self._multiply(slots, state)

    def _multiply(self, slots: Sequence[Slot], state: Values) -> Values:
        raise NotImplementedError

    def finish(self, state: Values) -> Values:
        return state

    def as_they_lie(self, sums: Values) -> Results:
        each = iter(sums)
        return ((row, column, [*islice(each, length)]) for row, column, length in self.runs)

    def in_long_runs(self, sums: Values) -> Results:
        return self.as_they_lie(sums)
