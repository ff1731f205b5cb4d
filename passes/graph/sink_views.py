"""Moves transposes and reshapes down the graph, until they merge with others or cancel.

Both are views, so one that has other users is moved past this one at no cost.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DECLARED, Ints, Op, OpSet, Sizes, Tensor, producer, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import AlongAxis
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reshape,
    Slice,
    Transpose,
    matching_axes,
    static,
)
from dlcomp.dialects.dlgraph.reductions import Conv, Reduce, Window
from dlcomp.dialects.dlgraph.sequential import Cumulative
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.graph import views
from dlcomp.passes.infra.matching import elementwise_cone, splat, unrepeated
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

T = TypeVar("T")

LOOKAHEAD = 128
"""How many ops are searched for one that a transpose could merge with."""
_EPILOGUE_VALUES = 16
_LONGEST_TILED = 1 << 14
_PASSABLE = Elementwise | Concat | Pad | Slice | Window | AlongAxis | Cumulative | Gather

sinking = Patterns("dlgraph", "tensor")
for _merge in (
    views.drop_same_shape,
    views.merge_reshapes,
    views.merge_reshapes_around_transpose,
    views.merge_transposes,
    views.fold_transposed_operand,
):
    sinking.pattern(_merge)


@register_pass("sink-views")
def sink_views(root: ir.Operation) -> None:
    """Moves transposes and reshapes down, so that they merge or cancel."""
    sinking.apply(root)


def _may_merge_below(tensor: Tensor) -> bool:
    """Otherwise the ops on the way would only be left to work along worse axes."""
    seen = OpSet()
    frontier = deque([tensor.value])
    while frontier:
        for use in frontier.popleft().uses:
            user = use.owner.operation
            cls = DECLARED.get(user.name, Op)
            if issubclass(cls, Transpose | Reduce):
                return True
            if user not in seen:
                seen.add(user)
                if len(seen) > LOOKAHEAD:
                    return False
                if issubclass(cls, _PASSABLE):
                    frontier.append(user.result)
    return False


def _undone(entries: Sequence[T], perm: Ints) -> tuple[T, ...]:
    """One entry per axis of a transpose's result, in the order of its input."""
    return tuple(entries[perm.index(axis)] for axis in range(len(perm)))


def _reshaped(tensor: Tensor, shape: Sizes) -> Tensor:
    if literal := producer(tensor, Literal):
        return build.constant(literal.evaluate().reshape(shape))
    return Reshape(tensor, shape).build()


def _before_transpose(tensor: Tensor, perm: Ints) -> Tensor:
    """What `tensor` is the transpose of."""
    inverse = _undone(range(len(perm)), perm)
    if literal := producer(tensor, Literal):
        return build.constant(literal.evaluate().transpose(inverse))
    if (repeat := producer(tensor, Broadcast)) is None:
        return Transpose(tensor, inverse).build()
    if repeat.input.rank == 0:
        return Broadcast(repeat.input, _undone(repeat.shape, perm)).build()
    shape = repeat.source_shape
    small = repeat.input if shape == repeat.input.shape else _reshaped(repeat.input, shape)
    return Broadcast(_before_transpose(small, perm), _undone(repeat.shape, perm)).build()


def _is_free(tensor: Tensor) -> bool:
    """Whether transposing it adds no work between two ops."""
    source = walk.defining(tensor.value)
    return source is None or issubclass(DECLARED.get(source.name, Op), Literal | Broadcast)


def _follows_conv(tensor: Tensor) -> bool:
    """Whether what is done to it can join a convolution's kernel, as in a transposed one."""
    ops = elementwise_cone(unrepeated(tensor), _EPILOGUE_VALUES)
    return any(isinstance(op, Conv) for op in ops)


@sinking.pattern
def sink_transposes_of_operands(op: Elementwise | Concat) -> Tensor | None:
    """f(transpose(x), transpose(y), c) = transpose(f(x, y, transpose⁻¹(c)))"""
    moved = {x: inner for x in op.inputs if (inner := producer(x, Transpose))}
    others = [x for x in op.inputs if x not in moved]
    if len(perms := {inner.perm for inner in moved.values()}) != 1:
        return None
    (perm,) = perms
    # A mere scale always goes up, to the matmul into whose weights it may fold.
    is_scale = bool(others) and all(splat(x) is not None for x in others)
    is_epilogue = isinstance(op, Elementwise) and all(
        _follows_conv(x.input) for x in moved.values()
    )
    if not all(map(_is_free, others)) or not (
        is_scale or is_epilogue or _may_merge_below(op.result)
    ):
        return None
    # Two arguments would only hand the transpose back and forth.
    if any(walk.defining(x.value) is None for x in others) and all(
        _is_free(inner.input) for inner in moved.values()
    ):
        return None
    before = op.mapped(lambda x: moved[x].input if x in moved else _before_transpose(x, perm))
    if isinstance(before, Concat):
        before.dim = perm[before.dim]
    return Transpose(before.build(), perm).build()


