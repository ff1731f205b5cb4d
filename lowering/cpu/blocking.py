"""Schedules a matmul or a pooling: a tile of accumulators, blocked for the caches.

Of a matmul's two operands, the *panel* is read in vectors along the columns, and is the same for
all rows; the *streamed* one is broadcast to the lanes.
"""

from functools import partial

from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.cpu.panel_choice import block_for_packing, can_pack, packs_panel
from dlcomp.lowering.cpu.pixel_sums import channels_last, sum_line_by_line, sums_pixels
from dlcomp.lowering.cpu.streaming import fetch_ahead, prefetch, stream
from dlcomp.lowering.cpu.tile_shape import MOST_FIELDS, MOST_TAPS, PANELS_IN_L2, Tile, axes_of
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import PARALLEL_WORK, Planner, iterations, names
from dlcomp.lowering.schedule.steps import (
    BlockDynamicK,
    BlockK,
    PackPanel,
    Parallel,
    Tensorize,
    Unroll,
)
from dlcomp.support.choices import THREAD_SPLIT, divisors, doublings
from dlcomp.target import tiles
from dlcomp.target.cpu import KIB

_USABLE_L2 = 0.8
"""The rest is lost to conflicts, and to outputs passing through."""
_HIDDEN = 16
"""A fetch goes unnoticed if the arithmetic beside it takes so many times as long."""
_MOST_DEPTH_BLOCKS = 32
_UNEVEN = 1.5
"""Blocks of equal length are preferred, unless they move so many times as much."""
_SHORTEST_SUM = 128
"""In steps. With fewer, storing and loading accumulators costs more than the streams gain."""
_NEAR = 128
"""Steps of so few bytes are one stream to the hardware."""
_SHORT_DEPTH = 512
"""A tile of so few steps is over before the hardware has fetched for the next one."""
_TASK_PRODUCTS = 1 << 15
_FEWEST_TASKS = 128
_FEW_BLOCKS = 4
_UNROLLED_TAPS = 9
_MATMUL_PARALLEL_WORK = 16 * PARALLEL_WORK
_THIS_TILE, _NEXT_TILE = 1, 2
"""What to fetch an operand of the epilogue for. With 0 it is not fetched."""


