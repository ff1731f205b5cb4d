"""Elementwise operators. Operands take the result's type first, as PyTorch promotes them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from dlcomp.dialects.core import DType, Operand, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, FLOAT64
from dlcomp.dialects.dlgraph import build, composites, control
from dlcomp.frontend.nn import activations, arrays, elementwise
from dlcomp.frontend.nn.arrays import is_float, is_nan
from dlcomp.frontend.torch.aten.registry import Call, as_tensor, aten
from dlcomp.frontend.torch.tensors import to_dtype

Formula = Callable[..., Tensor]
_OVERLOADS = "", ".Tensor", ".Scalar", ".Scalar_Tensor", ".Tensor_Scalar"


def _overloads(name: str) -> list[str]:
    return [name + overload for overload in _OVERLOADS]


def register(formulas: dict[str, Formula]) -> None:
    """Each formula takes all arguments as tensors, in the type that the result is computed in."""
    for name, formula in formulas.items():
        aten(*_overloads(name))(lambda call, *xs, f=formula: f(*map(call.widened, xs)))


def _rounding(formula: Formula) -> Formula:
    return lambda x: formula(x) if is_float(x) else x


def _truncated(x: Tensor) -> Tensor:
    return build.select(build.less(x, 0), arrays.ceil(x), build.floor(x))


def _bits(x: Tensor) -> Tensor:
    return build.bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))


def _copy_sign(x: Tensor, sign: Tensor) -> Tensor:
    return build.select(build.less(_bits(sign), 0), -build.absolute(x), build.absolute(x))


def _logarithm(x: Tensor, base: int) -> Tensor:
    """Whole at the powers of the base, which `floor(log2(n))` relies on."""
    wide = build.cast(x, FLOAT64)
    result = build.log(wide) / math.log(base)
    if x.dtype != FLOAT64:
        return result
    whole = build.round_even(result)
    return build.select(build.equal(build.power(base, whole), wide), whole, result)


def hypotenuse(a: Tensor, b: Tensor) -> Tensor:
    a, b = build.absolute(a), build.absolute(b)
    long, short = build.maximum(a, b), build.minimum(a, b)
    ratio = build.select(build.equal(long, 0), 0, short / long)
    is_infinite = build.bitwise_or(build.equal(a, math.inf), build.equal(b, math.inf))
    return build.select(is_infinite, math.inf, long * build.sqrt(1 + ratio * ratio))


def _unless_nan(pick: Formula) -> Formula:
    return lambda a, b: build.select(is_nan(a), b, build.select(is_nan(b), a, pick(a, b)))


def _greatest_common_divisor(a: Tensor, b: Tensor) -> Tensor:
    shape = build.broadcast_shapes(a.shape, b.shape)

    def step(pair: list[Tensor]) -> list[Tensor]:
        a, b = (build.reshape(x, shape) for x in pair)
        return [build.select(build.equal(b, 0), a, b), build.rem(a, b)]

    def goes_on(pair: list[Tensor]) -> Tensor:
        return build.reduce(build.cast(pair[1], BOOL), "max", None)

    pair = [build.broadcast(build.absolute(x), shape) for x in (a, b)]
    return build.reshape(control.while_loop(goes_on, step, pair)[0], shape)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """Floats go by the remainder, as in Python: `1 // 0.1` is 9."""
    quotient = elementwise.div(a, b)
    rest = build.rem(a, b) if is_float(a) else a - quotient * b
    is_over = build.select(build.less(b, 0), build.less(0, rest), build.less(rest, 0))
    if not is_float(a):
        return quotient - build.cast(is_over, a.dtype)
    whole = build.round_even((a - rest) / b - build.cast(is_over, a.dtype))
    whole = build.select(build.equal(whole, 0), _copy_sign(whole, quotient), whole)
    return build.select(build.equal(b, 0), quotient, whole)


register(
    {
        "mul": build.mul,
        "prims.fma": lambda a, b, c: a * b + c,
        "div": build.div,
        "true_divide": build.div,
        "floor_divide": _floor_divide,
        "remainder": elementwise.mod,
        "fmod": lambda a, b: elementwise.mod(a, b, fmod=True),
        "gcd": _greatest_common_divisor,
        "lcm": lambda a, b: build.absolute(a / _greatest_common_divisor(a, b) * b),
        "neg": lambda x: -x if is_float(x) else 0 - x,
        "abs": build.absolute,
        "sign": lambda x: build.select(is_nan(x), 0, elementwise.sign(x)),
        "copysign": _copy_sign,
        "angle": lambda x: build.select(build.less(x, 0), math.pi, build.select(is_nan(x), x, 0)),
        "maximum": build.maximum,
        "minimum": build.minimum,
        "fmax": _unless_nan(build.maximum),
        "fmin": _unless_nan(build.minimum),
        "floor": _rounding(build.floor),
        "ceil": _rounding(arrays.ceil),
        "trunc": _rounding(_truncated),
        "round": _rounding(build.round_even),
        "reciprocal": lambda x: 1 / x,
        "sqrt": build.sqrt,
        "rsqrt": lambda x: 1 / build.sqrt(x),
        "hypot": hypotenuse,
        "exp": build.exp,
        "exp2": lambda x: build.power(2, x),
        "ldexp": lambda x, n: build.cast(x, FLOAT64) * build.power(2, build.cast(n, FLOAT64)),
        "expm1": build.expm1,
        "log": build.log,
        "log2": lambda x: _logarithm(x, 2),
        "log10": lambda x: _logarithm(x, 10),
        "log1p": build.log1p,
        "sin": build.sin,
        "cos": build.cos,
        "tan": elementwise.tan,
        "asin": elementwise.asin,
        "acos": elementwise.acos,
        "atan": lambda x: build.atan2(x, 1),
        "atan2": build.atan2,
        "sinh": elementwise.sinh,
        "cosh": elementwise.cosh,
        "tanh": build.tanh,
        "asinh": elementwise.asinh,
        "acosh": elementwise.acosh,
        "atanh": elementwise.atanh,
        "erf": build.erf,
        "relu": activations.relu,
        "sigmoid": activations.sigmoid,
        "silu": lambda x: x * activations.sigmoid(x),
        "hardtanh": arrays.clamp,
        "leaky_relu": lambda x, slope: build.select(build.less(0, x), x, x * slope),
        "elu": lambda x, alpha, scale, inner: build.select(
            build.less(0, x), x * scale, build.expm1(x * inner) * (alpha * scale)
        ),
    }
)


def _scaled(call: Call, x: Operand, alpha: Operand) -> Tensor:
    return call.widened(x) if alpha == 1 else call.widened(x) * call.widened(alpha)


@aten("add.Tensor", "add.Scalar")
def add(call: Call, a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return call.widened(a) + _scaled(call, b, alpha)


@aten("sub.Tensor", "sub.Scalar")
def sub(call: Call, a: Operand, b: Operand, alpha: Operand) -> Tensor:
    return call.widened(a) - _scaled(call, b, alpha)


@aten("div.Tensor_mode", "div.Scalar_mode")
def divide(call: Call, a: Operand, b: Operand, rounding: str | None) -> Tensor:
    a, b = call.widened(a), call.widened(b)
    if rounding == "floor":
        return _floor_divide(a, b)
    quotient = elementwise.div(a, b)
    if rounding is None or not is_float(a):
        return quotient
    return _truncated(call.widened(build.cast(quotient, call.dtype)))


@aten("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, base: Operand, exponent: Operand) -> Tensor:
    base = call.widened(base)
    if isinstance(exponent, float) and abs(exponent) == 0.5:  # A root of -inf is NaN here.
        return build.sqrt(base) if exponent > 0 else 1 / build.sqrt(base)
    return elementwise.power(base, call.widened(exponent))


@aten("round.decimals")
def round_to_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    x, scale = call.widened(x), 10.0 ** abs(decimals)
    if decimals < 0:
        return build.round_even(x / scale) * scale
    return build.round_even(x * scale) / scale


@aten("clamp", "clamp.Tensor")
def clamp(call: Call, x: Tensor, lowest: Operand | None, highest: Operand | None) -> Tensor:
    x = call.widened(x)
    x = x if lowest is None else build.maximum(x, call.widened(lowest))
    return x if highest is None else build.minimum(x, call.widened(highest))


@aten("gelu")
def gelu(call: Call, x: Tensor, approximate: Any) -> Tensor:
    return activations.gelu(x, approximate=approximate)


@aten("gelu_backward")
def gelu_backward(call: Call, g: Tensor, x: Tensor, approximate: str) -> Tensor:
    g, x = call.widened(g), call.widened(x)
    if approximate == "none":
        return g * composites.GeluSlope(x).build()
    linear, cubic = composites.GeluTanh.LINEAR, composites.GeluTanh.CUBIC
    gate = activations.sigmoid(x * (x * x * (2 * cubic) + 2 * linear))
    return g * (gate + x * gate * (1 - gate) * (x * x * (6 * cubic) + 2 * linear))


@aten("where.self")
def where(call: Call, condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    choices = (as_tensor(x, call.dtype) for x in (then, otherwise))
    return build.select(build.cast(condition, BOOL), *choices)


@aten("_to_copy", "prims.convert_element_type", "conj_physical", "_conj_physical")
def convert(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x


@aten("_neg_view")
def negated_view(call: Call, x: Tensor) -> Tensor:
    return 0 - x


@aten("nextafter")
def next_after(call: Call, start: Tensor, goal: Tensor) -> Tensor:
    start, goal = as_tensor(start, call.dtype), as_tensor(goal, call.dtype)
    shrinks = build.bitwise_xor(build.less(start, goal), build.less(0, start))
    bits = build.select(shrinks, _bits(start) - 1, _bits(start) + 1)
    least = _copy_sign(build.bitcast(build.scalar(1, bits.dtype), call.dtype), goal)
    moved = build.select(build.equal(start, 0), least, build.bitcast(bits, call.dtype))
    moved = build.select(build.equal(start, goal), goal, moved)
    return build.select(build.bitwise_or(is_nan(start), is_nan(goal)), math.nan, moved)


def common_type(call: Call) -> DType:
    """The type in which the first two arguments are compared."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    return to_dtype(elementwise_dtypes(*map(call.argument, (0, 1)), type_promotion_kind=kind)[1])


