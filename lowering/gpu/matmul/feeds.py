"""Brings one operand's tiles into shared memory: through registers, or by asynchronous copies."""

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import DYNAMIC
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import Values, constant, element_bytes, select
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Place
from dlcomp.lowering.gpu.matmul.layouts import CHUNK_BYTES, Swizzled
from dlcomp.lowering.gpu.matmul.tiles import Slot, Tile
from dlcomp.lowering.gpu.runs import Run, longest_run
from dlcomp.lowering.host import abi
from dlcomp.lowering.schedule.matmul import Operand
from dlcomp.lowering.schedule.nest import Loop, Nest

Axes = tuple[Sequence[Loop], Sequence[Loop]]
_SHORTEST_COPY = 4
"""In bytes."""


class Feed:
    """Beyond the operand's edges, a tile holds 0."""

    def __init__(
        self, nest: Nest, tile: Tile, operand: Operand, axes: Axes, side: int, batch: Place
    ) -> None:
        """A tile has `side` iterations of the first of the `axes`. The second are summed over."""
        self.nest, self.tile, self.operand, self.block = nest, tile, operand, tile.block
        (self.loops, self.summed), self.side, self.batch, step = axes, side, batch, tile.step
        lies_along_sum = any(nest.stride(x, self.summed[-1]) == 1 for x in operand.reads)
        self._first = tile.allocate(side, lies_along_sum)
        layout = self._first.layout
        self.is_along_sum = layout.is_along_sum if isinstance(layout, Swizzled) else lies_along_sum
        """Of a thread's runs."""
        most = min(CHUNK_BYTES // element_bytes(tile.cell), side * step.depth // step.threads)
        self.width = longest_run(
            self.summed if self.is_along_sum else self.loops,
            min(most, step.depth if self.is_along_sum else side, 8 if step.is_narrow else 4),
        )
        self.runs = self._own_runs(lies_along_sum)
        self.can_copy = step.is_narrow and self._lies_in_aligned_runs()

    def _own_runs(self, lies_along_sum: bool) -> list[tuple[Size, Size]]:
        """The index and the step of each. Neighbouring threads read neighbouring memory."""
        depth, threads = self.tile.step.depth, self.tile.step.threads
        wide, deep = (1, self.width) if self.is_along_sum else (self.width, 1)
        indices, steps, found = self.side // wide, depth // deep, []
        for start in range(0, indices * steps, threads):
            fast = steps if lies_along_sum else indices
            thread = self.block.thread
            along, apart = start % fast + thread % fast, start // fast + thread // fast
            index, step = (apart, along) if lies_along_sum else (along, apart)
            found.append((index * wide, step * deep))
        return found

    def slot(self, turn: Size = 0) -> Slot:
        step, first = self.tile.step, self._first
        return replace(first, start=turn % step.buffers * step.pieces * first.layout.cells)

    def _places(self, first: Size, number: Size) -> list[Place]:
        block, found = self.block, []
        wide, deep = (1, self.width) if self.is_along_sum else (self.width, 1)
        for index, step in self.runs:
            row = block.place((first + index) // wide, self.loops, self.batch, wide)
            at = (number * self.tile.step.depth + step) // deep
            found.append(block.place(at, self.summed, row, deep))
        return found

    def fetch(self, first: Size, number: Size) -> Values:
        """This thread's share of the tile of that `number`, from the `first` index on."""
        writer, found = self.block.writer, []
        for place in self._places(first, number):
            (value,) = Run(writer, self.nest, place).results(self.operand.body)
            value = writer.spread(value, self.width) if self.width > 1 else value
            if place.exists != 1 and not self.operand.is_widened_load:
                value = select(writer.condition(place.exists), value, constant(0, value.type))
            found.append(value)
        return found

    def put(self, slot: Slot, fetched: Values) -> None:
        for place, run in zip(self.runs, fetched, strict=True):
            self.tile.put(slot, *place, run, self.is_along_sum)

    def _lies_in_aligned_runs(self) -> bool:
        if not self.operand.is_widened_load or self.operand.reads[0].is_scratch:
            return False
        address, size = self.nest.address(self.operand.reads[0]), self.operand.reads[0].size
        along = (self.summed if self.is_along_sum else self.loops)[-1].counter
        others = sizes.terms(address - along.expr)
        is_aligned = all(factor % self.width == 0 for factor in others.values())
        is_adjacent = along not in sizes.symbols(address - along.expr)
        return is_aligned and is_adjacent and size == 2 and self.width * size >= _SHORTEST_COPY

    def copy(self, slot: Slot, first: Size, number: Size) -> None:
        """Starts to. A copy that reads nothing writes zeros."""
        block, writer, buffer = self.block, self.block.writer, self.operand.reads[0].buffer
        source = abi.reinterpret(writer.flat(buffer), ir.MemRefType.get([DYNAMIC], self.tile.cell))
        address = self.nest.address(self.operand.reads[0])
        for (index, step), place in zip(self.runs, self._places(first, number)):
            assert place.lane is not None
            start = writer.substitute(address, place.counters) - place.lane.expr
            read = None
            if place.exists != 1:
                read = select(writer.condition(place.exists), writer.write(self.width), 0)
            grid.nvidia("nvgpu").device_async_copy(
                slot.buffer,
                [writer.write(slot.address(block, index, step))],
                source,
                [writer.write(start)],
                self.width,
                src_elements=read,
                bypass_l1=self.width * element_bytes(self.tile.cell) == CHUNK_BYTES or None,
            )
