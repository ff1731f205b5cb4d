"""A schedule in the making, and what can be asked about the memory that its loops touch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.symbolic import Apply, Size, sizes
from dlcomp.lowering.schedule.kernel import Access, Kernel, Stage, read_parts
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.steps import FuseRows, Parallel, Reorder, Split, Step, to_attribute
from dlcomp.support.choices import THREAD_SPLIT, Chooser, doublings
from dlcomp.target.cpu import Target

TASK_WORK = 1024
"""The elements that one iteration of a parallel loop should visit, to hide its overhead."""
DYNAMIC_TASK_WORK = 4096
"""More, so that a kernel that turns out small stays on one thread."""
PARALLEL_WORK = 16384
"""With fewer elements to visit, waking other threads costs more than it saves."""


def names(loops: Iterable[Loop]) -> tuple[str, ...]:
    return tuple(loop.name for loop in loops)


def iterations(loops: Iterable[Loop]) -> Size:
    return sizes.product(loop.span for loop in loops)


class Planner:
    def __init__(self, kernel: Kernel, target: Target, choose: Chooser) -> None:
        self.target, self.choose = target, choose
        self.nest = Nest.of(kernel)
        self.steps: list[Step] = []
        self.typical = kernel.typical
        widest = max(access.size for access in self.first.outputs)
        self.lanes = target.lanes(np.dtype(f"int{8 * widest}"))

    def do(self, step: Step) -> None:
        self.nest = step.apply(self.nest)
        self.steps.append(step)

    @property
    def kernel(self) -> Kernel:
        return self.nest.kernel

    @property
    def first(self) -> Stage:
        return self.kernel.stages[0]

    @property
    def free(self) -> list[Loop]:
        """The shared loops that no step has given a role yet."""
        return [loop for loop in self.nest.shared if loop.mode is Mode.SERIAL]

    @property
    def depth(self) -> list[Loop]:
        """The loops that the first stage reduces over."""
        return self.nest.private(self.first)

    def set_aside(self, registers: int) -> None:
        """Keeps a tile from using them."""
        self.target = replace(self.target, registers=self.target.registers - registers)

    def current(self, loops: Iterable[Loop]) -> list[Loop]:
        """The loops of these names, as later steps have left them."""
        return [self.nest[loop.name] for loop in loops]

    def split(self, loop: Loop, factor: int, step: type[Split] = Split) -> Loop:
        """The inner loop, which is `loop` itself if that is short enough."""
        if isinstance(loop.span, int) and loop.span <= factor:
            return loop
        self.do(step(loop.name, factor, name := self.name_inside(loop)))
        return self.nest[name]

    def name_inside(self, loop: Loop) -> str:
        taken = names(self.nest.loops)
        return next(name for n in count(1) if (name := f"{loop.name}_{n}") not in taken)

    def bounds_another(self, loop: Loop) -> bool:
        """As the outer half of an uneven split does. It has to stay outside, and in no tile."""
        return any(loop.counter in sizes.symbols(x.extent) for x in self.nest.loops)

    def can_fuse(self, outer: Loop, inner: Loop) -> bool:
        loops = self.nest.loops
        return (
            all(x.extent == x.span and x.mode is Mode.SERIAL for x in (outer, inner))
            and loops.index(inner) == loops.index(outer) + 1
            and self.nest.roles(outer) == self.nest.roles(inner)
            and not any(map(self.bounds_another, (outer, inner)))
        )

    def order(self, loops: Sequence[Loop]) -> None:
        """A loop that bounds another moves out, to just before that one."""
        given, placed = self.current(loops), dict[str, None]()

        def place(loop: Loop) -> None:
            for outer in (x for x in given if x.counter in sizes.symbols(loop.extent)):
                place(outer)
            placed[loop.name] = None

        for loop in given:
            place(loop)
        wanted = (*placed,)
        if wanted != tuple(name for name in names(self.nest.loops) if name in wanted):
            self.do(Reorder(wanted))

    def sunk(self, loops: list[Loop], decision: str = "inner_loop") -> list[Loop]:
        """With the one that is chosen as the innermost last. By default it is there already."""
        if not (outward := self.choose(decision, 0, range(len(loops)))):
            return loops
        return [*loops[: -1 - outward], *loops[-outward:], loops[-1 - outward]]

    def footprint(self, access: Access, loops: Iterable[Loop]) -> int:
        """The bytes that `loops` typically touch."""
        stretch, apart = self.nest.stretch(access, self.current(loops))
        return max(1, self.typical(stretch * iterations(apart)) * access.size)

    def parallelize(self) -> None:
        """Keeps inner loops serial until they are enough work for a task."""
        outer, depth = self.free, iterations(self.depth)
        passes = max(1, len(self.kernel.stages) - 1)  # A norm visits each element several times.
        is_small = sizes.at_most(passes * depth * iterations(self.nest.shared), PARALLEL_WORK)
        if self.nest.fused or not self.choose.whether(f"{THREAD_SPLIT}used", not is_small):
            return
        work = max(
            1, self.typical(depth * iterations(x for x in self.nest.shared if x.is_expanded))
        )
        wanted = TASK_WORK if isinstance(iterations(outer), int) else DYNAMIC_TASK_WORK
        wanted = self.choose(f"{THREAD_SPLIT}work", wanted, doublings(256, 1 << 18)[::2])
        while outer and work < wanted:
            last = outer[-1]
            if isinstance(last.span, int) and work * last.span <= 2 * wanted and len(outer) > 1:
                work *= last.span
                outer.pop()
                continue
            if (inner := self.split(last, -(-wanted // work))) is last:
                outer.pop()
            elif len(outer) > 1 and (lines := wanted // (work * self.typical(last.span))) > 1:
                # A dynamic line is likely to be short, so a task takes several.
                if (several := self.split(outer[-2], lines)) is outer[-2]:
                    del outer[-2]
                self.order(self.current([*outer, several, inner]))
            break
        if outer:
            self.do(Parallel(names(outer)))


def indices(plan: Planner) -> list[Size]:
    """Every expression of the counters that the kernel uses, the first stage's first."""
    found = []
    for stage in plan.kernel.stages:
        found += [access.address for access in stage.reads[::-1] + stage.writes]
        found += stage.other_indices
    return [plan.nest.in_loops(index) for index in found]


