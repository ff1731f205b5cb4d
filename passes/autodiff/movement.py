"""The gradients of the ops that move elements."""

from collections.abc import Sequence
from functools import partial

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build, movement
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.autodiff.rules import Backward, Cotangents, gradient_rule, ones_where, zeros_like


def reshaped(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Without a check: the forward pass has shown that it fits."""
    return x if x.shape == tuple(shape) else movement.Reshape(x, tuple(shape)).build()


def to_front(x: Tensor, axes: Sequence[int]) -> Tensor:
    return build.transpose(x, [*axes, *(axis for axis in range(x.rank) if axis not in axes)])


def from_front(x: Tensor, axis: int) -> Tensor:
    return build.transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, x.rank)])


@gradient_rule
def reshape(op: movement.Reshape | movement.Retype, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, reshaped(g, op.input.shape)


@gradient_rule
def transpose(op: movement.Transpose, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, build.transpose(g, map(op.perm.index, range(g.rank)))


@gradient_rule
def broadcast(op: movement.Broadcast, g: Tensor, _: Backward) -> Cotangents:
    """An axis that may or may not have been repeated is cut into its copies, however many."""
    shape, summed = list[Size](), list[int]()
    for old, new in zip(op.source_shape, g.shape, strict=True):
        summed += [len(shape)] * (old != new)
        shape += [new] if old in (1, new) else [sizes.select(sizes.equal(old, new), 1, new), old]
    yield op.input, reshaped(build.reduce(reshaped(g, shape), "sum", summed), op.input.shape)


@gradient_rule
def concat(op: movement.Concat, g: Tensor, _: Backward) -> Cotangents:
    start: Size = 0
    for piece in op.pieces:
        yield piece, build.narrow(g, op.dim, start, piece.shape[op.dim])
        start += piece.shape[op.dim]


def spread(g: Tensor, axis: int, start: Size, step: int, size: Size) -> Tensor:
    """The reverse of `narrow`, with zeros where that takes nothing."""
    count = g.shape[axis]
    if step < 0:
        g, start, step = build.flip(g, axis), start + (count - 1) * step, -step
    high = size - start - count - sizes.maximum(count - 1, 0) * (step - 1)
    if (start, high, step) == (0, 0, 1):
        return g
    low, end, gaps = (
        tuple(x if n == axis else 0 for n in range(g.rank)) for x in (start, high, step - 1)
    )
    interior = tuple(int(x) for x in gaps)  # type: ignore[arg-type]
    padded = movement.Pad(g, build.scalar(0, g.dtype), low, end, interior).build()
    return reshaped(padded, [size if n == axis else x for n, x in enumerate(g.shape)])


def _added_at(indices: Tensor, axis: int, g: Tensor, total: Tensor) -> Tensor:
    """`g` has the axes of `indices` in the place of `axis`."""
    rows, count = to_front(total, [axis]), sizes.product(indices.shape)
    updates = reshaped(to_front(g, range(axis, axis + indices.rank)), [count, *rows.shape[1:]])
    return from_front(Scatter(rows, reshaped(indices, [count]), updates, "sum").build(), axis)


@gradient_rule
def narrow(op: movement.Slice, g: Tensor, _: Backward) -> Cotangents:
    whole = op.input.shape
    for axis in reversed(range(g.rank)):
        start, step, count = op.starts[axis], op.steps[axis], op.shape[axis]
        is_moving_row = axis == 0 and count == 1 and not isinstance(start, int)
        if isinstance(step, int) and step != 0 and not is_moving_row:
            g = spread(g, axis, start, step, whole[axis])
            continue
        add = partial(_added_at, build.iota([count]) * step + start, axis, g)
        if axis == 0:
            yield op.input, add
            return
        g = add(build.full([*g.shape[:axis], *whole[axis:]], 0, g.dtype))
    yield op.input, g


@gradient_rule
def pad(op: movement.Pad, g: Tensor, backward: Backward) -> Cotangents:
    inside = g
    for axis, size in enumerate(op.input.shape):
        low, high, step = op.low[axis], op.high[axis], op.interior[axis] + 1
        before, after = (sizes.maximum(-x, 0) for x in (low, high))  # What was cut off gets zeros.
        inside = spread(inside, axis, before, 1, before + inside.shape[axis] + after)
        inside = build.narrow(inside, axis, low + before, size, step)
    yield op.input, inside
    if backward.wants(op.value):
        is_filled = movement.Pad(
            build.full(op.input.shape, False, BOOL),
            build.constant(True),
            op.low,
            op.high,
            op.interior,
        )
        yield op.value, build.reduce(build.select(is_filled.build(), g, 0), "sum", None)


@gradient_rule
def gather(op: movement.Gather, g: Tensor, _: Backward) -> Cotangents:
    last = op.data.shape[op.axis] - 1
    indices = build.minimum(build.maximum(build.cast(op.indices, INT64), 0), last)
    yield op.data, partial(_added_at, indices, op.axis, g)


@gradient_rule
def scatter(op: Scatter, g: Tensor, _: Backward) -> Cotangents:
    data, indices, updates = op.inputs

    def by_row(flags: Tensor) -> Tensor:
        return reshaped(flags, [*flags.shape, *[1] * (data.rank - 1)])

    def at_updates(x: Tensor) -> Tensor:
        return reshaped(movement.Gather(x, indices, 0).build(), (*indices.shape, *x.shape[1:]))

    def combined(into: Tensor, rows: Tensor, kind: str) -> Tensor:
        return Scatter(into, indices, rows, kind).build()

    def counted(*flags: Tensor) -> Tensor:
        into, rows = (ones_where(x, g) for x in flags)
        return combined(into, rows, "sum")

    lands = build.bitwise_and(build.less_equal(0, indices), build.less(indices, data.shape[0]))
    own, theirs = g, at_updates(g)
    if op.kind == "replace":
        own = combined(g, zeros_like(updates), "replace")
        if indices.shape != (1,):  # Of several updates of one row, the last stays.
            order = build.iota(indices.shape)
            last = combined(build.full(data.shape[:1], -1, INT64), order, "replace")
            lands = build.bitwise_and(lands, build.equal(at_updates(last), order))
    elif op.kind in {"max", "min"}:
        wins = build.equal(data, op.result), build.equal(updates, at_updates(op.result))
        cotangent = g / counted(*wins)
        own, theirs = (
            build.select(wins[0], cotangent, 0),
            build.select(wins[1], at_updates(cotangent), 0),
        )
    elif op.kind == "prod":
        zero = [build.equal(x, 0) for x in (data, updates)]
        safe = [build.select(flags, 1, x) for flags, x in zip(zero, (data, updates))]
        zeros, rest = counted(*zero), combined(safe[0], safe[1], "prod") * g
        own, theirs = (
            build.select(build.equal(count, ones_where(flags, g)), total / x, 0)
            for count, total, flags, x in zip(
                (zeros, at_updates(zeros)), (rest, at_updates(rest)), zero, safe
            )
        )
    yield updates, build.select(by_row(lands), theirs, 0)
    yield data, own
