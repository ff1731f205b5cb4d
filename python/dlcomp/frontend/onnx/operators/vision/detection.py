"""The operators of object detection: pooling over regions, and suppression of boxes."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays, regions
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.nn.suppression import greedy_suppression
from dlcomp.frontend.onnx.registry import Ints, Node, importer


@importer("RoiAlign", since=10)
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    node: Node,
    mode: Literal["avg", "max"] = "avg",
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    default = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    is_shifted = (coordinate_transformation_mode or default) == "half_pixel"
    return regions.roi_align(
        x,
        rois,
        batch_indices,
        (output_height, output_width),
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        is_shifted=is_shifted,
        mode=mode,
    )


@importer("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Tensor:
    return regions.max_roi_pool(x, rois, pooled_shape, spatial_scale)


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
    kept = greedy_suppression(low, high, scores, candidates, most, most_overlap)
    return arrays.stack(arrays.unravel(kept, scores.shape), 1)


def _scalar_or(x: Tensor | None, default: Tensor) -> Tensor:
    """An empty input counts as absent."""
    if x is None:
        return default
    given = sizes.product(x.shape)
    build.check(sizes.less_equal(given, 1), "a threshold must be one number, not {}", given)
    return arrays.entry(build.concat([arrays.flatten(x), arrays.flatten(default)], 0), 0, 0)
