"""Questions that patterns ask about values."""

import math
from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.core import Op, OpT, Sizes, Tensor, Trait, producer, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Binary
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape, View
from dlcomp.dialects.dlgraph.narrow_operands import Decode, Widen
from dlcomp.dialects.symbolic import Size, Symbol, sizes


def only_user(value: ir.Value) -> ir.Operation | None:
    """The op that uses `value`, if there is exactly one use."""
    return next(value.uses).owner.operation if walk.is_used_once(value) else None


def sole_producer(tensor: Tensor, cls: type[OpT]) -> OpT | None:
    """As `producer`, if `tensor` has one use: the op goes when its user is replaced."""
    return producer(tensor, cls) if walk.is_used_once(tensor.value) else None


def either_way(op: Binary | None) -> Iterator[tuple[Tensor, Tensor]]:
    """The operands, and if the op is commutative then in the other order too."""
    if op is not None:
        yield op.lhs, op.rhs
        if op.has(Trait.COMMUTATIVE):
            yield op.rhs, op.lhs


def filled_like(tensor: Tensor, value: float) -> Tensor:
    return Broadcast(build.constant(value, tensor.dtype), tensor.shape).build()


def unrepeated(tensor: Tensor) -> Tensor:
    """What `tensor` is before any broadcasts and reshapes."""
    while (repeat := producer(tensor, Broadcast) or producer(tensor, Reshape)) is not None:
        tensor = repeat.input
    return tensor


def splat(tensor: Tensor) -> float | None:
    """The value of every element, if the tensor is one constant repeated."""
    tensor = unrepeated(tensor)
    if sizes.product(tensor.shape) != 1 or (value := build.known(tensor)) is None:
        return None
    item: float = value.item()
    return item


def is_splat(tensor: Tensor, value: float, *, tolerance: float = 0.0) -> bool:
    found = splat(tensor)
    return found is not None and math.isclose(found, value, rel_tol=tolerance)


def underlying(tensor: Tensor, index: Sizes) -> tuple[Tensor, Sizes]:
    """The tensor that `tensor` is a view of, and where its element at `index` is in that."""
    while view := producer(tensor, View):
        tensor, index = view.input, view.source_index(index)
    return tensor, index


def unwidened(operand: Tensor) -> Tensor:
    return widening.input if (widening := producer(operand, Widen)) else operand


def is_constant(tensor: Tensor) -> bool:
    tensor = unviewed(unwidened(tensor))
    if (decoding := producer(tensor, Decode)) is not None:
        return all(map(is_constant, decoding.inputs))
    return producer(tensor, Literal) is not None


def stride_along(tensor: Tensor, axis: int) -> Size | None:
    """How far apart in memory neighbours along `axis` are, if they are evenly spaced."""
    index = [Symbol(f"i{n}", limit=size) for n, size in enumerate(tensor.shape)]
    source, at = underlying(tensor, tuple(symbol.expr for symbol in index))
    offset = sizes.dot(at, sizes.row_major_strides(source.shape))
    return sizes.slope(offset, index[axis])


def unbroadcast(x: Tensor) -> Tensor:
    """With the same rank."""
    small = repeat.input if (repeat := producer(x, Broadcast)) else x
    small = unbroadcast(small) if repeat else small
    return build.reshape(small, (1,) * (x.rank - small.rank) + small.shape)


def unviewed(tensor: Tensor) -> Tensor:
    while seen := producer(tensor, View):
        tensor = seen.input
    return tensor


def elementwise_cone(tensor: Tensor, limit: int) -> Iterator[Op]:
    """Its op and, through elementwise ones, those before it, until `limit` values are found."""
    found = [tensor]
    for each in found:
        if op := producer(each, Op):
            yield op
            if op.has(Trait.ELEMENTWISE) and len(found) < limit:
                found += [operand for operand in op.inputs if operand not in found]