@sinking.pattern
def sink_transpose_per_axis(op: Pad | Slice | Window) -> Tensor | None:
    if (inner := producer(op.input, Transpose)) is None or not _may_merge_below(op.result):
        return None
    before = replace(op, input=inner.input)
    for name, codec in op.codecs.items():
        if codec.label in {"sizes", "ints"}:
            setattr(before, name, _undone(getattr(op, name), inner.perm))
    return Transpose(before.build(), inner.perm).build()


@sinking.pattern
def sink_transpose_along_axis(op: AlongAxis | Cumulative | Gather) -> Tensor | None:
    if (inner := producer(op.inputs[0], Transpose)) is None or op.result.rank != len(inner.perm):
        return None
    if not _may_merge_below(op.result):
        return None
    operands = iter([inner.input, *op.inputs[1:]])
    before = op.mapped(lambda _: next(operands))
    before.axis = inner.perm[op.axis]
    return Transpose(before.build(), inner.perm).build()


@sinking.pattern
def reduce_before_transpose(op: Reduce) -> Tensor | None:
    if (inner := producer(op.input, Transpose)) is None:
        return None
    axes = sorted(inner.perm[axis] for axis in op.axes)
    kept = [axis for axis in inner.perm if axis not in axes]
    reduced = Reduce(inner.input, op.kind, tuple(axes)).build()
    return build.transpose(reduced, map(sorted(kept).index, kept))


def _source_shape_before(repeat: Broadcast, old: Sizes) -> Sizes | None:
    """The shape from which a broadcast to `old` gives the same elements, if there is one."""
    small, result = repeat.source_shape, list[Size]([1] * len(old))
    for old_axes, new_axes in matching_axes(old, repeat.shape):
        if all(small[axis] == 1 for axis in new_axes):
            continue
        if any(small[axis] != repeat.shape[axis] for axis in new_axes):
            return None
        for axis in old_axes:
            result[axis] = old[axis]
    # With sizes that are equal only at run time, the counts may not be known to agree.
    return tuple(result) if sizes.product(result) == sizes.product(small) else None


def _tiled_constant(repeat: Broadcast, old: Sizes) -> Tensor | None:
    """A small constant that is repeated within one axis of `old`, written out along that axis."""
    literal, small = producer(repeat.input, Literal), repeat.source_shape
    runs = [x for x in matching_axes(old, repeat.shape) if any(small[axis] != 1 for axis in x[1])]
    if literal is None or len(runs) != 1 or len(runs[0][0]) != 1:
        return None
    ((axis,), parts), written = runs[0], [*small]
    for part in parts:
        written[part] = repeat.shape[part]
    if tuple(written) == small or not sizes.at_most(old[axis], _LONGEST_TILED):
        return None
    if not all(isinstance(size, int) for size in written):
        return None
    values = np.broadcast_to(literal.evaluate().reshape(static(small)), static(tuple(written)))
    return build.constant(values.reshape([-1 if n == axis else 1 for n in range(len(old))]))


@sinking.pattern
def sink_reshapes_of_operands(op: Elementwise) -> Tensor | None:
    """f(reshape(x), reshape(y), broadcast(c)) = reshape(f(x, y, broadcast(reshape(c))))"""
    before = {x: inner.input for x in op.inputs if (inner := producer(x, Reshape))}
    if len(shapes := {x.shape for x in before.values()}) != 1:
        return None
    (old,) = shapes
    for x in op.inputs:
        if x in before:
            continue
        if producer(x, Literal) and all(isinstance(size, int) for size in old):
            before[x] = _reshaped(x, old)
        elif (repeat := producer(x, Broadcast)) and (tiled := _tiled_constant(repeat, old)):
            before[x] = Broadcast(tiled, old).build()
        elif repeat and (small := _source_shape_before(repeat, old)) is not None:
            source = _reshaped(repeat.input, small) if repeat.input.rank else repeat.input
            before[x] = Broadcast(source, old).build()
        else:
            return None
    return Reshape(op.mapped(before.__getitem__).build(), op.result.shape).build()
