"""exp, erf and tanh in float32 as plain arithmetic, which vectorizes; libm's calls do not.

The coefficients are minimax fits of the relative error. The greatest errors, in units in the last
place, over every float32 whose magnitude is between 2**-27 and where the function saturates:

            with FMA    without
    exp     0.91        1.18
    erf     5.96        6.83
    tanh    5.56        6.02

NaN, infinities, signed zeros and denormal results are as in libm. An exp that is marked
`AT_MOST_ZERO`, as a softmax's is, gives 0 for a denormal, and is within 3 + |x| units. A sigmoid is
within 5 units, and may be 0 for a denormal.
`test_math.py` holds a sample to these bounds.
"""

import math
from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.attributes import AT_MOST_ZERO
from dlcomp.dialects.core import functions, walk
from dlcomp.lowering.codegen.logarithms import log, log1p
from dlcomp.lowering.emit import (
    compare,
    constant,
    convert,
    element_type,
    integer_type,
    multiply_add,
    op,
    polynomial,
    select,
)
from dlcomp.passes.infra.matching import only_user
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
"""Adding this rounds to an integer, and leaves that in the low bits."""
_LN2_HIGH = 0.693359375
"""So few bits of ln 2 that its multiples are exact."""

_EXP = (1.0, 1.0, 0.49999994, 0.16666521, 0.04166839, 0.008368716, 0.0013814602)
_SMALL_EXP = (0.9999997, 0.49999148, 0.16667639, 0.04189816, 0.008290272)
"""(exp(r) - 1) / r. A softmax is worth the term that this saves."""
_EXP_IS_ZERO, _EXP_IS_DENORMAL, _EXP_IS_FINITE = -104.0, -87.3365, 88.72283
_SIGMOID_IS_ONE = -20.0

_ERF_ABOVE = (1.1283791, 0.19040695, 0.052748792, 0.0037656387, 0.00028488346, 2.0500866e-06)
_ERF_BELOW = (1.0, 0.5020765, 0.114109315, 0.01496926, 0.0011625412, 3.8091744e-05)
_ERF_IS_ONE = 3.92

_TANH_ABOVE = (1.0, 0.1337972, 0.0034940366, 2.0583511e-05, 1.331911e-08)
_TANH_BELOW = (1.0, 0.46713036, 0.025871081, 0.0003283096, 7.762036e-07)
_TANH_IS_ONE = 9.02

_EXPM1_IS_SMALL = 0.5
_EXPM1_TERMS = {32: 8, 64: 15}
"""By the width of the float: the next term of the series is below half a rounding."""

approximations = Patterns(needs=Liberty.ROUNDING)


@register_pass("approximate-math")
def approximate_math(root: ir.Operation) -> None:
    """Expands float32 exp, erf, tanh, log and log1p, and expm1 of any width, into polynomials."""
    for function in functions.definitions(root):
        approximations.apply(function)


def _is_float32(operation: ir.Operation) -> bool:
    return isinstance(element_type(operation.result.type), ir.F32Type)


def _exponent(x: ir.Value, rounder: float) -> tuple[ir.Value, ir.Value]:
    """exp(x) = exp(x - n ln 2) * 2**n. Gives n, and the bits of n + `rounder`."""
    shifted = multiply_add(1 / math.log(2), x, rounder)
    return op("arith.subf", shifted, rounder), convert("arith.bitcast", shifted, integer_type(32))


def _small_exp(x: ir.Value) -> ir.Value:
    """A denormal takes some CPUs a hundred cycles, which a masked softmax would pay often."""
    least = -_EXPONENT_BIAS * math.log(2)  # 2**n then has the bits of 0.
    clamped = select(compare("olt", x, least), least, x)
    n, biased = _exponent(clamped, _ROUNDER + _EXPONENT_BIAS)
    r = multiply_add(-math.log(2), n, clamped)  # It loses no more than rounding x has.
    power = convert("arith.bitcast", op("arith.shli", biased, _MANTISSA_BITS), ir.F32Type.get())
    return multiply_add(op("arith.mulf", r, power), polynomial(r, _SMALL_EXP), power)


def _is_in_sigmoid(power: ir.Operation) -> bool:
    """Whether its only use is in `1 / (1 + power)`."""
    total = only_user(power.result)
    if total is None or total.name != "arith.addf" or not any(map(_is_one, total.operands)):
        return False
    ratio = only_user(total.result)
    return ratio is not None and ratio.name == "arith.divf" and _is_one(ratio.operands[0])


