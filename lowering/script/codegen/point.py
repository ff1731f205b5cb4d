"""Where in the generated loops the generator is, and what that makes of sizes and buffers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from mlir import ir

from dlcomp.dialects.core import Sizes
from dlcomp.dialects.symbolic import Atom, Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.lanes import Lane, Lanes, VectorWriter
from dlcomp.lowering.emit import integer_type
from dlcomp.lowering.memory import views
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.lowering.script.codegen.storage import Storage
from dlcomp.lowering.script.codegen.syntax import Element
from dlcomp.lowering.script.variables import stack_buffer


@dataclass(frozen=True)
class Place:
    """The memory of a buffer, as one row of elements."""

    row: ir.Value
    start: Size
    strides: Sizes

    def address(self, index: Sizes) -> Size:
        """`index` is of the last axes."""
        return self.start + sizes.dot(index, self.strides[len(self.strides) - len(index) :])


class Outside(Protocol):
    """What a program gets from the code around it."""

    def value(self, value: ir.Value) -> ir.Value: ...
    def size(self, size: Size) -> Size: ...
    def place(self, buffer: ir.Value) -> Place: ...


@dataclass(frozen=True)
class Arguments:
    """What is around a script's whole body."""

    writer: VectorWriter

    def value(self, value: ir.Value) -> ir.Value:
        return value

    def size(self, size: Size) -> Size:
        return size

    def place(self, buffer: ir.Value) -> Place:
        return Place(self.writer.flat(buffer), 0, tuple(sizes.row_major_strides(shape_of(buffer))))


@dataclass(frozen=True)
class Register:
    """A variable that stands in for an element, or for a vector of them, during a loop."""

    variable: ir.Value
    combiner: str | None = None
    """Set if each lane holds a partial result for the one element."""


@dataclass(frozen=True)
class Point:
    writer: VectorWriter
    outside: Outside
    defined: frozenset[ir.Value]
    """The values of the source that belong to this program."""
    counters: Mapping[Atom, Size] = field(default_factory=dict)
    lane: Lane | None = None
    active: Size = 1
    """How many lanes are in use. It is never 0 for all the copies of a loop's body."""
    condition: ir.Value | None = None
    """The lanes that the branches around have left. There is at least one."""
    places: Mapping[Storage, Place] = field(default_factory=dict)
    registers: Mapping[Hashable, Register] = field(default_factory=dict)
    counts: Mapping[Size, Size | None] = field(default_factory=dict)
    """What a test has shown of a loop's count: its value, that it is positive (itself), or none."""
    copies: int = 1
    """How many times the code here is written out."""
    is_in_task: bool = False

    def size(self, size: Size) -> Size:
        """One of the program's loops, in terms of the generated ones."""
        others: dict[Atom, Size] = {
            x: self.outside.size(x.expr) for x in sizes.symbols(size) if x.origin is not None
        }
        return self.writer.substitute(size, {**others, **self.counters})

    def at(self, counter: Symbol, value: Size) -> Point:
        return replace(self, counters={**self.counters, counter: value})

    @property
    def mask(self) -> ir.Value | None:
        if self.lane is None or self.active == self.lane.width:
            return self.condition
        first = self.writer.first_lanes(self.active, self.lane.width)
        return first if self.condition is None else emit("arith.andi", first, self.condition)

    @property
    def lanes(self) -> Lanes:
        return Lanes(self.writer, self.lane, self.mask)

    def place(self, storage: Storage) -> Place:
        given = storage.buffer.value
        return self.places[storage] if given is None else self.outside.place(given)

    def index(self, element: Element) -> Sizes:
        return tuple(map(self.size, element.index))

    def key(self, element: Element) -> Hashable:
        """Under which the element is found among the registers."""
        return element.storage, self.index(element), self.lane, self.active

    def allocate(self, shape: Sizes, element: ir.Type) -> Place:
        """In a vector loop, each lane has a buffer, and their elements take turns."""
        width = self.lane.width if self.lane else 1
        strides = tuple(stride * width for stride in sizes.row_major_strides(shape))
        whole = (*shape, width)
        count = sizes.product(whole)
        is_flag = element == integer_type(1) and count != 1  # Vectors of them would be packed.
        to = views.buffer_type((count,), integer_type(8) if is_flag else element, 0)
        if count == 1:
            row = stack_buffer(to)
        elif isinstance(count, int):
            row = views.allocate(to, [])
        else:  # With its axes, so that whoever finds it room can tell if their product overflows.
            to = views.buffer_type(whole, to.element_type, 0)
            row = self.writer.flat(
                views.allocate(to, views.dynamic_sizes(to, whole, self.writer)), count
            )
        return Place(row, self.lane.expr if self.lane else 0, strides)
