"""Computes the body of a stage at one point of a tile: on scalars, or on a vector of lanes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from mlir import ir

from dlcomp.dialects.symbolic import Atom, Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.dots import emit_dot
from dlcomp.lowering.codegen.interleaving import can_interleave, interleaved_store
from dlcomp.lowering.codegen.lanes import Lane, Lanes, VectorWriter, in_all_lanes, varies
from dlcomp.lowering.codegen.tables import looked_up
from dlcomp.lowering.codegen.transposing import QUAD, can_transpose, transposed_load
from dlcomp.lowering.emit import branch, compare, multiply_add, select
from dlcomp.lowering.schedule import bodies
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.target.microkernels import microkernel_named


@dataclass(frozen=True)
class Point:
    """One copy of the body in a tile."""

    counters: Mapping[Atom, Size] = field(default_factory=dict)
    """The values of the unrolled and vector loops."""
    slot: tuple[int, ...] = ()
    """Which of the tile's accumulators it uses."""
    part: int = 0
    """Which vector of partial results it adds to, if its lanes run along a reduction."""
    lane: Lane | None = None
    active: Size = 1
    """How many of its lanes are in use."""
    optional: tuple[tuple[Loop, int], ...] = ()
    """Each loop that may end before this point's iteration, and which iteration that is."""
    quad: tuple[Loop, int] | None = None
    """A loop that the tile has four iterations of, and which of them this is."""
    phase: tuple[Loop, int] | None = None
    """The same for a loop that the tile has every iteration of."""


def partial_write(body: bodies.Body, outputs: Sequence[Access]) -> bodies.Choice | None:
    """The choice, if the body is `out = out if condition else value`."""
    match body.results, outputs:
        case [bodies.Outcome(bodies.Choice(_, bodies.Body([], [bodies.Read(kept)])) as choice)], [
            out
        ]:
            return choice if kept == out and not out.is_temporary else None
    return None


