"""Identities of the ops that only move elements."""

import operator
import string
from dataclasses import replace

import numpy as np

from dlcomp.dialects.core import Sizes, Tensor, producer, view, walk
from dlcomp.dialects.dlgraph import build, movement
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import only_user, sole_producer
from dlcomp.passes.infra.rewrite import Patterns, states_more, takes_any_sizes

views = Patterns("dlgraph", "tensor")


@views.pattern
def drop_same_shape(op: movement.Reshape | movement.Broadcast) -> Tensor | None:
    return op.input if op.shape == op.input.shape else None


@views.pattern
def merge_reshapes(outer: movement.Reshape) -> Tensor | None:
    if inner := producer(outer.input, movement.Reshape):
        return movement.Reshape(inner.input, outer.shape).build()
    return None


@views.pattern
def merge_broadcasts(outer: movement.Broadcast) -> Tensor | None:
    if inner := producer(outer.input, movement.Broadcast):
        return movement.Broadcast(inner.input, outer.shape).build()
    return None


@views.pattern
def merge_transposes(outer: movement.Transpose) -> Tensor | None:
    """transpose(transpose(x, p), q) = transpose(x, p∘q)"""
    if inner := producer(outer.input, movement.Transpose):
        return build.transpose(inner.input, [inner.perm[axis] for axis in outer.perm])
    return None


@views.pattern
def transpose_of_unit_axes(op: movement.Transpose) -> Tensor | None:
    """Moving only axes of size 1 moves no element."""
    moved = [axis for axis in op.perm if op.input.shape[axis] != 1]
    return build.reshape(op.input, op.result.shape) if moved == sorted(moved) else None


@views.pattern
def merge_reshapes_around_transpose(outer: movement.Reshape) -> Tensor | None:
    """reshape(transpose(reshape(x))) = reshape(transpose(x)), if the inner one only joins axes"""
    middle = producer(outer.input, movement.Transpose)
    if middle is None or (inner := producer(middle.input, movement.Reshape)) is None:
        return None
    runs = list(movement.matching_axes(inner.input.shape, inner.shape))
    if any(len(new) != 1 for _, new in runs):
        return None
    joined = {new[0]: old for old, new in runs}
    perm = [axis for each in middle.perm for axis in joined.get(each, ())]
    units = [axis for axis in range(inner.input.rank) if axis not in perm]
    return movement.Reshape(build.transpose(inner.input, units + perm), outer.shape).build()


@views.pattern
def fold_transposed_operand(op: Contract) -> Tensor | None:
    """An equation can name its operands' axes in any order."""
    *labels, result = op.labels()
    operands = op.inputs
    for side, operand in enumerate(op.inputs):
        if inner := producer(operand, movement.Transpose):
            operands[side] = inner.input
            labels[side] = "".join(labels[side][axis] for axis in np.argsort(inner.perm))
    if operands == op.inputs:
        return None
    return Contract(operands[0], operands[1], f"{','.join(labels)}->{result}").build()


@views.pattern
def share_tiled_weights(op: Contract) -> Tensor | None:
    """Weights that are tiled for each item of a batch would be packed in each run."""
    (left, right, result), merged = op.labels(), producer(op.rhs, movement.Reshape)
    repeat = producer(merged.input, movement.Broadcast) if merged else None
    if not (repeat and repeat.shape and left[:1] == right[:1] == result[:1] != ""):
        return None
    (copies, *rest), (total, *matrix) = repeat.shape, op.rhs.shape
    if repeat.source_shape != (1, *rest) or (left + right).count(left[0]) != 2:
        return None
    count = sizes.product(rest) // sizes.maximum(sizes.product(matrix), 1)
    if copies * count != total or count * sizes.product(matrix) != sizes.product(rest):
        return None
    item = next(x for x in string.ascii_letters if x not in op.equation)
    data = movement.Reshape(op.lhs, (copies, count, *op.lhs.shape[1:])).build()
    weights = movement.Reshape(repeat.input, (count, *matrix)).build()
    product = Contract(data, weights, f"{item}{left},{right}->{item}{result}").build()
    return movement.Reshape(product, op.result.shape).build()


