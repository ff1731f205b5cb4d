"""Reads a kernel as a matrix product: which loops are its rows and columns, and what it multiplies.

A convolution is one too, whose factors are gathered as they are fetched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size, Symbol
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
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.to_linalg.scalars import FROM_BFLOAT16


@dataclass(frozen=True)
class Factor:
    body: Body
    """Computes one element of it."""
    loops: Sequence[Loop]
    """Those over the result that it alone moves with."""
    is_along_sum: bool
    """Whether its elements are adjacent along the sum, and so are best fetched along that."""
    narrow: str | None
    """The type "f16" or "bf16", if it is widened from that."""


@dataclass(frozen=True)
class Product:
    rows: Factor
    columns: Factor
    """The result's elements are adjacent along its last loop, if along any."""
    batch: Sequence[Loop]
    summed: Sequence[Loop]
    total: ir.Value
    """The temporary."""

    @property
    def element(self) -> ir.Type:
        return self.total.type.element_type

    @property
    def narrow(self) -> str | None:
        return self.rows.narrow if self.rows.narrow == self.columns.narrow else None


def product_of(nest: Nest) -> Product | None:
    first, *others = nest.kernel.stages
    if len(others) != 1 or nest.private(others[0]) or first.writes or not nest.private(first):
        return None
    body = read_body(first)
    if (nodes := _multiplied(body.results[0])) is None:
        return None
    if any(isinstance(x, Compute) and x.symbol for x in _within(body)):
        return None  # An address is read from memory.
    parts = [set(_needed(node)) for node in nodes]
    moved = [{symbol for x in part for symbol in _counters(nest, x)} for part in parts]
    free = [x for x in nest.shared if x.mode is Mode.SERIAL]
    # A loop whose extent depends on another must be in a group with that one.
    owners = {x.name: tuple(x.counter in each for each in moved) for x in free}
    for loop in free:
        tied = (x for x in free if x.counter in sizes.symbols(loop.extent))
        if any(owners[x.name] not in (owners[loop.name], (True, True)) for x in tied):
            return None
    own = [[x for x in free if owners[x.name] == side] for side in ((True, False), (False, True))]
    if not all(own):
        return None
    reads = [[x.access for x in part if isinstance(x, Read)] for part in parts]
    summed = _by_stride(nest, nest.private(first), reads[0] + reads[1])
    if any(sizes.symbols(x.extent) & {y.counter for y in free} for x in summed):
        return None
    factors = [
        Factor(
            Body([x for x in body.steps if x in part], [node]),
            loops,
            any(nest.stride(x, summed[-1]) == 1 for x in accesses),
            _narrow(node),
        )
        for node, part, loops, accesses in zip(nodes, parts, own, reads)
    ]
    factors.sort(key=lambda x: free.index(x.loops[-1]))
    batch = [x for x in free if x not in own[0] + own[1]]
    return Product(factors[0], factors[1], batch, summed, first.outputs[0].buffer)


def _multiplied(update: Node) -> Sequence[Node] | None:
    match update:
        case Compute(name, (left, right, Read(total))) if name == MULTIPLY_ADD:
            return (left, right) if total.is_temporary else None
        case Compute("arith.addi", (Compute("arith.muli", factors), Read(total))):
            return factors if total.is_temporary else None
    return None


def _within(body: Body) -> Iterator[Node | Choice]:
    for step in body.steps:
        yield step
        if isinstance(step, Choice):
            yield from (*_within(step.then), *_within(step.otherwise))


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


def _narrow(node: Node) -> str | None:
    if not isinstance(node, Compute):
        return None
    if node.name == "arith.extf" and isinstance(source := node.operands[0], Compute):
        return str(source.type) if str(source.type) in ("f16", "bf16") else None
    return "bf16" if FROM_BFLOAT16 in node.attributes else None
