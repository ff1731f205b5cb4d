"""Sampling on a grid, and torchvision's operators for detection."""

import math

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, FLOAT64, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.frontend.nn import arrays, regions
from dlcomp.frontend.nn.sampling import Padding, deformable_conv, sample_grid
from dlcomp.frontend.nn.suppression import greedy_suppression
from dlcomp.frontend.nn.windows import Geometry
from dlcomp.frontend.torch.aten.registry import Call, aten, each_axis

_MODES = "linear", "nearest", "cubic"
_PADDINGS: tuple[Padding, ...] = "zeros", "border", "reflection"


@aten("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(
    call: Call, x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool
) -> Tensor:
    how = _MODES[mode], _PADDINGS[padding]
    if how[0] != "cubic" and (how, x.rank) != (("linear", "zeros"), 4):
        # A coordinate that has no place counts as the first, or as outside. The others give NaN.
        is_lost = arrays.is_nan(grid * 0 if how[1] == "reflection" else grid)
        grid = build.select(is_lost, -3 if how[1] == "zeros" else -1, grid)
    return sample_grid(x, grid, *how, aligned=aligned, rounds_last=True)


@aten("torchvision.roi_align")
def roi_align(
    call: Call, x: Tensor, rois: Tensor, scale: float, height: Size, width: Size, *how: int
) -> Tensor:
    (image, boxes), (ratio, is_aligned) = arrays.split(rois, 1, [1, 4]), how
    return regions.roi_align(
        x,
        boxes,
        build.cast(arrays.flatten(image), INT64),
        (height, width),
        spatial_scale=scale,
        sampling_ratio=ratio,
        is_shifted=bool(is_aligned),
    )


@aten("torchvision.nms")
def suppress(call: Call, boxes: Tensor, scores: Tensor, most_overlap: float) -> Tensor:
    low, high = arrays.split(build.unsqueeze(boxes, [0]), 2, [2, 2])
    scores = build.unsqueeze(build.select(arrays.is_nan(scores), math.inf, scores), [0, 1])
    candidates, limit = build.full(scores.shape, 1, BOOL), build.constant(most_overlap, FLOAT64)
    return greedy_suppression(low, high, scores, candidates, scores.shape[2], limit)


@aten("torchvision.deform_conv2d")
def deform_conv(
    call: Call, x: Tensor, weights: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *how: Size
) -> Tensor:
    strides, padding, dilations, groups = (each_axis(how[n : n + 2], 2) for n in (0, 2, 4, 6))
    geometry = Geometry(strides, dilations, 2 * padding)
    return deformable_conv(x, weights, offset, mask if how[-1] else None, bias, geometry, *groups)
