"""The threads of a block as the generators see them, and the way from a flat number to loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.symbolic import Atom, Size, Symbol, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.emit import Values, branch, loop
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import iterations

Counters = Mapping[Atom, Size]


@dataclass(frozen=True)
class Block:
    writer: VectorWriter
    thread: Size
    """The number of the one that runs the code."""

    def repeat(
        self,
        limits: tuple[Size, Size, int],
        carried: Values,
        body: Callable[[Size, list[ir.Value]], Values],
    ) -> list[ir.Value]:
        def step(counter: ir.Value, values: list[ir.Value]) -> Values:
            return body(Symbol("at", counter, limit=limits[1]).expr, values)

        return loop(self.writer, self.writer.write_all(limits), carried, step)

    def when(self, condition: Size, body: Callable[[], Values], otherwise: Values = ()) -> Values:
        if isinstance(condition, int):
            return body() if condition else otherwise
        types, flag = [x.type for x in otherwise], self.writer.condition(condition)
        return branch(self.writer, flag, types, body, (lambda: otherwise) if otherwise else None)

    def at(
        self,
        number: Size,
        loops: Sequence[Loop],
        outer: Counters,
        body: Callable[[Counters], Values],
        otherwise: Values = (),
    ) -> Values:
        """Runs `body` at that iteration of the loops, if they have it."""
        count = iterations(loops)

        def inside() -> Values:
            # As a symbol of its own, it is known to be in range, and is cheap to reason about.
            rest: Size = Symbol("flat", self.writer.write(number), limit=count).expr if loops else 0
            counters = dict(outer)
            for each in reversed(loops):
                span = sizes.maximum(each.span, 1)
                counters[each.counter] = rest if each is loops[0] else rest % span
                rest = rest // span
            short = (x for x in loops if x.extent != x.span)  # The last block of a split may be.
            tests = (sizes.less_equal(x.counter.expr + 1, x.extent) for x in short)
            exists = sizes.substitute(sizes.product(tests), counters)
            return self.when(exists, lambda: body(counters), otherwise)

        return self.when(sizes.less_equal(number + 1, count), inside, otherwise)


def launch(
    writer: VectorWriter, count: Size, threads: int, body: Callable[[Block, Size], object]
) -> None:
    """`body` gets the number of its block."""
    if count != 0:
        with grid.launch(writer, [writer.write(count)], [threads]):
            thread = Symbol("thread", grid.position("thread_id"), limit=threads)
            number = Symbol("block", grid.position("block_id"), limit=count)
            body(Block(writer, thread.expr), number.expr)
