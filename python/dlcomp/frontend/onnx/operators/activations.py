"""Activation functions."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.frontend.nn.arrays import clamp, indices_along, magnitude, merge_from
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.reductions import first_extreme
from dlcomp.frontend.onnx.registry import importer


@importer("Relu", since=6)
def relu(x: Tensor) -> Tensor:
    return build.maximum(x, 0)


@importer("LeakyRelu", since=6)
@in_working_type
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return build.select(build.less(x, 0), x * alpha, x)


@importer("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return build.select(build.less(x, 0), x * build.broadcast(slope, x.shape), x)


@importer("ThresholdedRelu")
@in_working_type
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(alpha, x), x, 0)


@importer("Elu", since=6)
@in_working_type
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(x, 0), build.expm1(x) * alpha, x)


@importer("Celu", since=12)
@in_working_type
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(x, 0), build.expm1(x / alpha) * alpha, x)


@importer("Selu", since=6)
@in_working_type
def selu(
    x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@importer("Sigmoid", since=6)
@in_working_type
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + build.exp(-x))


@importer("HardSigmoid", since=6)
@in_working_type
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clamp(x * alpha + beta, 0, 1)


@importer("Swish", since=24)
@in_working_type
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * sigmoid(x * alpha)


@importer("HardSwish", since=14)
@in_working_type
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@importer("Softplus")
@in_working_type
def softplus(x: Tensor) -> Tensor:
    return build.select(build.less(x, 0), 0, x) + build.log1p(build.exp(-magnitude(x)))


@importer("Softsign")
@in_working_type
def softsign(x: Tensor) -> Tensor:
    return x / (1 + build.absolute(x))


@importer("Mish", since=18)
@in_working_type
def mish(x: Tensor) -> Tensor:
    return x * build.tanh(softplus(x))


@importer("Gelu", since=20)
@in_working_type
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return (composites.Gelu if approximate == "none" else composites.GeluTanh)(x).build()


@importer("Shrink", since=9)
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    is_float = dtypes.kind(x.dtype) == "float"
    wide = build.cast(x, dtypes.working_type(x.dtype) if is_float else np.dtype(np.float64))
    above = build.select(build.less(lambd, wide), wide - bias, 0)
    return build.cast(build.select(build.less(wide, -lambd), wide + bias, above), x.dtype)


@importer("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return composites.Softmax(x, build.axis_index(axis, x.rank)).build()


@importer("LogSoftmax", since=13)
@in_working_type
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - build.reduce(x, "max", [axis], keepdims=True)
    return shifted - build.unsqueeze(build.log_sum_exp(shifted, [axis]), [axis])


@importer("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    axis = build.axis_index(axis, x.rank)
    return build.cast(
        build.equal(indices_along(x.shape, axis), first_extreme(x, "max", axis)), x.dtype
    )


def _over_trailing_axes(operator: str, along_last_axis: Callable[[Tensor], Tensor]) -> None:
    """Before opset 13, `axis` and all axes after it count as one."""

    @importer(operator, since=1)
    def over_trailing_axes(x: Tensor, *, axis: int = 1) -> Tensor:
        rows = merge_from(x, axis if axis == x.rank else build.axis_index(axis, x.rank))
        return build.reshape(along_last_axis(rows), x.shape)


_over_trailing_axes("Softmax", softmax)
_over_trailing_axes("LogSoftmax", log_softmax)
_over_trailing_axes("Hardmax", hardmax)
