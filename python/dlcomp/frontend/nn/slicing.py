"""Slicing, padding, tiling and squeezing."""

from collections.abc import Iterable, Sequence
from typing import Literal

from dlcomp.dialects.core import Operand, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape, indices_along, take

PadMode = Literal["constant", "reflect", "edge", "wrap"]


def strided_slice(
    x: Tensor, axis: int, start: Size, stop: Size, step: Size, *, clamp_start: bool = False
) -> Tensor:
    """`x[start:stop:step]` along `axis`, as in Python. `LARGEST_SIZE` or its negative is no bound.

    A backward slice from before the first element is empty; with `clamp_start` it starts there.
    """
    build.check(1 - sizes.equal(step, 0), "a step must not be 0")
    size, backward = x.shape[axis], sizes.less_equal(step, -1)
    step = sizes.minimum(sizes.maximum(step, -sizes.LARGEST_SIZE), sizes.LARGEST_SIZE)
    first = _clamp(start, size, 0 if clamp_start else -backward, size - backward)
    last = _clamp(stop, size, -backward, size - backward)
    distance = sizes.maximum(sizes.select(backward, first - last, last - first), 0)
    count = sizes.ceildiv(distance, sizes.maximum(step, -step))
    return build.narrow(x, axis, first if clamp_start or count != 0 else 0, count, step)


def _clamp(index: Size, size: Size, low: Size, high: Size) -> Size:
    if sizes.at_most(sizes.LARGEST_SIZE, index):
        return high
    if sizes.at_most(index, -sizes.LARGEST_SIZE):
        return sizes.minimum(low, high)
    index = arrays.counted_back(index, size)
    return sizes.minimum(sizes.maximum(index, low), high)


def pad(
    x: Tensor, low: Sequence[Size], high: Sequence[Size], mode: PadMode, value: Operand
) -> Tensor:
    """A negative amount crops."""
    for amount in (*low, *high):
        is_sane = sizes.less_equal(-sizes.LARGEST_SIZE, amount) * sizes.less_equal(
            amount, sizes.LARGEST_SIZE
        )
        if any(symbol.low < 0 for symbol in sizes.symbols(amount)):
            build.check(is_sane, "cannot pad by {}", amount)
    shape = checked_shape(a + size + b for a, size, b in zip(low, x.shape, high))
    if mode == "constant":
        return build.pad(x, low, high, value)
    for axis, (before, after) in enumerate(zip(low, high)):
        if before == after == 0:
            continue
        # What negative amounts take away is not there to be repeated.
        dropped = -sizes.minimum(before, 0)
        kept = x.shape[axis] - dropped + sizes.minimum(after, 0)
        can_fill = sizes.maximum(sizes.less_equal(1, kept), sizes.equal(shape[axis], 0))
        build.check(can_fill, f"axis {axis} has no elements to repeat")
        wanted = build.iota([shape[axis]]) - sizes.maximum(before, 0)
        x = take(x, _fold_into(wanted, kept, mode) + dropped, axis)
    return x


def _fold_into(index: Tensor, size: Size, mode: PadMode) -> Tensor:
    if mode == "edge":
        return arrays.clamp(index, 0, size - 1)
    if mode == "wrap":
        return build.rem(build.rem(index, size) + size, size)
    phase = build.rem(build.absolute(index), 2 * (size - 1))
    return build.minimum(phase, build.sub(2 * (size - 1), phase))


def trilu(x: Tensor, k: Tensor | None = None, *, upper: bool = True) -> Tensor:
    require(x.rank >= 2, f"the input must have a rank of 2 or more, but is {x.type}")
    diagonal = indices_along(x.shape, x.rank - 1) - indices_along(x.shape, x.rank - 2)
    edge = 0 if k is None else build.reshape(k, ())
    kept = build.less_equal(edge, diagonal) if upper else build.less_equal(diagonal, edge)
    return build.select(kept, x, 0)


def tile(x: Tensor, counts: Sequence[Size]) -> Tensor:
    """`x` repeated along each axis; `counts` has an entry for each."""
    pairs = checked_shape(size for pair in zip(counts, x.shape) for size in pair)
    tiles = build.broadcast(build.unsqueeze(x, range(0, len(pairs), 2)), pairs)
    return build.reshape(tiles, (count * size for count, size in zip(pairs[::2], x.shape)))


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    dropped = {build.axis_index(axis, x.rank) for axis in axes}
    for axis in dropped:
        size = x.shape[axis]
        build.check(sizes.equal(size, 1), f"axis {axis} must have size 1, but has size {{}}", size)
    return build.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in dropped))
