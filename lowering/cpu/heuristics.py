"""Chooses each kernel's schedule from its addresses and the target, whatever ops it came from."""

import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from mlir import ir

from dlcomp.dialects import functions, sizes
from dlcomp.dialects.locations import located
from dlcomp.dialects.sizes import Apply, Size
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.schedule.kernel import Access, Kernel, data_dependent, read_kernel, shape_of
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.lowering.schedule.steps import (
    SCHEDULE,
    Fuse,
    Parallel,
    Prefetch,
    Reorder,
    Split,
    Step,
    Tensorize,
    Unroll,
    Vectorize,
    to_attribute,
)
from dlcomp.passes import tiles
from dlcomp.passes.registry import register_pass
from dlcomp.passes.target import Target, find_target

TYPICAL_SIZE = 128
"""What a dynamic size is planned for."""
TASK_WORK = 4096
"""The elements that one iteration of a parallel loop should visit, to hide its overhead."""
PARALLEL_WORK = 16384
"""With fewer elements to visit, waking other threads costs more than it saves."""
SHORT_BODY = 16
"""In ops. A longer body has enough independent work without being written out several times."""


@register_pass("choose-schedules")
def choose_schedules(root: ir.Operation, *, target: str = "host") -> None:
    """Gives a schedule to each kernel that has none."""
    for function in functions.kernels(root):
        with located(function.location):
            if SCHEDULE not in function.attributes and (kernel := read_kernel(function)):
                steps = _Planner(kernel, find_target(target)).plan()
                function.attributes[SCHEDULE] = to_attribute(steps)


def _typical(size: Size) -> int:
    return sizes.bounds(sizes.substitute(size, dict.fromkeys(sizes.symbols(size), TYPICAL_SIZE)))[1]


def _names(loops: Iterable[Loop]) -> tuple[str, ...]:
    return tuple(loop.name for loop in loops)


def _applications(size: Size) -> Iterator[Apply]:
    for atom in sizes.atoms(size):
        if isinstance(atom, Apply):
            yield atom
            for argument in atom.arguments:
                yield from _applications(argument)


