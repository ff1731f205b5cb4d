"""Max, average and Lp pooling, on [batch, channels, ...]."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from dlcomp.dialects.core import Operand, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead, raised, take
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.nn.reductions import is_extreme
from dlcomp.frontend.nn.windows import Sliding

_LARGE_SIDE = 64


def _pool(padded: Tensor, kind: str, sliding: Sliding) -> Tensor:
    return build.window(padded, kind, static(sliding.kernel), sliding.strides, sliding.dilations)


def _pool_padded(x: Tensor, kind: str, sliding: Sliding, filler: Operand = 0) -> Tensor:
    """`filler` must change nothing. Models pool a whole image by a window far larger than it."""
    is_tiling = sliding.kernel == sliding.strides and set(sliding.dilations) == {1}
    if not is_tiling or set(sliding.low) != {0} or sizes.at_most(min(sliding.strides), _LARGE_SIDE):
        return _pool(sliding.pad(x, filler), kind, sliding)
    first = x.rank - len(sliding.space)
    for axis, size, width, high in zip(count(first), sliding.space, sliding.kernel, sliding.high):
        windows, taps = (size + high) // width, sizes.minimum(width, size)
        amounts: list[Size] = [0] * x.rank
        amounts[axis] = windows * taps - size
        x = build.pad(x, [0] * x.rank, amounts, filler)
        x = build.reshape(x, [*x.shape[:axis], windows, taps, *x.shape[axis + 1 :]])
        x = build.reduce(x, kind, [axis + 1])
    return x


def max_pool(x: Tensor, sliding: Sliding) -> Tensor:
    lowest, _ = dtypes.extremes(x.dtype)
    return _pool_padded(x, "max", sliding, lowest)


def max_pool_indices(x: Tensor, maxima: Tensor, sliding: Sliding) -> Tensor:
    """The row-major place of each window's maximum within its plane."""
    nowhere = sizes.product(sliding.space)
    places = sliding.pad(build.reshape(build.iota([nowhere]), sliding.space), nowhere)
    values = sliding.pad(x)
    for axis in reversed(range(len(sliding.space))):
        starts = lead(build.iota([maxima.shape[axis + 2]]), 2) * sliding.strides[axis]
        visited = starts + build.iota([sliding.kernel[axis]]) * sliding.dilations[axis]
        values, places = take(values, visited, axis + 2), take(places, visited, axis)
    return first_place(values, maxima, places, range(3, values.rank, 2), nowhere)


def first_place(
    windows: Tensor, maxima: Tensor, places: Tensor, tap_axes: Sequence[int], nowhere: Size
) -> Tensor:
    """The least of the `places` at which each window has its maximum."""
    found = is_extreme(windows, build.unsqueeze(maxima, tap_axes))
    return build.reduce(build.select(found, places, nowhere), "min", tap_axes)


def sum_pool(x: Tensor, sliding: Sliding) -> Tensor:
    return _pool_padded(x, "sum", sliding)


@in_working_type
def average_pool(
    x: Tensor, stated: Sliding, *, ceil_mode: bool = False, count_include_pad: bool = False
) -> Tensor:
    sliding = stated.with_ceil_mode() if ceil_mode else stated
    total = sum_pool(x, sliding)
    if sliding == stated and (count_include_pad or {*stated.low, *stated.high} == {0}):
        return total / sizes.product(stated.kernel)
    # What hangs over the stated padding never counts.
    counted = stated.pad(build.full(stated.space, 1, x.dtype), int(count_include_pad))
    overhang = tuple(high - stated_high for high, stated_high in zip(sliding.high, stated.high))
    rest = replace(sliding, space=counted.shape, low=(0,) * counted.rank, high=overhang)
    return total / sum_pool(counted, rest)


@in_working_type
def lp_pool(x: Tensor, sliding: Sliding, p: float) -> Tensor:
    require(p >= 1, f"p cannot be {p}")
    return raised(_pool(sliding.pad(raised(build.absolute(x), p)), "sum", sliding), 1 / p)
