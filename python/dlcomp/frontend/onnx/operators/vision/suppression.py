"""Non-maximum suppression of boxes."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.onnx.registry import importer


@importer("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    batch, _, count = shape_of(scores, "scores", 3)
    first, second = arrays.split(expect_shape(boxes, "boxes", batch, count, 4), 2, [2, 2])
    low, high = build.minimum(first, second), build.maximum(first, second)
    if center_point_box:
        low, high = first - second / 2, first + second / 2
    most = build.item(_scalar_or(max_output_boxes_per_class, build.scalar(0, INT64)))
    most = sizes.maximum(sizes.minimum(most, count), 0)
    most_overlap = _scalar_or(iou_threshold, build.scalar(0, FLOAT32))
    is_valid = build.equal(most_overlap, arrays.clamp(most_overlap, 0, 1))
    build.check(build.item(is_valid), "iou_threshold must be from 0 to 1")
    # No score is at or below NaN, which so stands for no threshold.
    too_low = build.less_equal(scores, _scalar_or(score_threshold, build.scalar(np.nan, FLOAT32)))
    candidates = arrays.all_of(build.equal(scores, scores), build.invert(too_low))

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = build.maximum(high - low, 0)
        return arrays.entry(sides, -1, 0) * arrays.entry(sides, -1, 1)

    def pick_best(turn: Tensor, alive: Tensor, turns: Tensor) -> list[Tensor]:
        """For all classes at once."""
        top = build.reduce(build.select(alive, scores, -np.inf), "max", [2], keepdims=True)
        is_top, index = arrays.all_of(alive, build.equal(scores, top)), arrays.arange(count)
        best = build.reduce(build.select(is_top, index, count), "min", [2], keepdims=True)
        own = [
            arrays.take_each(corner, build.minimum(best, count - 1), 1) for corner in (low, high)
        ]
        other = [build.unsqueeze(corner, [1]) for corner in (low, high)]
        shared = area(build.maximum(own[0], other[0]), build.minimum(own[1], other[1]))
        overlaps = build.less(most_overlap, shared / (area(*own) + area(*other) - shared))
        is_best = build.equal(index, best)
        dropped = build.bitwise_or(overlaps, is_best)
        return [arrays.all_of(alive, build.invert(dropped)), build.select(is_best, turn, turns)]

    initial = [candidates, build.full(scores.shape, -1, INT64)]
    _, turns = control.iterate(
        most, pick_best, initial, lambda alive, _: build.reduce(alive, "max", None)
    )
    picked = arrays.true_positions(build.less_equal(0, turns))
    order = build.argsort(picked / count * count + arrays.take(arrays.flatten(turns), picked))
    return arrays.stack(arrays.unravel(arrays.take(picked, order), scores.shape), 1)


def _scalar_or(x: Tensor | None, default: Tensor) -> Tensor:
    """An empty input counts as absent."""
    if x is None:
        return default
    given = sizes.product(x.shape)
    build.check(sizes.less_equal(given, 1), "a threshold must be one number, not {}", given)
    return arrays.entry(build.concat([arrays.flatten(x), arrays.flatten(default)], 0), 0, 0)
