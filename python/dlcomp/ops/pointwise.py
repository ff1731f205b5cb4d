"""Functions of each element. They broadcast and promote as NumPy's do."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.frontend.nn import arrays, elementwise
from dlcomp.frontend.nn.arrays import is_float
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.tracer import Array, operation
from dlcomp.frontend.tracing.values import (
    checked_dtype,
    floating,
    is_weak,
    promoted,
    result_type,
    tensor,
)

_pointwise = partial(operation, keeps_weak=True)


def _on(convert: Callable[..., list[Tensor]], builder: Callable[..., Tensor]) -> Callable[..., Any]:
    return _pointwise(lambda *operands: builder(*convert(*operands)))


def _flags(*operands: Any) -> list[Tensor]:
    return [tensor(x, dtypes.BOOL) for x in operands]


def _or_on_bools(
    on_numbers: Callable[..., Tensor], on_bools: Callable[..., Tensor]
) -> Callable[..., Any]:
    return _on(promoted, lambda *x: (on_bools if x[0].dtype == dtypes.BOOL else on_numbers)(*x))


def _rounding(builder: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    return _on(promoted, lambda x: builder(x) if is_float(x) else x)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    rest = build.rem(a, b)
    overshoots = build.select(build.less(b, 0), build.less(0, rest), build.less(rest, 0))
    quotient = (a - rest) / b - build.cast(overshoots, a.dtype)
    return (
        build.select(build.equal(b, 0), build.floor(a / b), build.round_even(quotient))
        if is_float(a)
        else quotient
    )


def _mod(a: Tensor, b: Tensor) -> Tensor:
    return (
        elementwise.mod(a, b)
        if is_float(a)
        else build.select(build.equal(b, 0), 0, a - _floor_divide(a, b) * b)
    )


add, multiply = (
    _or_on_bools(build.add, build.bitwise_or),
    _or_on_bools(build.mul, build.bitwise_and),
)
subtract, negative = _on(promoted, build.sub), _on(promoted, build.neg)
divide, reciprocal = _on(floating, build.div), _on(floating, lambda x: 1 / x)
floor_divide, mod = _on(promoted, _floor_divide), _on(promoted, _mod)
power, square = _on(promoted, elementwise.power), _on(promoted, lambda x: x * x)
maximum, minimum = _on(promoted, build.maximum), _on(promoted, build.minimum)
abs, sign = _on(promoted, build.absolute), _on(promoted, elementwise.sign)
floor, ceil, round = map(_rounding, (build.floor, arrays.ceil, build.round_even))

exp, expm1, log, log1p = (
    _on(floating, x) for x in (build.exp, build.expm1, build.log, build.log1p)
)
log2, log10 = (_on(floating, partial(lambda n, x: build.log(x) / math.log(n), n)) for n in (2, 10))
sqrt, rsqrt = _on(floating, build.sqrt), _on(floating, lambda x: 1 / build.sqrt(x))
sin, cos, tan, erf = (_on(floating, x) for x in (build.sin, build.cos, elementwise.tan, build.erf))
sinh, cosh, tanh = (_on(floating, x) for x in (elementwise.sinh, elementwise.cosh, build.tanh))
arcsin, arccos, arctan2 = (
    _on(floating, x) for x in (elementwise.asin, elementwise.acos, build.atan2)
)
arcsinh, arccosh, arctanh = (
    _on(floating, x) for x in (elementwise.asinh, elementwise.acosh, elementwise.atanh)
)
arctan = _on(floating, lambda x: build.atan2(x, 1))

equal, less, less_equal = (_on(promoted, x) for x in (build.equal, build.less, build.less_equal))
not_equal = _on(promoted, lambda a, b: build.invert(build.equal(a, b)))
greater = _on(promoted, lambda a, b: build.less(b, a))
greater_equal = _on(promoted, lambda a, b: build.less_equal(b, a))
isnan, isinf = _on(floating, arrays.is_nan), _on(floating, elementwise.is_inf)
isfinite = _on(floating, lambda x: build.less(build.absolute(x), math.inf))

_BITS = (build.bitwise_and, build.bitwise_or, build.bitwise_xor, build.invert)
bitwise_and, bitwise_or, bitwise_xor, invert = (_on(promoted, x) for x in _BITS)
logical_and, logical_or, logical_xor, logical_not = (_on(_flags, x) for x in _BITS)
left_shift, right_shift = _on(promoted, build.shift_left), _on(promoted, build.shift_right)


@operation
def where(condition: Any, x: Any, y: Any) -> Any:
    chosen = build.select(*_flags(condition), *promoted(x, y))
    return Array(chosen.value, is_weak(x) and is_weak(y))


@_pointwise
def clip(x: Any, min: Any = None, max: Any = None) -> Tensor:
    """At a bound, the gradient goes to `x`."""
    dtype = result_type(*(each for each in (x, min, max) if each is not None))
    result = tensor(x, dtype)
    if min is not None:
        result = build.select(build.less(result, low := tensor(min, dtype)), low, result)
    if max is not None:
        result = build.select(build.less(high := tensor(max, dtype), result), high, result)
    return result


@operation
def astype(x: Any, dtype: Any) -> Tensor:
    return build.cast(tensor(x), checked_dtype(dtype))


@operation
def stop_gradient(tree: Any) -> Any:
    """The same arrays, which a gradient takes for constants."""
    return trees.tree_map(lambda x: Array(StopGradient(tensor(x)).build().value, is_weak(x)), tree)
