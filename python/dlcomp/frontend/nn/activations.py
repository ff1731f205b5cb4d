"""Activation functions."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.frontend.nn.arrays import clamp, is_float, magnitude
from dlcomp.frontend.nn.precision import in_working_type


def relu(x: Tensor) -> Tensor:
    return build.maximum(x, 0)


@in_working_type
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return build.select(build.less(x, 0), x * alpha, x)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return build.select(build.less(x, 0), x * build.broadcast(slope, x.shape), x)


@in_working_type
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(alpha, x), x, 0)


@in_working_type
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(x, 0), build.expm1(x) * alpha, x)


@in_working_type
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return build.select(build.less(x, 0), build.expm1(x / alpha) * alpha, x)


@in_working_type
def selu(
    x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@in_working_type
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + build.exp(-x))


@in_working_type
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clamp(x * alpha + beta, 0, 1)


@in_working_type
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * sigmoid(x * alpha)


@in_working_type
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@in_working_type
def softplus(x: Tensor) -> Tensor:
    return build.select(build.less(x, 0), 0, x) + build.log1p(build.exp(-magnitude(x)))


@in_working_type
def softsign(x: Tensor) -> Tensor:
    return x / (1 + build.absolute(x))


@in_working_type
def mish(x: Tensor) -> Tensor:
    return x * build.tanh(softplus(x))


@in_working_type
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return (composites.Gelu if approximate == "none" else composites.GeluTanh)(x).build()


def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    wide = build.cast(x, dtypes.working_type(x.dtype) if is_float(x) else np.dtype(np.float64))
    above = build.select(build.less(lambd, wide), wide - bias, 0)
    return build.cast(build.select(build.less(wide, -lambd), wide + bias, above), x.dtype)


def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return composites.Softmax(x, build.axis_index(axis, x.rank)).build()


@in_working_type
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return composites.LogSoftmax(x, build.axis_index(axis, x.rank)).build()
