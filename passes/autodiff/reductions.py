"""The gradients of reductions, running totals and windows."""

import math
from collections.abc import Sequence

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.dialects.dlgraph.reductions import Reduce, Window
from dlcomp.dialects.dlgraph.sequential import Cumulative
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.autodiff.movement import from_front, reshaped, spread, to_front
from dlcomp.passes.autodiff.rules import Backward, Cotangents, gradient_rule, ones_where, zeros_like


def _product_before(x: Tensor, axis: int) -> Tensor:
    shift = [int(n == axis) for n in range(x.rank)]
    return build.cumulative(build.pad(x, shift, [-n for n in shift], 1), "prod", axis)


def _product_of_others(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Without dividing, which a zero would spoil."""
    moved = to_front(x, axes)
    rows = reshaped(moved, [sizes.product(moved.shape[: len(axes)]), *moved.shape[len(axes) :]])
    others = _product_before(rows, 0) * build.flip(_product_before(build.flip(rows, 0), 0), 0)
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    return build.transpose(reshaped(others, moved.shape), map(order.index, range(x.rank)))


@gradient_rule
def reduce(op: Reduce, g: Tensor, _: Backward) -> Cotangents:
    """Equal maxima divide it evenly."""
    x, g = op.input, build.unsqueeze(g, op.axes)
    if op.kind in {"sum", "prod"}:
        g = build.broadcast(g, x.shape)
        yield x, g if op.kind == "sum" else g * _product_of_others(x, op.axes)
        return
    wins = build.equal(x, build.unsqueeze(op.result, op.axes))
    count = build.reduce(ones_where(wins, g), "sum", op.axes, keepdims=True)
    yield x, build.select(build.bitwise_or(wins, build.equal(count, 0)), g / count, 0)


@gradient_rule
def cumulative(op: Cumulative, g: Tensor, _: Backward) -> Cotangents:
    x, axis = op.input, op.axis
    if op.kind == "sum":
        yield x, build.flip(build.cumulative(build.flip(g, axis), "sum", axis), axis)
    elif op.kind == "prod":
        tails = _weighted_tails(to_front(x, [axis]), to_front(g, [axis]))
        yield x, _product_before(x, axis) * from_front(tails, axis)
    else:
        count = sizes.product(x.shape)
        places = reshaped(build.iota([count]), x.shape)
        latest = build.cumulative(build.select(build.equal(x, op.result), places, -1), "max", axis)
        zeros, latest, g = (reshaped(each, [count]) for each in (zeros_like(x), latest, g))
        yield x, reshaped(build.scatter(zeros, latest, g, "sum"), x.shape)


def _weighted_tails(x: Tensor, g: Tensor) -> Tensor:
    """r[i] = g[i] + x[i + 1] * r[i + 1], along the first axis."""
    row = (1, *x.shape[1:])

    def step(turn: Tensor, tails: Tensor, carried: Tensor) -> list[Tensor]:
        at = reshaped(build.sub(x.shape[0] - 1, turn), [1])
        tail = Gather(g, at, 0).build() + carried
        return [build.scatter(tails, at, tail), tail * Gather(x, at, 0).build()]

    return control.iterate(x.shape[0], step, [zeros_like(x), build.full(row, 0, x.dtype)])[0]


@gradient_rule
def window(op: Window, g: Tensor, _: Backward) -> Cotangents:
    """Of equal maxima, the first gets all."""
    x = op.input
    sliding = [n for n in range(x.rank) if (op.window[n], op.strides[n]) != (1, 1)]
    patches = x
    for axis in reversed(sliding):
        patches = unfolded(
            patches, axis, g.shape[axis], op.window[axis], op.strides[axis], op.dilations[axis]
        )
    taps = [axis + number + 1 for number, axis in enumerate(sliding)]
    cotangents = build.broadcast(build.unsqueeze(g, taps), patches.shape)
    if op.kind == "prod":
        cotangents = cotangents * _product_of_others(patches, taps)
    elif op.kind != "sum":
        count = math.prod(op.window)
        order = build.iota([count])
        order = build.cast(
            reshaped(order, [n if at in taps else 1 for at, n in enumerate(patches.shape)]),
            np.dtype(np.int32),
        )
        wins = build.equal(patches, build.unsqueeze(op.result, taps))
        wins = build.bitwise_or(wins, build.invert(build.equal(patches, patches)))
        first = build.reduce(build.select(wins, order, count), "min", taps, keepdims=True)
        cotangents = build.select(build.equal(order, first), cotangents, 0)
    for axis in sliding:
        cotangents = _folded(cotangents, axis, op.strides[axis], op.dilations[axis], x.shape[axis])
    yield x, cotangents


def unfolded(x: Tensor, axis: int, count: Size, width: Size, step: int, gap: int) -> Tensor:
    """With the `count` positions of a window and its `width` taps in the place of `axis`."""
    if (step, gap) == (width, 1):
        used = build.narrow(x, axis, 0, count * width)
        return reshaped(used, [*x.shape[:axis], count, width, *x.shape[axis + 1 :]])
    places = build.iota([count, width], 0) * step + build.iota([count, width], 1) * gap
    return Gather(x, places, axis).build()


def _folded(patches: Tensor, axis: int, step: int, gap: int, size: Size) -> Tensor:
    """Adds each tap to the element that `unfolded` has taken it from."""
    before, (count, width), after = (
        patches.shape[:axis],
        patches.shape[axis : axis + 2],
        patches.shape[axis + 2 :],
    )
    if (step, gap) == (width, 1):
        return spread(reshaped(patches, [*before, count * width, *after]), axis, 0, 1, size)
    assert isinstance(width, int)
    taps = (
        reshaped(build.narrow(patches, axis + 1, n, 1), [*before, count, *after])
        for n in range(width)
    )
    first, *others = (spread(tap, axis, n * gap, step, size) for n, tap in enumerate(taps))
    return sum(others, first)
