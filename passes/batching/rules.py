"""The batched form of each op. One that has none runs once for each example."""

import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch

from dlcomp.dialects.core import Op, Tensor, Trait
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import AlongAxis
from dlcomp.dialects.dlgraph.host import Identity
from dlcomp.dialects.dlgraph.movement import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reshape,
    Retype,
    Slice,
    Transpose,
)
from dlcomp.dialects.dlgraph.reductions import Contract, Conv, Reduce, Window
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import Size, sizes


@dataclass(frozen=True)
class Batch:
    """What a rule may ask. The operands of its op have the first axis already, if they vary."""

    size: Size
    varies: Callable[[Tensor], bool]

    def full(self, x: Tensor) -> Tensor:
        """With the first axis in any case."""
        return x if self.varies(x) else build.broadcast(x, [self.size, *x.shape])

    def offsets(self, rank: int, step: Size) -> Tensor:
        """`step` times the number of each example."""
        return build.mul(build.iota([self.size, *[1] * (rank - 1)]), step)


@singledispatch
def batched(op: Op, batch: Batch) -> Tensor | None:
    return op.mapped(batch.full).build() if op.has(Trait.ELEMENTWISE) else None


@batched.register
def _(op: Identity | Argsort, batch: Batch) -> Tensor:
    return op.build()


@batched.register
def _(op: Retype, batch: Batch) -> Tensor:
    return op.input


@batched.register
def _(op: AlongAxis | Cumulative, batch: Batch) -> Tensor:
    return replace(op, axis=op.axis + 1).build()  # type: ignore[type-var]


@batched.register
def _(op: Reduce, batch: Batch) -> Tensor:
    return build.reduce(op.input, op.kind, [axis + 1 for axis in op.axes])


@batched.register
def _(op: Window, batch: Batch) -> Tensor:
    return build.window(op.input, op.kind, op.window, op.strides, op.dilations)


@batched.register
def _(op: Broadcast, batch: Batch) -> Tensor:
    aligned = build.unsqueeze(op.input, range(1, len(op.shape) + 2 - op.input.rank))
    return Broadcast(aligned, (batch.size, *op.shape)).build()


@batched.register
def _(op: Reshape, batch: Batch) -> Tensor:
    return Reshape(op.input, (batch.size, *op.shape)).build()


@batched.register
def _(op: Transpose, batch: Batch) -> Tensor:
    return build.transpose(op.input, [0, *(axis + 1 for axis in op.perm)])


@batched.register
def _(op: Slice, batch: Batch) -> Tensor:
    return Slice(op.input, (0, *op.starts), (1, *op.steps), (batch.size, *op.shape)).build()


@batched.register
def _(op: Pad, batch: Batch) -> Tensor | None:
    if batch.varies(op.value):
        return None
    return Pad(op.input, op.value, (0, *op.low), (0, *op.high), (0, *op.interior)).build()


@batched.register
def _(op: Concat, batch: Batch) -> Tensor:
    return build.join([*map(batch.full, op.pieces)], op.dim + 1)


@batched.register
def _(op: Contract, batch: Batch) -> Tensor:
    left, right, result = op.labels()
    new = next(label for label in string.ascii_letters if label not in op.equation)
    equation = f"{new * batch.varies(op.lhs)}{left},{new * batch.varies(op.rhs)}{right}"
    return build.contract(f"{equation}->{new}{result}", op.lhs, op.rhs)


@batched.register
def _(op: Conv, batch: Batch) -> Tensor | None:
    """Examples join the images if they share the weights, and else are groups of channels."""
    if not batch.varies(op.weights):
        result = replace(op, input=_merged(op.input, 0)).build()
        return build.reshape(result, [*op.input.shape[:2], *result.shape[1:]])
    if not isinstance(batch.size, int) or batch.size == 0:
        return None
    images = _merged(_moved(batch.full(op.input), 0, 1, 1), 1)
    groups = op.groups * batch.size
    result = build.conv(images, _merged(op.weights, 0), op.strides, op.dilations, groups)
    shape = [result.shape[0], *op.weights.shape[:2], *result.shape[2:]]
    return _moved(build.reshape(result, shape), 1, 1, 0)


@batched.register
def _(op: Gather, batch: Batch) -> Tensor:
    if not batch.varies(op.indices):
        return replace(op, axis=op.axis + 1).build()
    if not batch.varies(op.data):
        return _moved(op.build(), op.axis, 1, 0)
    length, rank = op.data.shape[op.axis + 1], op.indices.rank
    inside = build.maximum(build.minimum(op.indices, length - 1), 0)
    rows = _merged(_moved(op.data, op.axis + 1, 1, 1), 0)
    taken = Gather(rows, inside + batch.offsets(rank, length), 0).build()
    return _moved(taken, 1, rank - 1, 1 + op.axis)


@batched.register
def _(op: Scatter, batch: Batch) -> Tensor:
    data, indices, updates = map(batch.full, (op.data, op.indices, op.updates))
    length = data.shape[1]
    is_inside = build.bitwise_and(build.less_equal(0, indices), build.less(indices, length))
    places = build.select(is_inside, indices + batch.offsets(2, length), -1)
    result = build.scatter(_merged(data, 0), _merged(places, 0), _merged(updates, 0), op.kind)
    return build.reshape(result, data.shape)


def _merged(x: Tensor, axis: int) -> Tensor:
    """With the next axis."""
    both = sizes.product(x.shape[axis : axis + 2])
    return build.reshape(x, [*x.shape[:axis], both, *x.shape[axis + 2 :]])


def _moved(x: Tensor, first: int, count: int, to: int) -> Tensor:
    """`count` adjacent axes, the first of which becomes axis `to`."""
    moving = range(first, first + count)
    others = [axis for axis in range(x.rank) if axis not in moving]
    return build.transpose(x, [*others[:to], *moving, *others[to:]])