def _register_comparisons(formulas: dict[str, Formula]) -> None:
    def compare(call: Call, formula: Formula, a: Operand, b: Operand) -> Tensor:
        operands = (as_tensor(x, common_type(call)) for x in (a, b))
        return formula(*(build.cast(x, dtypes.UINT8) if x.dtype == BOOL else x for x in operands))

    for name, formula in formulas.items():
        aten(*_overloads(name))(lambda call, a, b, f=formula: compare(call, f, a, b))


_register_comparisons(
    {
        "eq": build.equal,
        "ne": lambda a, b: build.invert(build.equal(a, b)),
        "lt": build.less,
        "le": build.less_equal,
        "gt": lambda a, b: build.less(b, a),
        "ge": lambda a, b: build.less_equal(b, a),
    }
)


def _register_on_bits(formulas: dict[str, Formula]) -> None:
    for name, formula in formulas.items():
        aten(*_overloads(name))(
            lambda call, *xs, f=formula: f(*(as_tensor(x, call.dtype) for x in xs))
        )


_register_on_bits(
    {
        **dict.fromkeys(["bitwise_and", "logical_and"], build.bitwise_and),
        **dict.fromkeys(["bitwise_or", "logical_or"], build.bitwise_or),
        **dict.fromkeys(["bitwise_xor", "logical_xor"], build.bitwise_xor),
        **dict.fromkeys(["bitwise_not", "logical_not"], build.invert),
        **dict.fromkeys(["bitwise_left_shift", "__lshift__"], build.shift_left),
        **dict.fromkeys(["bitwise_right_shift", "__rshift__"], build.shift_right),
    }
)


