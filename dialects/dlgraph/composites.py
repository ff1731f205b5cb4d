"""Ops that could be written with the others, but are faster or more exact as one."""

import math
from typing import ClassVar

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import Composite, Trait, declare, require_axis, require_kind
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import ELEMENTWISE, Erf, Unary
from dlcomp.dialects.dlgraph.reductions import REDUCES, widen

_ROWWISE = REDUCES | Trait.ROWWISE


class AlongAxis(Composite):
    """Gives a tensor like its input, each row of which depends on that row alone."""

    input: Tensor
    axis: int

    def infer(self) -> TensorType:
        require_kind(self, self.input, "float")
        require_axis(self, self.input, self.axis)
        return self.input.type


@declare("dlgraph", _ROWWISE)
class Softmax(AlongAxis):
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""

    input: Tensor
    axis: int

    def evaluate(self, input: Array) -> Array:
        wide = widen(input)
        powers = np.exp(wide - wide.max(self.axis, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(self.axis, keepdims=True)).astype(input.dtype)

    def decompose(self) -> Tensor:
        powers = build.exp(self.input - build.reduce(self.input, "max", [self.axis], keepdims=True))
        return powers / build.reduce(powers, "sum", [self.axis], keepdims=True)


@declare("dlgraph", _ROWWISE)
class LogSoftmax(AlongAxis):
    """`x - log(sum(exp(x)))` along `axis`. It keeps the digits of a result near 0."""

    input: Tensor
    axis: int

    def evaluate(self, input: Array) -> Array:
        wide = widen(input)
        shifted = wide - wide.max(self.axis, keepdims=True, initial=-np.inf)
        others = np.where(shifted == 0, 0, np.exp(shifted)).sum(self.axis, keepdims=True)
        ties = (shifted == 0).sum(self.axis, dtype=wide.dtype, keepdims=True) - 1
        return np.asarray(shifted - np.log1p(others + ties)).astype(input.dtype)

    def decompose(self) -> Tensor:
        shifted = self.input - build.reduce(self.input, "max", [self.axis], keepdims=True)
        return shifted - build.unsqueeze(build.log_sum_exp(shifted, [self.axis]), [self.axis])


@declare("dlgraph", _ROWWISE)
class LayerNorm(AlongAxis):
    """`(x - mean) / sqrt(variance + epsilon)` along `axis`. Scale and bias are ops of their own."""

    input: Tensor
    axis: int
    epsilon: float

    def evaluate(self, input: Array) -> Array:
        wide, count = widen(input), input.shape[self.axis]
        centred = wide - wide.sum(self.axis, keepdims=True) / count
        variance = np.square(centred).sum(self.axis, keepdims=True) / count
        return np.asarray(centred / np.sqrt(variance + self.epsilon)).astype(input.dtype)

    def decompose(self) -> Tensor:
        centred = self.input - build.exact_mean(self.input, [self.axis], keepdims=True)
        variance = build.mean(centred * centred, [self.axis], keepdims=True)
        return centred / build.sqrt(variance + self.epsilon)


@declare("dlgraph", _ROWWISE)
class RmsNorm(AlongAxis):
    """`x / sqrt(mean(x * x) + epsilon)` along `axis`. The scale is an op of its own."""

    input: Tensor
    axis: int
    epsilon: float

    def evaluate(self, input: Array) -> Array:
        wide = widen(input)
        power = np.square(wide).sum(self.axis, keepdims=True) / input.shape[self.axis]
        return np.asarray(wide / np.sqrt(power + self.epsilon)).astype(input.dtype)

    def decompose(self) -> Tensor:
        x = build.cast(self.input, dtypes.working_type(self.input.dtype))
        power = build.mean(x * x, [self.axis], keepdims=True)
        return build.cast(x / build.sqrt(power + self.epsilon), self.input.dtype)


@declare("dlgraph", ELEMENTWISE)
class Gelu(Unary, Composite):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    @staticmethod
    def function(x: Array) -> Array:
        return np.asarray(x * (1 + Erf.function(widen(x) / math.sqrt(2))) / 2)

    def decompose(self) -> Tensor:
        return self.input * 0.5 * (build.erf(self.input * math.sqrt(0.5)) + 1)


@declare("dlgraph", ELEMENTWISE)
class GeluSlope(Unary, Composite):
    """The derivative of `gelu`."""

    @staticmethod
    def function(x: Array) -> Array:
        x = widen(x)
        bump = np.where(np.isinf(x), 0, x) * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
        return np.asarray((1 + Erf.function(x / math.sqrt(2))) / 2 + bump)

    def decompose(self) -> Tensor:
        x, square = self.input, self.input * self.input
        bump = x * build.exp(square * -0.5) * (1 / math.sqrt(2 * math.pi))
        rise = build.erf(x * math.sqrt(0.5)) * 0.5 + 0.5
        return build.select(build.equal(square, math.inf), rise, rise + bump)


@declare("dlgraph", ELEMENTWISE)
class GeluTanh(Unary, Composite):
    """`x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`, which is close to GELU."""

    LINEAR: ClassVar[float] = math.sqrt(2 / math.pi)
    CUBIC: ClassVar[float] = 0.044715 * LINEAR

    @staticmethod
    def function(x: Array) -> Array:
        x = widen(x)
        return np.asarray(x / (1 + np.exp(-2 * x * (GeluTanh.LINEAR + GeluTanh.CUBIC * x * x))))

    def decompose(self) -> Tensor:
        # As a sigmoid, since `1 + tanh` cancels in the negative tail.
        x = self.input
        return x / (build.exp(x * (x * x * (-2 * self.CUBIC) - 2 * self.LINEAR)) + 1)
