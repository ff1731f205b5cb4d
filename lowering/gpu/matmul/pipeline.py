"""Generates a `Multiply`: the loop that fetches later tiles while it multiplies earlier ones."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from mlir import ir

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.emit import Values, constant, op
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import OUTSIDE, Block, Launch, Place, when
from dlcomp.lowering.gpu.matmul.epilogue import finish, in_runs
from dlcomp.lowering.gpu.matmul.feeds import Feed
from dlcomp.lowering.gpu.matmul.threads import ThreadTile
from dlcomp.lowering.gpu.matmul.tiles import Tile
from dlcomp.lowering.gpu.matmul.warpgroups import SplitTile, WarpgroupTile
from dlcomp.lowering.gpu.matmul.warps import WarpTile
from dlcomp.lowering.gpu.runs import RunLanes, longest_run
from dlcomp.lowering.gpu.steps import Mma, Multiply, SplitWgmma, Wgmma
from dlcomp.lowering.schedule.matmul import matmul_of
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.lowering.schedule.planner import iterations

TILES: dict[type[Multiply], type[Tile]] = {
    Multiply: ThreadTile,
    Mma: WarpTile,
    Wgmma: WarpgroupTile,
    SplitWgmma: SplitTile,
}
_BAND = 16
"""Blocks go down so many rows of tiles before they go across, and so share operands in the L2."""
_JOINING_THREADS, _FEW_TILES = 128, 128


class Multiplying:
    def __init__(self, nest: Nest, step: Multiply) -> None:
        matmul = matmul_of(nest)
        assert matmul is not None
        self.nest, self.step, self.matmul, self.threads = nest, step, matmul, step.threads
        self.axes = axes = matmul.axes
        self.down = sizes.ceildiv(iterations(axes.rows), step.rows)
        self.across = sizes.ceildiv(iterations(axes.columns), step.columns)
        self.blocks = iterations(axes.batch) * step.splits * self.down * self.across
        self.turns = sizes.ceildiv(iterations(axes.summed), step.depth * step.splits)
        tiles = self.blocks // step.splits
        is_chosen = isinstance(tiles, int) or step.splits == 1
        self.is_split = int(step.splits > 1) if is_chosen else sizes.less_equal(tiles, _FEW_TILES)
        """Dynamic sizes may turn out so large that there are enough blocks without."""
        self.free = [*axes.batch, *axes.rows, *axes.columns]
        self.joined_width = longest_run(self.free, 4)

    @property
    def partial_results(self) -> dict[ir.Value, Size]:
        """How many wait in scratch memory between the launches."""
        count = self.is_split * self.step.splits * iterations(self.free)
        return {self.matmul.accumulator: count} if self.step.splits > 1 else {}

    def launches(self) -> list[Launch]:
        whole = Multiplying(self.nest, replace(self.step, splits=1))
        joining = sizes.ceildiv(iterations(self.free) // self.joined_width, _JOINING_THREADS)
        return [
            Launch(whole.blocks, self.threads, whole.run, 1 - self.is_split),
            Launch(self.blocks, self.threads, self.run, self.is_split),
            Launch(joining, _JOINING_THREADS, self._join, self.is_split),
        ]

    def run(self, block: Block, number: Size, outer: Place = OUTSIDE) -> None:
        step, down, across = self.step, sizes.maximum(self.down, 1), sizes.maximum(self.across, 1)
        band = math.gcd(down, _BAND) if isinstance(down, int) else 1
        row = number // (band * across) % (down // band) * band + number % band
        top = block.named(row, self.down) * step.rows
        left = block.named(number // band % across, self.across) * step.columns
        rest = number // across // down
        split = block.named(rest % step.splits, step.splits)

        def in_batch(batch: Place) -> None:
            matmul, nest, axes = self.matmul, self.nest, self.axes
            tile = TILES[type(step)](block, step, matmul.element, matmul.half)
            feeds = {
                Feed(nest, tile, matmul.lhs, (axes.rows, axes.summed), step.rows, batch): top,
                Feed(
                    nest, tile, matmul.rhs, (axes.columns, axes.summed), step.columns, batch
                ): left,
            }
            initial = nest.kernel.initial[matmul.accumulator]
            starts = tile.filled(initial if step.splits == 1 else constant(0, initial.type))
            with grid.one_step(block.writer):
                totals = _Pipeline(tile, feeds, split * self.turns, self.turns).run(starts)
                runs = in_runs(block, axes, tile.in_long_runs(totals), (top, left), batch)
                if step.splits == 1:
                    finish(block.writer, nest, runs)
                    return
                for place, sums in runs:
                    lanes, buffer, address = self._partial_sums(block.writer, place, split)
                    lanes.store(buffer, address, sums)

        block.at(rest // step.splits if self.axes.batch else 0, self.axes.batch, outer, in_batch)

    def _join(self, block: Block, number: Size) -> None:
        """Adds up the splits of the sum, in their order."""
        run, writer = number * _JOINING_THREADS + block.thread, block.writer
        place = block.place(run, self.free, OUTSIDE, self.joined_width)
        total = self.nest.kernel.initial[self.matmul.accumulator]
        addition = "arith.addf" if isinstance(total.type, ir.FloatType) else "arith.addi"

        def add(split: Size, so_far: Values) -> Values:
            lanes, *where = self._partial_sums(writer, place, split)
            return [op(addition, so_far[0], lanes.load(*where))]

        start = writer.spread(total, self.joined_width) if place.lane else total
        (total,) = block.repeat(self.step.splits, [start], add, is_unrolled=self.step.splits <= 16)
        finish(writer, self.nest, iter([(place, total)]))

    def _partial_sums(
        self, writer: VectorWriter, place: Place, split: Size
    ) -> tuple[RunLanes, ir.Value, Size]:
        index = [split, *(place.counters[loop.counter] for loop in self.free)]
        strides = sizes.row_major_strides([self.step.splits, *(loop.span for loop in self.free)])
        lanes = RunLanes(writer, place.lane, None, exists=place.exists)
        return lanes, writer.flat(self.matmul.accumulator), sizes.dot(index, strides)


class _Pipeline:
    """In a turn, one tile is multiplied, the next is stored, and the one after that is loaded.

    Asynchronous copies run as far ahead as there are free buffers.
    """

    def __init__(self, tile: Tile, feeds: Mapping[Feed, Size], first: Size, turns: Size) -> None:
        """Each feed comes with the block's first row or column. `first` is its first tile."""
        self.tile, self.feeds, self.first, self.turns = tile, feeds, first, turns
        self.copied = [x for x in feeds if x.can_copy and tile.step.buffers > 1]
        self.loaded = [x for x in feeds if x not in self.copied]
        self.ahead = tile.step.buffers - 1 - tile.lag

    def run(self, sums: Values) -> Values:
        for turn in range(self.ahead):
            self._copy(turn)
        fetched = self._fetch(0)
        if self.ahead:
            fetched = self._advance(0, fetched)
        state = self.tile.start(sums)
        carried = self.tile.block.repeat(self.turns, [*fetched, *state], self._turn)
        if self.copied:
            grid.await_copies(0)
        return self.tile.finish(carried[len(fetched) :])

    def _turn(self, turn: Size, carried: Values) -> Values:
        count, tile = sum(len(x.runs) for x in self.loaded), self.tile
        fetched, state, slots = carried[:count], carried[count:], [x.slot(turn) for x in self.feeds]
        if not self.ahead:
            grid.barrier()
            fetched = self._advance(turn, fetched)
        if self.copied:
            grid.await_copies(self.ahead - 1)
        tile.publish()  # Only here: ptxas 12.9 crashes on one before a wgmma's last wait.
        grid.barrier()

        def look_ahead() -> None:
            nonlocal fetched
            self._copy(turn + self.ahead)
            if self.ahead and self.loaded:
                advance = partial(self._advance, turn + 1, fetched)
                has_more = sizes.less_equal(turn + 2, self.turns)
                fetched = when(tile.block.writer, has_more, advance, fetched)

        state = tile.multiply(slots, state, look_ahead)
        return [*fetched, *state]

    def _fetch(self, turn: Size) -> Values:
        return [value for x in self.loaded for value in x.fetch(self.feeds[x], self.first + turn)]

    def _advance(self, turn: Size, fetched: Values) -> Values:
        """Stores that turn's tiles, and loads the next one's."""
        each = iter(fetched)
        for feed in self.loaded:
            feed.put(feed.slot(turn), [next(each) for _ in feed.runs])
        return self._fetch(turn + 1)

    def _copy(self, turn: Size) -> None:
        if self.copied:
            for feed in () if sizes.at_most(self.turns, turn) else self.copied:
                feed.copy(feed.slot(turn), self.feeds[feed], self.first + turn)
            grid.group_copies()
