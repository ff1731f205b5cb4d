"""A kernel's loops, as the steps of a schedule have left them."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dlcomp.dialects.symbolic import Atom, Size, Symbol, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.generic import Axis
from dlcomp.lowering.schedule.kernel import Access, Kernel, Stage


class Mode(enum.Enum):
    SERIAL = enum.auto()
    PARALLEL = enum.auto()
    UNROLLED = enum.auto()
    VECTOR = enum.auto()
    K_BLOCKS = enum.auto()


_NESTING = {Mode.PARALLEL: 0, Mode.SERIAL: 1, Mode.UNROLLED: 2, Mode.VECTOR: 2}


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
    is_balanced: bool = False
    """Whether any block of a dynamic extent may be short, and not just the last."""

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
class KeyRange:
    """The keys that one block of fused rows visits: `length` of them, from a whole block on."""

    first_block: Symbol
    length: Symbol
    block: int
    whole: Size
    """The count of all keys."""
    row: Symbol
    rows: Size
    query: tuple[Size, ...]
    """The index of `row`, which is one of the block's `rows`."""


@dataclass(frozen=True, eq=False)
class Substitution:
    """Of the counters that one step replaces, after those of the steps before it.

    Each simplifies what the last has left, since later counters have looser bounds: an uneven split
    of a block seems to reach into the next block.
    """

    values: Mapping[Atom, Size]
    earlier: Substitution | None = None
    _results: dict[Size, Size] = field(default_factory=dict)

    def __call__(self, size: Size) -> Size:
        if size not in self._results:
            before = self.earlier(size) if self.earlier else size
            self._results[size] = sizes.substitute(before, self.values)
        return self._results[size]


