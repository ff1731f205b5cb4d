"""Reads a bufferized kernel as stages over named loops, with a flat address for each access."""

from dataclasses import dataclass
from functools import cached_property

from mlir import ir

from dlcomp.dialects.attributes import KEY_BOUND, LOOPS, TYPICAL
from dlcomp.dialects.core import Sizes, current_context, fill_dynamic, functions, walk
from dlcomp.dialects.symbolic import Size, Symbol, size_rule, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.generic import Axis
from dlcomp.target.microkernels import MicroKernel

_TYPICAL_SIZE = 128
_FEW_ROWS = 8


@dataclass(frozen=True)
class Access:
    """An element of a buffer. `address` counts elements from its start."""

    buffer: ir.Value
    address: Size
    is_temporary: bool = False
    """Whether the buffer holds the accumulators of a stage, which a schedule keeps in registers."""
    is_scratch: bool = False
    """Whether the buffer is what one part of the kernel hands to the next."""
    group: int = 1
    """How many adjacent elements are read as one word. `address` then counts words."""

    @property
    def size(self) -> int:
        """In bytes."""
        return element_bytes(self.buffer.type) * self.group


@dataclass(frozen=True)
class Stage:
    """One `linalg.generic`."""

    body: ir.Block
    loops: frozenset[str]
    reductions: frozenset[str]
    accesses: dict[ir.Value, Access]
    """For each argument of the body that is used, and each `memref.load` in it."""
    outputs: list[Access]
    other_indices: list[Size]
    """What the body computes from the loops' counters besides addresses."""
    dot: tuple[MicroKernel, *tuple[Access, ...]] | None = None
    """An instruction that takes the place of the body, and its operands."""

    @property
    def reads(self) -> list[Access]:
        return [access for access in self.accesses.values() if not access.is_temporary]

    @property
    def writes(self) -> list[Access]:
        return [access for access in self.outputs if not access.is_temporary]


@dataclass(frozen=True)
class Kernel:
    """One loop nest: a whole kernel, or one of its parts."""

    function: ir.Operation
    axes: dict[str, Axis]
    """The loops that have more than one iteration, or may have."""
    stages: list[Stage]
    initial: dict[ir.Value, ir.Value]
    """The scalar that each temporary is filled with."""

    @cached_property
    def written(self) -> set[ir.Value]:
        return {access.buffer for stage in self.stages for access in stage.outputs}

    @cached_property
    def _guesses(self) -> dict[Symbol, int]:
        """For the dynamic sizes that are not to be planned for as sequences."""
        extents = [axis.extent for name, axis in self.axes.items() if self.is_shared(name)]
        guesses = {}
        # The outermost is a batch, if there are enough rows inside it even when it is 1.
        first = next((n for n, extent in enumerate(extents) if not isinstance(extent, int)), None)
        if first is not None and not sizes.at_most(
            sizes.product(extents[first + 1 : -1]), _FEW_ROWS
        ):
            inner = sizes.symbols(sizes.product(extents[-2:]))
            guesses = dict.fromkeys(sizes.symbols(extents[first]) - inner, 1)
        for number, argument in enumerate(walk.body(self.function).arguments):
            if (
                noted := functions.port_attributes(self.function, "arg", number).get(TYPICAL)
            ) is None:
                continue
            for size, guess in zip(shape_of(argument), ir.DenseI64ArrayAttr(noted)):
                if guess > 0 and isinstance(symbol := sizes.as_atom(size), Symbol):
                    guesses[symbol] = guess
        return guesses

    def typical(self, size: Size) -> int:
        """What to plan for, where a size is dynamic."""
        if isinstance(size, int):
            return size
        assumed = {x: self._guesses.get(x, _TYPICAL_SIZE) for x in sizes.symbols(size)}
        return max(1, sizes.bounds(sizes.substitute(size, assumed))[1])

    def is_shared(self, loop: str) -> bool:
        """Shared loops go around all stages, so that temporaries can stay in registers."""
        return loop in self._shared

    @cached_property
    def _shared(self) -> frozenset[str]:
        return frozenset.intersection(*(stage.loops - stage.reductions for stage in self.stages))


def read_parts(function: ir.Operation) -> list[Kernel]:
    """A part ends with a stage without accumulators. Empty unless all generics name loops."""
    generics = [op for op in walk.operations(walk.body(function)) if op.name == "linalg.generic"]
    if not all(LOOPS in generic.attributes for generic in generics):
        return []
    parts, part = [], Kernel(function, {}, [], {})
    for generic in generics:
        part.stages.append(stage := _read_stage(generic, part.axes))
        accumulators = [access.buffer for access in stage.outputs if access.is_temporary]
        part.initial.update(
            (x, start) for x in accumulators if (start := _initial_value(x)) is not None
        )
        if not accumulators or generic == generics[-1]:
            _verify_accumulators(part)
            parts.append(part)
            part = Kernel(function, {}, [], {})
    return parts


def read_kernel(function: ir.Operation) -> Kernel | None:
    """None unless the kernel has exactly one part."""
    parts = read_parts(function)
    return parts[0] if len(parts) == 1 else None


def visible_key_bounds(kernel: Kernel) -> list[ir.Value]:
    """The arguments that have the bounds of a `VisibleKeys` or a `PlainKeys`, or none."""
    sides = {
        ir.IntegerAttr(side).value: argument
        for number, argument in enumerate(walk.body(kernel.function).arguments)
        if (side := functions.port_attributes(kernel.function, "arg", number).get(KEY_BOUND))
        is not None
    }
    return [sides[x] for x in sorted(sides)] if sides.keys() in ({0, 1}, {0, 1, 2}) else []


