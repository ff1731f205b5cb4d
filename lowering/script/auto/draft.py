"""An automatic schedule in the making, and what can be asked about its loops."""

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.script.codegen.storage import check_storage
from dlcomp.lowering.script.polyhedral import dependences, sets
from dlcomp.lowering.script.polyhedral.program import SERIAL, Access, Program, Statement
from dlcomp.lowering.script.polyhedral.sets import OUT, PARAM
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import Target
from dlcomp.target.microkernels import LANE_BYTES

TYPICAL_EXTENT = 1024
"""What a loop of symbolic length is planned for."""


class Stride(enum.IntEnum):
    """How an access moves along a loop. The greater, the better that is as the innermost."""

    APART = -3
    STILL = 1
    ADJACENT = 2


def stride(statement: Statement, access: Access, loop: str) -> Stride:
    if any(x != 0 for x in access.rest) and not access.reach.is_single_valued():
        known = access.reach.dim(OUT) - len(access.rest) + [x != 0 for x in access.rest].index(True)
        reach = access.reach.project_out(OUT, known, access.reach.dim(OUT) - known)
        access = replace(access, reach=reach.add_dims(OUT, 1).fix_val(OUT, known, sets.val(0)))
    rank, position = len(statement.levels), statement.loops.index(loop)
    ahead = [sets.shifted(x, int(n == position)) for n, x in enumerate(sets.axes(rank))]
    touched = statement.touched(access, rank)
    steps = (
        touched.reverse()
        .apply_range(sets.graph(sets.universe(rank), ahead))
        .apply_range(touched)
        .deltas()
    )
    steps, count = steps.project_out(PARAM, 0, steps.dim(PARAM)), access.reach.dim(OUT)
    moves = [sets.span(steps, x) for x in sets.axes(count)] if not steps.is_empty() else []
    if all(x == (0, 0) for x in moves):
        return Stride.STILL
    return Stride.ADJACENT if moves == [(0, 0)] * (count - 1) + [(1, 1)] else Stride.APART


def extent(statement: Statement, loop: str) -> int:
    """For one value of the counters outside it."""
    position = statement.loops.index(loop)
    at = sets.axes(position + 1)
    counters = statement.time(position + 1).range()
    along = sets.graph(counters, at[:-1]).reverse().apply_range(sets.graph(counters, at[-1:]))
    _, high = sets.span(along.reverse().apply_range(along).deltas(), sets.axis(1, 0))
    return TYPICAL_EXTENT if high is None else high + 1


def iterations(statement: Statement, loops: Iterable[str]) -> int:
    return math.prod(extent(statement, loop) for loop in loops)


def widest(statements: Iterable[Statement]) -> int:
    """In bytes."""
    sizes = (element_bytes(x.buffer.element) for each in statements for x in each.accesses)
    return max([LANE_BYTES, *sizes])


class Draft:
    def __init__(
        self, program: Program, target: Target, taken: Sequence[str], choose: Chooser
    ) -> None:
        self.choose = choose
        self.kept = set[str]()
        """The loops over blocks that the script has itself. They stay outermost."""
        self.program, self.target, self._taken = program, target, set(taken)

    def name(self, wanted: str) -> str:
        """For a loop that is about to be made."""
        name = unused_name(wanted.replace("+", "_"), self._taken | self.program.marks.keys())
        self._taken.add(name)
        return name

    def new_loop(self, wanted: str) -> str:
        self.program = self.program.with_marks({(name := self.name(wanted)): SERIAL})
        return name

    def within(self, loop: str) -> list[Statement]:
        return [x for x in self.program.statements if loop in x.loops]

    def verify(self) -> None:
        dependences.check_order(self.program)
        dependences.check_marks(self.program)
        check_storage(self.program)

    def attempt(
        self, change: Callable[[Program], Program], is_wanted: Callable[[Program], bool] = bool
    ) -> bool:
        """Makes the change if it is legal, and if its outcome is wanted."""
        before, taken = self.program, set(self._taken)
        try:
            self.program = change(before)
            self.verify()
            if is_wanted(self.program):
                return True
        except DlcompError:
            pass
        self.program, self._taken = before, taken
        return False

    def finished(self) -> Program:
        used = {name for statement in self.program.statements for name in statement.loops}
        return replace(
            self.program, marks={x: y for x, y in self.program.marks.items() if x in used}
        )
