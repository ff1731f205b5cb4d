"""Operators on two or more tensors, element by element."""

from collections.abc import Callable
from functools import reduce
from itertools import starmap
from typing import Literal

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor, current_context
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import truncated_quotient
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.frontend.nn.arrays import is_float, raised
from dlcomp.frontend.nn.checks import check_never
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.onnx.registry import importer

_EXPONENT_BITS = 6
"""Any base but -1, 0 and 1 overflows every integer type with a longer exponent."""


def _binary(operator: str, since: int, builder: Callable[[Tensor, Tensor], Tensor]) -> None:
    @importer(operator, since=since)
    def binary(a: Tensor, b: Tensor) -> Tensor:
        return builder(a, b)


_binary("Add", 7, build.add)
_binary("Sub", 7, build.sub)
_binary("Mul", 7, build.mul)
_binary("And", 7, build.bitwise_and)
_binary("Or", 7, build.bitwise_or)
_binary("Xor", 7, build.bitwise_xor)
_binary("BitwiseAnd", 18, build.bitwise_and)
_binary("BitwiseOr", 18, build.bitwise_or)
_binary("BitwiseXor", 18, build.bitwise_xor)
_binary("Equal", 7, build.equal)
_binary("Less", 7, build.less)
_binary("LessOrEqual", 12, build.less_equal)
_binary("Greater", 7, lambda a, b: build.less(b, a))
_binary("GreaterOrEqual", 12, lambda a, b: build.less_equal(b, a))


@importer("Div", since=7)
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


@importer("Mod", since=10)
def mod(a: Tensor, b: Tensor, *, fmod: bool = False) -> Tensor:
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


@importer("Pow", since=7)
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


@importer("BitShift", since=11)
def bit_shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return build.shift_left(x, y) if direction == "LEFT" else build.shift_right(x, y)


@importer("Max", since=6)
def maximum(*inputs: Tensor) -> Tensor:
    return reduce(build.maximum, inputs)


@importer("Min", since=6)
def minimum(*inputs: Tensor) -> Tensor:
    return reduce(build.minimum, inputs)


@importer("Sum", since=6)
@in_working_type
def total(*inputs: Tensor) -> Tensor:
    return reduce(build.add, inputs)


@importer("Mean", since=6)
@in_working_type
def mean(*inputs: Tensor) -> Tensor:
    return total(*inputs) / len(inputs)


@importer("Where", since=9)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return build.select(condition, x, y)


@importer("Clip", since=6)
def clip_to_attributes(x: Tensor, *, min: float | None = None, max: float | None = None) -> Tensor:
    return clip(x, *(None if at is None else build.scalar(at, x.dtype) for at in (min, max)))


@importer("Clip", since=11)
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    if min is not None:
        x = build.maximum(x, build.reshape(min, ()))
    return x if max is None else build.minimum(x, build.reshape(max, ()))
