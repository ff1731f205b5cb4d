"""Writes a nest's loops: parallel, serial, or expanded into the points of a register tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from mlir import ir
from mlir.dialects import scf

from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.lanes import Lane
from dlcomp.lowering.codegen.transposing import QUAD
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.cpu.addresses import AddressWriter
from dlcomp.lowering.cpu.gaps import idle_range
from dlcomp.lowering.emit import branch, compare, constant, loop
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.target.tiles import FEW_ROWS

State = dict[tuple[ir.Value, tuple[int, ...], int], ir.Value]
"""The accumulators in registers, by temporary, slot and part."""
Body = Callable[[list[Point], State], State]


class LoopWriter:
    def __init__(self, nest: Nest, writer: AddressWriter) -> None:
        self.nest, self.writer = nest, writer
        self.lanes = {width: Lane(width) for width in (each.lanes for each in nest.loops)}
        self.bodies = {stage.body: read_body(stage) for stage in nest.kernel.stages}
        self.has_reduction = any(stage.reductions for stage in nest.kernel.stages)
        self.parallel = [each for each in nest.shared if each.mode is Mode.PARALLEL]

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

    def nested(self, loops: Sequence[Loop], points: list[Point], state: State, body: Body) -> State:
        if not loops:
            return body(points, state)
        this, *rest = loops

        def inner(start: Size, count: int, active: Size | None = None) -> Callable[[State], State]:
            expanded = self._expand(this, points, start, count, active)
            return lambda current: self.nested(rest, expanded, current, body)

        if not this.is_expanded and (idle := self._idle_range(this)):
            (start, length), turn = idle, Symbol("turn")

            def skipping(current: State) -> State:
                at = turn.expr + sizes.less_equal(start, turn.expr) * length
                self.writer.written[this.counter.expr] = self.writer.write(at)
                return self.nested(rest, points, current, body)

            return self.repeat(turn, (0, this.extent - length, 1), state, skipping)
        if not this.is_expanded:
            return self.repeat(
                this.counter,
                (0, this.extent, 1),
                state,
                lambda s: self.nested(rest, points, s, body),
            )
        span = this.span
        assert isinstance(span, int)
        if this.counts is not None:
            exact = [(sizes.equal(this.extent, n), inner(0, n)) for n in sorted(this.counts)[::-1]]
            return self.choose(exact, state)

        full = (sizes.equal(this.extent, this.span), inner(0, span))
        is_rows = this.mode is Mode.UNROLLED and self.nest.is_shared(this) and self.has_reduction
        if is_rows and span > 1 and (this.is_balanced or span > FEW_ROWS):
            # Rows that are left over share one pass over the panel.
            short = (sizes.less_equal(1, this.extent), inner(0, span - 1, this.extent))
            return self.choose([full, short, (1, lambda x: x)], state)

        def remainder(current: State) -> State:
            turn = Symbol("rest")
            at = turn.expr * this.lanes
            active = this.extent - at if this.mode is Mode.VECTOR else None
            limits = 0, sizes.ceildiv(this.extent, this.lanes), 1
            return self.repeat(turn, limits, current, inner(at, this.lanes, active))

        return self.choose([full, (1, remainder)], state)

    def _idle_range(self, each: Loop) -> tuple[Size, Size] | None:
        if self.has_reduction or each not in self.nest.loops:
            return None
        return idle_range(self.nest, self.bodies[self.nest.kernel.stages[0].body], each)

    def _expand(
        self, each: Loop, points: list[Point], start: Size, count: int, active: Size | None
    ) -> list[Point]:
        """Only `active` of the `count` iterations exist, if that is given."""
        is_shared = self.nest.is_shared(each)

        def copy(point: Point, offset: int) -> Point:
            at, slot = start + offset, (*point.slot, offset) if is_shared else point.slot
            if each.mode is Mode.UNROLLED:
                optional = point.optional if active is None else (*point.optional, (each, offset))
                counters = {**point.counters, each.counter: at}
                quad = (each, offset) if count == QUAD and active is None else point.quad
                phase = (each, offset) if each.extent == count else point.phase
                return replace(
                    point, counters=counters, slot=slot, optional=optional, quad=quad, phase=phase
                )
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

    def repeat(
        self, counter: Symbol, limits: Sequence[Size], state: State, body: Callable[[State], State]
    ) -> State:
        def step(value: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            self.writer.written[counter.expr] = value
            after = body(dict(zip(state, carried, strict=True)))
            return [after[key] for key in state]

        results = loop(self.writer, self.writer.write_all(limits), [*state.values()], step)
        return dict(zip(state, results, strict=True))

    def choose(
        self,
        cases: Sequence[tuple[Size, Callable[[State], State]]],
        state: State,
        *,
        is_likely: bool = False,
    ) -> State:
        """Runs the first case whose condition holds, or else the last.

        LLVM keeps in registers what a likely first case needs.
        """
        (condition, first), *others = cases
        if not others:
            return first(state)

        def values(after: State) -> list[ir.Value]:
            return [after[key] for key in state]

        holds = self.writer.condition(condition)
        if is_likely:
            holds = emit("llvm.intr.expect", holds, constant(1, holds.type))
        results = branch(
            self.writer,
            holds,
            [value.type for value in state.values()],
            lambda: values(first(state)),
            lambda: values(self.choose(others, state)),
        )
        return dict(zip(state, results, strict=True))