@views.pattern
def fold_transposed_result(op: movement.Transpose) -> Tensor | None:
    """The last axis must stay, since a contraction is vectorized along it."""
    contraction = sole_producer(op.input, Contract)
    if contraction is None or op.perm[-1:] != (len(op.perm) - 1,):
        return None
    left, right, result = contraction.labels()
    equation = f"{left},{right}->{''.join(result[axis] for axis in op.perm)}"
    return Contract(contraction.lhs, contraction.rhs, equation).build()


@views.pattern
def rearranged_splat(op: movement.Reshape | movement.Transpose | movement.Slice) -> Tensor | None:
    if (repeat := producer(op.input, movement.Broadcast)) and sizes.product(
        repeat.input.shape
    ) == 1:
        return movement.Broadcast(build.reshape(repeat.input, ()), op.result.shape).build()
    return None


@views.pattern
def drop_whole_slice(op: movement.Slice) -> Tensor | None:
    whole = op.shape == op.input.shape and all(start == 0 for start in op.starts)
    return op.input if whole and all(step == 1 for step in op.steps) else None


@views.pattern
def merge_slices(outer: movement.Slice) -> Tensor | None:
    if inner := producer(outer.input, movement.Slice):
        steps = tuple(a * b for a, b in zip(inner.steps, outer.steps, strict=True))
        return movement.Slice(
            inner.input, inner.source_index(outer.starts), steps, outer.shape
        ).build()
    return None


@views.pattern
def slice_off_padding(op: movement.Slice) -> Tensor | None:
    """A pad of less, if the slice takes nothing else away."""
    pad = sole_producer(op.input, movement.Pad)
    if pad is None or set(op.steps) != {1} or any(pad.interior):
        return None
    low = tuple(map(operator.sub, pad.low, op.starts))
    high = tuple(n - size - before for n, size, before in zip(op.shape, pad.input.shape, low))
    is_whole = all(sizes.at_most(0, amount) for amount in (*low, *high))
    return replace(pad, low=low, high=high).build() if is_whole else None


@views.pattern
def crop_before_convolving(op: movement.Slice) -> Tensor | None:
    """The gradient of a padded convolution is cropped, and so is a causal one."""
    conv = sole_producer(op.input, Conv)
    if conv is None or set(op.steps) != {1} or op.shape[:2] != op.input.shape[:2]:
        return None
    if not all(sizes.at_most(1, count) for count in op.shape[2:]):
        return None
    x, axes = conv.input, zip(conv.strides, conv.dilations, conv.weights.shape[2:])
    for axis, (stride, gap, taps) in enumerate(axes, 2):
        count = (op.shape[axis] - 1) * stride + (taps - 1) * gap + 1
        x = build.narrow(x, axis, op.starts[axis] * stride, count)
    return replace(conv, input=x).build()


@views.pattern
def slice_within_a_piece(op: movement.Slice) -> Tensor | None:
    if (whole := producer(op.input, movement.Concat)) is None:
        return None
    axis, first = whole.dim, op.starts[whole.dim]
    for piece in whole.pieces:
        ends = first, first + (op.shape[axis] - 1) * op.steps[axis]
        if all(sizes.at_most(0, at) and sizes.at_most(at + 1, piece.shape[axis]) for at in ends):
            return replace(op, input=piece, starts=_with_entry(op.starts, axis, first)).build()
        first -= piece.shape[axis]
    return None


@views.pattern
def gather_evenly_spaced(op: movement.Gather) -> Tensor | None:
    """take(x, [a, a + s, ...]) = x[a::s], where the indices need no clamping"""
    if op.indices.rank > 1 or (indices := build.known(op.indices)) is None or indices.size == 0:
        return None
    indices, shape = indices.reshape(-1).astype(np.int64), op.data.shape
    if indices.min() < 0 or not sizes.at_most(int(indices.max()) + 1, shape[op.axis]):
        return None
    if len(steps := set(np.diff(indices).tolist()) or {1}) > 1 or 0 in steps:
        return None
    part = build.narrow(op.data, op.axis, int(indices[0]), indices.size, steps.pop())
    return movement.Reshape(part, op.result.shape).build()