@dataclass(frozen=True)
class Nest:
    """Shared loops come first, outermost first. A stage has those, and its own of the rest."""

    kernel: Kernel
    loops: tuple[Loop, ...]
    in_loops: Substitution
    """Gives an expression of the kernel in terms of these loops."""
    prefetches: Mapping[int, str] = field(default_factory=dict)
    """For an argument of the kernel, the loop whose next iteration to fetch it for."""
    fused: tuple[str, ...] = ()
    """The loops that all parts of the kernel share."""
    band: tuple[Size, ...] = ()
    """Their extents as they were fused, and then the rows of one block."""
    packs_panel: bool = False
    key_range: KeyRange | None = None
    mapping: object = None
    """On a GPU, the step that has put the loops on blocks and threads."""
    condition: Size | None = None
    """Of a second version: when it runs in place of the kernel's general nest."""

    @staticmethod
    def of(kernel: Kernel) -> Nest:
        names = sorted(kernel.axes, key=lambda name: not kernel.is_shared(name))
        loops = tuple(new_loop(name, kernel.axes[name].extent, name) for name in names)
        counters: dict[Atom, Size] = {kernel.axes[x.name]: x.counter.expr for x in loops}
        return Nest(kernel, loops, Substitution(counters))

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
        own = (x for x in self.loops if x.source in stage.loops and not self.is_shared(x))
        return [loop for loop in own if loop.mode is not Mode.K_BLOCKS]

    @property
    def k_blocks(self) -> Loop | None:
        return next((loop for loop in self.loops if loop.mode is Mode.K_BLOCKS), None)

    def around(self, stage: Stage) -> list[Loop]:
        """The loops around a stage's body, outermost first."""
        return [*filter(None, [self.k_blocks]), *self.shared, *self.private(stage)]

    def roles(self, loop: Loop) -> list[tuple[bool, bool]]:
        """For each stage, whether it has the loop, and whether it reduces over it."""
        return [(loop.source in s.loops, loop.source in s.reductions) for s in self.kernel.stages]

    def address(self, access: Access) -> Size:
        """Scratch holds one block of fused rows, so each block has it at the same addresses."""
        address = self.in_loops(access.address)
        if not access.is_scratch:
            return address
        return sizes.substitute(address, {self[name].counter: 0 for name in self.fused})

    def stride(self, access: Access, loop: Loop) -> Size | None:
        """None if the elements that `loop` visits are not evenly spaced."""
        return sizes.slope(self.in_loops(access.address), loop.counter)

    def stretch(self, access: Access, loops: Sequence[Loop]) -> tuple[Size, list[Loop]]:
        """How many adjacent elements `loops` visit, and the loops that leave gaps after those."""
        strides = [(self.stride(access, loop), loop) for loop in loops]
        apart = [loop for stride, loop in strides if stride is None]
        even = [(stride, loop) for stride, loop in strides if stride is not None and stride != 0]
        length: Size = 1
        for stride, loop in sorted(even, key=lambda pair: self.kernel.typical(pair[0])):
            if sizes.at_most(0, stride) and sizes.at_most(stride, length):
                length += stride * (loop.span - 1)
            else:
                apart.append(loop)
        return length, apart

    def replacing(
        self, old: Sequence[Loop], new: Sequence[Loop], counters: Mapping[Atom, Size] | None = None
    ) -> Nest:
        """`new` takes the place of the adjacent loops `old`, whose counters become `counters`."""
        first, values = self.loops.index(old[0]), counters or {}
        loops = (*self.loops[:first], *new, *self.loops[first + len(old) :])
        extents = ((x, sizes.substitute(x.extent, values)) for x in loops)
        return replace(
            self,
            loops=tuple(x if n == x.extent else replace(x, extent=n) for x, n in extents),
            in_loops=Substitution(values, self.in_loops) if values else self.in_loops,
        )

    def tiles(self) -> Iterator[tuple[dict[str, int], dict[str, int]]]:
        """For a device whose instructions take whole tiles, which are the expanded loops.

        Gives each in order: its start and its size along each of the kernel's static loops.
        """
        around = [loop for loop in self.loops if not loop.is_expanded]
        inside = [loop for loop in self.loops if loop.is_expanded]

        def visit(at: dict[Atom, Size]) -> Iterator[tuple[dict[str, int], dict[str, int]]]:
            def value(size: Size) -> int:
                return sizes.bounds(sizes.substitute(size, at | {x.counter: 0 for x in inside}))[0]

            if len(at) < len(around):
                for number in range(value((loop := around[len(at)]).extent)):
                    yield from visit(at | {loop.counter: number})
            else:
                starts = {x: value(self.in_loops(y.expr)) for x, y in self.kernel.axes.items()}
                own = ((x, (value(y.extent) for y in inside if y.source == x)) for x in starts)
                yield starts, {name: math.prod(extents) for name, extents in own}

        return visit({})

    def verify(self) -> None:
        """That the loops can be generated as they stand."""
        for stage in self.kernel.stages:
            unknown = {loop.counter for loop in self.loops}
            for loop in self.around(stage):
                if needed := sizes.symbols(loop.extent) & unknown:
                    other = min(symbol.name for symbol in needed)
                    raise DlcompError(f"loop '{loop.name}' must stay inside a plain '{other}'")
                if not loop.is_expanded:
                    unknown.remove(loop.counter)
            for group in (self.shared, self.private(stage)):
                if (depths := [_NESTING[loop.mode] for loop in group]) != sorted(depths):
                    raise DlcompError("parallel loops must be outermost, and a tile innermost")
            if sum(x.mode is Mode.VECTOR for x in self.shared + self.private(stage)) > 1:
                raise DlcompError("a stage can have only one vector loop")
            if stage.dot and not any(x.lanes in (4, 8, 16) for x in self.around(stage)):
                raise DlcompError("a dot instruction needs a vector loop of 4, 8 or 16 lanes")
        if self.k_blocks and any(
            x.mode is Mode.VECTOR and not self.is_shared(x) for x in self.loops
        ):
            raise DlcompError("with K blocking, accumulators cannot have lanes along the sum")
        if self.fused and self.fused != tuple(
            x.name for x in self.loops if x.mode is Mode.PARALLEL
        ):
            raise DlcompError("fused loops must be the only parallel ones, in their order")


def loop_nest(extents: Mapping[str, int], summed: Collection[str]) -> Nest:
    """Loops without a body, for a back end that writes its own code from a schedule."""
    axes = {name: Axis(name, extent) for name, extent in extents.items()}
    stage = Stage(None, frozenset(axes), frozenset(summed), {}, [], [])
    return Nest.of(Kernel(None, axes, [stage], {}))
