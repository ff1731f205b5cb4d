"""Recognises a kernel as a matmul: its two operands, how they are stored, and its axes.

A convolution is one too, whose operands are gathered as they are read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir

from dlcomp.dialects.attributes import FROM_BFLOAT16, REDUCED
from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.schedule.bodies import (
    MULTIPLY_ADD,
    Body,
    Choice,
    Compute,
    Index,
    Node,
    Outcome,
    Read,
    read_body,
)
from dlcomp.lowering.schedule.kernel import Access, Stage
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.target.microkernels import REDUCED_INT8

_WIDENINGS = {
    ("arith.extui", "i8"): "uint8",
    ("arith.extsi", "i8"): "int8",
    ("arith.extsi", "i16"): "int16",
    ("arith.extf", "f16"): "float16",
    ("arith.extf", "bf16"): "bfloat16",
}


@dataclass(frozen=True)
class Operand:
    body: Body
    """Computes one element of it."""
    nodes: list[Node | Choice]
    """All that this takes, from the element back to the loads."""

    @property
    def reads(self) -> list[Access]:
        return [x.access for x in self.nodes if isinstance(x, Read)]

    @property
    def narrow(self) -> str | None:
        """The type that it is widened from, if any."""
        match self.nodes:
            case [Compute(attributes=attributes), *_] if REDUCED in attributes:
                return REDUCED_INT8
            case [Compute(name), Compute(type=source), *_] if (name, str(source)) in _WIDENINGS:
                return _WIDENINGS[name, str(source)]
            case [Compute(name), Read(access)]:
                return _WIDENINGS.get((name, str(access.buffer.type.element_type)))
            case [Compute(attributes=attributes), *_] if FROM_BFLOAT16 in attributes:
                return "bfloat16"
        return None

    @property
    def is_read_as_stored(self) -> bool:
        """Whether it is one load, with nothing after that but a widening."""
        *steps, last = self.nodes
        is_plain = all(isinstance(x, Compute) and x.name == "arith.bitcast" for x in steps[1:])
        return is_plain and isinstance(last, Read)

    @property
    def is_widened_load(self) -> bool:
        """The same, also where the widening takes several steps, as that of bfloat16 does."""
        match self.nodes[0]:
            case Compute(_, (Compute(_, (Compute("arith.extui", (Read(),)), _)),), _, attributes):
                return FROM_BFLOAT16 in attributes
        return self.is_read_as_stored

    def varies(self, nest: Nest, loop: Loop) -> bool:
        return any(loop.counter in _counters(nest, node) for node in self.nodes)


def operands_of(stage: Stage) -> list[Operand]:
    """The two whose products the stage adds up, or none if it does anything else."""
    body = read_body(stage)
    needed = ((node, _needed(node)) for node in _multiplied(body.results[0]) or ())
    return [Operand(Body([x for x in body.steps if x in own], [node]), own) for node, own in needed]


def panel_and_streamed(nest: Nest) -> list[Operand]:
    """The operand that is the same for all rows of a tile, then the other; or nothing."""
    operands = operands_of(nest.kernel.stages[0])
    rows = [x for x in nest.shared if x.mode is Mode.UNROLLED]
    for pair in (operands, operands[::-1]) if operands and rows else ():
        if not any(pair[0].varies(nest, x) for x in rows):
            return pair
    return []


@dataclass(frozen=True)
class Matmul:
    axes: Contraction[Loop]
    """The result's elements are adjacent along the last of the columns, if along any loop."""
    lhs: Operand
    rhs: Operand
    accumulator: ir.Value

    @property
    def element(self) -> ir.Type:
        return self.accumulator.type.element_type

    @property
    def half(self) -> str | None:
        """MLIR's name for the type of half floats that both operands are widened from, if any."""
        names = {"float16": "f16", "bfloat16": "bf16"}
        return names.get(self.lhs.narrow or "") if self.lhs.narrow == self.rhs.narrow else None


def matmul_of(nest: Nest) -> Matmul | None:
    """None unless it has both rows and columns, and each group of loops is a range of its own."""
    first, *others = nest.kernel.stages
    if len(others) != 1 or nest.private(others[0]) or first.writes or not nest.private(first):
        return None
    operands, free = operands_of(first), [x for x in nest.shared if x.mode is Mode.SERIAL]
    if not operands or any(isinstance(x, Compute) and x.symbol for y in operands for x in y.nodes):
        return None  # With a symbol, an address is read from memory.
    summed = _by_stride(nest, nest.private(first), operands[0].reads + operands[1].reads)
    for lhs, rhs in (operands, operands[::-1]):
        axes = Contraction.of(free, summed, partial(lhs.varies, nest), partial(rhs.varies, nest))
        if axes.rows and axes.columns and free.index(axes.rows[-1]) < free.index(axes.columns[-1]):
            is_boxed = all(
                _is_closed(x, axes.batch, free) for x in (axes.batch, axes.rows, axes.columns)
            )
            is_boxed &= _is_closed(axes.summed, [], free)
            return Matmul(axes, lhs, rhs, first.outputs[0].buffer) if is_boxed else None
    return None


def _is_closed(group: list[Loop], outer: list[Loop], free: list[Loop]) -> bool:
    """Whether the extents in `group` depend on none of `free` but its own and `outer`."""
    foreign = {x.counter for x in free if x not in group + outer}
    return not any(sizes.symbols(loop.extent) & foreign for loop in group)


def _multiplied(update: Node) -> Sequence[Node] | None:
    match update:
        case Compute(name, (left, right, Read(accumulator))) if name == MULTIPLY_ADD:
            return (left, right) if accumulator.is_temporary else None
        case Compute("arith.addi", (Compute("arith.muli", operands), Read(accumulator))):
            return operands if accumulator.is_temporary else None
    return None


def _needed(start: Node) -> list[Node | Choice]:
    found: list[Node | Choice] = [start]
    for node in found:
        more: Sequence[Node | Choice] = ()
        if isinstance(node, Compute):
            more = node.operands
        elif isinstance(node, Outcome):
            more = [node.choice]
        elif isinstance(node, Choice):
            more = [y for x in (node.then, node.otherwise) for y in (*x.steps, *x.results)]
        found += [x for x in dict.fromkeys(more) if x not in found]
    return found


def _counters(nest: Nest, node: Node | Choice) -> frozenset[Symbol]:
    size: Size = 0
    if isinstance(node, Read):
        size = node.access.address
    elif isinstance(node, Index):
        size = node.size
    elif isinstance(node, Choice):
        size = node.condition
    return sizes.symbols(nest.in_loops(size))


def _by_stride(nest: Nest, loops: list[Loop], accesses: Sequence[Access]) -> list[Loop]:
    """With one along which elements are adjacent last."""
    if any(x.extent != x.span for x in loops):
        return loops
    return sorted(loops, key=lambda loop: sum(nest.stride(x, loop) == 1 for x in accesses))
