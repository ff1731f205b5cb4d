"""Writes one register tile: its accumulators, their sum, and the epilogue."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.lanes import HORIZONTAL, horizontal
from dlcomp.lowering.codegen.vectorize import Evaluation, Point, run_interleaved
from dlcomp.lowering.cpu.epilogues import StoredTile, row_at, rows_of
from dlcomp.lowering.cpu.loop_writer import Body, LoopWriter, State
from dlcomp.lowering.cpu.prefetch import emit_prefetches, emit_tile_prefetches
from dlcomp.lowering.cpu.short_tiles import where_rows_exist
from dlcomp.lowering.cpu.windows import SlidingWindow
from dlcomp.lowering.emit import constant, select
from dlcomp.lowering.schedule.bodies import Body as StageBody
from dlcomp.lowering.schedule.bodies import Choice
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.long_sums import Blocks, blocks_of
from dlcomp.lowering.schedule.nest import Loop, Mode
from dlcomp.target.tiles import LONG_CHAIN

_MOST_CHAINS = 4
_PLAIN_STEPS = 3
"""Of a body that only loads and multiplies, and so gains nothing from constant counters."""


def _interleaved(points: list[Point], body: StageBody) -> list[list[Point]]:
    """In groups whose instructions alternate. Those of a group have accumulators of their own."""
    is_independent = len({(x.slot, x.part) for x in points}) == len(points)
    is_chain = len(body.steps) > LONG_CHAIN and not any(isinstance(x, Choice) for x in body.steps)
    count = -(-len(points) // _MOST_CHAINS) if is_independent and is_chain else len(points)
    return [points[n * len(points) // count : (n + 1) * len(points) // count] for n in range(count)]


def _combiners(stage: Stage) -> dict[ir.Value, str]:
    """For each of the stage's accumulators, the op that updates it."""
    yielded = walk.terminator(stage.body).operands
    return {
        access.buffer: value.owner.operation.name
        for access, value in zip(stage.outputs, yielded, strict=True)
        if access.is_temporary
    }


def _is_float_sum(stage: Stage) -> bool:
    return set(_combiners(stage).values()) == {"arith.addf"}


