"""Applies a kernel's schedule: generates its loops, with a register tile innermost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from mlir import ir
from mlir.dialects import scf, vector

from dlcomp.dialects import functions, sizes, walk
from dlcomp.dialects.locations import located
from dlcomp.dialects.size_ir import emit
from dlcomp.dialects.sizes import Size, Symbol
from dlcomp.dialects.tensor import current_context
from dlcomp.lowering.cpu.prefetch import emit_prefetches
from dlcomp.lowering.cpu.vectorize import Evaluation, Lane, Point, VectorWriter
from dlcomp.lowering.emit import branch, compare, constant, loop, select
from dlcomp.lowering.schedule.kernel import Stage, read_kernel
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.steps import SCHEDULE, apply_steps, from_attribute
from dlcomp.passes.effects import erase, is_pure
from dlcomp.passes.registry import register_pass

State = dict[tuple[ir.Value, tuple[int, ...], int], ir.Value]
"""The accumulators in registers, by temporary, slot and part."""
Body = Callable[[list[Point], State], State]

_LEFTOVER_ROWS = (4, 2, 1)
"""The tiles that a dynamic remainder of rows is done in."""

_KIND = vector.CombiningKind
_HORIZONTAL = {
    "arith.addf": (_KIND.ADD, 0),
    "arith.addi": (_KIND.ADD, 0),
    "arith.mulf": (_KIND.MUL, 1),
    "arith.muli": (_KIND.MUL, 1),
    "arith.maximumf": (_KIND.MAXIMUMF, None),
    "arith.minimumf": (_KIND.MINIMUMF, None),
    "arith.maxsi": (_KIND.MAXSI, None),
    "arith.minsi": (_KIND.MINSI, None),
    "arith.maxui": (_KIND.MAXUI, None),
    "arith.minui": (_KIND.MINUI, None),
}
"""How to combine lanes, and what partial results start from if not from the initial value."""


@register_pass("apply-schedules")
def apply_schedules(root: ir.Operation) -> None:
    """Turns each kernel that has a schedule into loops over vectors."""
    for function in functions.kernels(root):
        with located(function.location):
            if SCHEDULE in function.attributes and (kernel := read_kernel(function)):
                nest = apply_steps(Nest.of(kernel), from_attribute(function.attributes[SCHEDULE]))
                *structured, end = walk.operations(walk.body(function))
                with ir.InsertionPoint(end):
                    _Generator(nest).run()
                for operation in reversed(structured):
                    if not (is_pure(operation) and any(map(walk.is_used, operation.results))):
                        erase(operation)
                del function.attributes[SCHEDULE]
        current_context().facts.clear()


class _Generator:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.writer = nest, VectorWriter()
        self.lanes = {width: Lane(width) for width in (each.lanes for each in nest.loops)}

    def run(self) -> None:
        parallel = [each for each in self.nest.shared if each.mode is Mode.PARALLEL]

        def serial_part() -> list[ir.Value]:
            self._loops(self.nest.shared[len(parallel) :], [Point()], {}, self._tile)
            return []

        if not parallel:
            serial_part()
            return
        spans = [x.span if isinstance(x.span, int) else self.writer.write(x.span) for x in parallel]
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

        def inner(start: Size, count: int, active: Size | None = None) -> Callable[[State], State]:
            expanded = self._expand(this, points, start, count, active)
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
            return self._choose(
                this.extent, [(n, inner(0, n)) for n in sorted(this.counts)[::-1]], state
            )

        def remainder(current: State) -> State:
            at = Symbol("rest")
            if this.mode is Mode.VECTOR:
                one_vector = inner(at.expr, this.lanes, active=this.extent - at.expr)
                return self._repeat(at, (0, this.extent, this.lanes), current, one_vector)
            done: Size = 0
            for rows in (n for n in _LEFTOVER_ROWS if sizes.at_most(n + 1, this.span)):
                end = this.extent // rows * rows
                current = self._repeat(at, (done, end, rows), current, inner(at.expr, rows))
                done = end
            return current

        return self._choose(this.extent, [(this.span, inner(0, this.span)), (0, remainder)], state)

    def _expand(
        self, each: Loop, points: list[Point], start: Size, count: int, active: Size | None
    ) -> list[Point]:
        is_shared = self.nest.is_shared(each)

        def copy(point: Point, offset: int) -> Point:
            at, slot = start + offset, (*point.slot, offset) if is_shared else point.slot
            if each.mode is Mode.UNROLLED:
                return replace(point, counters={**point.counters, each.counter: at}, slot=slot)
            lane = self.lanes[each.lanes]
            used = min(count - offset, each.lanes) if active is None else active
            counters = {**point.counters, each.counter: at + lane.expr}
            return Point(counters, slot, 0 if is_shared else offset, lane, used)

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
        self, extent: Size, cases: Sequence[tuple[int, Callable[[State], State]]], state: State
    ) -> State:
        """Runs the case for `extent`. The last one is for any other."""
        (count, first), *others = cases
        if not others:
            return first(state)

        def values(after: State) -> list[ir.Value]:
            return [after[key] for key in state]

        results = branch(
            self.writer,
            self.writer.condition(sizes.equal(extent, count)),
            [value.type for value in state.values()],
            lambda: values(first(state)),
            lambda: values(self._choose(extent, others, state)),
        )
        return dict(zip(state, results, strict=True))

    def _tile(self, points: list[Point], _: State) -> State:
        finished: State = {}
        for stage in self.nest.kernel.stages:
            finished |= self._stage(stage, points, finished)
        return {}

    def _stage(self, stage: Stage, tile: list[Point], finished: State) -> State:
        """Gives the totals that the stage has computed."""
        nest, writer = self.nest, self.writer
        loops = nest.private(stage)
        across = next((each for each in loops if each.mode is Mode.VECTOR), None)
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

                evaluation = Evaluation(writer, nest, stage, point, temporary)
                for access, value in zip(stage.outputs, evaluation.run(), strict=True):
                    if access.is_temporary:
                        key = access.buffer, point.slot, point.part
                        value, old = writer.unify([value, state[key]])
                        is_partial = across is not None and evaluation.mask is not None
                        state[key] = select(evaluation.mask, value, old) if is_partial else value
            return state

        def innermost(points: list[Point], state: State) -> State:
            emit_prefetches(writer, nest, stage)
            return self._loops([x for x in loops if x.is_expanded], points, state, step)

        state: State = {}
        for buffer, combiner in combiners.items():
            for point in tile:
                for part, start in self._starts(
                    nest.kernel.initial[buffer], combiner, point, across
                ):
                    state[buffer, point.slot, part] = start
        state = self._loops([x for x in loops if not x.is_expanded], tile, state, innermost)
        if across is None:
            return state
        return {
            (buffer, point.slot, 0): _horizontal(
                combiner,
                [value for key, value in state.items() if key[:2] == (buffer, point.slot)],
                nest.kernel.initial[buffer],
            )
            for buffer, combiner in combiners.items()
            for point in tile
        }

    def _starts(
        self, initial: ir.Value, combiner: str, point: Point, across: Loop | None
    ) -> list[tuple[int, ir.Value]]:
        if across is None:
            return [(0, self.writer.spread(initial, point.lane.width) if point.lane else initial)]
        neutral = _HORIZONTAL[combiner][1]
        start = initial if neutral is None else constant(neutral, initial.type)
        parts = range(0, sizes.bounds(across.span)[1], across.lanes)
        return [(part, self.writer.spread(start, across.lanes)) for part in parts]


def _horizontal(combiner: str, parts: list[ir.Value], initial: ir.Value) -> ir.Value:
    while len(parts) > 1:
        parts = [*parts[2:], emit(combiner, *parts[:2])]
    is_float = isinstance(initial.type, ir.FloatType)
    flags = ir.Attribute.parse("#arith.fastmath<reassoc>") if is_float else None
    return vector.reduction(
        initial.type, _HORIZONTAL[combiner][0], parts[0], acc=initial, fastmath=flags
    )
