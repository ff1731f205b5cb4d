"""Statements, with their iterations, their accesses, and the loops that they now run in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import islpy as isl
from mlir import ir

from dlcomp.dialects.core import Sizes, walk
from dlcomp.dialects.symbolic import Symbol
from dlcomp.errors import DlcompError
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.sets import SET, Parameters


@dataclass(frozen=True, eq=False)
class Buffer:
    """One that the program allocates has leading axes besides `shape`, one for each loop around
    its declaration. Iterations then share nothing by accident; `storage` takes them away again."""

    name: str
    element: ir.Type
    shape: Sizes
    value: ir.Value | None = None
    """Unless the program allocates it."""


@dataclass(frozen=True, eq=False)
class Access:
    operation: ir.Operation | None
    """The load or the store; or the op whose result a cache holds."""
    buffer: Buffer
    writes: bool
    reach: isl.Map
    """From an iteration to the elements that it may touch."""
    index: tuple[isl.PwAff, ...]
    rest: Sizes = ()
    """What to add to the last entries of `index`, where they are not affine."""
    is_sure: bool = True
    """Whether each iteration touches the one element that `index` gives."""
    combiner: str | None = None
    """The op of the reduction that this is the load or the store of."""
    converts: bool = False
    """Whether that op works on another type than the buffer's."""


@dataclass(frozen=True)
class Move:
    """The work of a statement that a step has added. Its last access is the destination."""

    kind: str
    """"copy", "fetch", "start" (a reduction, with a neutral element), or "combine"."""
    combiner: str = ""
    value: ir.Value | None = None
    """What a copy makes of the element, if it does more than to load it."""


@dataclass(frozen=True, eq=False)
class Level:
    """A loop around a statement, and its counter as a function of the statement's iteration."""

    name: str
    value: isl.PwAff


@dataclass(frozen=True, eq=False)
class Statement:
    name: str
    work: ir.Operation | Move
    location: ir.Location
    domain: isl.Set
    accesses: tuple[Access, ...]
    levels: tuple[Level, ...]
    variables: tuple[str, ...]
    """The names of the first coordinates of an iteration."""
    counters: tuple[tuple[Symbol, int], ...] = ()
    """The source's counter for each of those, and the sign that makes it the variable."""

    @property
    def rank(self) -> int:
        return int(self.domain.dim(SET))

    @cached_property
    def loops(self) -> tuple[str, ...]:
        return tuple(level.name for level in self.levels)

    def values(self, depth: int | None = None) -> list[isl.PwAff]:
        return [level.value for level in self.levels[:depth]]

    def time(self, depth: int | None = None) -> isl.Map:
        """From an iteration to the counters of the outermost loops."""
        if depth not in self._times:
            self._times[depth] = sets.graph(self.domain, self.values(depth))
        return self._times[depth]

    @cached_property
    def _times(self) -> dict[int | None, isl.Map]:
        return {}

    def touched(self, access: Access, depth: int) -> isl.Map:
        """From the counters of the outermost loops to the elements."""
        return self.time(depth).reverse().apply_range(access.reach)

    def with_levels(self, levels: Iterable[Level]) -> Statement:
        return replace(self, levels=tuple(levels))


@dataclass(frozen=True)
class Mark:
    kind: str = "serial"
    """Or "parallel", "unroll", "vectorize" or "intrinsic"."""
    detail: str = ""
    """The GPU's axis, or the intrinsic."""
    lanes: int = 0
    """0 for as many as the target has."""


SERIAL, PARALLEL, UNROLLED, VECTOR = (
    Mark(x) for x in ("serial", "parallel", "unroll", "vectorize")
)
IF_ADJACENT = Mark("vectorize", "if adjacent")
"""For a copy, which gains from vectors only if neither side has gaps."""


@dataclass(frozen=True)
class Piece:
    """One loop. Steps can cut a loop into several, which all keep its name."""

    name: str
    depth: int
    """How many loops are around its body, itself included. The whole program is at 0."""
    first: int
    stop: int

    @property
    def numbers(self) -> range:
        return range(self.first, self.stop)


@dataclass(frozen=True)
class Dependence:
    """Pairs of iterations that touch one element, the first of them earlier."""

    source: str
    sink: str
    accesses: tuple[Access, Access]
    pairs: isl.Map

    @property
    def is_reduction(self) -> bool:
        first, second = self.accesses
        return first.combiner is not None and first.combiner == second.combiner


@dataclass(frozen=True, eq=False)
class Program:
    """Neighbouring statements are in one loop as far as the names of their levels agree."""

    operations: tuple[ir.Operation, ...]
    """What it stands for: a script's body, or a loop inside a statement of another program."""
    parameters: Parameters
    context: isl.Set
    statements: tuple[Statement, ...]
    marks: Mapping[str, Mark]
    """For each loop, even one that no statement is in."""
    dependences: tuple[Dependence, ...] = field(default=(), repr=False)

    @cached_property
    def defined(self) -> frozenset[ir.Value]:
        """The values of the source that belong to it."""
        return frozenset(x for each in self.operations for x in walk.values_within(each))

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {statement.name: number for number, statement in enumerate(self.statements)}

    def __getitem__(self, name: str) -> Statement:
        return self.statements[self.number_of[name]]

    @property
    def whole(self) -> Piece:
        return Piece("", 0, 0, len(self.statements))

    def within(self, piece: Piece) -> tuple[Statement, ...]:
        return self.statements[piece.first : piece.stop]

    def children(self, piece: Piece) -> Iterator[Piece | Statement]:
        def next_loop(number: int) -> tuple[str, ...]:
            return self.statements[number].loops[piece.depth : piece.depth + 1]

        for name, group in groupby(piece.numbers, next_loop):
            numbers = list(group)
            if name:
                yield Piece(name[0], piece.depth + 1, numbers[0], numbers[-1] + 1)
            else:
                yield from (self.statements[number] for number in numbers)

    @cached_property
    def pieces(self) -> list[Piece]:
        """Each before those inside it."""

        def below(piece: Piece) -> Iterator[Piece]:
            for child in self.children(piece):
                if isinstance(child, Piece):
                    yield from (child, *below(child))

        return list(below(self.whole))

    def pieces_of(self, loop: str) -> list[Piece]:
        return [piece for piece in self.pieces if piece.name == loop] if loop else [self.whole]

    def around(self, numbers: Iterable[int]) -> list[Piece]:
        """The loops that all these statements are in, from the whole program inward."""
        low, high = min(numbers := list(numbers)), max(numbers)
        return [x for x in (self.whole, *self.pieces) if x.first <= low and high < x.stop]

    @cached_property
    def buffers(self) -> dict[str, Buffer]:
        return {x.buffer.name: x.buffer for each in self.statements for x in each.accesses}

    def buffer(self, name: str) -> Buffer:
        if name not in self.buffers:
            raise DlcompError(f"there is no buffer '{name}'; there are {', '.join(self.buffers)}")
        return self.buffers[name]

    def uses(self, buffer: Buffer, piece: Piece | None = None) -> list[tuple[Statement, Access]]:
        statements = self.within(piece or self.whole)
        return [(each, x) for each in statements for x in each.accesses if x.buffer is buffer]

    def with_statements(self, statements: Iterable[Statement]) -> Program:
        return replace(self, statements=tuple(statements))

    def with_marks(self, marks: Mapping[str, Mark]) -> Program:
        return replace(self, marks={**self.marks, **marks})

    def replacing(self, piece: Piece, statements: Sequence[Statement]) -> Program:
        old = self.statements
        return self.with_statements([*old[: piece.first], *statements, *old[piece.stop :]])
