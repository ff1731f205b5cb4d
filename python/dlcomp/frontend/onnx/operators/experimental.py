"""Operators that onnx once called experimental and then dropped. Old exports still have them."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.activations import softplus
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.tensors.slicing import slice_by_inputs
from dlcomp.frontend.onnx.registry import Floats, Ints, importer


@importer("Affine")
@in_working_type
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return x * alpha + beta


@importer("Scale")
def scale_by(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * scale


@importer("ScaledTanh")
@in_working_type
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * build.tanh(beta * x)


@importer("ParametricSoftplus")
@in_working_type
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * softplus(beta * x)


@importer("ImageScaler")
@in_working_type
def image_scaler(x: Tensor, *, bias: Floats, scale: float = 1.0) -> Tensor:
    x = arrays.expect_shape(x, "the input", None, len(bias), None, None)
    return x * scale + arrays.along(build.constant(bias, x.dtype), 1, 4)


@importer("Crop")
def crop(x: Tensor, *, border: Ints, scale: Ints = ()) -> Tensor:
    """`scale`, if given, is the height and the width of the result."""
    require(len(border) == 4 and min(border) >= 0, f"border cannot be {list(border)}")
    require(len(scale) in (0, 2), f"scale cannot be {list(scale)}")
    left, top, right, bottom = border
    *_, rows, columns = arrays.shape_of(x, "the input", 4)
    counts = build.check_shape(scale or (rows - top - bottom, columns - left - right))
    for axis, start, count in zip((2, 3), (top, left), counts):
        fits = sizes.less_equal(start + count, x.shape[axis])
        build.check(fits, "cannot crop up to {} of a size of {}", start + count, x.shape[axis])
        x = build.narrow(x, axis, start, count)
    return x


importer("DynamicSlice")(slice_by_inputs)
