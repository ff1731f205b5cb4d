"""The threads of a block as the generators see them, and the way from a flat number to loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mlir import ir

from dlcomp.dialects.symbolic import Atom, Size, Symbol, sizes
from dlcomp.lowering.codegen.lanes import Lane, VectorWriter
from dlcomp.lowering.emit import Values, branch, integer_type, loop
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import iterations

Counters = Mapping[Atom, Size]
_UNROLL = "#llvm.loop_annotation<unroll = <full = true>>"


@dataclass(frozen=True)
class Place:
    """An iteration of some loops, or with a `lane` a run of them."""

    counters: Counters = field(default_factory=dict)
    exists: Size = 1
    """Whether the loops have it. If not, the counters mean nothing."""
    lane: Lane | None = None


OUTSIDE = Place()
"""Of all loops."""


def when(
    writer: VectorWriter, condition: Size, body: Callable[[], Values], otherwise: Values = ()
) -> Values:
    if isinstance(condition, int):
        return body() if condition else otherwise
    types, flag = [x.type for x in otherwise], writer.condition(condition)
    return branch(writer, flag, types, body, (lambda: otherwise) if otherwise else None)


@dataclass(frozen=True)
class Block:
    writer: VectorWriter
    thread: Size
    """The number of the one that runs the code."""
    _lanes: dict[int, Lane] = field(default_factory=dict)
    """One for each width, so that equal addresses are seen to be."""
    _names: dict[tuple[ir.Value, Size], Size] = field(default_factory=dict)

    def repeat(
        self,
        count: Size,
        carried: Values,
        body: Callable[[Size, list[ir.Value]], Values],
        *,
        is_unrolled: bool = False,
    ) -> list[ir.Value]:
        def step(counter: ir.Value, values: list[ir.Value]) -> Values:
            if is_unrolled:
                counter.owner.owner.attributes["loop_annotation"] = ir.Attribute.parse(_UNROLL)
            return body(Symbol("at", counter, limit=count).expr, values)

        if count == 1:
            return [*body(0, [*carried])]
        return loop(self.writer, self.writer.write_all((0, count, 1)), carried, step)

    def named(self, size: Size, limit: Size) -> Size:
        """As a symbol of its own, it is known to be in range, and is cheap to reason about."""
        if isinstance(size, int):
            return size
        value = self.writer.write(size)
        return self._names.setdefault((value, limit), Symbol("flat", value, limit=limit).expr)

    def place(self, number: Size, loops: Sequence[Loop], outer: Place, width: int = 1) -> Place:
        """That run of the loops, whose innermost must have whole ones."""
        spans = [x.span // width if x is loops[-1] else x.span for x in loops]
        exists = sizes.less_equal(number + 1, count := sizes.product(spans))
        is_plain = all(isinstance(span, int) for span in spans[1:])
        rest, counters = number if is_plain else self.named(number, count), dict(outer.counters)
        for each, span in reversed([*zip(loops, spans)]):
            counters[each.counter] = rest if each is loops[0] else rest % sizes.maximum(span, 1)
            rest = rest // sizes.maximum(span, 1)
        lane = self._lanes.setdefault(width, Lane(width)) if width > 1 else None
        if lane:
            counters[loops[-1].counter] *= width
        for short in (x for x in loops if x.extent != x.span):  # The last block of a split may be.
            extent = sizes.substitute(short.extent, counters)
            exists *= sizes.less_equal(counters[short.counter] + 1, extent)
        if lane:
            counters[loops[-1].counter] += lane.expr
        return Place(counters, outer.exists * exists, lane or outer.lane)

    def at(
        self, number: Size, loops: Sequence[Loop], outer: Place, body: Callable[[Place], object]
    ) -> None:
        """Runs `body` at that iteration of the loops, if they have it."""
        count = iterations(loops)

        def inside() -> Values:
            place = self.place(self.named(number, count) if loops else 0, loops, outer)
            return when(self.writer, place.exists, lambda: run(Place(place.counters)))

        def run(place: Place) -> Values:
            body(place)
            return []

        when(self.writer, sizes.less_equal(number + 1, count), inside)


@dataclass(frozen=True)
class Launch:
    blocks: Size
    threads: int
    body: Callable[[Block, Size], object]
    """It gets the number of its block."""
    condition: Size = 1
    resident: int = 0
    """If given, so many blocks must fit in a multiprocessor's registers."""

    def build(self, writer: VectorWriter) -> None:
        if (count := self.condition * self.blocks) != 0:
            with grid.launch(writer, [writer.write(count)], [self.threads]) as body:
                if self.resident:
                    body.owner.attributes[grid.RESIDENT] = ir.IntegerAttr.get(
                        integer_type(32), self.resident
                    )
                thread = Symbol("thread", grid.position("thread_id"), limit=self.threads)
                number = Symbol("block", grid.position("block_id"), limit=self.blocks)
                self.body(Block(writer, thread.expr), number.expr)
