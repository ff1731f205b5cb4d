"""A run is a few adjacent iterations of a loop, which one thread loads and stores as a vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

from mlir import ir
from mlir.dialects import memref, vector

from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.lowering.codegen.lanes import Lane, Lanes, VectorWriter, varies
from dlcomp.lowering.codegen.vectorize import Evaluation, Point, partial_write
from dlcomp.lowering.emit import Values, branch, constant, element_bytes, element_type
from dlcomp.lowering.gpu.blocks import Place, when
from dlcomp.lowering.schedule.bodies import Body
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.runtime.program import DEVICE_ALIGNMENT


def longest_run(loops: Sequence[Loop], most: int) -> int:
    """A power of two that divides every extent of the innermost loop."""
    if not loops:
        return 1
    return math.gcd(most, *(x for y in _extents(loops[-1]) for x in sizes.terms(y).values()))


def _extents(loop: Loop) -> list[Size]:
    return [loop.span] if loop.extent == loop.span else [loop.span, *(loop.counts or [1])]


def aligned_start(address: Size, lane: Lane) -> tuple[Size, int] | None:
    """If the lanes are adjacent: the first's address, and how many elements it is aligned to."""
    if varies(start := address - lane.expr):
        return None
    return start, math.gcd(lane.width, *sizes.terms(start).values())


def load_vector(buffer: ir.Value, address: ir.Value, count: int, aligned: int = 0) -> ir.Value:
    """`aligned` is in elements, and by default the count."""
    to = ir.VectorType.get([count], element_type(buffer.type))
    alignment = _alignment(buffer, aligned or count)
    return emit("vector.load", buffer, address, to=to, alignment=alignment)


def store_vector(value: ir.Value, buffer: ir.Value, address: ir.Value, aligned: int = 0) -> None:
    alignment = {"alignment": _alignment(buffer, aligned or value.type.shape[0])}
    ir.Operation.create("vector.store", [], [value, buffer, address], alignment)


def _alignment(buffer: ir.Value, count: int) -> ir.Attribute:
    return integer(min(DEVICE_ALIGNMENT, count * element_bytes(buffer.type)))


def elements(value: ir.Value) -> list[ir.Value]:
    if not isinstance(value.type, ir.VectorType):
        return [value]
    return [vector.extract(value, [], [n]) for n in range(value.type.shape[0])]


def joined(values: Values) -> ir.Value:
    """One value stays a scalar."""
    if len(values) == 1:
        return values[0]
    return vector.from_elements(ir.VectorType.get([len(values)], values[0].type), values)


@dataclass(frozen=True)
class RunLanes(Lanes):
    """Where the run does not exist, loads give 0 and stores do nothing."""

    exists: Size = 1

    def load(self, flat: ir.Value, address: Size) -> ir.Value:
        element, write = element_type(flat.type), self.writer.write

        def one(at: ir.Value) -> Values:
            return [memref.load(flat, [at])]

        def all_lanes(lane: Lane) -> Values:
            if self.mask is None and (start := aligned_start(address, lane)):
                return [load_vector(flat, write(start[0]), lane.width, start[1])]
            each = enumerate(self._addresses(address, lane))
            zero = [constant(0, element)]
            return [joined([self._if_active(n, partial(one, x), zero)[0] for n, x in each])]

        if self.lane is None or not varies(address):
            return self._guarded(lambda: one(write(address)), element)
        return self._guarded(
            partial(all_lanes, self.lane), ir.VectorType.get([self.lane.width], element)
        )

    def store(self, flat: ir.Value, address: Size, value: ir.Value) -> None:
        writer, lane = self.writer, self.lane

        def one(element: ir.Value, at: ir.Value) -> Values:
            memref.store(element, flat, [at])
            return []

        def all_lanes() -> Values:
            if lane is None:
                return one(value, writer.write(address))
            whole = writer.spread(value, lane.width)
            if self.mask is None and (start := aligned_start(address, lane)):
                store_vector(whole, flat, writer.write(start[0]), start[1])
                return []
            for n, pair in enumerate(zip(elements(whole), self._addresses(address, lane))):
                self._if_active(n, partial(one, *pair), [])
            return []

        when(writer, self.exists, all_lanes)

    def _guarded(self, load: Callable[[], Values], to: ir.Type) -> ir.Value:
        zero = [] if self.exists == 1 else [constant(0, to)]
        return when(self.writer, self.exists, load, zero)[0]

    def _addresses(self, address: Size, lane: Lane) -> list[ir.Value]:
        if varies(sizes.substitute(address, {lane: 0})):  # It is read from memory.
            return elements(self.writer.write(address))
        each = (sizes.substitute(address, {lane: n}) for n in range(lane.width))
        return self.writer.write_all(each)

    def _if_active(self, number: int, body: Callable[[], Values], otherwise: Values) -> Values:
        if self.mask is None:
            return body()
        flag, types = vector.extract(self.mask, [], [number]), [x.type for x in otherwise]
        return branch(self.writer, flag, types, body, lambda: otherwise)


class Run(Evaluation):
    """Only its loads and stores are under its condition, so those of several runs overlap."""

    def __init__(
        self,
        writer: VectorWriter,
        nest: Nest,
        place: Place,
        known: Mapping[ir.Value, ir.Value] = MappingProxyType({}),
    ) -> None:
        """`known` has the values of temporaries, and of other buffers that are not to be read."""
        point = Point(place.counters, lane=place.lane, active=place.lane.width if place.lane else 1)
        super().__init__(writer, nest, point, known.__getitem__)
        self.exists, self.known = place.exists, known

    def load(self, access: Access) -> ir.Value:
        if access.buffer in self.known:
            return self.known[access.buffer]
        load = partial(self._new_load, access, address := self._address(access))
        if access.buffer in self.nest.kernel.written:
            return load()
        return self.writer.once((access.buffer, address, self.mask, self.exists), load)

    @property
    def _lanes(self) -> Lanes:
        return RunLanes(self.writer, self.point.lane, self.mask, exists=self.exists)


def run_together(runs: Sequence[Run], body: Body, outputs: Sequence[Access]) -> None:
    """With all loads before any store, past which the assembler would not move them."""
    if partial_write(body, outputs):
        for run in runs:
            run.run(body, outputs)
        return
    for run, results in zip(runs, [run.results(body) for run in runs]):
        run.finish(outputs, results)