def _with_entry(entries: Sizes, axis: int, entry: Size) -> Sizes:
    return (*entries[:axis], entry, *entries[axis + 1 :])


@views.pattern
def drop_empty_padding(op: movement.Pad) -> Tensor | None:
    return op.input if all(amount == 0 for amount in op.low + op.high + op.interior) else None


@views.pattern
def merge_pads(outer: movement.Pad) -> Tensor | None:
    """pad(pad(x, v), v) = pad(x, v), if the inner takes nothing from an axis that the outer pads"""
    inner = producer(outer.input, movement.Pad)
    if inner is None or any(outer.interior) or not _is_same_scalar(inner.value, outer.value):
        return None
    axes = zip(inner.low, inner.high, outer.low, outer.high)
    if not all(c == d == 0 or (sizes.at_most(0, a) and sizes.at_most(0, b)) for a, b, c, d in axes):
        return None
    low = tuple(map(operator.add, inner.low, outer.low))
    high = tuple(map(operator.add, inner.high, outer.high))
    return movement.Pad(inner.input, outer.value, low, high, inner.interior).build()


def _is_same_scalar(left: Tensor, right: Tensor) -> bool:
    a, b = build.known(left), build.known(right)
    return left == right or (a is not None and b is not None and a.tobytes() == b.tobytes())


@views.pattern
def see_through_retype(op: movement.Retype) -> Tensor | None:
    """Sizes that a region had to hide are shown again to the ops that can take them."""
    source = inner.input if (inner := producer(op.input, movement.Retype)) else op.input
    old, new = op.result.mlir_type, source.mlir_type
    helps = new == old or any(map(takes_any_sizes, walk.users(op.result.value)))
    return source if helps and states_more(new, old) else None


@views.pattern
def drop_empty_pieces(op: movement.Concat) -> Tensor | None:
    pieces = tuple(piece for piece in op.pieces if piece.shape[op.dim] != 0) or op.pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    return movement.Concat(pieces, op.dim).build() if len(pieces) < len(op.pieces) else None


@views.pattern
def join_adjacent_slices(op: movement.Concat) -> Tensor | None:
    """concat(x[a:b], x[b:c]) = x[a:c]"""
    pieces = [op.pieces[0]]
    for piece in op.pieces[1:]:
        first, second = (producer(x, movement.Slice) for x in (pieces[-1], piece))
        if first and second and _continues(first, second, op.dim):
            length = first.shape[op.dim] + second.shape[op.dim]
            pieces[-1] = replace(first, shape=_with_entry(first.shape, op.dim, length)).build()
        else:
            pieces.append(piece)
    return replace(op, pieces=tuple(pieces)).build() if len(pieces) < len(op.pieces) else None


def _continues(first: movement.Slice, second: movement.Slice, axis: int) -> bool:
    end = first.starts[axis] + first.shape[axis] * first.steps[axis]
    following = first.input, first.steps, _with_entry(first.starts, axis, end)
    return following == (second.input, second.steps, second.starts)


@views.pattern
def merge_concats(op: movement.Concat) -> Tensor | None:
    """All at once, from the outermost. The groups that `build.join` makes are left."""
    user = only_user(op.result.value)
    if user and isinstance(outer := view(user), movement.Concat) and outer.dim == op.dim:
        return None
    pieces, pending, deepest = [], [(piece, 1) for piece in reversed(op.pieces)], 1
    while pending:
        piece, depth = pending.pop()
        deepest = max(deepest, depth)
        if (inner := sole_producer(piece, movement.Concat)) and inner.dim == op.dim:
            pending += [(x, depth + 1) for x in reversed(inner.pieces)]
        else:
            pieces.append(piece)
    is_flat = deepest == 1 or build.MOST_PIECES ** (deepest - 1) < len(pieces)
    return None if is_flat else build.join(pieces, op.dim)


@views.pattern
def drop_overwritten_scatter(outer: Scatter) -> Tensor | None:
    """What is stored in places that are all replaced next is a dead store."""
    inner = producer(outer.data, Scatter)
    if inner is None or outer.kind != "replace" or inner.indices != outer.indices:
        return None
    return replace(outer, data=inner.data).build()