def tile_reduction(plan: Planner, columns: Loop) -> None:
    nest, reads = plan.nest, plan.first.reads
    scales = _scales(plan, columns)
    reads = [a for a in reads if a not in scales]
    panel = next((a for a in reads[::-1] if nest.stride(a, columns) != 0), None)
    streamed = next((a for a in reads if a is not panel), None)
    is_matmul = len(reads) == 2 and len(plan.kernel.stages) == 2
    rows = (
        axes_of(plan, plan.free, streamed, panel).rows if is_matmul and streamed and panel else []
    )
    if all(map(plan.bounds_another, rows)) or (panel and _is_slight(plan, rows)):
        rows = []
    is_filter = is_matmul and not (rows or scales)
    lines = _lines_of_filter(plan, columns, streamed) if is_filter else None
    vectors = whole = -(-plan.typical(columns.span) // plan.lanes)
    if vectors > tiles.MOST_VECTORS or not isinstance(columns.span, int):
        best = tiles.best_vectors(plan.target, iterations(rows), columns.span, plan.lanes)
        vectors = best if rows else tiles.MOST_VECTORS
        if lines or (len(reads) == 1 and not isinstance(columns.span, int) and _is_window(plan)):
            vectors = 2  # What is left of a line is masked, and so had better be little.
        if rows and streamed and nest.stride(streamed, columns) != 0:
            vectors = min(vectors, 2)  # Depthwise: rows share only the weights, so have many rows.
    cycles = partial(tiles.panels_cycles, plan.target, iterations(rows), columns.span, plan.lanes)
    vectors = plan.choose("vectors", vectors, range(1, min(whole, 6) + 1), cycles)
    columns = plan.split(columns, vectors * plan.lanes)
    packs = False
    if rows and panel and streamed:
        packs = packs_panel(plan, panel, streamed, rows, columns)
    if scales and not packs:
        plan.set_aside((len(scales) + 1) * vectors + 2)
    if rows and panel and streamed:
        _Matmul(plan, panel, streamed, columns, vectors, packs).schedule(rows)
        return
    tile = _planes_of_pool(plan, columns) if len(reads) == 1 and _is_window(plan) else []
    tile = [plan.split(lines, tiles.FEW_ROWS)] if lines else tile
    inner = plan.current([*tile, columns])
    plan.order([*plan.sunk([x for x in plan.free if x not in inner]), *inner])
    plan.do(Tensorize(names(tile), columns.name, plan.lanes))
    plan.parallelize()
    if lines:
        _unroll_taps(plan)
    elif is_matmul and panel:
        stream(plan, panel, columns)
    if scales:
        _unroll_fields(plan)


def _is_window(plan: Planner) -> bool:
    return sizes.at_most(iterations(plan.depth), MOST_TAPS)


def _lines_of_filter(plan: Planner, columns: Loop, weights: Access | None) -> Loop | None:
    """If the lanes run along a line and one filter covers them all, a few lines share its taps."""
    nest, around = plan.nest, [x for x in plan.free if x.source != columns.source]
    if not (weights and around and len(plan.depth) > 1) or nest.stride(weights, columns) != 0:
        return None
    is_long = plan.typical(around[-1].span) >= 2 * tiles.FEW_ROWS
    is_long &= not plan.bounds_another(around[-1])
    return around[-1] if is_long and nest.stride(weights, around[-1]) == 0 else None


def _unroll_taps(plan: Planner) -> None:
    """Neighbouring lines read the same vectors for neighbouring taps."""
    down, across = taps = plan.depth[:2]
    if all(x.counts and sizes.at_most(x.span, MOST_FIELDS) for x in taps):
        plan.order([*plan.depth[2:], across, down])
        for loop in taps if sizes.at_most(iterations(taps), _UNROLLED_TAPS) else [down]:
            plan.do(Unroll(loop.name))


def _planes_of_pool(plan: Planner, columns: Loop) -> list[Loop]:
    """If the lanes run along a line, a few planes at a time share its tests for the border."""
    tests = (plan.nest.in_loops(index) for index in plan.first.other_indices)
    tested = {symbol for test in tests for symbol in sizes.symbols(test)}
    planes = [x for x in plan.free if x.counter not in tested and x.source != columns.source]
    planes = [x for x in planes if not plan.bounds_another(x)]
    if not (tested and planes) or sizes.at_most(plan.typical(planes[-1].span), tiles.FEW_ROWS - 1):
        return []
    return [plan.split(planes[-1], tiles.FEW_ROWS)]


def _is_slight(plan: Planner, rows: list[Loop]) -> bool:
    """Whether the rows are only an image model's batch, and too little work to be tiled."""
    is_batch = not isinstance(iterations(rows), int) and plan.typical(iterations(rows)) == 1
    is_batch &= len(rows) == 1
    return is_batch and plan.typical(iterations(plan.nest.loops)) <= _MATMUL_PARALLEL_WORK


def _scales(plan: Planner, columns: Loop) -> list[Access]:
    """What quantized weights come with: the smaller of the operands that the columns read."""
    if len(plan.first.reads) <= 2:
        return []
    along = [a for a in plan.first.reads if plan.nest.stride(a, columns) != 0]
    moves = {a: sum(plan.nest.stride(a, x) != 0 for x in plan.depth) for a in along}
    return [a for a in along if moves[a] < max(moves.values())]


def _unroll_fields(plan: Planner) -> None:
    """The fields of a byte then share its load, and have constant shifts."""
    fields = plan.depth[-1]
    if sizes.at_most(fields.extent, MOST_FIELDS) and fields.counts and not fields.is_expanded:
        plan.do(Unroll(fields.name))


class _Matmul(Tile):
    def schedule(self, all_rows: list[Loop]) -> None:
        plan = self.plan
        if is_pixel_sum := sums_pixels(self, all_rows):
            sum_line_by_line(plan, self.panel)
            all_rows = channels_last(plan, self.streamed, all_rows)
        tile = self.shape([x for x in all_rows if not plan.bounds_another(x)])
        loops = [x for x in plan.free if x.name not in names([*tile, self.columns])]
        axes = axes_of(plan, loops, self.streamed, self.panel)
        # The vectors of a depthwise convolution's one block of channels lie side by side.
        batch = [x for x in axes.batch if x.source != self.columns.source]
        panels = [x for x in loops if x not in batch + axes.rows]
        rows = self._in_reading_order(axes.rows)
        weights = plan.footprint(self.panel, [*panels, *self.pair, self.columns, *plan.depth])
        data = plan.footprint(self.streamed, [*rows, *tile, self.columns, *plan.depth])
        # If all panels stay cached, threads had better share them, and divide the rows.
        keeps_panels = weights <= min(plan.target.l2_bytes // 2, data)
        keeps_panels &= not self.packs
        budget = plan.target.l1_bytes
        if self.packs:
            count = block_for_packing(plan, self.columns)
            row = plan.footprint(self.streamed, plan.depth)
            budget = max(plan.target.l2_bytes // 2, count * row)
        elif is_pixel_sum or self._is_dynamic_gradient():
            # Each pixel is read for all taps and channels, so a block should fit the L1 cache.
            room = plan.target.l1_bytes if is_pixel_sum else plan.target.l2_bytes // PANELS_IN_L2
            budget, keeps_panels = self._block_dynamic_depth(room // 2), False
        elif not keeps_panels and rows:
            budget = self._block_depth(weights, data, [*rows, *tile, *panels, self.columns])
        outside, inside = self._block_rows(rows, tile, self._room_for_rows(rows, data, budget))
        groups, panels = self._group_panels(panels, outside)
        order = [*batch, *groups, *outside, *panels, *inside]
        plan.order(plan.current([*plan.sunk(order), *tile, self.columns]))
        plan.do(Tensorize(names(tile), self.columns.name, plan.lanes))
        is_small = sizes.at_most(iterations(plan.nest.loops), _MATMUL_PARALLEL_WORK)
        if self.packs:
            plan.do(PackPanel())
        if most := 0 if plan.nest.fused else len(plan.free) - self.packs * len(inside):
            count = plan.choose(
                f"{THREAD_SPLIT}loops",
                0 if is_small else self._parallel_loops(most),
                range(most + 1),
            )
            if count:
                plan.do(Parallel(names(plan.free[:count])))
        is_large = plan.footprint(self.panel, plan.nest.loops) > plan.target.l1_bytes
        if self.packs and not can_pack(plan):
            # Pieces of long rows fall into few sets of a cache, and would be gone by their turn.
            is_large &= plan.nest.stride(self.panel, self.columns) != 1
        if not rows:
            stream(plan, self.panel, self.columns)
        elif batch + panels and plan.choose.whether("fetch_panel", is_large and not keeps_panels):
            prefetch(plan, self.panel, (batch + panels)[-1])
        else:
            fetch_ahead(plan, self.panel, self.columns, 0)
        blocks = plan.current(batch + outside)
        is_dynamic = bool(blocks) and not isinstance(blocks[-1].extent, int)
        if is_dynamic and not keeps_panels and plan.typical(blocks[-1].span) <= _FEW_BLOCKS:
            blocks = []  # There may be no next block, and many panels share the wait for one.
        block = plan.footprint(plan.first.outputs[0], [*panels, *inside, *tile, self.columns])
        by_block = keeps_panels and block <= plan.target.l2_bytes // 2
        self._prefetch_activations(blocks, outside if by_block else inside)
        if rows and not keeps_panels and len(plan.depth) > 1 and self._has_too_many_streams():
            prefetch(plan, self.streamed, plan.depth[0])
        # Along planes, steps share their broadcasts, which LLVM would keep and spill.
        if not (is_pixel_sum and plan.nest.stride(self.streamed, plan.depth[-1]) == 1):
            self.unroll_depth()

    def _in_reading_order(self, rows: list[Loop]) -> list[Loop]:
        """If outer loops take the short steps, each of their iterations reads all data again."""
        plan, strides = self.plan, {}
        for loop in rows[:-1]:
            if (stride := plan.nest.stride(self.streamed, loop)) is None:
                return rows
            strides[loop.name] = plan.typical(stride)
        return [*sorted(rows[:-1], key=lambda x: -strides[x.name]), *rows[-1:]]

    def _parallel_loops(self, most: int) -> int:
        """A task computes all its addresses anew, which a short tile does not hide."""
        plan = self.plan
        for count in range(most, 1, -1):
            inside = [x for x in plan.nest.loops if x not in plan.free[:count]]
            is_long = plan.typical(iterations(inside)) >= _TASK_PRODUCTS
            if is_long or plan.typical(iterations(plan.free[: count - 1])) < _FEWEST_TASKS:
                return count
        return 1

    def _room_for_rows(self, rows: list[Loop], data: int, budget: int) -> int:
        others = doublings(2, 2 * data // KIB) if rows else []
        chosen = self.plan.choose("row_block_kib", budget // KIB, others)
        return budget if chosen == budget // KIB else chosen * KIB

    def _group_panels(
        self, panels: list[Loop], outside: list[Loop]
    ) -> tuple[list[Loop], list[Loop]]:
        """The loop over groups of panels, if all rows are to pass one before the next; the rest."""
        if not (panels and outside and isinstance(span := panels[0].span, int)):
            return [], panels
        if (count := self.plan.choose("panel_groups", 1, doublings(1, span // 2))) == 1:
            return [], panels
        return panels[:1], [self.plan.split(panels[0], -(-span // count)), *panels[1:]]

    def _block_depth(self, weights: int, data: int, loops: list[Loop]) -> int:
        """Cuts the sum into the blocks that move least data past the L2 cache.

        Gives the bytes that are left for a block of rows, beside a panel and the next one.
        """
        plan, outermost = self.plan, self.plan.depth[0]
        usable = int(plan.target.l2_bytes * _USABLE_L2)
        panel = plan.footprint(self.panel, [*self.pair, self.columns, *plan.depth])
        output = plan.footprint(plan.first.outputs[0], loops)

        def room(blocks: int) -> int:
            return max(usable - 2 * panel // blocks, plan.target.l1_bytes)

        def traffic(blocks: int) -> int:
            passes = -(-data // blocks // room(blocks))
            return weights * passes + (blocks - 1) * 2 * output

        def cycles(blocks: int) -> float:
            products = plan.typical(iterations([*loops, *plan.depth]))
            per_cycle = plan.target.fma_units * plan.lanes
            return products / per_cycle + traffic(blocks) / plan.target.l3_bytes_per_cycle

        blocks = 1
        # Weights are prefetched and accumulators are not, so small panels had better stay whole.
        is_needed = PANELS_IN_L2 * panel > usable
        if isinstance(extent := outermost.extent, int) and not plan.nest.fused:
            counts = divisors(extent, _MOST_DEPTH_BLOCKS)
            blocks = min(counts, key=traffic) if is_needed else 1
            uneven = min(range(1, min(extent, _MOST_DEPTH_BLOCKS) + 1), key=traffic, default=1)
            if is_needed and _UNEVEN * traffic(uneven) < traffic(blocks):
                blocks = uneven
            if len(plan.depth) == 1 and self._has_too_many_streams():
                parts = divisors(extent, extent)
                blocks = max(blocks, min(parts, key=lambda n: abs(extent / n - _SHORTEST_SUM)))
            blocks = plan.choose("depth_blocks", blocks, divisors(extent, 16), cycles)
            if blocks > 1:
                if extent > blocks:
                    plan.split(outermost, -(-extent // blocks))
                plan.do(BlockK(outermost.name))
        return min(room(blocks), self._enough_rows(weights, panel // blocks))

    def _is_dynamic_gradient(self) -> bool:
        """That of weights has a static shape, and sums over data of any size."""
        nest, depth = self.plan.nest, self.plan.depth
        is_static = isinstance(iterations(nest.shared), int) and not nest.fused
        return is_static and not isinstance(iterations(depth), int)

    def _block_dynamic_depth(self, panel_bytes: int) -> int:
        """As `_block_depth`, for a sum of any length."""
        plan, outermost = self.plan, self.plan.depth[0]
        terms = max(panel_bytes // (self.vectors * plan.target.vector_bytes), 4)
        if terms := plan.choose("depth_terms", terms, (0, *doublings(terms // 4, 4 * terms))):
            plan.do(BlockDynamicK(outermost.name, terms, plan.name_inside(outermost)))
        return plan.target.l2_bytes // 2

    def _enough_rows(self, weights: int, panel: int) -> int:
        """The bytes of as many rows as hide fetching the weights again, if the L3 cache has them.

        More gain nothing, and begin to lose their place in the L2 cache.
        """
        plan, target = self.plan, self.plan.target
        if weights > target.l3_bytes:
            return target.l2_bytes
        rows = _HIDDEN * target.fma_units * target.vector_bytes // target.l3_bytes_per_cycle
        return max(target.l2_bytes // 4, rows * panel // (self.vectors * plan.lanes))

    def _has_too_many_streams(self) -> bool:
        """Each block of channels is a stream of its own, which a pointwise tile soon leaves."""
        plan, most = self.plan, self.plan.target.followed_streams
        length, apart = plan.nest.stretch(self.streamed, plan.depth)
        is_pointwise = apart == plan.depth[:1] and length == iterations(plan.depth[1:])
        if not (most and apart and is_pointwise) or plan.first.dot:
            return False
        stride = plan.nest.stride(self.streamed, apart[0])
        is_near = stride is not None and sizes.at_most(stride * self.streamed.size, _NEAR)
        return not is_near and plan.typical(apart[0].span) > most

    def _block_rows(
        self, rows: list[Loop], tile: list[Loop], budget: int
    ) -> tuple[list[Loop], list[Loop]]:
        """The row loops that go outside the panels, and those inside: a block that stays cached."""
        plan = self.plan
        inside: list[Loop] = []
        for position, loop in reversed([*enumerate(rows)]):
            within = [*inside, *tile, self.columns, *plan.depth]
            whole = plan.footprint(self.streamed, [loop, *within])
            if isinstance(loop.span, int) and whole <= budget:
                inside.insert(0, loop)
                continue
            if position and budget > max(plan.target.l1_bytes, 2 * whole):
                # A dynamic line is likely to be short, and all weights would be read for each.
                inside.insert(
                    0, plan.split(loop, min(budget // whole // 2, 2) * plan.typical(loop.span))
                )
                continue
            fitting = max(1, budget * plan.typical(loop.span) // whole)
            if isinstance(loop.span, int):
                fitting = -(-loop.span // -(-loop.span // fitting))
            if fitting > 1:
                inside.insert(0, plan.split(loop, fitting))
            break
        return plan.current(x for x in rows if x not in inside), inside

    def _prefetch_activations(self, blocks: list[Loop], tiles: list[Loop]) -> None:
        """For tensors that the kernel before cannot have left in the cache."""
        plan = self.plan

        def is_large(access: Access) -> bool:
            # A depthwise tile reads whole lines in order, and has no time to spare for requests.
            is_tiled = plan.nest.stride(self.streamed, self.columns) == 0
            return is_tiled and plan.footprint(access, plan.nest.loops) > plan.target.l2_bytes // 2

        if blocks and plan.choose.whether("fetch_rows", is_large(self.streamed)):
            prefetch(plan, self.streamed, blocks[-1])
        last = plan.kernel.stages[-1]
        tile = [x for x in plan.nest.shared if x.is_expanded]
        is_short = plan.typical(iterations(plan.depth)) <= _SHORT_DEPTH
        for decision, accesses in (("fetch_operands", last.reads), ("fetch_result", last.writes)):
            usual = [
                _THIS_TILE if plan.nest.stretch(x, tile)[1] else _NEXT_TILE * is_short
                for x in accesses
            ]  # Rows that lie apart can be fetched only for this tile.
            usual = [way * is_large(x) for way, x in zip(usual, accesses)]
            if usual and (way := plan.choose(decision, max(usual), range(3))) != max(usual):
                usual = [way] * len(usual)
            for access, way in zip(accesses, usual):
                if way == _THIS_TILE or (way == _NEXT_TILE and tiles):
                    prefetch(plan, access, tile[0] if way == _THIS_TILE else tiles[-1])
