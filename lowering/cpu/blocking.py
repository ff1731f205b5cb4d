"""Schedules a product or a pooling: a tile of accumulators, blocked for the caches.

Of a product's two operands, the *panel* is read in vectors along the columns, and is the same for
all rows; the *streamed* one is broadcast to the lanes.
"""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects import sizes
from dlcomp.lowering.cpu.planner import PARALLEL_WORK, Planner, iterations, names
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.steps import Parallel, Prefetch, Spill, Tensorize, Unroll
from dlcomp.passes import tiles

_USABLE_L2 = 0.8
"""The rest is lost to conflicts, and to outputs passing through."""
_MOST_DEPTH_BLOCKS = 32
_STREAM_AHEAD = 4096
"""How many bytes ahead to fetch weights that are read only once."""
_SHORT_DEPTH = 512
"""A tile of so few steps is over before the hardware has fetched for the next one."""
_UNROLLINGS = (4, 3, 2)
_SMALL_TILE = 16
_MOST_FIELDS = 8
_PRODUCT_PARALLEL_WORK = 16 * PARALLEL_WORK


def tile_reduction(plan: Planner, columns: Loop) -> None:
    nest, reads = plan.nest, plan.first.reads
    scales = _scales(plan, columns)
    reads = [a for a in reads if a not in scales]
    panel = next((a for a in reads[::-1] if nest.stride(a, columns) != 0), None)
    streamed = next((a for a in reads if a is not panel), None)
    is_product = len(reads) == 2 and len(plan.kernel.stages) == 2
    rows = [x for x in plan.free if is_product and panel and nest.stride(panel, x) == 0]
    vectors = -(-plan.typical(columns.span) // plan.lanes)
    if vectors > tiles.MOST_VECTORS or not isinstance(columns.span, int):
        best = tiles.best_vectors(plan.target, iterations(rows), columns.span, plan.lanes)
        vectors = best if rows else tiles.MOST_VECTORS
    columns = plan.split(columns, vectors * plan.lanes)
    if scales:
        plan.set_aside((len(scales) + 1) * vectors + 2)
    if rows and panel and streamed:
        _Product(plan, panel, streamed, columns, vectors).schedule(rows)
        return
    plan.order([x for x in plan.free if x != columns] + [columns])
    plan.do(Tensorize((), columns.name, plan.lanes))
    plan.parallelize()
    if is_product and panel:
        _stream(plan, panel, columns)
    if scales:
        _unroll_fields(plan)


def _scales(plan: Planner, columns: Loop) -> list[Access]:
    """What quantized weights come with: the smaller of the operands that the columns read."""
    if len(plan.first.reads) <= 2:
        return []
    along = [a for a in plan.first.reads if plan.nest.stride(a, columns) != 0]
    moves = {a: sum(plan.nest.stride(a, x) != 0 for x in plan.depth) for a in along}
    return [a for a in along if moves[a] < max(moves.values())]


def _unroll_fields(plan: Planner) -> None:
    """The fields of a byte then share its load, and have constant shifts."""
    if sizes.at_most(plan.depth[-1].extent, _MOST_FIELDS) and plan.depth[-1].counts:
        plan.do(Unroll(plan.depth[-1].name))


def _prefetch(plan: Planner, access: Access, loop: Loop) -> None:
    if not access.is_scratch and plan.nest.stride(access, plan.nest[loop.name]) not in (0, None):
        plan.do(Prefetch(ir.BlockArgument(access.buffer).arg_number, loop.name))


def _stream(plan: Planner, panel: Access, columns: Loop) -> None:
    """For weights that are read once, from memory: in several places at once, or fetched ahead."""
    if plan.footprint(panel, plan.nest.loops) <= plan.target.l2_bytes:
        return
    if len(plan.depth) == 1 and isinstance(extent := (summed := plan.depth[0]).extent, int):
        most = min(plan.target.streams, plan.footprint(panel, [columns, summed]) // _STREAM_AHEAD)
        if count := next((n for n in range(most, 1, -1) if extent % n == 0), None):
            plan.order(plan.current([plan.split(summed, extent // count), summed]))
            plan.do(Unroll(summed.name))
            return
    for number, depth in reversed([*enumerate(plan.depth)]):
        steps = _STREAM_AHEAD // plan.footprint(panel, [columns, *plan.depth[number + 1 :]])
        if plan.split(depth, max(1, steps)) != depth:
            _prefetch(plan, panel, depth)
            return


@dataclass
class _Product:
    plan: Planner
    panel: Access
    streamed: Access
    columns: Loop
    vectors: int

    def schedule(self, all_rows: list[Loop]) -> None:
        plan = self.plan
        tile = self._tile_rows(all_rows)
        loops = [x for x in plan.free if x.name not in names([*tile, self.columns])]
        rows = [x for x in loops if plan.nest.stride(self.panel, x) == 0]
        panels = [x for x in loops if x not in rows and plan.nest.stride(self.streamed, x) == 0]
        batch = [x for x in loops if x not in rows + panels]
        weights = plan.footprint(self.panel, [*panels, self.columns, *plan.depth])
        data = plan.footprint(self.streamed, [*rows, *tile, self.columns, *plan.depth])
        # If all panels stay cached, threads had better share them, and divide the rows.
        keeps_panels = weights <= min(plan.target.l2_bytes // 2, data)
        budget = plan.target.l1_bytes
        if not keeps_panels and rows:
            budget = self._block_depth(weights, data, [*rows, *tile, *panels, self.columns])
        outside, inside = self._block_rows(rows, tile, budget)
        plan.order(plan.current([*batch, *outside, *panels, *inside, *tile, self.columns]))
        plan.do(Tensorize(names(tile), self.columns.name, plan.lanes))
        is_small = sizes.at_most(iterations(plan.nest.loops), _PRODUCT_PARALLEL_WORK)
        if plan.free and not plan.nest.band and not is_small:
            plan.do(Parallel(names(plan.free)))
        is_large = plan.footprint(self.panel, plan.nest.loops) > plan.target.l1_bytes
        if not rows:
            _stream(plan, self.panel, self.columns)
        elif is_large and not keeps_panels and (batch or panels):
            _prefetch(plan, self.panel, (batch + panels)[-1])
        blocks = plan.current(batch + outside)
        if blocks and not keeps_panels and not isinstance(blocks[-1].extent, int):
            blocks = []  # There may be no next block, and many panels share the wait for one.
        self._prefetch_activations(blocks, outside if keeps_panels else inside)
        self._unroll_depth(plan.typical(iterations(tile)) * self.vectors)

    def _tile_rows(self, rows: list[Loop]) -> list[Loop]:
        plan, target = self.plan, self.plan.target
        stride = plan.nest.stride(self.streamed, rows[-1])
        limit = tiles.most_rows(target, self.vectors)
        if not isinstance(stride, int) or tiles.share_a_set(stride * self.streamed.size):
            limit = min(limit, tiles.STRIDED_ROWS)
        if plan.nest.stride(self.streamed, self.columns) != 0:  # Depthwise: rows load vectors too.
            limit = max(1, min(limit, target.registers // 4 // self.vectors * 2))
        count = tiles.best_rows(target, rows[-1].span, self.vectors, limit)
        tile = [plan.split(rows[-1], count)]
        is_whole = tile[0] is rows[-1] and isinstance(rows[-1].extent, int)
        if is_whole and len(rows) > 1 and limit // count > 1:
            tile.insert(0, plan.split(rows[-2], limit // count))
        return tile

    def _block_depth(self, weights: int, data: int, loops: list[Loop]) -> int:
        """Cuts the sum into the blocks that move least data past the L2 cache.

        Gives the bytes that are left for a block of rows, beside a panel and the next one.
        """
        plan, outermost = self.plan, self.plan.depth[0]
        usable = int(plan.target.l2_bytes * _USABLE_L2)
        panel = plan.footprint(self.panel, [self.columns, *plan.depth])
        totals = plan.footprint(plan.first.outputs[0], loops)

        def room(blocks: int) -> int:
            return max(usable - 2 * panel // blocks, plan.target.l1_bytes)

        def traffic(blocks: int) -> int:
            passes = -(-data // blocks // room(blocks))
            return weights * passes + (blocks - 1) * 2 * totals

        blocks = 1
        # Weights are prefetched and spilled totals are not, so small panels had better stay whole.
        is_needed = 4 * panel > usable
        if isinstance(extent := outermost.extent, int) and is_needed and not plan.nest.band:
            divisors = [n for n in range(1, _MOST_DEPTH_BLOCKS + 1) if extent % n == 0]
            blocks = min(divisors, key=traffic)
            if blocks > 1:
                if extent > blocks:
                    plan.split(outermost, extent // blocks)
                plan.do(Spill(outermost.name))
        return room(blocks)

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
            fitting = max(1, budget * plan.typical(loop.span) // whole)
            if isinstance(loop.span, int):
                fitting = -(-loop.span // -(-loop.span // fitting))
            if fitting > 1:
                inside.insert(0, plan.split(loop, fitting))
            return rows[: position + 1], inside
        return [], inside

    def _prefetch_activations(self, blocks: list[Loop], tiles: list[Loop]) -> None:
        """For tensors that the kernel before cannot have left in the cache."""
        plan = self.plan

        def is_large(access: Access) -> bool:
            return plan.footprint(access, plan.nest.loops) > plan.target.l2_bytes // 2

        if blocks and is_large(self.streamed):
            _prefetch(plan, self.streamed, blocks[-1])
        last = plan.kernel.stages[-1]
        tile = [x for x in plan.nest.shared if x.is_expanded]
        for access in filter(is_large, last.reads + last.writes):
            if plan.nest.stretch(access, tile)[1]:  # Its rows lie apart.
                _prefetch(plan, access, tile[0])
            elif tiles and plan.typical(iterations(plan.depth)) <= _SHORT_DEPTH:
                _prefetch(plan, access, tiles[-1])

    def _unroll_depth(self, accumulators: int) -> None:
        """A large tile hides the loop's overhead, and LLVM would spill it if it were unrolled."""
        depth = self.plan.depth[-1:]
        if not depth or not isinstance(extent := depth[0].extent, int):
            return
        factor = next((n for n in _UNROLLINGS if extent % n == 0), None)
        if factor and (accumulators <= _SMALL_TILE or extent == factor):
            self.plan.do(Unroll(self.plan.split(depth[0], factor).name))
