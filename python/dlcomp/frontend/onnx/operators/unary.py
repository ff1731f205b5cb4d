"""Mathematical functions of one tensor, in forms that stay accurate near 0 and for large values."""

import math
from collections.abc import Callable

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import ceil, magnitude
from dlcomp.frontend.nn.conversion import convert
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer

_HUGE = 2.0**28
"""From here on `x * x + 1` is `x * x` in every float type."""


def _unary(operator: str, since: int, builder: Callable[[Tensor], Tensor]) -> None:
    @importer(operator, since=since)
    def unary(x: Tensor) -> Tensor:
        return builder(x)


_unary("Abs", 6, build.absolute)
_unary("Neg", 6, build.neg)
_unary("Not", 1, build.invert)
_unary("BitwiseNot", 18, build.invert)
_unary("Reciprocal", 6, lambda x: 1 / x)
_unary("Sqrt", 6, build.sqrt)
_unary("Exp", 6, build.exp)
_unary("Expm1", 29, build.expm1)
_unary("Log", 6, build.log)
_unary("Log1p", 29, build.log1p)
_unary("Floor", 6, build.floor)
_unary("Ceil", 6, ceil)
_unary("Round", 11, build.round_even)
_unary("Sin", 7, build.sin)
_unary("Cos", 7, build.cos)
_unary("Atan", 7, lambda x: build.atan2(x, 1))
_unary("Tanh", 6, build.tanh)


def _as_float(x: Tensor) -> Tensor:
    return x if dtypes.kind(x.dtype) == "float" else build.cast(x, dtypes.FLOAT32)


@importer("Erf", since=9)
def erf(x: Tensor) -> Tensor:
    return build.cast(build.erf(_as_float(x)), x.dtype)


@importer("Sign", since=9)
def sign(x: Tensor) -> Tensor:
    if dtypes.kind(x.dtype) == "unsigned":
        return build.minimum(x, 1)
    # A zero or NaN. `floor` keeps both, and tells differentiation that this is a step.
    rest = build.floor(x) if dtypes.kind(x.dtype) == "float" else x
    return build.select(build.less(0, x), 1, build.select(build.less(x, 0), -1, rest))


@importer("IsNaN", since=9)
def is_nan(x: Tensor) -> Tensor:
    return arrays.is_nan(_comparable(x))


@importer("IsInf", since=10)
def is_inf(x: Tensor, *, detect_negative: bool = True, detect_positive: bool = True) -> Tensor:
    x = _comparable(x)
    if detect_negative and detect_positive:
        return build.equal(build.absolute(x), math.inf)
    if detect_negative or detect_positive:
        return build.equal(x, math.inf if detect_positive else -math.inf)
    return build.full(x.shape, False, dtypes.BOOL)


def _comparable(x: Tensor) -> Tensor:
    return convert(x, dtypes.FLOAT32) if dtypes.kind(x.dtype) == "coded" else x


@importer("Tan", since=7)
@in_working_type
def tan(x: Tensor) -> Tensor:
    return build.sin(x) / build.cos(x)


@importer("Asin", since=7)
@in_working_type
def asin(x: Tensor) -> Tensor:
    return build.atan2(x, build.sqrt((1 - x) * (1 + x)))


@importer("Acos", since=7)
@in_working_type
def acos(x: Tensor) -> Tensor:
    return build.atan2(build.sqrt((1 - x) * (1 + x)), x)


@importer("Sinh", since=9)
@in_working_type
def sinh(x: Tensor) -> Tensor:
    # From the half angle, as exp(x) overflows before sinh(x) does.
    up, down = build.expm1(x * 0.5), build.expm1(x * -0.5)
    return (up - down) * ((up + down) * 0.5 + 1)


@importer("Cosh", since=9)
@in_working_type
def cosh(x: Tensor) -> Tensor:
    root = build.exp(magnitude(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


@importer("Asinh", since=9)
@in_working_type
def asinh(x: Tensor) -> Tensor:
    size = magnitude(x)
    near = build.log1p(size + x * x / (1 + build.sqrt(1 + x * x)))
    result = build.select(build.less(size, _HUGE), near, build.log(size) + math.log(2))
    return build.select(build.less(x, 0), -result, result)


@importer("Acosh", since=9)
@in_working_type
def acosh(x: Tensor) -> Tensor:
    near = build.log1p(x - 1 + build.sqrt(x - 1) * build.sqrt(x + 1))
    return build.select(build.less(x, _HUGE), near, build.log(x) + math.log(2))


@importer("Atanh", since=9)
@in_working_type
def atanh(x: Tensor) -> Tensor:
    return (build.log1p(x) - build.log1p(-x)) * 0.5