class _Planner:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel, self.target = kernel, target
        self.nest = Nest.of(kernel)
        self.steps: list[Step] = []
        self.first, self.out = kernel.stages[0], kernel.stages[-1].writes[0]
        widest = max(element_bytes(access.buffer.type) for access in self.first.outputs)
        self.lanes = target.lanes(np.dtype(f"int{8 * widest}"))

    def plan(self) -> list[Step]:
        if any(loop.extent == 0 for loop in self.nest.loops):
            return []
        self._split_at_blocks()
        self._fuse_contiguous()
        columns = self._column_loop()
        if columns is None or not self.nest.is_shared(columns):
            self._vectorize_alone(columns)
        elif self.nest.private(self.first):
            self._tile_reduction(columns)
            return self.steps
        else:
            self._vectorize_alone(columns)
        self._parallelize()
        return self.steps

    def _do(self, step: Step) -> None:
        self.nest = step.apply(self.nest)
        self.steps.append(step)

    def _split(self, loop: Loop, factor: int) -> Loop:
        """The inner loop, which is `loop` itself if that is short enough."""
        if sizes.at_most(loop.span, factor) and isinstance(loop.span, int):
            return loop
        taken = _names(self.nest.loops)
        name = next(
            f"{loop.name}_{n}" for n in range(1, len(taken) + 2) if f"{loop.name}_{n}" not in taken
        )
        self._do(Split(loop.name, factor, name))
        return self.nest[name]

    def _order(self, loops: Sequence[Loop]) -> None:
        names = _names(loops)
        if names != tuple(name for name in _names(self.nest.loops) if name in names):
            self._do(Reorder(names))

    def _stride(self, access: Access, loop: Loop) -> Size | None:
        return sizes.slope(self.nest.in_loops(access.address), loop.counter)

    def _indices(self) -> list[Size]:
        """Every expression of the counters that the kernel uses, the first stage's first."""
        found = []
        for stage in self.kernel.stages:
            found += [access.address for access in stage.reads[::-1] + stage.writes]
            found += stage.other_indices
        return [self.nest.in_loops(index) for index in found]

    def _split_at_blocks(self) -> None:
        """Splits a loop where an address divides it, which makes that address linear."""
        while True:
            counters = {loop.counter.expr: loop for loop in self.nest.loops}
            divisions = (
                (counters[atom.arguments[0]], atom.arguments[1])
                for index in self._indices()
                for atom in _applications(index)
                if atom.function == "floordiv" and atom.arguments[0] in counters
            )
            found = next(((x, by) for x, by in divisions if isinstance(by, int)), None)
            if found is None or self._split(*found) is found[0]:
                return

    def _fuse_contiguous(self) -> None:
        """Two loops that every index steps through evenly are one."""
        for outer, inner in zip(self.nest.loops[-2::-1], self.nest.loops[::-1], strict=False):
            outer, inner = self.nest[outer.name], self.nest[inner.name]
            is_box = outer.extent == outer.span and inner.extent == inner.span
            depended_on = {s for loop in self.nest.loops for s in sizes.symbols(loop.extent)}
            if not is_box or self.nest.roles(outer) != self.nest.roles(inner):
                continue
            if not {outer.counter, inner.counter} & depended_on and all(
                (step := sizes.slope(index, inner.counter)) is not None
                and sizes.slope(index, outer.counter) == step * inner.extent
                for index in self._indices()
            ):
                self._do(Fuse(outer.name, inner.name))

    def _column_loop(self) -> Loop | None:
        """The loop to run in lanes: the one along which memory is cheapest to reach."""

        def access_cost(access: Access, loop: Loop) -> float:
            stride = self._stride(access, loop)
            is_plain = stride is not None and sizes.at_most(0, stride) and sizes.at_most(stride, 1)
            return 1 if is_plain else self.lanes / 2

        def cost(loop: Loop) -> float:
            total = 0.0
            for stage in self.kernel.stages:
                loops = self.nest.shared + self.nest.private(stage)
                work = _typical(sizes.product(each.span for each in loops))
                accesses = stage.reads + stage.writes
                if loop not in loops:
                    total += work * (len(accesses) + 1)
                    continue
                extent = max(_typical(loop.span), 1)
                vectors = work / extent * -(-extent // self.lanes)
                total += vectors * (1 + sum(access_cost(access, loop) for access in accesses))
                # Lanes along an index that is read from memory turn one load into a gather.
                if any(
                    data_dependent(a.address, stage.body) and self._stride(a, loop) == 0
                    for a in accesses
                ):
                    total += vectors * self.lanes / 2
                if loop.source in stage.reductions:
                    rows = _typical(sizes.product(each.span for each in self.nest.shared))
                    total += rows * self.lanes / 2
                elif len(stage.reads) == 2 and any(self._stride(a, loop) == 0 for a in stage.reads):
                    total -= vectors * bool(stage.reductions)  # A tile will share those loads.
            return total

        return min(reversed(self.nest.loops), key=cost, default=None)

    def _vectorize_alone(self, columns: Loop | None) -> None:
        """Vectors along one loop, and no tile."""
        if columns is None:
            return
        longest = max(len(stage.body.operations) for stage in self.kernel.stages)
        is_short = longest <= SHORT_BODY or not self.nest.is_shared(columns)
        columns = self._split(columns, (tiles.MOST_VECTORS if is_short else 2) * self.lanes)
        alike = [
            x for x in self.nest.loops if self.nest.is_shared(x) == self.nest.is_shared(columns)
        ]
        self._order([x for x in alike if x != columns] + [columns])
        self._do(Vectorize(columns.name, self.lanes))

    def _parallelize(self) -> None:
        """Keeps inner loops serial until they are enough work for a task."""
        private = sizes.product(x.span for x in self.nest.private(self.first))
        work = max(
            1, _typical(private * sizes.product(x.span for x in self.nest.shared if x.is_expanded))
        )
        outer = [x for x in self.nest.shared if not x.is_expanded]
        total = private * sizes.product(x.span for x in self.nest.shared)
        if sizes.at_most(total, PARALLEL_WORK):
            return
        while outer and work < TASK_WORK:
            last = outer[-1]
            if isinstance(last.span, int) and work * last.span <= 2 * TASK_WORK and len(outer) > 1:
                work *= outer.pop().span
                continue
            if self._split(last, -(-TASK_WORK // work)) is last:
                outer.pop()
            break
        if outer:
            self._do(Parallel(_names(outer)))

    def _tile_reduction(self, columns: Loop) -> None:
        """Convolutions, matrix products and pooling: a tile of accumulators, blocked for the cache."""
        reads = self.first.reads
        panel = next((a for a in reads[::-1] if self._stride(a, columns) != 0), None)
        streamed = next((a for a in reads if a is not panel), None)
        is_product = len(reads) == 2 and len(self.kernel.stages) == 2
        vectors = -(-_typical(columns.span) // self.lanes)
        others = [x for x in self.nest.shared if x != columns]
        is_row = {
            x.name: is_product and panel is not None and self._stride(panel, x) == 0 for x in others
        }
        if vectors > tiles.MOST_VECTORS or not isinstance(columns.span, int):
            row_count = sizes.product(x.span for x in others if is_row[x.name])
            vectors = tiles.best_vectors(self.target, row_count, columns.span, self.lanes, 8)
            vectors = vectors if row_count != 1 else tiles.MOST_VECTORS
        columns = self._split(columns, vectors * self.lanes)
        rows = [x for x in self.nest.shared if is_row.get(x.name)]
        if not rows or panel is None or streamed is None:
            self._order([x for x in self.nest.shared if x != columns] + [columns])
            self._do(Tensorize((), columns.name, self.lanes))
            self._parallelize()
            return

        tile = self._tile_rows(rows, streamed, columns, vectors)
        is_tile = {*_names(tile), columns.name}
        loops = [x for x in self.nest.shared if x.name not in is_tile]
        rows = [x for x in loops if is_row.get(x.name)]
        panels = [x for x in loops if x not in rows and self._stride(streamed, x) == 0]
        batch = [x for x in loops if x not in rows + panels]
        outside, inside = self._block_rows(rows, tile, panel, streamed, batch)
        self._order(
            [self.nest[x.name] for x in (*batch, *outside, *panels, *inside, *tile, columns)]
        )
        self._do(Tensorize(_names(tile), columns.name, self.lanes))
        self._order_depth(streamed)
        self._unroll_depth()
        if panels and self._bytes(panel) > self.target.l1_bytes and not os.environ.get("NOPF"):
            self._prefetch(panel, panels[-1])
        if os.environ.get("PFO") and inside:
            for access in self.kernel.stages[-1].reads + [self.out]:
                self._prefetch(access, inside[-1])
        grid = [x for x in self.nest.shared if not x.is_expanded]
        if grid and not sizes.at_most(
            sizes.product(x.span for x in self.nest.loops), 16 * PARALLEL_WORK
        ):
            self._do(Parallel(_names(grid)))

    def _prefetch(self, access: Access, loop: Loop) -> None:
        """Only where one iteration uses a stretch of memory with no gaps."""
        inner = self.nest.loops[self.nest.loops.index(self.nest[loop.name]) + 1 :]
        used = sizes.product(x.span for x in inner if self._stride(access, x) != 0)
        if self._stride(access, loop) == used:
            self._do(Prefetch(ir.BlockArgument(access.buffer).arg_number, loop.name))

    def _bytes(self, access: Access) -> int:
        return _typical(sizes.product(shape_of(access.buffer))) * element_bytes(access.buffer.type)

    def _tile_rows(
        self, rows: list[Loop], streamed: Access, columns: Loop, vectors: int
    ) -> list[Loop]:
        stride, limit = self._stride(streamed, rows[-1]), tiles.most_rows(self.target, vectors)
        way = self.target.l1_bytes // 12 // element_bytes(streamed.buffer.type)
        if not isinstance(stride, int) or (stride and stride % 1024 == 0 and way):
            # Each row would need an address register, or all would share one set of the cache.
            limit = min(limit, 8)
        if self._stride(streamed, columns) != 0:
            limit = max(1, min(limit, self.target.registers // 4 // vectors * 2))
        limit = int(os.environ.get("MR", limit))
        count = tiles.best_rows(self.target, rows[-1].span, vectors, limit)
        tile = [self._split(rows[-1], count)]
        if tile[0] is rows[-1] and len(rows) > 1 and limit // count > 1:
            tile.insert(0, self._split(rows[-2], limit // count))
        return tile

    def _block_rows(
        self, rows: list[Loop], tile: list[Loop], panel: Access, streamed: Access, batch: list[Loop]
    ) -> tuple[list[Loop], list[Loop]]:
        """The row loops that go outside the panels, and those inside: a block that stays cached."""
        batches = max(1, _typical(sizes.product(x.span for x in batch)))
        tile_count = max(1, _typical(sizes.product(self.nest[x.name].span for x in rows)))
        row_bytes, panel_bytes = (self._bytes(x) // batches for x in (streamed, panel))
        budget = int(self.target.l2_bytes * float(os.environ.get("L2F", 0.5)))
        if panel_bytes <= min(budget, row_bytes):
            # All panels stay cached, so threads had better share them, and divide the rows.
            budget = int(os.environ.get("SMALL", self.target.l1_bytes))
        fitting = max(1, budget * tile_count // max(row_bytes, 1))
        inside: list[Loop] = []
        for position in reversed(range(len(rows))):
            loop = self.nest[rows[position].name]
            if isinstance(loop.span, int) and loop.span <= fitting:
                inside.insert(0, loop)
                fitting //= loop.span
                continue
            if isinstance(loop.span, int):
                blocks = -(-loop.span // fitting)
                fitting = -(-loop.span // (blocks + blocks % 2))
            if fitting > 1:
                inside.insert(0, self._split(loop, fitting))
            return rows[: position + 1], inside
        return [], inside

    def _order_depth(self, streamed: Access) -> None:
        """Reads each line of the streamed operand in one go."""
        depth = self.nest.private(self.first)
        if os.environ.get("KORD") and all(x.extent == x.span for x in depth):
            self._order(sorted(depth, key=lambda x: -_typical(self._stride(streamed, x) or 0)))

    def _unroll_depth(self) -> None:
        depth = self.nest.private(self.first)[-1]
        if isinstance(depth.extent, int):
            choices = (int(os.environ.get("KU", 4)), 3, 2)
            factor = next((n for n in choices if depth.extent % n == 0), 1)
            if factor > 1:
                self._do(Unroll(self._split(depth, factor).name))
