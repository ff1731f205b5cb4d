"""Generates a `Spread`: elementwise kernels, reductions, softmax and normalisation."""

from collections.abc import Callable
from functools import partial, reduce

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.lowering.codegen.lanes import HORIZONTAL
from dlcomp.lowering.codegen.vectorize import partial_write
from dlcomp.lowering.emit import Values, constant, select
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import OUTSIDE, Block, Launch, Place, when
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.runs import Run, RunLanes, elements, longest_run
from dlcomp.lowering.gpu.steps import Spread
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.long_sums import LONGEST_CHAIN, compensated_add
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.planner import iterations

Accumulators = dict[ir.Value, ir.Value]
"""By temporary."""
MOST_TURNS = 9
"""Up to so many runs of a thread are written out, and stay in registers. More go in groups."""


class Spreading:
    def __init__(self, nest: Nest, step: Spread) -> None:
        self.nest, self.step, self.threads, self.lanes = nest, step, step.threads, step.lanes
        self.loops = [x for x in nest.shared if x.mode is Mode.SERIAL]
        rows = [own for stage in nest.kernel.stages if (own := nest.private(stage))]
        self.across = longest_run(self.loops, step.width) if step.lanes == 1 else 1
        """How many rows a thread takes as one run."""
        widths = (longest_run(loops, step.width) for loops in rows)
        self.along = min(widths, default=1) if step.lanes > 1 else 1
        """How many elements of a row. It is alike in all stages."""
        self.rows = iterations(self.loops) // self.across
        self.blocks = sizes.ceildiv(self.rows, self.threads // self.lanes)

    @property
    def partial_results(self) -> dict[ir.Value, Size]:
        """How many of each temporary wait in scratch memory between launches."""
        count = self.step.splits * iterations(self.loops)
        return dict.fromkeys(self.nest.kernel.initial, count) if self.step.splits > 1 else {}

    def launches(self) -> list[Launch]:
        if self.step.splits == 1:
            return [Launch(self.blocks, self.threads, self.run)]
        found = []
        for number, stage in enumerate(self.nest.kernel.stages):
            is_split = self.nest.private(stage) or any(x.is_temporary for x in stage.outputs)
            splits = self.step.splits if is_split else 1
            body = partial(self._run_one_stage, number, splits)
            found.append(Launch(self.blocks * splits, self.threads, body))
        return found

    def run(self, block: Block, number: Size, outer: Place = OUTSIDE) -> None:
        def all_stages(_: Size, row: Place) -> None:
            finished: Accumulators = {}
            for stage in self.nest.kernel.stages:
                one = _OneStage(self, block, stage, row)
                finished |= one.with_initial(one.run(finished))

        self._in_own_row(block, number, outer, all_stages)

    def _run_one_stage(self, position: int, splits: int, block: Block, number: Size) -> None:
        def one_stage(index: Size, row: Place) -> None:
            *earlier, own = (_OneStage(self, block, x, row) for x in stages[: position + 1])
            finished: Accumulators = {}
            for each in earlier:
                finished |= each.with_initial(each.collect(index))
            own.hand_in(index, split, own.run(finished, split, splits))

        stages, split = self.nest.kernel.stages, block.named(number % splits, splits)
        self._in_own_row(block, number // splits, OUTSIDE, one_stage)

    def _in_own_row(
        self, block: Block, number: Size, outer: Place, body: Callable[[Size, Place], None]
    ) -> None:
        row = number * (self.threads // self.lanes) + block.thread // self.lanes

        def in_range() -> Values:
            def there() -> Values:
                body(index, Place(place.counters, lane=place.lane))
                return []

            index = block.named(row, self.rows)
            place = block.place(index, self.loops, outer, self.across)
            return when(block.writer, place.exists, there)

        if self.lanes == self.threads:
            when(block.writer, sizes.less_equal(row + 1, self.rows), in_range)
            return
        with grid.one_step(block.writer):
            when(block.writer, sizes.less_equal(row + 1, self.rows), in_range)


class _OneStage:
    """A thread has the same iterations in each stage, so it reads back only its own stores."""

    def __init__(self, whole: Spreading, block: Block, stage: Stage, row: Place) -> None:
        self.whole, self.nest, self.block, self.stage, self.row = (
            whole,
            whole.nest,
            block,
            stage,
            row,
        )
        self.body, self.loops = read_body(stage), whole.nest.private(stage)
        self.along, self.lane = whole.along if self.loops else 1, block.thread % whole.lanes
        yielded = zip(stage.outputs, walk.terminator(stage.body).operands, strict=True)
        self.combiners = {x.buffer: y.owner.operation.name for x, y in yielded if x.is_temporary}

    def with_initial(self, totals: Values) -> Accumulators:
        initial, pairs = self.nest.kernel.initial, zip(self.combiners.items(), totals)
        return {
            x: emit(y, *self.block.writer.unify([initial[x], total])) for (x, y), total in pairs
        }

    def _neutral(self, width: int) -> Values:
        found = []
        for buffer, combiner in self.combiners.items():
            initial, neutral = self.nest.kernel.initial[buffer], HORIZONTAL[combiner][1]
            start = initial if neutral is None else constant(neutral, initial.type)
            found.append(self.block.writer.spread(start, width) if width > 1 else start)
        return found

    def run(self, finished: Accumulators, split: Size = 0, splits: int = 1) -> Values:
        """Gives that split's totals."""
        block, lanes, width = self.block, self.whole.lanes, self.along * self.whole.across

        def some_turns(count: int, group: Size, totals: Values) -> Values:
            numbers = (((group * count + n) * splits + split) * lanes for n in range(count))
            places = (block.place(x + self.lane, self.loops, self.row, self.along) for x in numbers)
            return self._run_all([*places], finished, totals)

        turns = sizes.ceildiv(iterations(self.loops) // self.along, lanes * splits)
        return self._combined(
            self._over(turns, some_turns, self._neutral(width), 8 if width < 4 else 4)
        )

    def _over(
        self,
        turns: Size,
        some_turns: Callable[[int, Size, Values], Values],
        starts: Values,
        at_once: int,
    ) -> Values:
        if isinstance(turns, int) and turns <= MOST_TURNS:
            return some_turns(turns, 0, starts)
        group, count = partial(some_turns, at_once), sizes.ceildiv(turns, at_once)
        if sizes.at_most(turns, LONGEST_CHAIN) or set(self.combiners.values()) != {"arith.addf"}:
            return self.block.repeat(count, starts, group)

        def compensated(number: Size, state: list[ir.Value]) -> Values:
            pairs = map(compensated_add, state[::2], group(number, state[1::2]))
            return [value for pair in pairs for value in pair]

        state = [x for start in starts for x in (start, constant(0, start.type))]
        state = self.block.repeat(count, state, compensated)
        return [emit("arith.addf", *pair) for pair in zip(state[::2], state[1::2])]

    def _run_all(self, places: list[Place], finished: Accumulators, totals: Values) -> Values:
        """All loads come before any store, past which the assembler would not move them."""
        outputs, computed = self.stage.outputs, []
        for place in places:
            known = finished | dict(zip(self.combiners, totals))
            run = Run(self.block.writer, self.nest, place, known)
            if partial_write(self.body, outputs):
                run.run(self.body, outputs)
                continue
            computed.append((run, results := run.results(self.body)))
            updated = [value for access, value in zip(outputs, results) if access.is_temporary]
            totals = self._if(place.exists, updated, totals)
        for run, results in computed:
            run.finish(outputs, results)
        return totals

    def _if(self, condition: Size, new: Values, old: Values) -> Values:
        if condition == 1:
            return new
        return [select(self.block.writer.condition(condition), *pair) for pair in zip(new, old)]

    def hand_in(self, row: Size, split: Size, totals: Values) -> None:
        lanes, address = self._partial_result(row, split, sizes.equal(self.lane, 0))
        for buffer, total in zip(self.combiners, totals):
            lanes.store(self.block.writer.flat(buffer), address, total)

    def collect(self, row: Size) -> Values:
        """Combines what all splits have handed in."""
        whole, flat = self.whole, self.block.writer.flat

        def some_turns(count: int, group: Size, totals: Values) -> Values:
            for turn in range(count):
                split = (group * count + turn) * whole.lanes + self.lane
                exists = sizes.less_equal(split + 1, whole.step.splits)
                lanes, address = self._partial_result(row, split, exists)
                pairs = zip(self.combiners.items(), totals)
                joined = [emit(y, total, lanes.load(flat(x), address)) for (x, y), total in pairs]
                totals = self._if(exists, joined, totals)
            return totals

        turns = sizes.ceildiv(whole.step.splits, whole.lanes)
        return self._combined(self._over(turns, some_turns, self._neutral(whole.across), 16))

    def _partial_result(self, row: Size, split: Size, exists: Size) -> tuple[RunLanes, Size]:
        whole, lane = self.whole, self.row.lane
        address = (split * whole.rows + row) * whole.across + (lane.expr if lane else 0)
        return RunLanes(self.block.writer, lane, None, exists=exists), address

    def _combined(self, shares: Values) -> Values:
        return (
            [*map(self._combine, self.combiners.values(), shares)]
            if self.whole.lanes > 1
            else shares
        )

    def _combine(self, combiner: str, share: ir.Value) -> ir.Value:
        """Every lane gets the same bits."""
        block, own = self.block, reduce(partial(emit, combiner), elements(share))
        total = grid.across_lanes(combiner, own, (16, 8, 4, 2, 1))
        if (warps := self.whole.lanes // WARP) == 1:
            return total
        parts, write = grid.shared_memory(total.type, [warps]), block.writer.write

        def hand_in() -> Values:
            memref.store(total, parts, [write(block.thread // WARP)])
            return []

        when(block.writer, sizes.equal(block.thread % WARP, 0), hand_in)
        loaded = (memref.load(parts, [write(warp)]) for warp in range(warps))
        return reduce(partial(emit, combiner), loaded)
