"""Describes what each fused group computes, so that groups that are alike can share a kernel."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import compress

from mlir import ir

from dlcomp.dialects.core import Tensor, current_context, dtypes
from dlcomp.dialects.core.declare import Op, Trait, producer
from dlcomp.dialects.core.dtypes import INT32
from dlcomp.dialects.dlgraph.elementwise import Div, Rem
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Gather, Iota
from dlcomp.dialects.dlgraph.paged_cache import AppendToCache
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.tensor.fusion import Group, destination


@dataclass
class KernelBody:
    """What a group's kernel computes."""

    ops: list[Op]
    inputs: list[Tensor]
    out: Tensor
    description: Hashable
    """All that `KernelFunction` reads, but for the values of `parameters`."""
    parameters: dict[Tensor, Hashable]
    """The scalar constants that might as well be inputs, with their values."""


def bodies_of(groups: list[Group]) -> list[KernelBody]:
    """Layers that differ only in a few scalars, as quantized ones do, take those as inputs."""
    bodies, alike = [*map(_body_of, groups)], defaultdict(list)
    for body in bodies:
        alike[body.description].append(body)
    for family in alike.values():
        differ = [len(set(x)) > 1 for x in zip(*(body.parameters.values() for body in family))]
        for body in family:
            body.inputs += compress(body.parameters, differ)
    return bodies


def _body_of(group: Group) -> KernelBody:
    ops = _in_order_of_use(group)
    computed, out = {op.result for op in ops}, destination(group.root)
    operands = [tensor for op in ops for tensor in _operands_read(op)]
    inputs = [x for x in dict.fromkeys(operands) if x not in computed]
    if not group.root.has(Trait.SEQUENTIAL):  # Such an op reads all its operands from memory.
        inputs = [x for x in inputs if not scalar_constant(x)]
    parameters: dict[Tensor, Hashable] = {}
    return KernelBody(ops, inputs, out, _description(inputs, out, ops, parameters), parameters)


def scalar_constant(tensor: Tensor) -> Literal | None:
    return producer(tensor, Literal) if sizes.product(tensor.shape) == 1 else None


def _description(
    inputs: list[Tensor], out: Tensor, ops: list[Op], parameters: dict[Tensor, Hashable]
) -> Hashable:
    """Layers repeat, and this is quicker than building each again. Fills in `parameters`."""
    ports, analysis = [*inputs, out], current_context().analysis
    numbers = {x: number for number, x in enumerate([*ports, *(op.result for op in ops)])}

    may_index = any(map(_divides_or_indexes, ops))

    def of_op(op: Op) -> Hashable:
        operation = op.operation
        given = (analysis.size(x) for x in operation.operands if isinstance(x.type, ir.IndexType))
        attributes = tuple(operation.attributes.items())
        operands = tuple(map(of_operand, op.inputs))
        return operation.name, operation.result.type, attributes, operands, tuple(given)

    def of_operand(tensor: Tensor) -> Hashable:
        if tensor in numbers:
            return numbers[tensor]
        literal = scalar_constant(tensor)
        assert literal is not None
        # Two equal constants are built twice, and one that is used twice is built once.
        number = numbers.setdefault(tensor, len(ports) + len(numbers))
        is_wide = dtypes.kind(tensor.dtype) != "float" and tensor.dtype.itemsize > 2
        if is_wide and (tensor.dtype != INT32 or may_index):
            return number, of_op(literal)  # Dividing or indexing by a constant is far quicker.
        parameters[tensor] = of_op(literal)
        return number, tensor.value.type

    types = tuple((x.value.type, x.shape) for x in ports)
    return types, tuple(map(numbers.get, ports)), tuple(map(of_op, ops))


def _divides_or_indexes(op: Op) -> bool:
    """With int32 values, which otherwise are the sums and zero points of a quantized layer."""
    if isinstance(op, Gather):
        return op.indices.dtype == INT32
    return isinstance(op, Div | Rem | Iota) and op.result.dtype == INT32


def _in_order_of_use(group: Group) -> list[Op]:
    """An order that depends on the group alone, not on where its ops stand among others."""
    waiting = {op.result: op for op in group.ops}

    def visit(op: Op) -> list[Op]:
        before = [
            x for tensor in op.inputs if tensor in waiting for x in visit(waiting.pop(tensor))
        ]
        return [*before, op]

    return visit(group.root)


def updated_operand(op: Op) -> int | None:
    """The number of the input that `op` changes in place, and so reads through its destination."""
    if op.has(Trait.DESTINATION):
        return len(op.inputs) - 1
    return 0 if isinstance(op, Scatter | AppendToCache) and op.out == op.inputs[0] else None


def _operands_read(op: Op) -> list[Tensor]:
    return [x for number, x in enumerate(op.inputs) if number != updated_operand(op)]
