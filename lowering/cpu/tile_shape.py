"""Shapes a matmul's register tile: its rows, its panels, and how its sum is written out."""

from dataclasses import dataclass, field
from functools import partial

from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner, iterations, names
from dlcomp.lowering.schedule.steps import Balance, Fuse, Split, Unroll
from dlcomp.support.choices import divisors
from dlcomp.target import tiles

PANELS_IN_L2 = 4
"""This one, the next, and as much again for rows."""
MOST_FIELDS = 8
MOST_TAPS = 25
_UNROLLINGS = (4, 3, 2)
_JOINING = 1.1
"""What it costs to find each row of a tile by a division."""
_DIVISION_STEPS = 128
"""A sum of so many hides a division by a dynamic size."""
_SHORT_LINE = 60
_FEWEST_ODD_PANELS = 5
_SMALL_TILE = 16
_MANY_ROWS = 200
_SLIDING_ROWS = 16
_SLIDING_ACCUMULATORS = 12
"""With fewer, a tile would wait for its own multiply-adds instead."""
_TILES_IN_A_LINE = 4
"""Of a dynamic one, for what is left over to matter little."""


def axes_of(plan: Planner, loops: list[Loop], lhs: Access, rhs: Access) -> Contraction[Loop]:
    def varies(access: Access, loop: Loop) -> bool:
        return plan.nest.stride(access, loop) != 0

    return Contraction.of(loops, plan.depth, partial(varies, lhs), partial(varies, rhs))


