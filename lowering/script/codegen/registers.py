"""Keeps in registers the elements that each iteration of a loop updates."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.symbolic import Symbol, sizes
from dlcomp.lowering.codegen.lanes import varies
from dlcomp.lowering.script.codegen.expansion import Expansion
from dlcomp.lowering.script.codegen.point import Point, Register
from dlcomp.lowering.script.codegen.statements import combine_lanes, load, store
from dlcomp.lowering.script.codegen.storage import Storage
from dlcomp.lowering.script.codegen.syntax import Element, For, Instance, Node
from dlcomp.lowering.script.polyhedral.reductions import neutral
from dlcomp.lowering.script.variables import new_variable

MOST_REGISTERS = 64


@dataclass(frozen=True)
class Use:
    element: Element
    point: Point
    is_steady: bool
    """Whether each iteration surely makes it, and at the same place."""

    @property
    def adds_lanes(self) -> bool:
        is_shared = self.element.storage.piece is None or not varies(
            self.point.place(self.element.storage).start
        )
        return (
            self.point.lane is not None
            and is_shared
            and not any(map(varies, self.point.index(self.element)))
        )


def accumulators(loop: For, point: Point, expansion: Expansion) -> dict[Hashable, Use]:
    """`point` is that of the loop's body."""
    by_storage: dict[Storage, list[Use]] = {}
    for use in _uses(loop.body, point, frozenset([loop.counter]), True, expansion):
        by_storage.setdefault(use.element.storage, []).append(use)
    held = {key[0] for key in point.registers}  # type: ignore[index]
    found: dict[Hashable, Use] = {}
    for storage, uses in by_storage.items():
        is_outer = storage.buffer.value is not None or storage in point.places
        if is_outer and storage not in held and _can_stay(uses):
            found |= {use.point.key(use.element): use for use in uses}
    return found


def _uses(
    nodes: Sequence[Node],
    point: Point,
    moving: frozenset[Symbol],
    is_sure: bool,
    expansion: Expansion,
) -> Iterator[Use]:
    for node in nodes:
        if isinstance(node, Instance):
            for element in node.elements:
                used = {
                    x for size in (*point.index(element), point.active) for x in sizes.symbols(size)
                }
                yield Use(
                    element, point, is_sure and element.access.is_sure and moving.isdisjoint(used)
                )
        elif isinstance(node, For) and (copies := expansion.copies(node, point)) is not None:
            for copy in copies:
                yield from _uses(node.body, copy, moving, is_sure, expansion)
        elif isinstance(node, For):
            is_plain = node.mark.kind == "serial" and sizes.at_most(1, point.size(node.count))
            yield from _uses(
                node.body, point, moving | {node.counter}, is_sure and is_plain, expansion
            )
        else:
            is_certain = is_sure and not hasattr(node, "condition")
            yield from _uses(
                node.body + getattr(node, "otherwise", ()), point, moving, is_certain, expansion
            )


def _can_stay(uses: list[Use]) -> bool:
    if not any(x.element.access.writes for x in uses) or not all(x.is_steady for x in uses):
        return False
    combiners = {x.element.access.combiner for x in uses}
    if any(x.adds_lanes for x in uses):
        is_plain = not any(x.element.access.converts for x in uses)
        if len(combiners) > 1 or None in combiners or not is_plain:
            return False
    distinct = {use.point.key(use.element): use for use in uses}.values()
    return len(distinct) <= MOST_REGISTERS and all(
        _are_apart(*x) for x in combinations(distinct, 2)
    )


def _are_apart(a: Use, b: Use) -> bool:
    if a.adds_lanes and b.adds_lanes:  # They reach memory one after the other.
        return True
    for left, right in zip(a.point.index(a.element), b.point.index(b.element), strict=True):
        lanes = {x: Symbol("other", limit=x.width).expr for x in filter(None, [b.point.lane])}
        low, high = sizes.bounds(left - sizes.substitute(right, lanes))
        if low > 0 or high < 0:
            return True
    return False


@contextmanager
def in_registers(uses: dict[Hashable, Use], point: Point) -> Iterator[Point]:
    """Loads them before the code that is generated inside, and stores them after it."""
    registers, places = {}, {}
    for key, use in uses.items():
        element, lane = use.element.storage.buffer.element, use.point.lane
        place = use.point.place(use.element.storage)
        places[key] = place.row, place.address(use.point.index(use.element))
        to = ir.VectorType.get([lane.width], element) if lane else element
        combiner = use.element.access.combiner if use.adds_lanes else None
        start = neutral(combiner, to) if combiner else load(use.point, *places[key], element)
        registers[key] = Register(new_variable(to), combiner)
        memref.store(start, registers[key].variable, [])
    yield replace(point, registers={**point.registers, **registers})
    for key, register in registers.items():
        value = memref.load(register.variable, [])
        if register.combiner:
            combine_lanes(uses[key].point, *places[key], register.combiner, value)
        else:
            store(uses[key].point, *places[key], value)
