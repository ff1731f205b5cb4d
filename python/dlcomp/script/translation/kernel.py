"""Builds the function of a script: its arguments, buffers, checked accesses, loops and branches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.attributes import AXES, CLEARS, LOOP, MODE, NAME, REVERSED, SCOPE, SCRIPT
from dlcomp.dialects.core import Array as Constant
from dlcomp.dialects.core import DType, Sizes, TensorType, dtypes, functions, static_shape, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import AxisOf, Expr, Size, SizeWriter, Symbol, emit, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import branch, compare, constant, convert, integer_type
from dlcomp.lowering.memory import views
from dlcomp.lowering.script.variables import new_variable
from dlcomp.lowering.to_linalg import scalars
from dlcomp.passes.infra.effects import erase
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import Leaf
from dlcomp.script.semantics import numbers
from dlcomp.script.semantics.numbers import BOOL, INT, Computed, Number, Type
from dlcomp.script.translation.indices import LARGEST_SIZE_ARGUMENT, Index

OUT_OF_RANGE = "index {} is out of range for an axis of size {}"


@dataclass(eq=False)
class Buffer:
    value: ir.Value
    dtype: DType
    whole_shape: Sizes
    depth: int = 0
    is_constant: bool = False
    is_written: bool = False


@dataclass(frozen=True)
class Span:
    start: Size
    count: Size
    step: int = 1


@dataclass(frozen=True)
class Array:
    """A buffer, or a view of one."""

    buffer: Buffer
    picks: tuple[Size | Span, ...] = ()
    """An index or a slice for each of its first axes."""

    @property
    def axes(self) -> list[Size | Span]:
        return [*self.picks, *(Span(0, x) for x in self.buffer.whole_shape[len(self.picks) :])]

    @property
    def shape(self) -> Sizes:
        return tuple(x.count for x in self.axes if isinstance(x, Span))

    def part(self, entries: Sequence[Size | Span]) -> "Array":
        """An index outside a slice becomes -1, which is outside the buffer too."""
        picks, axes = [], iter(zip(self.axes, self.buffer.whole_shape))
        for entry in entries:
            while not isinstance((axis := next(axes))[0], Span):
                picks.append(axis[0])
            picks.append(_within(*axis, entry))  # type: ignore[arg-type]
        return Array(self.buffer, (*picks, *self.picks[len(picks) :]))


def _within(span: Span, size: Size, entry: Size | Span) -> Size | Span:
    if span == Span(0, size):
        return entry
    if isinstance(entry, Span):
        return Span(span.start + entry.start * span.step, entry.count, span.step * entry.step)
    is_inside = sizes.less_equal(0, entry) * sizes.less_equal(entry, span.count - 1)
    return sizes.select(is_inside, span.start + entry * span.step, -1)


@dataclass(frozen=True)
class AsSize:
    """An integer argument that is passed as an `index`."""

    leaf: Leaf
    symbol: Symbol


Port = Leaf | AsSize | Constant | TensorType
"""What the caller passes: an argument, a captured array, or room for a result of this type."""


@dataclass(frozen=True)
class Site:
    location: ir.Location
    message: str


@dataclass
class Interface:
    """What a call must know."""

    ports: list[Port] = field(default_factory=list)
    axes: dict[Symbol, tuple[int, int]] = field(default_factory=dict)
    """For a size, the port and the axis that it is read from."""
    shapes: list[tuple[ir.Location, Sizes]] = field(default_factory=list)
    """Those of the buffers, in which no size may be negative."""
    sites: list[Site] = field(default_factory=list)
    faults: list[int] = field(default_factory=list)


class Kernel:
    def __init__(self, name: str) -> None:
        self.function = functions.create(name, [], private=True)
        self.function.attributes[SCRIPT] = ir.UnitAttr.get()
        self.writer, self.interface = SizeWriter(), Interface()
        self.depth = 0
        """How many loops and branches are around the insertion point."""
        self._attributes: list[dict[str, ir.Attribute]] = []
        self._symbols: dict[str, Symbol] = {}
        self._sizes: set[Symbol] = set()
        self._names: dict[str, set[str]] = {}
        self._constants: dict[int, Array] = {}

    def finish(self) -> None:
        # After a fault, values are made up, and a loop that waits for one might never end.
        for test in walk.nested(self.function, "scf.condition") if self.interface.faults else ():
            with ir.InsertionPoint(test):
                is_sound = compare("eq", memref.load(self._fault_site(), []), 0)
                test.operands[0] = emit("arith.andi", test.operands[0], is_sound)
        functions.set_type(self.function, [x.type for x in walk.body(self.function).arguments], [])
        functions.set_port_attributes(self.function, "arg", self._attributes)
        functions.finish(self.function, [])

    def fresh_name(self, name: str, kind: str = "buffer") -> str:
        """A schedule knows loops and buffers by these."""
        taken = self._names.setdefault(kind, set())
        taken.add(chosen := scripts.unused_name(name.strip("_") or "t", taken))
        return chosen

    # Arguments

    def _add_port(self, port: Port, name: str, to: ir.Type, shape: Sizes = ()) -> ir.Value:
        attributes = {NAME: ir.StringAttr.get(name)}
        labels = {symbol.expr: label for label, symbol in self._symbols.items()}
        axes = [labels.get(size, "") if isinstance(size, Expr) else "" for size in shape]
        if any(axes):
            attributes[AXES] = functions.strings(axes)
        self.interface.ports.append(port)
        self._attributes.append(attributes)
        return walk.body(self.function).add_argument(to, ir.Location.current)

    def _add_buffer(self, port: Port, name: str, dtype: DType, shape: Sizes) -> Array:
        value = self._add_port(port, name, _buffer_type(shape, dtype), shape)
        return Array(Buffer(value, dtype, shape))

    def array_argument(self, leaf: Leaf, kind: Placeholder) -> Array:
        new = {x: Symbol(x) for x in kind.shape if isinstance(x, str) and x not in self._symbols}
        self._symbols |= new
        shape = tuple(self._symbols[x].expr if isinstance(x, str) else x for x in kind.shape)
        array = self._add_buffer(leaf, self.fresh_name(leaf.name), kind.dtype, shape)
        for name, symbol in new.items():
            symbol.origin = AxisOf(array.buffer.value, axis := kind.shape.index(name))
            self.interface.axes[symbol] = len(self.interface.ports) - 1, axis
            self._sizes.add(symbol)
        return array

    def number_argument(self, leaf: Leaf, to: Type) -> Number:
        array = self._add_buffer(leaf, self.fresh_name(leaf.name), to.dtype, ())
        arguments = frozenset([leaf.number]) if to.is_integer else None
        return Computed(self.load(array, ()).value, to, arguments)

    def size_argument(self, leaf: Leaf, to: Type) -> Index | Computed:
        symbol = Symbol(leaf.name, low=-LARGEST_SIZE_ARGUMENT, high=LARGEST_SIZE_ARGUMENT)
        name = self.fresh_name(leaf.name)
        symbol.origin = self._add_port(AsSize(leaf, symbol), name, ir.IndexType.get())
        self._sizes.add(symbol)
        if to == INT:
            return Index(symbol.expr)
        return Computed(
            numbers.convert(self.number(Index(symbol.expr)), to).value, to, size=symbol.expr
        )

    def captured_array(self, array: Constant, name: str) -> Array:
        if id(array) not in self._constants:
            dtype = numbers.dtype_of(array.dtype.newbyteorder("="))
            copy = np.array(array, dtype, order="C")
            self._constants[id(array)] = self._add_buffer(
                copy, self.fresh_name(name), dtype, array.shape
            )
            self._constants[id(array)].buffer.is_constant = True
        return self._constants[id(array)]

    def port_of(self, buffer: Buffer) -> int:
        """A buffer that the script has allocated becomes an argument."""
        if (allocation := walk.defining(buffer.value)) is not None:
            name, to = scripts.name_of(buffer.value), TensorType(buffer.dtype, buffer.whole_shape)
            argument = self._add_port(to, str(name), buffer.value.type, buffer.whole_shape)
            buffer.value.replace_all_uses_with(argument)
            buffer.value = argument
            erase(allocation)
        return int(ir.BlockArgument(buffer.value).arg_number)

    # Numbers

    def number(self, x: Any) -> Number:
        if isinstance(x, Index) and x.is_condition:
            return Computed(self.writer.condition(x.size), BOOL)
        if isinstance(x, Index):
            value = convert("arith.index_cast", self.writer.write(x.size), integer_type(64))
            return Computed(value, INT, frozenset())
        if isinstance(x, Array) and not x.shape:
            return self.load(x, ())
        return x

    def opaque_size(self, x: Computed) -> Size:
        wide = numbers.convert(x, numbers.INT64).value
        origin = convert("arith.index_cast", wide, ir.IndexType.get())
        low, high = numbers.limits(x.type.dtype if x.type != numbers.UINT64 else dtypes.INT64)
        return Symbol("?", origin, low=low, high=high).expr

    # Memory

    def variable(self, name: str, to: Type) -> ir.Value:
        return new_variable(scalars.register_type(to.dtype), self.fresh_name(name))

    def read(self, variable: ir.Value, to: Type) -> Computed:
        return Computed(memref.load(variable, []), to)

    def assign(self, variable: ir.Value, to: Type, x: Number) -> None:
        memref.store(numbers.register(numbers.convert(x, to)), variable, [])

    def is_given(self, size: Size) -> bool:
        """Whether the caller knows it."""
        return sizes.symbols(size) <= self._sizes

    def allocate(self, name: str, shape: Sizes, dtype: DType, scope: str = "global") -> Array:
        if not all(map(self.is_given, shape)):
            raise DlcompError(
                "a shape can depend only on constants, the arguments' shapes and integer arguments",
                "allocate the most that is needed",
            )
        if negative := [size for size in shape if isinstance(size, int) and size < 0]:
            raise DlcompError(f"a size of the result would be {negative[0]}")
        if any(isinstance(size, int) and size > sizes.LARGEST_SIZE for size in shape):
            raise DlcompError(f"no memory can hold an array of shape {shape}")
        self.interface.shapes.append((ir.Location.current, shape))
        to = _buffer_type(shape, dtype)
        value = views.allocate(to, views.dynamic_sizes(to, shape, self.writer))
        value.owner.attributes[NAME] = ir.StringAttr.get(self.fresh_name(name))
        if scope != "global":
            value.owner.attributes[SCOPE] = ir.StringAttr.get(scope)
        return Array(Buffer(value, dtype, shape, self.depth))

    def clear(self, array: Array) -> None:
        name = scripts.name_of(array.buffer.value)
        names = [f"{name}_{axis}" for axis in range(len(array.shape))]
        with self.nest(names, array.shape) as index:
            self.store(array, index, 0)
        if index:
            outermost = walk.terminator(ir.InsertionPoint.current.block)
            outermost.attributes[CLEARS] = ir.UnitAttr.get()

    def load(self, array: Array, index: Sizes) -> Computed:
        buffer = array.buffer

        def read(at: list[ir.Value]) -> list[ir.Value]:
            return [memref.load(buffer.value, at)]

        (stored,) = self._checked(array, index, [scalars.memory_type(buffer.dtype)], read)
        return Computed(scalars.from_memory(stored, buffer.dtype), Type(buffer.dtype))

    def store(
        self, array: Array, index: Sizes, x: Number, combine: Callable[..., Number] | None = None
    ) -> None:
        """With `combine`, stores what that makes of the element and `x`."""
        buffer, to = array.buffer, Type(array.buffer.dtype)
        if buffer.is_constant:
            raise DlcompError("a captured array is a constant", "pass it as an argument")
        buffer.is_written = True

        def write(at: list[ir.Value]) -> list[ir.Value]:
            value = x
            if combine is not None:
                old = scalars.from_memory(memref.load(buffer.value, at), to.dtype)
                value = combine(Computed(old, to), x)
            stored = scalars.to_memory(numbers.register(numbers.convert(value, to)), to.dtype)
            memref.store(stored, buffer.value, at)
            return []

        self._checked(array, index, [], write)

    def _checked(
        self,
        array: Array,
        index: Sizes,
        types: list[ir.Type],
        access: Callable[[list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        """Out of range, a load gives 0 and a store does nothing. Both report."""
        whole = [x for x in array.part(index).picks if not isinstance(x, Span)]

        def from_axis(axis: int) -> list[ir.Value]:
            if axis == len(whole):
                return access(self.writer.write_all(whole))
            at, size = whole[axis], array.buffer.whole_shape[axis]
            if (is_inside := sizes.less_equal(0, at) * sizes.less_equal(at, size - 1)) == 1:
                return from_axis(axis + 1)

            def fail() -> list[ir.Value]:
                self.report(OUT_OF_RANGE, at, size)
                return [constant(0, to) for to in types]

            flag = self.writer.condition(is_inside)
            return branch(self.writer, flag, types, lambda: from_axis(axis + 1), fail)

        return from_axis(0)

    # Faults

    def report(self, message: str, *values: Size) -> None:
        self._fault_site()
        self.interface.sites.append(Site(ir.Location.current, message))
        Report(len(self.interface.sites), values).create()

    def require(self, condition: Number | Index, message: str, *values: Size) -> None:
        if isinstance(condition, Index | Computed):
            with self.branches(condition) as (_, otherwise), self.inside(otherwise):
                self.report(message, *values)
        elif not condition:
            self.report(message, *values)

    def _fault_site(self) -> ir.Value:
        interface, block = self.interface, walk.body(self.function)
        if not interface.faults:
            for name in scripts.FAULT_PORTS:
                interface.faults.append(len(interface.ports))
                self._add_buffer(TensorType(dtypes.INT64, ()), name, dtypes.INT64, ())
            with ir.InsertionPoint.at_block_begin(block):
                memref.store(
                    constant(0, integer_type(64)), block.arguments[interface.faults[0]], []
                )
        return block.arguments[interface.faults[0]]

    # Control flow

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        self.depth += 1
        with self.writer.inside(block):
            yield
        self.depth -= 1

    @contextmanager
    def branches(self, condition: Index | Computed) -> Iterator[tuple[ir.Block, ir.Block]]:
        flag = numbers.convert(self.number(condition), BOOL).value
        operation = ir.Operation.create("scf.if", [], [flag], regions=2)
        then, otherwise = (region.blocks.append() for region in operation.regions)
        yield then, otherwise
        for block in (then, otherwise):
            ir.Operation.create("scf.yield", ip=ir.InsertionPoint(block))

    @contextmanager
    def loop(
        self, name: str, start: Size, stop: Size, step: int = 1, mode: str | None = None
    ) -> Iterator[Size]:
        """Yields the variable."""
        sign = 1 if step > 0 else -1
        start, stop = sign * start, sign * stop
        limits = self.writer.write_all([start, stop, abs(step)])
        operation = ir.Operation.create("scf.for", [], limits, regions=1)
        operation.attributes[LOOP] = ir.StringAttr.get(name := self.fresh_name(name, "loop"))
        if mode is not None:
            operation.attributes[MODE] = ir.StringAttr.get(mode)
        if step < 0:
            operation.attributes[REVERSED] = ir.UnitAttr.get()
        block = operation.regions[0].blocks.append(ir.IndexType.get())
        counter = Symbol(name, block.arguments[0], low=sizes.bounds(start)[0], limit=stop)
        with self.inside(block):
            yield sign * counter.expr
            ir.Operation.create("scf.yield")

    @contextmanager
    def repeat(self, condition: Callable[[], Any]) -> Iterator[None]:
        operation = ir.Operation.create("scf.while", regions=2)
        before, after = (region.blocks.append() for region in operation.regions)
        with self.inside(before):
            flag = numbers.register(self.number(condition()))
            ir.Operation.create("scf.condition", operands=[flag])
        with self.inside(after):
            yield
            ir.Operation.create("scf.yield")

    @contextmanager
    def nest(self, names: Sequence[str], shape: Sizes) -> Iterator[Sizes]:
        if not shape:
            yield ()
            return
        with self.loop(names[0], 0, shape[0]) as first, self.nest(names[1:], shape[1:]) as others:
            yield first, *others


def _buffer_type(shape: Sizes, dtype: DType) -> ir.MemRefType:
    static = static_shape(shape)
    return ir.MemRefType.get(static, scalars.memory_type(dtype))