def _applications(size: Size) -> Iterator[Apply]:
    for atom in sizes.atoms(size):
        if isinstance(atom, Apply):
            yield atom
            for argument in atom.arguments:
                yield from _applications(argument)


def tested_loops(plan: Planner, function: str) -> Iterator[tuple[Loop, int]]:
    """The loops whose counter is an argument of `function`, with a constant as the other."""
    counters: dict[Size, Loop] = {
        x.counter.expr: x for x in plan.nest.loops if x.mode is Mode.SERIAL
    }
    for index in indices(plan):
        for atom in _applications(index):
            tested, constant = atom.arguments[0], atom.arguments[-1]
            if atom.function == function and tested in counters and isinstance(constant, int):
                yield counters[tested], constant


def split_at_blocks(
    plan: Planner, is_exempt: Callable[[Loop, int], bool] = lambda loop, divisor: False
) -> None:
    """Splits a loop where an address divides it, which makes that address linear."""
    while found := next((x for x in tested_loops(plan, "floordiv") if not is_exempt(*x)), None):
        if plan.split(*found) is found[0]:
            return


def fusable_loops(plans: list[Planner]) -> int:
    """Across how many outer loops the parts of a kernel exchange nothing."""
    extents = [x.extent for x in plans[0].free] if len(plans) > 1 else []
    while extents and not all(
        [x.extent for x in plan.free[: len(extents)]] == extents
        and FuseRows.can_run(plan.nest, names(plan.free[: len(extents)]))
        for plan in plans
    ):
        extents.pop()
    return len(extents)


def planners(parts: list[Kernel], target: Target, choose: Chooser) -> list[Planner]:
    """Each part of a kernel makes its own choices."""
    choosers = [choose.within(str(n)) if len(parts) > 1 else choose for n in range(len(parts))]
    return [Planner(part, target, own) for part, own in zip(parts, choosers)]


def schedule_kernels(
    root: ir.Operation,
    plan: Callable[[list[Kernel], Target, Chooser], list[list[Step]]],
    target: Target,
) -> None:
    """Those that have no schedule get the one that `plan` makes by default."""
    for function in functions.kernels(root):
        with located(function.location):
            if SCHEDULE not in function.attributes and (parts := read_parts(function)):
                function.attributes[SCHEDULE] = to_attribute(plan(parts, target, Chooser()))
