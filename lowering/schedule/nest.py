"""A kernel's loops, as the steps of a schedule have left them."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dlcomp.dialects import sizes
from dlcomp.dialects.sizes import Atom, Size, Symbol
from dlcomp.errors import DlcompError
from dlcomp.lowering.schedule.kernel import Kernel, Stage


class Mode(enum.Enum):
    SERIAL = enum.auto()
    PARALLEL = enum.auto()
    UNROLLED = enum.auto()
    VECTOR = enum.auto()


@dataclass(frozen=True)
class Loop:
    counter: Symbol
    extent: Size
    """May depend on outer loops, as the last block of a split is shorter."""
    span: Size
    """The greatest extent, which depends on no loop."""
    counts: frozenset[int] | None
    """Every value that the extent takes, if they are known."""
    source: str
    """A loop of the kernel that this one stems from, and so has the stages of."""
    mode: Mode = Mode.SERIAL
    lanes: int = 1

    @property
    def name(self) -> str:
        return self.counter.name

    @property
    def is_expanded(self) -> bool:
        return self.mode in {Mode.UNROLLED, Mode.VECTOR}


def new_loop(name: str, extent: Size, source: str) -> Loop:
    counts = frozenset([extent]) if isinstance(extent, int) else None
    return Loop(Symbol(name, limit=extent), extent, extent, counts, source)


@dataclass(frozen=True)
class Nest:
    """Shared loops come first, outermost first. A stage has those, and its own of the rest."""

    kernel: Kernel
    loops: tuple[Loop, ...]
    counters: Mapping[Atom, Size]
    """The kernel's own counters, in terms of these loops."""
    prefetches: Mapping[int, str] = field(default_factory=dict)
    """For an argument of the kernel, the loop whose next iteration to fetch it for."""

    @staticmethod
    def of(kernel: Kernel) -> Nest:
        names = sorted(kernel.axes, key=lambda name: not kernel.is_shared(name))
        loops = tuple(new_loop(name, kernel.axes[name].extent, name) for name in names)
        return Nest(kernel, loops, {kernel.axes[x.name]: x.counter.expr for x in loops})

    def __getitem__(self, name: str) -> Loop:
        for loop in self.loops:
            if loop.name == name:
                return loop
        raise DlcompError(f"there is no loop '{name}'; there are {[x.name for x in self.loops]}")

    @property
    def shared(self) -> list[Loop]:
        return [loop for loop in self.loops if self.is_shared(loop)]

    def is_shared(self, loop: Loop) -> bool:
        return self.kernel.is_shared(loop.source)

    def private(self, stage: Stage) -> list[Loop]:
        return [x for x in self.loops if x.source in stage.loops and not self.is_shared(x)]

    def roles(self, loop: Loop) -> list[tuple[bool, bool]]:
        """For each stage, whether it has the loop, and whether it reduces over it."""
        return [(loop.source in s.loops, loop.source in s.reductions) for s in self.kernel.stages]

    def in_loops(self, size: Size) -> Size:
        """An expression of the kernel, in terms of these loops."""
        return sizes.substitute(size, self.counters)

    def replacing(
        self, old: Sequence[Loop], new: Sequence[Loop], counters: Mapping[Atom, Size] | None = None
    ) -> Nest:
        """`new` takes the place of the adjacent loops `old`, whose counters become `counters`."""
        first, values = self.loops.index(old[0]), counters or {}
        loops = (*self.loops[:first], *new, *self.loops[first + len(old) :])
        return replace(
            self,
            loops=tuple(replace(x, extent=sizes.substitute(x.extent, values)) for x in loops),
            counters={axis: sizes.substitute(at, values) for axis, at in self.counters.items()},
        )

    def verify(self) -> None:
        """That the loops can be generated as they stand."""
        for number, loop in enumerate(self.loops):
            for other in self.loops:
                is_outside = self.loops.index(other) < number and not other.is_expanded
                if other.counter in sizes.symbols(loop.extent) and not is_outside:
                    raise DlcompError(f"loop '{loop.name}' must stay inside a plain '{other.name}'")
        for stage in self.kernel.stages:
            for group in (self.shared, self.private(stage)):
                order = [min(loop.mode.value, Mode.UNROLLED.value) for loop in group]
                ranks = {Mode.PARALLEL.value: 0}
                if (keys := [ranks.get(x, x) for x in order]) != sorted(keys):
                    raise DlcompError("parallel loops must be outermost, and a tile innermost")
            if sum(x.mode is Mode.VECTOR for x in self.shared + self.private(stage)) > 1:
                raise DlcompError("a stage can have only one vector loop")