class TileWriter:
    def __init__(self, loops: LoopWriter) -> None:
        self.loops, self.nest, self.writer = loops, loops.nest, loops.writer
        self.bodies = loops.bodies

    def tile(self, points: list[Point], _: State) -> State:
        return self._finish(points, self._accumulate(points))

    def rolled_tile(self, stored: StoredTile, vectors: list[Point], _: State) -> State:
        rows, first = rows_of(self.nest), self.nest.kernel.stages[0]

        def accumulate(points: list[Point], _: State) -> State:
            by_slot = {x.slot: x for x in sorted(points, key=lambda x: x.slot[1:])}
            for (buffer, slot, _part), value in self._accumulate([*by_slot.values()]).items():
                stored.store(buffer, by_slot[slot], value)
            return {}

        epilogue = self.bodies[self.nest.kernel.stages[1].body]
        together = max(_MOST_CHAINS // len(vectors), 1) if len(vectors) > 1 else 1
        if len(_interleaved([Point(slot=(0,)), Point(slot=(1,))], epilogue)) > 1:
            together = 1
        count = sizes.product(x.extent for x in rows)
        turn = Symbol("rows", limit=(turns := sizes.ceildiv(count, together)))

        def finish(_: State) -> State:
            points, accumulators = [], {}
            for number, vector in product(range(together), vectors):
                at = turn.expr * together + number
                if number and count % together != 0:
                    # A row past the last repeats it, which is harmless while they are interleaved.
                    at = sizes.minimum(at, count - 1)
                counters = {**vector.counters, **row_at(rows, at)}
                point = replace(vector, counters=counters, slot=(*vector.slot, number))
                points.append(point)
                for access in first.outputs:
                    accumulators[access.buffer, point.slot, 0] = stored.load(access.buffer, point)
            return self._finish(points, accumulators)

        # Rows that read nothing of their own can be computed even where they do not exist.
        whole = [
            replace(x, extent=x.span, counts=frozenset([sizes.bounds(x.span)[1]]))
            if all(self.nest.stride(access, x) == 0 for access in first.reads)
            else x
            for x in rows
        ]
        self.loops.nested(whole, vectors, {}, accumulate)
        return self.loops.repeat(turn, (0, turns, 1), {}, finish)

    def _accumulate(self, points: list[Point]) -> State:
        emit_tile_prefetches(self.writer, self.nest, points)
        return self._stage(self.nest.kernel.stages[0], points, {})

    def _finish(self, points: list[Point], accumulators: State) -> State:
        first, *others = self.nest.kernel.stages

        def finish(_: State) -> State:
            for stage in others:
                accumulators.update(self._stage(stage, points, accumulators))
            return {}

        def store_row(row: list[Point], _: State) -> State:
            for access, point in product(first.outputs, row):
                self._in_memory(point).store(access, accumulators[access.buffer, point.slot, 0])
            return {}

        if (outermost := self.nest.k_blocks) is None:
            return finish({})
        if _is_float_sum(first):  # Each K block is summed from 0.
            accumulators = self._resume(
                points, accumulators, outermost, partial(emit, "arith.addf")
            )
        is_last = sizes.equal(outermost.counter.expr, outermost.extent - 1)
        store = partial(where_rows_exist, self.loops, points, body=store_row)
        return self.loops.choose([(is_last, finish), (1, store)], {})

    def _in_memory(self, point: Point) -> Evaluation:
        """The way to the accumulators in scratch."""
        return Evaluation(self.writer, self.nest, point)

    def _resume(
        self,
        tile: list[Point],
        accumulators: State,
        outermost: Loop,
        join: Callable[[ir.Value, ir.Value], ir.Value],
    ) -> State:
        """Joins `accumulators` with those that earlier K blocks have stored, if any."""

        def reload_row(row: list[Point], own: State) -> State:
            stored = {
                (access.buffer, point.slot, 0): self._in_memory(point).load(access)
                for access, point in product(self.nest.kernel.stages[0].outputs, row)
            }
            return own | {key: join(own[key], value) for key, value in stored.items()}

        reload = partial(where_rows_exist, self.loops, tile, body=reload_row)
        is_first = sizes.equal(outermost.counter.expr, 0)
        return self.loops.choose([(is_first, lambda state: state), (1, reload)], accumulators)

    def _stage(self, stage: Stage, tile: list[Point], finished: State) -> State:
        """Gives the accumulators that the stage has computed."""
        nest, writer = self.nest, self.writer
        loops, is_first = nest.private(stage), stage is nest.kernel.stages[0]
        across = next((each for each in loops if each.mode is Mode.VECTOR), None)
        body = self.bodies[stage.body]
        combiners, expanded = _combiners(stage), [x for x in loops if x.is_expanded]
        window, is_short = SlidingWindow.of(nest, stage, expanded), bool(tile[0].optional)
        # A leftover tile runs too seldom for the time that compiling an unrolled sum takes. But a
        # balanced one may cover a whole line, and its taps share loads only if unrolled.
        is_seldom = self._is_leftover(tile) and not (window and window.row.is_balanced)
        if is_seldom and len(body.steps) <= _PLAIN_STEPS:
            expanded = [replace(x, mode=Mode.SERIAL) if x.lanes == 1 else x for x in expanded]
            window = None

        def step(points: list[Point], state: State) -> State:
            state = dict(state)

            def temporary(point: Point, buffer: ir.Value) -> ir.Value:
                own = state.get((buffer, point.slot, point.part))
                return finished[buffer, point.slot, 0] if own is None else own

            for group in _interleaved(points, body):
                evaluations = [Evaluation(writer, nest, x, partial(temporary, x)) for x in group]
                results = run_interleaved(evaluations, body, stage.outputs)
                for point, evaluation, values in zip(group, evaluations, results):
                    is_partial = across is not None and evaluation.mask is not None
                    for access, value in zip(stage.outputs, values):
                        if access.is_temporary:
                            key = access.buffer, point.slot, point.part
                            value, old = writer.unify([value, state[key]])
                            state[key] = (
                                select(evaluation.mask, value, old) if is_partial else value
                            )
            return state

        def innermost(points: list[Point], state: State) -> State:
            if is_first:
                emit_prefetches(writer, nest, is_leftover=self._is_leftover(tile))
            return self.loops.nested(expanded, points, state, steps)

        def steps(points: list[Point], state: State) -> State:
            if window and (is_short or window.is_broadcast):
                return where_rows_exist(self.loops, window.in_order(points), state, step)
            # A row that took all its steps at once would need the operands of all in registers.
            count = len(tile) if is_short else len(points)
            for start in range(0, len(points), count):
                state = where_rows_exist(self.loops, points[start : start + count], state, step)
            return state

        state: State = {}
        for buffer, combiner in combiners.items():
            for point in tile:
                for part, start in self._starts(
                    nest.kernel.initial[buffer], combiner, point, across
                ):
                    state[buffer, point.slot, part] = start
        is_float_sum = _is_float_sum(stage)
        if is_first and nest.k_blocks and not is_float_sum:
            state = self._resume(tile, state, nest.k_blocks, lambda _, stored: stored)
        serial = [x for x in loops if not x.is_expanded]
        if is_float_sum and (blocks := blocks_of(nest, stage)):
            state = self._sum_in_blocks(serial, blocks, tile, state, innermost)
        else:
            state = self.loops.nested(serial, tile, state, innermost)
        if across is None:
            return state
        return {
            (buffer, point.slot, 0): horizontal(
                combiner,
                [value for key, value in state.items() if key[:2] == (buffer, point.slot)],
                nest.kernel.initial[buffer],
            )
            for buffer, combiner in combiners.items()
            for point in tile
        }

    def _is_leftover(self, tile: list[Point]) -> bool:
        return len(tile) != self._whole_tile()

    def _whole_tile(self) -> Size:
        shared = (x for x in self.nest.shared if x.is_expanded)
        return sizes.product(sizes.ceildiv(x.span, x.lanes) for x in shared)

    def _sum_in_blocks(
        self, loops: list[Loop], blocks: Blocks, tile: list[Point], starts: State, body: Body
    ) -> State:
        """Each accumulator gets a carry, which is in the state as a negative part."""
        carries = {(buffer, slot, part): (buffer, slot, ~part) for buffer, slot, part in starts}
        depth = loops.index(blocks.lengths[0][0])
        outer, inner = loops[:depth], loops[depth + len(blocks.lengths) :]

        def carried(state: State) -> State:
            after = dict(state)
            for own, carry in carries.items():
                after[carry], after[own] = blocks.carry_over(state[carry], state[own])
            return after

        def all_blocks(points: list[Point], state: State) -> State:
            cuts = [(Symbol("block"), loop, length) for loop, length in blocks.lengths]
            places = *(first for first, _, _ in cuts), *(x.counter for x in outer)
            is_first = sizes.equal(sum(x.expr for x in places), 0)
            steps = partial(self.loops.nested, inner, points, body=body)
            for first, loop, length in reversed(cuts):
                limits = first.expr, sizes.minimum(first.expr + length, loop.extent), 1
                steps = partial(self.loops.repeat, loop.counter, limits, body=steps)

            def one_block(before: State) -> State:
                return steps(self.loops.choose([(is_first, lambda x: x), (1, carried)], before))

            whole: Callable[[State], State] = one_block
            for first, loop, length in reversed(cuts):
                whole = partial(self.loops.repeat, first, (0, loop.extent, length), body=whole)
            return whole(state)

        state = {key: constant(0, start.type) for key, start in starts.items()}
        state |= {carries[key]: start for key, start in starts.items()}
        state = self.loops.nested(outer, tile, state, all_blocks)
        return {own: emit("arith.addf", state[x], state[own]) for own, x in carries.items()}

    def _starts(
        self, initial: ir.Value, combiner: str, point: Point, across: Loop | None
    ) -> list[tuple[int, ir.Value]]:
        if across is None:
            return [(0, self.writer.spread(initial, point.lane.width) if point.lane else initial)]
        neutral = HORIZONTAL[combiner][1]
        start = initial if neutral is None else constant(neutral, initial.type)
        parts = range(0, sizes.bounds(across.span)[1], across.lanes)
        return [(part, self.writer.spread(start, across.lanes)) for part in parts]