@aten("isnan")
def isnan(call: Call, x: Tensor) -> Tensor:
    return is_nan(x)


@aten("isinf")
def isinf(call: Call, x: Tensor) -> Tensor:
    return elementwise.is_inf(x) if is_float(x) else build.full(x.shape, False, BOOL)


@aten("signbit")
def sign_bit(call: Call, x: Tensor) -> Tensor:
    if dtypes.kind(x.dtype) in ("bool", "unsigned"):
        return build.full(x.shape, False, BOOL)
    return build.less(_bits(x), 0)


@aten("frexp.Tensor")
def mantissa_and_exponent(call: Call, x: Tensor) -> list[Tensor]:
    wide, digits = build.cast(x, FLOAT64), np.finfo(FLOAT64).nmant
    is_tiny = build.less(build.absolute(wide), 2.0**-1000)  # A denormal hides its exponent.
    bits = _bits(build.select(is_tiny, wide * 2.0**64, wide))
    field = build.bitwise_and(build.shift_right(bits, digits), 0x7FF) - 1022
    mantissa = build.bitcast(bits - build.shift_left(field, digits), FLOAT64)
    is_regular = arrays.in_range(build.absolute(wide), 5e-324, math.inf)
    exponent = build.select(is_tiny, field - 64, field)
    return [build.select(is_regular, mantissa, wide), build.select(is_regular, exponent, 0)]
