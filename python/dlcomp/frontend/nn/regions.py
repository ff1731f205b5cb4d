"""Pooling over regions of interest."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from dlcomp.dialects.core import Sizes, Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.nn.interpolation import Tap, linear_taps, weighted_corners
from dlcomp.frontend.nn.precision import in_working_type

_MOST_SAMPLES = 2**12
"""Along each axis of a bin. A stray coordinate must not make a run endless."""


@in_working_type
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    bins: Sizes,
    *,
    spatial_scale: float,
    sampling_ratio: int,
    is_shifted: bool,
    mode: str = "avg",
) -> Tensor:
    """`is_shifted` puts a pixel's centre at half its width. Otherwise no region is under 1 wide."""
    batch, channels, *space = shape_of(x, "X", 4)
    rois = expect_shape(rois, "rois", None, 4) * spatial_scale - 0.5 * is_shifted
    shape = (rois.shape[0], *bins)
    image = expect_shape(batch_indices, "batch_indices", shape[0])
    image = arrays.along(arrays.check_within(image, "batch_indices", 0, batch - 1), 0, 3)

    starts, widths, counts = [], [], []
    for axis, (start, end) in enumerate(_spans(rois), 1):
        width = (end - start if is_shifted else build.maximum(end - start, 1)) / shape[axis]
        starts.append(start + width * build.cast(build.iota(shape, axis), x.dtype))
        widths.append(width)
        fixed = build.scalar(sampling_ratio, x.dtype)
        counts.append(fixed if sampling_ratio > 0 else build.maximum(arrays.ceil(width), 0))

    def taps(axis: int, step: Tensor) -> list[Tap]:
        position = starts[axis] + (build.cast(step, x.dtype) + 0.5) * widths[axis] / counts[axis]
        is_near = build.equal(position, arrays.clamp(position, -1, space[axis]))
        return linear_taps(build.select(is_near, arrays.clamp(position, 0, space[axis] - 1), -2))

    def corners(row: Tensor, column: Tensor) -> list[Tensor]:
        return weighted_corners(x, image, [taps(0, row), taps(1, column)])

    return _pool(mode, [build.cast(n, INT64) for n in counts], corners, (*shape, channels))


@in_working_type
def max_roi_pool(x: Tensor, rois: Tensor, bins: Sizes, spatial_scale: float) -> Tensor:
    """Each region is the number of its image, and then its corners."""
    batch, channels, *space = shape_of(x, "X", 4)
    height, width = bins
    image, boxes = arrays.split(expect_shape(rois, "rois", None, 5), 1, [1, 4])
    image = build.unsqueeze(arrays.check_within(image, "the batch indices", 0, batch - 1), [2])
    boxes *= spatial_scale
    rounded = build.floor(build.absolute(boxes) + 0.5)
    boxes = build.select(build.less(boxes, 0), -rounded, rounded)
    shape = (rois.shape[0], height, width)

    starts, counts = [], []
    for axis, (first, last) in enumerate(_spans(boxes), 1):
        extent = build.maximum(last - first + 1, 1) / shape[axis]
        index = build.cast(build.iota(shape, axis), x.dtype)
        edges = build.floor(index * extent), arrays.ceil((index + 1) * extent)
        start, end = (build.cast(arrays.clamp(first + e, 0, space[axis - 1]), INT64) for e in edges)
        starts.append(start)
        counts.append(end - start)

    def pixel(*steps: Tensor) -> list[Tensor]:
        one = build.scalar(1, x.dtype)
        return weighted_corners(x, image, [[Tap(a + b, one)] for a, b in zip(starts, steps)])

    return _pool("max", counts, pixel, (*shape, channels))


def _spans(boxes: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The rows and the columns that each box spans, shaped to broadcast over its bins."""
    left, top, right, bottom = (arrays.along(arrays.entry(boxes, 1, i), 0, 3) for i in range(4))
    return [(top, bottom), (left, right)]


def _pool(
    mode: str,
    counts: list[Tensor],
    terms: Callable[[Tensor, Tensor], list[Tensor]],
    shape: tuple[Size, ...],
) -> Tensor:
    """Combines the `terms` at each of a bin's `counts` rows and columns; an empty bin gives 0.

    All bins advance together, so memory does not grow with their size.
    """
    rows, columns = (sizes.maximum(build.item(build.reduce(n, "max", None)), 0) for n in counts)
    message = "a bin of {} by {} samples is too large"
    build.check(
        sizes.less_equal(sizes.maximum(rows, columns), _MOST_SAMPLES), message, rows, columns
    )
    combine, start = (build.add, 0) if mode == "avg" else (build.maximum, -np.inf)

    def step(number: Tensor, pooled: Tensor) -> list[Tensor]:
        place = number / columns, build.rem(number, columns)
        exists = build.unsqueeze(arrays.all_of(*map(build.less, place, counts)), [-1])
        return [build.select(exists, reduce(combine, terms(*place), pooled), pooled)]

    origin = build.scalar(0, INT64)
    initial = build.full(shape, start, terms(origin, origin)[0].dtype)
    (pooled,) = control.iterate(rows * columns, step, [initial])
    count = build.cast(build.unsqueeze(counts[0] * counts[1], [-1]), pooled.dtype)
    pooled = build.select(build.less(0, count), pooled / count if mode == "avg" else pooled, 0)
    return arrays.move_axis(pooled, -1, 1)
