"""Applies a kernel's schedule: generates its loops, with a register tile innermost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

from mlir import ir
from mlir.dialects import scf

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.codegen.lanes import HORIZONTAL, Lane, VectorWriter, horizontal
from dlcomp.lowering.codegen.scratch import Scratch
from dlcomp.lowering.codegen.transposing import QUAD
from dlcomp.lowering.codegen.vectorize import Evaluation, Point
from dlcomp.lowering.cpu.prefetch import emit_prefetches, emit_tile_prefetches
from dlcomp.lowering.emit import branch, compare, constant, loop, select
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.long_sums import Blocks, blocks_of
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.replace import replace_by_loops
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import find_target
from dlcomp.target.tiles import leftover_rows

State = dict[tuple[ir.Value, tuple[int, ...], int], ir.Value]
"""The accumulators in registers, by temporary, slot and part."""
Body = Callable[[list[Point], State], State]


@register_pass("apply-schedules")
def apply_schedules(root: ir.Operation, *, target: str = "host") -> None:
    """Turns each kernel or script that has a schedule into loops over vectors."""
    for script in functions.scripts(root):
        if SCHEDULE in script.attributes:
            from dlcomp.lowering.script.codegen.apply import apply_to_script  # It needs islpy.

            with located(script.location):
                apply_to_script(script, find_target(target))
    replace_by_loops(root, _generate)


def _generate(nests: list[Nest]) -> None:
    if any(nest.mapping for nest in nests):
        raise DlcompError("this schedule is for a GPU")
    writer, scratch = VectorWriter(), Scratch(nests)
    parts = [_Generator(nest, writer) for nest in nests]
    if not nests[0].fused:
        scratch.allocate(writer)
        for part in parts:
            part.run()
        return

    def one_block() -> None:
        scratch.allocate(writer)
        for part in parts:
            for own, first in zip(part.parallel, parts[0].parallel, strict=True):
                writer.written[own.counter.expr] = writer.write(first.counter.expr)
            part.run_serial_loops()

    writer.write(scratch.bytes)  # The runtime must know it before the threads start.
    parts[0].in_parallel(one_block)


class _Generator:
    def __init__(self, nest: Nest, writer: VectorWriter) -> None:
        self.nest, self.writer = nest, writer
        self.lanes = {width: Lane(width) for width in (each.lanes for each in nest.loops)}
        self.bodies = {stage.body: read_body(stage) for stage in nest.kernel.stages}
        self.parallel = [each for each in nest.shared if each.mode is Mode.PARALLEL]

    def run(self) -> None:
        def all_tiles(state: State) -> State:
            self.in_parallel(self.run_serial_loops)
            return state

        if outermost := self.nest.k_blocks:
            self._repeat(outermost.counter, (0, outermost.extent, 1), {}, all_tiles)
        else:
            all_tiles({})

    def run_serial_loops(self) -> None:
        self._loops(self.nest.shared[len(self.parallel) :], [Point()], {}, self._tile)

    def in_parallel(self, body: Callable[[], None]) -> None:
        parallel = self.parallel

        def serial_part() -> list[ir.Value]:
            body()
            return []

        if not parallel:
            serial_part()
            return
        longest = (sizes.substitute(x.extent, {y.counter: 0 for y in parallel}) for x in parallel)
        spans = [n if isinstance(n, int) else self.writer.write(n) for n in longest]
        forall = scf.ForallOp([0] * len(spans), spans, [1] * len(spans))
        with self.writer.inside(forall.body):
            for each, counter in zip(parallel, forall.body.arguments, strict=True):
                self.writer.written[each.counter.expr] = counter
            # The grid is a box, so it overhangs a last block that is short.
            spare = [x for x in parallel if x.extent != x.span]
            tests = [
                compare("slt", *self.writer.write_all([x.counter.expr, x.extent])) for x in spare
            ]
            if tests:
                inside = reduce(lambda a, b: emit("arith.andi", a, b), tests)
                branch(self.writer, inside, [], serial_part)
            else:
                serial_part()
            scf.InParallelOp()

    def _loops(self, loops: Sequence[Loop], points: list[Point], state: State, body: Body) -> State:
        if not loops:
            return body(points, state)
        this, *rest = loops

        def inner(
            start: Size, count: int, active: Size | None = None, surely: int = 1
        ) -> Callable[[State], State]:
            expanded = self._expand(this, points, start, count, active, surely)
            return lambda current: self._loops(rest, expanded, current, body)

        if not this.is_expanded:
            return self._repeat(
                this.counter,
                (0, this.extent, 1),
                state,
                lambda s: self._loops(rest, points, s, body),
            )
        assert isinstance(this.span, int)
        if this.counts is not None:
            exact = [(sizes.equal(this.extent, n), inner(0, n)) for n in sorted(this.counts)[::-1]]
            return self._choose(exact, state)

        full = (sizes.equal(this.extent, this.span), inner(0, this.span))
        if this.mode is Mode.UNROLLED and self.nest.is_shared(this):
            # Rows that are left over share one pass over the panel, in a tile that overhangs them.
            counts = leftover_rows(this.span)
            cases = [
                (sizes.less_equal(this.extent, n), inner(0, n, this.extent, surely=fewer + 1))
                for fewer, n in zip([0, *counts], counts)
            ]
            return self._choose([full, *cases], state)

        def remainder(current: State) -> State:
            at = Symbol("rest")
            active = this.extent - at.expr if this.mode is Mode.VECTOR else None
            one_step = inner(at.expr, this.lanes, active)
            return self._repeat(at, (0, this.extent, this.lanes), current, one_step)

        return self._choose([full, (1, remainder)], state)

    def _expand(
        self,
        each: Loop,
        points: list[Point],
        start: Size,
        count: int,
        active: Size | None,
        surely: int,
    ) -> list[Point]:
        """If only `active` of the `count` iterations exist, the first `surely` are among them."""
        is_shared = self.nest.is_shared(each)

        def copy(point: Point, offset: int) -> Point:
            at, slot = start + offset, (*point.slot, offset) if is_shared else point.slot
            if each.mode is Mode.UNROLLED:
                exists = point.exists
                if active is not None and offset >= surely:
                    at, exists = (
                        sizes.minimum(at, active - 1),
                        exists * sizes.less_equal(at + 1, active),
                    )
                counters = {**point.counters, each.counter: at}
                quad = (each, offset) if count == QUAD and active is None else point.quad
                return replace(point, counters=counters, slot=slot, exists=exists, quad=quad)
            lane = self.lanes[each.lanes]
            used = min(count - offset, each.lanes) if active is None else active
            counters = {**point.counters, each.counter: at + lane.expr}
            part = 0 if is_shared else offset
            return replace(point, counters=counters, slot=slot, part=part, lane=lane, active=used)

        offsets = range(0, count, each.lanes)
        if is_shared:
            return [copy(point, offset) for point in points for offset in offsets]
        # One step for all accumulators before the next, so that neighbours are independent.
        return [copy(point, offset) for offset in offsets for point in points]

    def _repeat(
        self, counter: Symbol, limits: Sequence[Size], state: State, body: Callable[[State], State]
    ) -> State:
        def step(value: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            self.writer.written[counter.expr] = value
            after = body(dict(zip(state, carried, strict=True)))
            return [after[key] for key in state]

        results = loop(self.writer, self.writer.write_all(limits), [*state.values()], step)
        return dict(zip(state, results, strict=True))

    def _choose(
        self, cases: Sequence[tuple[Size, Callable[[State], State]]], state: State
    ) -> State:
        """Runs the first case whose condition holds, or else the last."""
        (condition, first), *others = cases
        if not others:
            return first(state)

        def values(after: State) -> list[ir.Value]:
            return [after[key] for key in state]

        results = branch(
            self.writer,
            self.writer.condition(condition),
            [value.type for value in state.values()],
            lambda: values(first(state)),
            lambda: values(self._choose(others, state)),
        )
        return dict(zip(state, results, strict=True))

    def _tile(self, points: list[Point], _: State) -> State:
        first, *others = self.nest.kernel.stages
        emit_tile_prefetches(self.writer, self.nest, points)
        accumulators = self._stage(first, points, {})

        def finish(_: State) -> State:
            for stage in others:
                accumulators.update(self._stage(stage, points, accumulators))
            return {}

        def store(_: State) -> State:
            for access, point in product(first.outputs, points):
                self._in_memory(point).store(access, accumulators[access.buffer, point.slot, 0])
            return {}

        if (outermost := self.nest.k_blocks) is None:
            return finish({})
        is_last = sizes.equal(outermost.counter.expr, outermost.extent - 1)
        return self._choose([(is_last, finish), (1, store)], {})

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

        def reload(own: State) -> State:
            stored = {
                (access.buffer, point.slot, 0): self._in_memory(point).load(access)
                for access, point in product(self.nest.kernel.stages[0].outputs, tile)
            }
            return {key: join(own[key], value) for key, value in stored.items()}

        is_first = sizes.equal(outermost.counter.expr, 0)
        return self._choose([(is_first, lambda state: state), (1, reload)], accumulators)

    def _stage(self, stage: Stage, tile: list[Point], finished: State) -> State:
        """Gives the accumulators that the stage has computed."""
        nest, writer = self.nest, self.writer
        loops, is_first = nest.private(stage), stage is nest.kernel.stages[0]
        across = next((each for each in loops if each.mode is Mode.VECTOR), None)
        body = self.bodies[stage.body]
        yielded = walk.terminator(stage.body).operands
        combiners = {
            access.buffer: value.owner.operation.name
            for access, value in zip(stage.outputs, yielded, strict=True)
            if access.is_temporary
        }

        def step(points: list[Point], state: State) -> State:
            state = dict(state)
            for point in points:

                def temporary(buffer: ir.Value, point: Point = point) -> ir.Value:
                    own = state.get((buffer, point.slot, point.part))
                    return finished[buffer, point.slot, 0] if own is None else own

                evaluation = Evaluation(writer, nest, point, temporary)
                for access, value in zip(stage.outputs, evaluation.run(body, stage.outputs)):
                    if access.is_temporary:
                        key = access.buffer, point.slot, point.part
                        value, old = writer.unify([value, state[key]])
                        is_partial = across is not None and evaluation.mask is not None
                        state[key] = select(evaluation.mask, value, old) if is_partial else value
            return state

        def innermost(points: list[Point], state: State) -> State:
            if is_first:
                emit_prefetches(writer, nest)
            return self._loops([x for x in loops if x.is_expanded], points, state, step)

        state: State = {}
        for buffer, combiner in combiners.items():
            for point in tile:
                for part, start in self._starts(
                    nest.kernel.initial[buffer], combiner, point, across
                ):
                    state[buffer, point.slot, part] = start
        is_float_sum = set(combiners.values()) == {"arith.addf"}
        if is_first and nest.k_blocks and not is_float_sum:
            state = self._resume(tile, state, nest.k_blocks, lambda _, stored: stored)
        serial = [x for x in loops if not x.is_expanded]
        if is_float_sum and (blocks := blocks_of(nest, stage)):
            state = self._sum_in_blocks(serial, blocks, tile, state, innermost)
        else:
            state = self._loops(serial, tile, state, innermost)
        if is_first and nest.k_blocks and is_float_sum:  # Each K block is summed from 0.
            state = self._resume(tile, state, nest.k_blocks, partial(emit, "arith.addf"))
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

    def _sum_in_blocks(
        self, loops: list[Loop], blocks: Blocks, tile: list[Point], starts: State, body: Body
    ) -> State:
        """As `_loops`. Each accumulator gets a carry, which is in the state as a negative part."""
        carries = {(buffer, slot, part): (buffer, slot, ~part) for buffer, slot, part in starts}
        depth = loops.index(cut := blocks.loop)
        outer, inner = loops[:depth], loops[depth + 1 :]

        def carried(state: State) -> State:
            after = dict(state)
            for own, carry in carries.items():
                after[carry], after[own] = blocks.carry_over(state[carry], state[own])
            return after

        def all_blocks(points: list[Point], state: State) -> State:
            first = Symbol("block")
            is_first = sizes.equal(first.expr + sum(x.counter.expr for x in outer), 0)
            limits = first.expr, sizes.minimum(first.expr + blocks.length, cut.extent), 1

            def one_block(before: State) -> State:
                fresh = self._choose([(is_first, lambda same: same), (1, carried)], before)
                steps = partial(self._loops, inner, points, body=body)
                return self._repeat(cut.counter, limits, fresh, steps)

            return self._repeat(first, (0, cut.extent, blocks.length), state, one_block)

        state = {key: constant(0, start.type) for key, start in starts.items()}
        state |= {carries[key]: start for key, start in starts.items()}
        state = self._loops(outer, tile, state, all_blocks)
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