def _is_one(value: ir.Value) -> bool:
    source = walk.defining(value)
    if source is None or source.name != "arith.constant":
        return False
    return isinstance(number := source.attributes["value"], ir.FloatAttr) and number.value == 1


def _saturating_exp(x: ir.Value) -> ir.Value:
    """Wrong only where the sigmoid rounds to 1, or is denormal."""
    most = (_EXPONENT_BIAS + 1) * math.log(2)  # 2**n then has the bits of infinity.
    clamped = select(compare("olt", x, _SIGMOID_IS_ONE), _SIGMOID_IS_ONE, x)
    clamped = select(compare("ogt", clamped, most), most, clamped)
    n, biased = _exponent(clamped, _ROUNDER + _EXPONENT_BIAS)
    r = multiply_add(_LN2_HIGH - math.log(2), n, multiply_add(-_LN2_HIGH, n, clamped))
    power = convert("arith.bitcast", op("arith.shli", biased, _MANTISSA_BITS), ir.F32Type.get())
    return op("arith.mulf", polynomial(r, (1.0, *_SMALL_EXP)), power)


@approximations.on("math.log", "math.log1p")
def logarithm(operation: ir.Operation) -> ir.Value | None:
    expand = log if operation.name == "math.log" else log1p
    return expand(operation.operands[0]) if _is_float32(operation) else None


@approximations.on("math.exp")
def exp(operation: ir.Operation) -> ir.Value | None:
    if not _is_float32(operation):
        return None
    x, f32, i32 = operation.operands[0], ir.F32Type.get(), integer_type(32)
    if AT_MOST_ZERO in operation.attributes:
        return _small_exp(x)
    if _is_in_sigmoid(operation):
        return _saturating_exp(x)
    vanishes, is_tiny = compare("olt", x, _EXP_IS_ZERO), compare("olt", x, _EXP_IS_DENORMAL)
    n, exponent = _exponent(x, _ROUNDER)
    r = multiply_add(_LN2_HIGH - math.log(2), n, multiply_add(-_LN2_HIGH, n, x))
    mantissa = polynomial(r, _EXP)
    exponent = select(is_tiny, op("arith.addi", exponent, 64), exponent)
    bits = op(
        "arith.addi",
        convert("arith.bitcast", mantissa, i32),
        op("arith.shli", exponent, _MANTISSA_BITS),
    )
    result = select(vanishes, 0, convert("arith.bitcast", bits, f32))
    result = op("arith.mulf", result, select(is_tiny, constant(2.0**-64, x.type), 1))
    return select(compare("ole", x, _EXP_IS_FINITE), result, op("arith.addf", x, math.inf))


@approximations.on("math.expm1")
def expm1(operation: ir.Operation) -> ir.Value | None:
    """Upstream would compute exp(x) - 1 everywhere, which loses every digit near 0."""
    x = operation.operands[0]
    if (count := _EXPM1_TERMS.get(element_type(x.type).width)) is None:
        return None
    series = polynomial(x, [1 / math.factorial(n + 1) for n in range(count)])
    is_small = compare("olt", op("math.absf", x), _EXPM1_IS_SMALL)
    return select(is_small, op("arith.mulf", x, series), op("arith.subf", op("math.exp", x), 1))


def _odd_sigmoid(
    x: ir.Value, above: Sequence[float], below: Sequence[float], limit: float
) -> ir.Value:
    """x P(x²) / Q(x²) up to `limit`, and exactly ±1 from there on."""
    square = op("arith.mulf", x, x)
    ratio = op(
        "arith.divf", op("arith.mulf", polynomial(square, above), x), polynomial(square, below)
    )
    is_saturated = op(
        "arith.ori", compare("ogt", square, limit**2), compare("ogt", op("math.absf", ratio), 1)
    )
    return select(is_saturated, op("math.copysign", 1, x), ratio)


@approximations.on("math.erf")
def erf(operation: ir.Operation) -> ir.Value | None:
    if not _is_float32(operation):
        return None
    return _odd_sigmoid(operation.operands[0], _ERF_ABOVE, _ERF_BELOW, _ERF_IS_ONE)


@approximations.on("math.tanh")
def tanh(operation: ir.Operation) -> ir.Value | None:
    if not _is_float32(operation):
        return None
    return _odd_sigmoid(operation.operands[0], _TANH_ABOVE, _TANH_BELOW, _TANH_IS_ONE)