def _verify_accumulators(part: Kernel) -> None:
    for stage in part.stages:
        for access in (*stage.accesses.values(), *stage.outputs):
            loops = (s.name for s in sizes.symbols(access.address) if isinstance(s, Axis))
            is_local = access.buffer in part.initial and all(map(part.is_shared, loops))
            if access.is_temporary and not is_local:
                raise DlcompError(
                    "a stage's accumulators must be indexed by the shared loops of its part"
                )


def _read_stage(generic: ir.Operation, axes: dict[str, Axis]) -> Stage:
    analysis, body = current_context().analysis, walk.body(generic)
    names = functions.read_strings(generic.attributes[LOOPS])
    maps = [
        ir.AffineMapAttr(entry).value for entry in ir.ArrayAttr(generic.attributes["indexing_maps"])
    ]
    extents: dict[int, Size] = {}
    for operand, indexing in zip(generic.operands, maps, strict=True):
        for result, size in zip(indexing.results, shape_of(operand), strict=True):
            if isinstance(result, ir.AffineDimExpr):
                extents.setdefault(result.position, size)
    counters = [
        0 if extents[number] == 1 else axes.setdefault(name, Axis(name, extents[number])).expr
        for number, name in enumerate(names)
    ]
    for operation in walk.nested(generic, "linalg.index"):
        analysis.assume(
            operation.result, counters[ir.IntegerAttr(operation.attributes["dim"]).value]
        )

    operands = [
        _access(operand, [_evaluate(result, counters) for result in indexing.results])
        for operand, indexing in zip(generic.operands, maps, strict=True)
    ]
    pairs = zip(body.arguments, operands, strict=True)
    accesses: dict[ir.Value, Access] = {
        value: access for value, access in pairs if walk.is_used(value)
    }
    other_indices = []
    for operation in walk.nested(generic):
        if operation.name == "memref.load":
            buffer, *index = operation.operands
            accesses[operation.result] = _access(buffer, [analysis.size(at) for at in index])
        elif not is_index_arithmetic(operation):
            sources = filter(None, map(walk.defining, operation.operands))
            other_indices += [analysis.size(op.result) for op in sources if is_index_arithmetic(op)]

    kinds = ir.ArrayAttr(generic.attributes["iterator_types"])
    loops = frozenset(name for name in names if name in axes)
    reductions = loops & {
        name for name, kind in zip(names, kinds, strict=True) if "reduction" in str(kind)
    }
    input_count = ir.DenseI32ArrayAttr(generic.attributes["operandSegmentSizes"])[0]
    return Stage(body, loops, reductions, accesses, operands[input_count:], other_indices)


def is_index_arithmetic(operation: ir.Operation) -> bool:
    """Whether the size analysis knows the result, so that the op itself is not needed."""
    return operation.name in {"linalg.index", "memref.dim"} or size_rule(operation) is not None


def _evaluate(expr: ir.AffineExpr, counters: list[Size]) -> Size:
    if isinstance(expr, ir.AffineDimExpr):
        return counters[int(expr.position)]
    if isinstance(expr, ir.AffineConstantExpr):
        return int(expr.value)
    assert isinstance(expr, ir.AffineBinaryExpr)
    left, right = _evaluate(expr.lhs, counters), _evaluate(expr.rhs, counters)
    if isinstance(expr, ir.AffineAddExpr):
        return left + right
    if isinstance(expr, ir.AffineMulExpr):
        return left * right
    if isinstance(expr, ir.AffineModExpr):
        return left % right
    return sizes.ceildiv(left, right) if isinstance(expr, ir.AffineCeilDivExpr) else left // right


def _subview(operation: ir.Operation) -> list[Sizes]:
    """Its offsets, sizes and strides."""
    dynamic = map(current_context().analysis.size, list(operation.operands)[1:])
    lists = (operation.attributes[f"static_{name}"] for name in ("offsets", "sizes", "strides"))
    return [tuple(fill_dynamic(ir.DenseI64ArrayAttr(entries), dynamic)) for entries in lists]


def shape_of(buffer: ir.Value) -> Sizes:
    operation = walk.defining(buffer)
    if operation is None:
        return current_context().analysis.shape(buffer)
    if operation.name == "memref.subview":
        return _subview(operation)[1]
    dynamic = map(current_context().analysis.size, operation.operands)
    return tuple(fill_dynamic(ir.MemRefType(buffer.type).shape, dynamic))


def _access(buffer: ir.Value, index: list[Size]) -> Access:
    operation = walk.defining(buffer)
    if operation is not None and operation.name == "memref.subview":
        offsets, _, strides = _subview(operation)
        axes = zip(offsets, index, strides, strict=True)
        return _access(operation.operands[0], [start + at * step for start, at, step in axes])
    address = sizes.dot(index, sizes.row_major_strides(shape_of(buffer)))
    is_filled = operation is not None and _initial_value(buffer) is not None
    return Access(buffer, address, is_filled, operation is not None and not is_filled)


def _initial_value(buffer: ir.Value) -> ir.Value | None:
    return next((x.operands[0] for x in walk.users(buffer) if x.name == "linalg.fill"), None)


def data_dependent(size: Size, body: ir.Block) -> list[Symbol]:
    """The symbols of `size` that stand for values which `body` computes from its elements."""
    found = []
    for symbol in sizes.symbols(size):
        operation = walk.defining(symbol.origin) if isinstance(symbol.origin, ir.Value) else None
        if operation is not None and body.owner.operation in walk.ancestors(operation):
            found.append(symbol)
    return sorted(found, key=lambda symbol: symbol.age)
