"""A stage's body, read once: a tile evaluates it dozens of times, and the bindings are slow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import OpSet, current_context, walk
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.emit import CONTRACT
from dlcomp.lowering.schedule.kernel import Access, Stage, is_index_arithmetic

MULTIPLY_ADD = "vector.fma"
RUNNING_MAXIMUM = "running maximum"
"""`arith.maxnumf` of an accumulator, which is never NaN, and so needs just one comparison."""
RUNNING_MAXIMUM_OR_NAN = "running maximum or NaN"
"""`arith.maximumf` of an accumulator. It takes 0 and -0 as equal, which halves its work."""
_RUNNING = {"arith.maxnumf": RUNNING_MAXIMUM, "arith.maximumf": RUNNING_MAXIMUM_OR_NAN}


@dataclass(frozen=True, eq=False)
class Outside:
    """A value from before the generic."""

    value: ir.Value


@dataclass(frozen=True, eq=False)
class Index:
    size: Size
    is_condition: bool


@dataclass(frozen=True, eq=False)
class Read:
    access: Access


@dataclass(frozen=True, eq=False)
class Compute:
    name: str
    operands: tuple[Node, ...]
    type: ir.Type
    attributes: Mapping[str, ir.Attribute]
    location: ir.Location
    symbol: Symbol | None
    """How addresses know the result, if it is an index that was read from a tensor."""


@dataclass(frozen=True, eq=False)
class Choice:
    condition: Size
    then: Body
    otherwise: Body
    types: list[ir.Type]


@dataclass(frozen=True, eq=False)
class Outcome:
    choice: Choice
    number: int


Node = Outside | Index | Read | Compute | Outcome


@dataclass(frozen=True, eq=False)
class Body:
    steps: list[Read | Compute | Choice]
    results: list[Node]


def _contracted_product(operation: ir.Operation) -> ir.Operation | None:
    """The multiplication that makes one instruction with `operation`."""
    product = walk.defining(operation.operands[0]) if operation.name == "arith.addf" else None
    if product is None or product.name != "arith.mulf" or len(walk.users(product.result)) > 1:
        return None
    may_contract = all(str(x.attributes["fastmath"]) == CONTRACT for x in (operation, product))
    return product if may_contract and product.block == operation.block else None


def read_body(stage: Stage) -> Body:
    if stage.dot:
        dot, *packed = stage.dot
        reads, accumulator = tuple(map(Read, [*stage.outputs, *packed])), stage.body.arguments[-1]
        only = Compute(dot.name, reads, accumulator.type, {}, accumulator.location, None)
        return Body([only], [only])
    analysis = current_context().analysis
    nodes: dict[ir.Value, Node] = {value: Read(access) for value, access in stage.accesses.items()}

    def node(value: ir.Value) -> Node:
        if value not in nodes:
            source = walk.defining(value)
            if source is not None and is_index_arithmetic(source):
                nodes[value] = Index(analysis.size(value), not isinstance(value.type, ir.IndexType))
            else:
                nodes[value] = Outside(value)
        return nodes[value]

    def step(operation: ir.Operation) -> Read | Compute | Choice:
        if operation.name == "scf.if":
            then, otherwise = map(body, walk.blocks(operation))
            types = [result.type for result in operation.results]
            choice = Choice(analysis.size(operation.operands[0]), then, otherwise, types)
            nodes.update((x, Outcome(choice, n)) for n, x in enumerate(operation.results))
            return choice
        result = operation.result
        if isinstance(load := nodes.get(result), Read):
            return load
        symbol = (
            sizes.as_atom(analysis.size(result)) if isinstance(result.type, ir.IndexType) else None
        )
        operands, attributes = tuple(map(node, operation.operands)), operation.attributes.items()
        name = operation.name
        if (product := _contracted_product(operation)) is not None:
            name, attributes = MULTIPLY_ADD, []
            operands = (*map(node, product.operands), operands[1])
        elif name in _RUNNING and isinstance(accumulator := operands[0], Read):
            is_running = accumulator.access.is_temporary and accumulator.access in stage.outputs
            name = _RUNNING[name] if is_running else name
        nodes[result] = computed = Compute(
            name,
            operands,
            result.type,
            dict(attributes),
            operation.location,
            symbol if isinstance(symbol, Symbol) else None,
        )
        return computed

    def body(block: ir.Block) -> Body:
        *operations, terminator = walk.operations(block)
        contracted = OpSet(map(_contracted_product, operations))
        steps = [step(x) for x in operations if x not in contracted and not is_index_arithmetic(x)]
        return Body(steps, [node(operand) for operand in terminator.operands])

    return body(stage.body)