class Evaluation:
    """One run of a stage's body. What is the same in all lanes stays scalar."""

    def __init__(
        self,
        writer: VectorWriter,
        nest: Nest,
        point: Point,
        temporary: Callable[[ir.Value], ir.Value] = lambda buffer: buffer,
    ) -> None:
        self.writer, self.nest, self.point, self.temporary = writer, nest, point, temporary
        self.values: dict[bodies.Node | bodies.Choice, list[ir.Value]] = {}
        self.counters = dict(point.counters)
        self.mask: ir.Value | None = None
        self.may_read_ahead = True
        """False once the body has tested its indices: other points may not read what it does."""
        if point.lane is not None and point.active != point.lane.width:
            self.mask = writer.first_lanes(point.active, point.lane.width)

    def run(self, body: bodies.Body, outputs: Sequence[Access]) -> list[ir.Value]:
        """Stores the outputs that are in memory, and gives the values of all."""
        if self._run_partial_write(body, outputs):
            return []
        return self.finish(outputs, self.results(body))

    def finish(self, outputs: Sequence[Access], results: list[ir.Value]) -> list[ir.Value]:
        for access, value in zip(outputs, results, strict=True):
            if not (access.is_temporary or self._store_interleaved(access, value)):
                self.store(access, value)
        return results

    def _store_interleaved(self, access: Access, value: ir.Value) -> bool:
        """Holds it back until the other phases have theirs, and then stores all at once."""
        writer, lane, (loop, phase) = self.writer, self.point.lane, self.point.phase or (None, 0)
        columns = next((x for x in self.nest.shared if x.mode is Mode.VECTOR), None)
        if not (lane and loop and columns):
            return False
        if not can_interleave(self.nest, access, loop, columns):
            return False
        start = sizes.substitute(self._address(access), {lane: 0}) - phase
        keys = [("phase", access.buffer, start, n) for n in range(sizes.bounds(loop.span)[1])]
        writer.written[keys[phase]] = writer.spread(value, lane.width)
        if all(key in writer.written for key in keys):
            phases = [writer.written.pop(key) for key in keys]
            interleaved_store(self._lanes, writer.flat(access.buffer), start, phases)
        return True

    def _run_partial_write(self, body: bodies.Body, outputs: Sequence[Access]) -> bool:
        """Does not touch what is kept."""
        choice = partial_write(body, outputs)
        if choice is None or varies(condition := self._here(choice.condition)):
            return False
        (out,), changed = outputs, choice.otherwise

        def write() -> list[ir.Value]:
            self.may_read_ahead = False
            self.results(bodies.Body([step for step in body.steps if step is not choice], []))
            self.store(out, self.results(changed)[0])
            return []

        branch(self.writer, self.writer.condition(1 - condition), [], write)
        return True

    def results(self, body: bodies.Body) -> list[ir.Value]:
        for step in body.steps:
            self.take(step)
        return [self._value(node) for node in body.results]

    def take(self, step: bodies.Read | bodies.Compute | bodies.Choice) -> None:
        if isinstance(step, bodies.Compute):
            self.values[step] = [self._compute(step)]
        elif isinstance(step, bodies.Choice):
            self.values[step] = self._choose(step)
        else:
            self.values[step] = [self.load(step.access)]

    def _here(self, size: Size) -> Size:
        return self.writer.substitute(self.nest.in_loops(size), self.counters)

    def _address(self, access: Access) -> Size:
        return self.writer.substitute(self.nest.address(access), self.counters)

    def _value(self, node: bodies.Node) -> ir.Value:
        if node in self.values:
            return self.values[node][0]
        if isinstance(node, bodies.Read):
            access = node.access
            return self.temporary(access.buffer) if access.is_temporary else self.load(access)
        if isinstance(node, bodies.Outcome):
            return self.values[node.choice][node.number]
        if isinstance(node, bodies.Index):
            size = self._here(node.size)
            return self.writer.condition(size) if node.is_condition else self.writer.write(size)
        assert isinstance(node, bodies.Outside)
        return node.value

    def _compute(self, step: bodies.Compute) -> ir.Value:
        given = [self._value(operand) for operand in step.operands]

        def build() -> ir.Value:
            operands, to = self.writer.unify(given), step.type
            if kernel := microkernel_named(step.name):
                return emit_dot(kernel, *operands)
            if step.name == bodies.RUNNING_MAXIMUM:
                return select(compare("ogt", *operands[::-1]), *operands[::-1])
            if step.name == bodies.RUNNING_MAXIMUM_OR_NAN:
                so_far, _ = operands
                greater = select(compare("ogt", *operands), *operands)
                return select(compare("uno", so_far, so_far), so_far, greater)
            if operands and isinstance(first := operands[0].type, ir.VectorType):
                to = ir.VectorType.get(first.shape, to)
            elif step.name == bodies.MULTIPLY_ADD:
                return multiply_add(*operands)
            create = ir.Operation.create
            return create(step.name, [to], operands, {**step.attributes}, loc=step.location).result

        result = self.writer.once((step.name, step.type, *given, *step.attributes.values()), build)
        if symbol := step.symbol:
            self.counters[symbol] = Symbol("read", result, low=symbol.low, high=symbol.high).expr
        return result

    def _choose(self, choice: bodies.Choice) -> list[ir.Value]:
        self.may_read_ahead = False
        condition, then, otherwise = self._here(choice.condition), choice.then, choice.otherwise
        if isinstance(condition, int):
            return self.results(then if condition else otherwise)
        lane = self.point.lane
        types = [ir.VectorType.get([lane.width], t) if lane else t for t in choice.types]

        def widened(body: bodies.Body) -> list[ir.Value]:
            results = self.results(body)
            return [self.writer.spread(x, lane.width) for x in results] if lane else results

        def by_lane() -> list[ir.Value]:
            flag, outer, outcomes = self.writer.condition(condition), self.mask, []
            for body, taken in ((then, flag), (otherwise, self.writer.condition(1 - condition))):
                self.mask = taken if outer is None else emit("arith.andi", outer, taken)
                outcomes.append(widened(body))
            self.mask = outer
            return [emit("arith.select", flag, a, b) for a, b in zip(*outcomes, strict=True)]

        usual, other = partial(widened, then), partial(widened, otherwise)
        if not varies(condition):
            return branch(self.writer, self.writer.condition(condition), types, usual, other)
        # A fast interior and a masked edge, where that doubles little code.
        is_short = len(then.steps) == 1 and self.mask is None
        interior = in_all_lanes(condition, lane) if lane and is_short else None
        if interior is None or interior == 0:
            return by_lane()
        return branch(self.writer, self.writer.condition(interior), types, usual, by_lane)

    def load(self, access: Access) -> ir.Value:
        address = self._address(access)
        if access.buffer in self.nest.kernel.written:
            return self._new_load(access, address)
        if (value := self._load_transposed(access, address)) is not None:
            return value
        key = access.buffer, access.group, address, self.mask
        return self.writer.once(key, lambda: self._new_load(access, address))

    def _load_transposed(self, access: Access, address: Size) -> ir.Value | None:
        lane, writer = self.point.lane, self.writer
        if not (self.point.quad and lane and self.may_read_ahead and self.mask is None):
            return None
        loop, offset = self.point.quad
        is_gathered = sizes.slope(address, lane) not in (0, 1) and lane.width in (4, 8, 16)
        if not (is_gathered and can_transpose(self.nest, access, loop)):
            return None
        row = writer.row_of(access)
        starts = [sizes.substitute(address - offset, {lane: n}) for n in range(lane.width)]
        keys = [("quad", row, *starts, n) for n in range(QUAD)]
        if keys[offset] not in writer.written:
            writer.written.update(zip(keys, transposed_load(row, writer.write_all(starts))))
        return writer.written[keys[offset]]

    def _new_load(self, access: Access, address: Size) -> ir.Value:
        if (found := looked_up(self.writer, access, address)) is not None:
            return found
        return self._lanes.load(self.writer.row_of(access), address)

    @property
    def _lanes(self) -> Lanes:
        count = active if isinstance(active := self.point.active, int) else None
        return Lanes(self.writer, self.point.lane, self.mask, count)

    def store(self, access: Access, value: ir.Value) -> None:
        point, writer = self.point, self.writer

        def put(lanes: Lanes) -> list[ir.Value]:
            lanes.store(writer.flat(access.buffer), self._address(access), value)
            return []

        if point.lane is None or isinstance(point.active, int):
            put(self._lanes)
            return
        # A masked store takes some processors dozens of cycles, even if no lane is off.
        is_whole = writer.condition(sizes.less_equal(point.lane.width, point.active))
        whole = Lanes(writer, point.lane, None)
        branch(writer, is_whole, [], partial(put, whole), partial(put, self._lanes))


def run_interleaved(
    evaluations: Sequence[Evaluation], body: bodies.Body, outputs: Sequence[Access]
) -> list[list[ir.Value]]:
    """As `run` for each, step by step, and with all loads before any store.

    A processor looks too few instructions ahead to overlap long chains by itself.
    """
    if len(evaluations) == 1:
        return [evaluations[0].run(body, outputs)]
    for step, evaluation in product(body.steps, evaluations):
        evaluation.take(step)
    results = [x.results(bodies.Body([], body.results)) for x in evaluations]
    return [x.finish(outputs, own) for x, own in zip(evaluations, results)]
