"""Decides which loops are written out, and which can have lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from mlir import ir

from dlcomp.dialects.symbolic import Apply, Size, Symbol, sizes
from dlcomp.lowering.codegen.lanes import Lane
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.script.codegen.point import Point
from dlcomp.lowering.script.codegen.syntax import Allocate, Element, For, If, Instance, Node, nested
from dlcomp.lowering.script.polyhedral.program import IF_ADJACENT
from dlcomp.lowering.script.polyhedral.statements import parts_of, with_nested
from dlcomp.target.cpu import Target
from dlcomp.target.microkernels import LANE_BYTES

MOST_UNROLLED = 64
MOST_VECTORS = 8
"""A longer loop stays a loop."""
MOST_ACCESSES = 2048
"""In all the copies of a loop's body, so that unrolling cannot make a compile take minutes."""


class Expansion:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.lane = cache(Lane)
        self._accesses = cache(lambda nodes: max(len(_elements(nodes)), 1))
        self._widths: dict[For, int] = {}

    def width(self, loop: For, point: Point) -> int:
        """How many lanes it has here; 1 if it runs on scalars."""
        if loop.mark.kind != "vectorize" or point.lane is not None:
            return 1
        if loop not in self._widths:
            self._widths[loop] = (
                self._width(loop, point.defined) if _has_lanes(loop, point.defined) else 1
            )
        return self._widths[loop]

    def _width(self, loop: For, defined: frozenset[ir.Value]) -> int:
        widest = max(
            LANE_BYTES, *(element_bytes(x.storage.buffer.element) for x in _elements(loop.body)), 0
        )
        enough = 1 << max(sizes.bounds(loop.count)[1] - 1, 0).bit_length()
        return loop.mark.lanes or min(self.target.vector_bytes // widest, enough)

    def most(self, loop: For, point: Point) -> int:
        """The greatest count at which it is written out."""
        width = self.width(loop, point)
        copies = MOST_UNROLLED if loop.mark.kind == "unroll" else MOST_VECTORS if width > 1 else 0
        return min(copies, self.room(loop.body, point)) * width

    def room(self, nodes: tuple[Node, ...], point: Point) -> int:
        """How many times they may still be written out."""
        return MOST_ACCESSES // (point.copies * self._accesses(nodes))

    def copies(self, loop: For, point: Point) -> list[Point] | None:
        """None if it stays a loop."""
        start, count, width = (
            point.size(loop.start),
            point.size(loop.count),
            self.width(loop, point),
        )
        known = count if isinstance(count, int) else point.counts.get(count)
        if known is None or (longest := sizes.bounds(known)[1]) > self.most(loop, point):
            return None
        offsets = range(0, longest, width)
        point = replace(point, copies=point.copies * max(len(offsets), 1))
        if width == 1:
            return (
                [point.at(loop.counter, start + n) for n in offsets]
                if isinstance(known, int)
                else None
            )
        return [
            self.vector(loop, point, start + n, sizes.minimum(known - n, width)) for n in offsets
        ]

    def vector(self, loop: For, point: Point, start: Size, active: Size) -> Point:
        lane = self.lane(self.width(loop, point))
        return replace(point.at(loop.counter, start + lane.expr), lane=lane, active=active)

    def open_counts(
        self, nodes: Sequence[Node], point: Point, unknown: frozenset[Symbol] = frozenset()
    ) -> Iterator[tuple[For, Size]]:
        """Of the loops that could be written out, were a test made here to tell their counts."""
        for node in nodes:
            if isinstance(node, If | Allocate):
                yield from self.open_counts(
                    node.body + getattr(node, "otherwise", ()), point, unknown
                )
            elif isinstance(node, For) and (copies := self.copies(node, point)) is not None:
                for copy in copies:
                    yield from self.open_counts(node.body, copy, unknown)
            elif isinstance(node, For):
                count, width = point.size(node.count), self.width(node, point)
                is_testable = (
                    not isinstance(count, int)
                    and count not in point.counts
                    and not sizes.symbols(count) & unknown
                )
                if is_testable and 0 < sizes.bounds(count)[1] <= self.most(node, point):
                    yield node, count
                inside = point if width == 1 else self.vector(node, point, node.counter.expr, width)
                yield from self.open_counts(node.body, inside, unknown | {node.counter})


def likely_counts(count: Size) -> tuple[list[int], bool]:
    """The full count, and that of a last block if it is static. Also whether there is no other."""
    most, offset = sizes.bounds(count)[1], sizes.terms(count).get((), 0)
    found, is_complete = {most}, True
    for limit in _limits(count - offset):
        terms = dict(sizes.terms(limit + offset))
        rest = terms.pop((), 0)
        is_complete &= all(factor % most == 0 for factor in terms.values())
        found.add((rest % most if terms else rest) if is_complete else most)
    return sorted((x for x in found if 0 < x <= most), reverse=True), is_complete


def _limits(size: Size) -> list[Size]:
    match sizes.as_atom(size):
        case Apply(function="min", arguments=arguments):
            return [limit for x in arguments for limit in _limits(x)]
    return [size]


def _elements(nodes: Sequence[Node]) -> list[Element]:
    return [x for node in nested(nodes) if isinstance(node, Instance) for x in node.elements]


def stride(element: Element, counter: Symbol) -> Size | None:
    return sizes.slope(
        sizes.dot(element.index, sizes.row_major_strides(element.storage.shape)), counter
    )


def _has_lanes(loop: For, defined: frozenset[ir.Value]) -> bool:
    """Whether all lanes can keep in step. If not, the loop is right as a plain one too."""
    inside = list(nested(loop.body))
    private = {x.storage for x in inside if isinstance(x, Allocate)}
    for node in inside:
        if isinstance(node, For) and loop.counter in sizes.symbols(node.start) | sizes.symbols(
            node.count
        ):
            return False
        work = node.statement.work if isinstance(node, Instance) else None
        parts = parts_of(work, defined) if isinstance(work, ir.Operation) else []
        if any(with_nested(part, "scf.for", "scf.while") for part in parts):
            return False
    shared = [x for x in _elements(loop.body) if x.storage not in private]
    if loop.mark == IF_ADJACENT:
        return all(stride(x, loop.counter) == 1 for x in shared)
    return all(_lanes_add_up(x, loop.counter) for x in shared if x.access.combiner)


def _lanes_add_up(element: Element, counter: Symbol) -> bool:
    """The lanes of a reduction must all have elements of their own, or all have the same."""
    slopes = [sizes.slope(at, counter) for at in element.index]
    if any(isinstance(x, int) and x != 0 for x in slopes):
        return True
    is_affine = all(x == 0 for x in (*slopes, *element.access.rest))
    return is_affine and not element.access.converts
