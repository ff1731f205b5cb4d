"""Orders a convolution's tile so that the rows which meet an element use it at once."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.cpu.epilogues import columns_of, rows_of
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest


@dataclass(frozen=True)
class SlidingWindow:
    """A stage reads at `stride * row + tap`, and does nothing else that depends on the row."""

    row: Loop
    tap: Loop
    stride: int
    is_broadcast: bool
    """Whether it reads one element there for all lanes."""

    @classmethod
    def of(cls, nest: Nest, stage: Stage, unrolled: list[Loop]) -> Self | None:
        rows, columns = rows_of(nest), columns_of(nest)
        if not len(rows) == len(unrolled) == len(columns) == 1 or stage.writes:
            return None
        (row,), (tap,), (column,) = rows, unrolled, columns
        moving = [x for x in stage.reads if nest.stride(x, row) != 0]
        is_tested = any(row.counter in sizes.symbols(nest.in_loops(x)) for x in stage.other_indices)
        if is_tested or not (moving and tap.counts and tap.mode is Mode.UNROLLED):
            return None
        steps = [(nest.stride(x, row), nest.stride(x, tap)) for x in moving]
        for stride in range(1, max(tap.counts)):
            if all(across is not None and down == stride * across for down, across in steps):
                return cls(row, tap, stride, all(nest.stride(x, column) == 0 for x in moving))
        return None

    def in_order(self, points: list[Point]) -> list[Point]:
        """By the element that they read, whose register is then free again.

        In a short tile, those of one element all run if the first one's row exists.
        """
        ordered = []
        for _, group in groupby(sorted(points, key=self._place), key=self._place):
            alike = list(group)
            first = min((x.optional for x in alike), key=lambda x: [row for _, row in x])
            ordered += [replace(x, optional=first) for x in alike] if first else alike
        return ordered

    def _place(self, point: Point) -> int:
        row, tap = (point.counters[x.counter] for x in (self.row, self.tap))
        return sizes.bounds(self.stride * row + tap)[1]