@dataclass
class Tile:
    plan: Planner
    panel: Access
    streamed: Access
    columns: Loop
    vectors: int
    packs: bool
    rows: list[Loop] = field(default_factory=list)
    pair: list[Loop] = field(default_factory=list)
    """The loop over its panels, if it has two."""

    def shape(self, all_rows: list[Loop]) -> list[Loop]:
        """Splits off the loops that it covers beside the columns, and gives them."""
        all_rows, line = self.plan.sunk(self._batch_first(all_rows), "tiled_loop"), None
        if not self.packs and self.plan.nest.stride(self.streamed, self.columns) == 0:
            self._pair_panels(all_rows[-1])
            line = None if self.pair else self._share_taps(all_rows[-1])
        self.rows = [line] if line else self._tile_rows(self._join_rows(all_rows))
        return [*self.rows, *self.pair]

    def _batch_first(self, rows: list[Loop]) -> list[Loop]:
        """The result may have time before the batch, which then is likely to be a single row."""
        if len(rows) < 2 or isinstance(rows[-1].extent, int):
            return rows
        time, batch = (self.plan.nest.stride(self.streamed, x) for x in rows[-2:])
        if time is None or batch is None or batch == time * rows[-2].extent:
            return rows  # They will be joined.
        is_swapped = self.plan.typical(batch) > self.plan.typical(time * rows[-2].span)
        return [*rows[:-2], rows[-1], rows[-2]] if is_swapped else rows

    def _pair_panels(self, line: Loop) -> None:
        """Two blocks of a convolution's features can share the broadcasts of one tile."""
        plan = self.plan
        others = [x for x in plan.free if x.source != self.columns.source]
        panels = axes_of(plan, others, self.streamed, self.panel).columns
        if not panels or plan.bounds_another(panels[-1]):
            return
        if self.columns.extent != tiles.BLOCK_VECTORS * plan.lanes:
            return
        if not isinstance(count := panels[-1].extent, int):
            return
        # The block that is left over gets a poor tile, which the others must make up for.
        is_short = plan.typical(line.span) <= tiles.most_rows(plan.target, self.vectors)
        if count % 2 and (count < _FEWEST_ODD_PANELS or is_short or plan.nest.fused):
            return
        least = plan.footprint(self.panel, [self.columns, *plan.depth[1:]])
        if len(plan.depth) > 1 and 2 * PANELS_IN_L2 * least > plan.target.l2_bytes:
            return  # Even the shortest blocks of the sum would leave no room for rows.

        def cycles(blocks: int) -> float:
            return tiles.image_cycles(plan.target, line.span, blocks * self.vectors)

        if plan.choose("panels", min((1, 2), key=cycles), (1, 2), cycles) == 2:
            self.pair, self.vectors = [plan.split(panels[-1], 2)], 2 * self.vectors

    def _share_taps(self, line: Loop) -> Loop | None:
        """A narrow tile waits for its broadcasts, unless each serves all the taps that meet it."""
        plan, target, vectors = self.plan, self.plan.target, self.vectors
        if (found := self._taps_along(line)) is None:
            return None
        loop, taps, channels = found
        rows = min(_SLIDING_ROWS, (target.registers - 1) // vectors - taps)
        if isinstance(line.span, int):
            rows = tiles.best_rows(target, line.span, vectors, max(rows, 1))
        if rows * vectors < _SLIDING_ACCUMULATORS:
            return None
        if not plan.choose.whether("shared_taps", tiles.waits_for_loads(target, rows, vectors)):
            return None
        if channels > 1:
            plan.split(loop, channels)
        plan.order([*(x for x in plan.depth if x.name != loop.name), plan.nest[loop.name]])
        plan.do(Unroll(loop.name))
        is_plain = isinstance(line.span, int) or plan.typical(line.span) >= _TILES_IN_A_LINE * rows
        return plan.split(line, rows, Split if is_plain else Balance)

    def _taps_along(self, line: Loop) -> tuple[Loop, int, int] | None:
        """The summed loop that moves as `line` does, its taps, and the channels fused with each."""
        step = self.plan.nest.stride(self.streamed, line)
        for loop in self.plan.depth:
            stride, extent = self.plan.nest.stride(self.streamed, loop), loop.extent
            if isinstance(step, int) and isinstance(stride, int) and isinstance(extent, int):
                channels = step // stride if 0 < stride <= step and step % stride == 0 else extent
                if channels < extent and extent % channels == 0:
                    return loop, extent // channels, channels
        return None

    def _join_rows(self, rows: list[Loop]) -> list[Loop]:
        """Lets tiles run on from one line of an image into the next, if a line fills them badly."""
        plan = self.plan
        if len(rows) < 2 or not plan.can_fuse(*rows[-2:]):
            return rows
        height, width = rows[-2].extent, rows[-1].extent
        down, across = (plan.nest.stride(self.streamed, x) for x in rows[-2:])
        if down is not None and across == down * height and not isinstance(width, int):
            plan.do(Fuse(*names(rows[-2:])))  # Batch and time change places, and either may be 1.
            return plan.current(rows[:-1])
        if isinstance(width, int):
            is_joined = isinstance(height, int) and self._repays_joining(height, width)
        else:
            is_flat = across is not None and down == across * width
            is_joined = plan.choose.whether("joined_rows", self._is_short_line(width, is_flat))
        if not is_joined:
            return rows
        plan.do(Fuse(*names(rows[-2:])))
        return plan.current(rows[:-1])

    def _repays_joining(self, height: int, width: int) -> bool:
        target, most = self.plan.target, tiles.most_rows(self.plan.target, self.vectors)

        def cycles(is_joined: int) -> float:
            count, limit = (height * width, tiles.STRIDED_ROWS) if is_joined else (width, most)
            best = tiles.best_rows(target, count, self.vectors, limit)
            return tiles.sweep_cycles(target, count, best, self.vectors) / count

        if width <= most:
            return False
        usual = int(cycles(1) * _JOINING < cycles(0))
        return bool(self.plan.choose("joined_rows", usual, (0, 1), cycles))

    def _is_short_line(self, width: Size, is_flat: bool) -> bool:
        """For a dynamic one. Unless the data is flat, each row also takes an address register."""
        plan = self.plan
        if plan.nest.stride(self.streamed, self.columns) != 0 or plan.typical(width) > _SHORT_LINE:
            return False
        has_registers = tiles.best_rows(plan.target, width, self.vectors) <= tiles.STRIDED_ROWS
        depth = plan.typical(iterations(plan.depth))
        return (
            depth >= _DIVISION_STEPS if is_flat else has_registers and depth >= 2 * _DIVISION_STEPS
        )

    def _tile_rows(self, rows: list[Loop]) -> list[Loop]:
        plan, target = self.plan, self.plan.target
        stride = plan.nest.stride(self.streamed, rows[-1])
        limit = tiles.most_rows(target, self.vectors)
        if not isinstance(stride, int) or tiles.share_a_set(stride * self.streamed.size):
            limit = min(limit, tiles.STRIDED_ROWS)
        if plan.nest.stride(self.streamed, self.columns) != 0:  # Depthwise: rows load vectors too.
            limit = max(1, min(limit, target.registers // 4 // self.vectors * 2))
        count = tiles.best_rows(target, rows[-1].span, self.vectors, limit)
        height, most = plan.typical(rows[-1].span), (target.registers - 1) // self.vectors
        cycles = partial(tiles.sweep_cycles, target, height, vectors=self.vectors)
        count = plan.choose("rows", count, range(1, min(height, most) + 1), cycles)
        # Balancing lengthens each address, and many rows are nearly all in whole tiles anyway.
        is_plain = rows[-1].counts or height >= _MANY_ROWS
        tile = [plan.split(rows[-1], count, Split if is_plain else Balance)]
        is_whole = tile[0] is rows[-1] and isinstance(rows[-1].extent, int)
        if len(rows) > 1 and most // count > 1:
            usual = max(1, limit // count) if is_whole else 1
            if (stack := plan.choose("stacked_rows", usual, range(1, most // count + 1))) > 1:
                tile.insert(0, plan.split(rows[-2], stack))
        return tile

    def unroll_depth(self) -> None:
        """A large tile hides the loop's overhead, and LLVM would spill it if it were unrolled."""
        plan = self.plan
        if any(loop.is_expanded for loop in plan.depth):
            return  # It is read in several streams, or its taps are written out.
        if plan.nest.stride(self.streamed, self.columns) is None and len(plan.depth) > 2:
            *others, tap, channel = plan.depth
            plan.order([*others, channel, tap])  # The lanes span groups: taps share the shuffles.
        plan.order(plan.sunk(plan.depth, "inner_sum"))
        if not plan.depth or not isinstance(extent := plan.depth[-1].extent, int):
            return
        factor = next((n for n in _UNROLLINGS if extent % n == 0), 1)
        if plan.nest.stride(self.streamed, self.columns) != 0 and extent <= MOST_FIELDS:
            factor = extent  # Neighbouring taps of a depthwise convolution share their loads.
        accumulators = plan.typical(iterations(self.rows)) * self.vectors
        would_spill = accumulators > _SMALL_TILE and extent != factor
        if would_spill or (plan.first.dot and plan.first.dot[0].spare_registers):
            factor = 1
        if (factor := plan.choose("unroll", factor, divisors(extent, 8))) > 1:
            plan.do(Unroll(plan.split(plan.depth[-1], factor).name))
        around = plan.depth[-2:-1] if factor == extent else []
        for loop in (x for x in around if x.counts and sizes.at_most(x.span * factor, MOST_TAPS)):
            if plan.choose.whether("unroll_taps", False):
                plan.do(Unroll(loop.name))
