"""Elementwise math beyond the primitives, in forms that stay accurate near 0 and when large."""

import math
from itertools import starmap

import numpy as np

from dlcomp.dialects.core import Tensor, current_context, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import truncated_quotient
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import check_never, is_float, magnitude, raised
from dlcomp.frontend.nn.conversion import convert
from dlcomp.frontend.nn.precision import in_working_type, widen

_EXPONENT_BITS = 6
"""Any base but -1, 0 and 1 overflows every integer type with a longer exponent."""
_HUGE = 2.0**28
"""From here on `x * x + 1` is `x * x` in every float type."""


def div(a: Tensor, b: Tensor) -> Tensor:
    if is_float(b):
        return a / b
    check_never(build.equal(b, 0), "integer division by zero")
    quotient = a / b
    dividends, divisors, known = (
        current_context().analysis.contents(x.value) for x in (a, b, quotient)
    )
    if known is None or known.dtype != object or divisors is None or divisors.dtype != object:
        return quotient
    # `Div` allows for a divisor of 0, which would keep `4 * n / n` from being known as 4.
    pairs = np.broadcast(np.asarray(dividends, object), divisors)
    return build.reshape(build.from_sizes(starmap(truncated_quotient, pairs)), quotient.shape)


def mod(a: Tensor, b: Tensor, *, fmod: bool = False) -> Tensor:
    dividends, divisors = (current_context().analysis.contents(x.value) for x in (a, b))
    if not fmod and dividends is not None and dividends.dtype == object and divisors is not None:
        pairs = list(np.broadcast(dividends, divisors.astype(object)))
        if all(sizes.at_most(1, divisor) for _, divisor in pairs):
            rests = build.cast(build.from_sizes(x % divisor for x, divisor in pairs), a.dtype)
            return build.reshape(rests, build.broadcast_shapes(a.shape, b.shape))
    # Sizes can be followed through a division, but not through `rem`.
    rest = build.rem(a, b) if is_float(a) else a - div(a, b) * b
    if fmod:
        return rest
    is_negative = build.less(b, 0)
    has_other_sign = build.select(is_negative, build.less(0, rest), build.less(rest, 0))
    if is_float(a):
        zero = build.select(is_negative, build.scalar(-0.0, a.dtype), 0.0)
        zero = zero - (StopGradient(rest).build() - rest)  # The same, with the slope of `rest`.
        rest = build.select(build.equal(rest, 0), zero, rest)
    return build.select(has_other_sign, rest + b, rest)


def power(x: Tensor, y: Tensor) -> Tensor:
    exponent = build.known(y) if y.rank <= x.rank and set(y.shape) <= {1} else None
    if exponent is not None and (is_float(x) or exponent.item() in (2, 3)):
        return build.cast(raised(widen(x), exponent.item()), x.dtype)
    if is_float(x):
        base = x if x.dtype == y.dtype else widen(x)
    elif is_float(y):
        base = build.cast(x, np.dtype(np.float64))
    else:
        return _integer_power(x, build.cast(y, dtypes.INT64))
    return build.cast(build.power(base, build.cast(y, base.dtype)), x.dtype)


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """By repeated squaring, since floats cannot hold every int64."""
    limit = 2**_EXPONENT_BITS
    is_short = build.bitwise_and(build.less_equal(0, y), build.less(y, limit))
    exponent = build.select(is_short, y, build.bitwise_and(y, 1) + (limit - 2))
    result, square = build.scalar(1, x.dtype), x
    for bit in range(_EXPONENT_BITS):
        is_clear = build.equal(build.bitwise_and(exponent, 1 << bit), 0)
        result, square = build.select(is_clear, result, result * square), square * square
    is_fraction = build.bitwise_and(build.less(y, 0), build.less(1, build.absolute(x)))
    return build.select(is_fraction, 0, result)


def sign(x: Tensor) -> Tensor:
    if dtypes.kind(x.dtype) == "unsigned":
        return build.minimum(x, 1)
    # A zero or NaN. `floor` keeps both, and tells differentiation that this is a step.
    rest = build.floor(x) if is_float(x) else x
    return build.select(build.less(0, x), 1, build.select(build.less(x, 0), -1, rest))


def _comparable(x: Tensor) -> Tensor:
    """`x` in a type that comparisons take: an 8-bit or narrower float becomes float32."""
    return convert(x, dtypes.FLOAT32) if dtypes.kind(x.dtype) == "storage" else x


def is_nan(x: Tensor) -> Tensor:
    return arrays.is_nan(_comparable(x))


def is_inf(x: Tensor, *, detect_negative: bool = True, detect_positive: bool = True) -> Tensor:
    x = _comparable(x)
    if detect_negative and detect_positive:
        return build.equal(build.absolute(x), math.inf)
    if detect_negative or detect_positive:
        return build.equal(x, math.inf if detect_positive else -math.inf)
    return build.full(x.shape, False, dtypes.BOOL)


@in_working_type
def tan(x: Tensor) -> Tensor:
    return build.sin(x) / build.cos(x)


@in_working_type
def asin(x: Tensor) -> Tensor:
    return build.atan2(x, build.sqrt((1 - x) * (1 + x)))


@in_working_type
def acos(x: Tensor) -> Tensor:
    return build.atan2(build.sqrt((1 - x) * (1 + x)), x)


@in_working_type
def sinh(x: Tensor) -> Tensor:
    # From the half angle, as exp(x) overflows before sinh(x) does.
    up, down = build.expm1(x * 0.5), build.expm1(x * -0.5)
    return (up - down) * ((up + down) * 0.5 + 1)


@in_working_type
def cosh(x: Tensor) -> Tensor:
    root = build.exp(magnitude(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


@in_working_type
def asinh(x: Tensor) -> Tensor:
    size = magnitude(x)
    near = build.log1p(size + x * x / (1 + build.sqrt(1 + x * x)))
    result = build.select(build.less(size, _HUGE), near, build.log(size) + math.log(2))
    return build.select(build.less(x, 0), -result, result)


@in_working_type
def acosh(x: Tensor) -> Tensor:
    near = build.log1p(x - 1 + build.sqrt(x - 1) * build.sqrt(x + 1))
    return build.select(build.less(x, _HUGE), near, build.log(x) + math.log(2))


@in_working_type
def atanh(x: Tensor) -> Tensor:
    return (build.log1p(x) - build.log1p(-x)) * 0.5
