"""GridSample and DeformConv, which read an image at computed, fractional positions."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape, expect_shape, shape_of
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.nn.sampling import Padding, deformable_conv, sample_grid
from dlcomp.frontend.nn.windows import Geometry
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.values.static import size_list


@importer("GridSample", since=16)
def grid_sample_of_images(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["nearest", "bilinear", "bicubic"] = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
) -> Tensor:
    return sample_grid(x, grid, mode.removeprefix("bi"), padding_mode, aligned=align_corners)


@importer("GridSample", since=20)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "linear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
) -> Tensor:
    return sample_grid(x, grid, mode, padding_mode, aligned=align_corners)


@importer("AffineGrid", since=20)
@in_working_type
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: bool = False) -> Tensor:
    rank = shape_of(theta, "theta", 3)[1]
    if isinstance(rank, int):
        size = expect_shape(size, "size", rank + 2)
    batch, _, *space = checked_shape(size_list(size, "size"))
    theta = expect_shape(theta, "theta", batch, len(space), len(space) + 1)

    def column(index: int) -> Tensor:
        return build.unsqueeze(arrays.entry(theta, 2, index), range(1, len(space) + 1))

    grid = column(len(space))
    for axis, count in enumerate(space):
        index = arrays.arange(count, theta.dtype)
        fraction = index / sizes.maximum(count - 1, 1) if align_corners else (index + 0.5) / count
        grid += column(len(space) - 1 - axis) * arrays.along(2 * fraction - 1, axis + 1, grid.rank)
    return grid


@importer("DeformConv", since=19)
def deform_conv(
    x: Tensor,
    weights: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    offset_group: int = 1,
) -> Tensor:
    if kernel_shape:
        weights = expect_shape(weights, "W", None, None, *kernel_shape)
    geometry = Geometry(strides, dilations, pads)
    return deformable_conv(x, weights, offset, mask, bias, geometry, group, offset_group)
