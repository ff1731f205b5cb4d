"""Ops that work on each element alone. They never broadcast: `movement.Broadcast` does."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import (
    Op,
    Trait,
    common_size,
    declare,
    require_kind,
    require_same_dtype,
)
from dlcomp.dialects.core.dtypes import BOOL, INT8, UINT8, Array, DType, Kind
from dlcomp.dialects.core.fields import Ints, ResultDType
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

FLOATS: tuple[Kind, ...] = ("float",)
INTEGERS: tuple[Kind, ...] = ("signed", "unsigned")
NUMBERS: tuple[Kind, ...] = (*INTEGERS, "float")
BITS: tuple[Kind, ...] = ("bool", *INTEGERS)
ALL_KINDS: tuple[Kind, ...] = ("bool", *NUMBERS)

ELEMENTWISE = Trait.PURE | Trait.ELEMENTWISE
COMMUTATIVE = ELEMENTWISE | Trait.COMMUTATIVE


class Elementwise(Op):
    kinds: ClassVar[tuple[Kind, ...]] = FLOATS
    function: ClassVar[Callable[..., Any]]
    """On arrays of the working type."""
    on_sizes: ClassVar[Callable[..., Size] | None] = None

    def result_dtype(self) -> DType:
        require_same_dtype(self, *self.inputs)
        return self.inputs[0].dtype

    def infer(self) -> TensorType:
        require_kind(self, self.inputs[-1], *self.kinds)
        shapes = [operand.shape for operand in self.inputs]
        if shapes.count(shapes[0]) == len(shapes):
            return TensorType(self.result_dtype(), shapes[0])
        self.require(len(set(map(len, shapes))) == 1, "operands must have the same rank")
        shape = tuple(common_size(self, *axis) for axis in zip(*shapes, strict=True))
        return TensorType(self.result_dtype(), shape)

    def evaluate(self, *operands: Array) -> Array:
        widened = [x.astype(dtypes.working_type(x.dtype), copy=False) for x in operands]
        return np.asarray(type(self).function(*widened)).astype(self.result_dtype(), copy=False)

    def evaluate_sizes(self, *operands: Array) -> Array | None:
        rule = type(self).on_sizes
        # Sizes do not wrap around, so they only stand for the widest integers.
        if rule is None or any(x.dtype not in {dtypes.INT64, BOOL} for x in self.inputs):
            return None
        return np.asarray(np.frompyfunc(rule, len(operands), 1)(*map(_as_sizes, operands)), object)


def _as_sizes(array: Array) -> Array:
    return array if array.dtype == object else array.astype(np.int64).astype(object)


@dataclass(eq=False)
class Unary(Elementwise):
    input: Tensor


@dataclass(eq=False)
class Binary(Elementwise):
    lhs: Tensor
    rhs: Tensor


class Comparison(Binary):
    kinds = ALL_KINDS

    def result_dtype(self) -> DType:
        require_same_dtype(self, *self.inputs)
        return BOOL


def _divide(lhs: Array, rhs: Array) -> Array:
    if dtypes.kind(lhs.dtype) == "float":
        return np.asarray(lhs / rhs)
    return np.asarray((lhs - np.fmod(lhs, rhs)) // rhs)


def truncated_quotient(lhs: Size, rhs: Size) -> Size:
    """Rounded toward zero. `rhs` must not be 0."""
    magnitude = sizes.floordiv(sizes.maximum(lhs, -lhs), sizes.maximum(rhs, -rhs))
    same_sign = sizes.equal(sizes.less_equal(0, lhs), sizes.less_equal(0, rhs))
    return sizes.select(same_sign, magnitude, -magnitude)


def _divide_sizes(lhs: Size, rhs: Size) -> Size:
    return sizes.select(sizes.equal(rhs, 0), 0, truncated_quotient(lhs, rhs))


@declare("dlgraph", COMMUTATIVE)
class Add(Binary):
    """The sum. Integer arithmetic wraps around."""

    kinds, function, on_sizes = NUMBERS, np.add, operator.add


@declare("dlgraph", ELEMENTWISE)
class Sub(Binary):
    """The difference."""

    kinds, function, on_sizes = NUMBERS, np.subtract, operator.sub


@declare("dlgraph", COMMUTATIVE)
class Mul(Binary):
    """The product."""

    kinds, function, on_sizes = NUMBERS, np.multiply, operator.mul


@declare("dlgraph", ELEMENTWISE)
class Div(Binary):
    """The quotient. For integers it is rounded toward zero, and is 0 if the divisor is."""

    kinds, function, on_sizes = NUMBERS, _divide, _divide_sizes


@declare("dlgraph", ELEMENTWISE)
class Rem(Binary):
    """The remainder, with the dividend's sign. For integers it is 0 if the divisor is."""

    kinds, function = NUMBERS, np.fmod


@declare("dlgraph", ELEMENTWISE)
class Pow(Binary):
    """`lhs` to the power `rhs`."""

    @staticmethod
    def function(lhs: Array, rhs: Array) -> Array:
        # NumPy takes a square root if the exponent is one repeated 0.5, which is not C's `pow`.
        is_positive_root = (rhs == 0.5) & ((lhs == 0) | np.isinf(lhs))
        return np.where(is_positive_root, np.abs(lhs), np.power(lhs, rhs))


@declare("dlgraph", COMMUTATIVE)
class Max(Binary):
    """The greater, or NaN if either is. Of two zeros it may be either."""

    kinds, function, on_sizes = ALL_KINDS, np.maximum, sizes.maximum


@declare("dlgraph", COMMUTATIVE)
class Min(Binary):
    """The lesser, or NaN if either is. Of two zeros it may be either."""

    kinds, function, on_sizes = ALL_KINDS, np.minimum, sizes.minimum


@declare("dlgraph", COMMUTATIVE)
class And(Binary):
    """Bitwise and."""

    kinds, function = BITS, np.bitwise_and


@declare("dlgraph", COMMUTATIVE)
class Or(Binary):
    """Bitwise or."""

    kinds, function = BITS, np.bitwise_or


@declare("dlgraph", COMMUTATIVE)
class Xor(Binary):
    """Bitwise exclusive or."""

    kinds, function = BITS, np.bitwise_xor


@declare("dlgraph", ELEMENTWISE)
class ShiftLeft(Binary):
    """A negative count, or one of the width or more, shifts every bit out."""

    kinds, function = INTEGERS, np.left_shift


@declare("dlgraph", ELEMENTWISE)
class ShiftRight(Binary):
    """Arithmetic if signed. A negative count, or one of the width or more, shifts every bit out."""

    kinds, function = INTEGERS, np.right_shift


@declare("dlgraph", COMMUTATIVE)
class Equal(Comparison):
    """False if either is NaN, as is each comparison."""

    function, on_sizes = np.equal, sizes.equal


@declare("dlgraph", ELEMENTWISE)
class Less(Comparison):
    """`lhs < rhs`."""

    function, on_sizes = np.less, lambda lhs, rhs: sizes.less_equal(lhs + 1, rhs)


@declare("dlgraph", ELEMENTWISE)
class LessEqual(Comparison):
    """`lhs <= rhs`."""

    function, on_sizes = np.less_equal, sizes.less_equal


@declare("dlgraph", ELEMENTWISE)
class Neg(Unary):
    """`-input`."""

    kinds, function, on_sizes = NUMBERS, np.negative, operator.neg


@declare("dlgraph", ELEMENTWISE)
class Abs(Unary):
    """The magnitude."""

    kinds, function = NUMBERS, np.abs


@declare("dlgraph", ELEMENTWISE)
class Exp(Unary):
    """e to the power `input`."""

    function = np.exp


@declare("dlgraph", ELEMENTWISE)
class Log(Unary):
    """The natural logarithm."""

    function = np.log


@declare("dlgraph", ELEMENTWISE)
class Expm1(Unary):
    """`exp(input) - 1`, exact near 0."""

    function = np.expm1


@declare("dlgraph", ELEMENTWISE)
class Log1p(Unary):
    """`log(1 + input)`, exact near 0."""

    function = np.log1p


@declare("dlgraph", ELEMENTWISE)
class Atan2(Binary):
    """The angle of the point whose y is `lhs` and whose x is `rhs`."""

    function = np.arctan2


@declare("dlgraph", ELEMENTWISE)
class Sqrt(Unary):
    """The square root."""

    function = np.sqrt


@declare("dlgraph", ELEMENTWISE)
class Erf(Unary):
    """The error function."""

    function = np.vectorize(math.erf, otypes=[np.float64])


@declare("dlgraph", ELEMENTWISE)
class Tanh(Unary):
    """The hyperbolic tangent."""

    function = np.tanh


@declare("dlgraph", ELEMENTWISE)
class Sin(Unary):
    """The sine."""

    function = np.sin


@declare("dlgraph", ELEMENTWISE)
class Cos(Unary):
    """The cosine."""

    function = np.cos


@declare("dlgraph", ELEMENTWISE)
class Floor(Unary):
    """Rounds down."""

    function = np.floor


@declare("dlgraph", ELEMENTWISE)
class Round(Unary):
    """Rounds to the nearest integer, and halves to the even one."""

    function = np.rint


@declare("dlgraph", ELEMENTWISE)
class Select(Elementwise):
    """`then` where `condition` holds, else `otherwise`."""

    condition: Tensor
    then: Tensor
    otherwise: Tensor

    kinds, function, on_sizes = (*ALL_KINDS, "storage"), np.where, sizes.select

    def result_dtype(self) -> DType:
        require_kind(self, self.condition, "bool")
        require_same_dtype(self, self.then, self.otherwise)
        return self.then.dtype


def saturation_type(dtype: DType) -> DType:
    """The integer type that a float is saturated to on its way to `dtype`."""
    return dtype if dtype.itemsize >= np.dtype(np.int32).itemsize else np.dtype(np.int32)


@declare("dlgraph", ELEMENTWISE)
class Cast(Unary):
    """Converts each element. To bool, it tests for non-zero; between integers, it wraps around.

    From float to integer it rounds toward zero and saturates, and NaN gives 0. An integer type
    narrower than 32 bits is reached through int32.
    """

    dtype: ResultDType

    kinds = ALL_KINDS

    def result_dtype(self) -> DType:
        self.require(dtypes.kind(self.dtype) != "storage", f"cannot convert to {self.dtype}")
        return self.dtype

    def evaluate(self, *operands: Array) -> Array:
        (input,) = operands
        wide = input.astype(dtypes.working_type(input.dtype), copy=False)
        if dtypes.kind(input.dtype) == "float" and dtypes.kind(self.dtype) in INTEGERS:
            via = saturation_type(self.dtype)
            lowest, highest = dtypes.extremes(via)
            whole = np.nan_to_num(wide.astype(np.float64))
            too_high = whole >= float(highest + 1)
            within = np.where(too_high, 0, np.maximum(whole, lowest)).astype(via)
            wide = np.where(too_high, np.array(highest, via), within)
        return wide.astype(dtypes.working_type(self.dtype)).astype(self.dtype)

    def evaluate_sizes(self, *operands: Array) -> Array | None:
        return operands[0] if self.dtype in (dtypes.INT64, dtypes.INT32) else None


@declare("dlgraph", ELEMENTWISE)
class Saturate(Unary):
    """Limits a float to the range of a narrow integer type, and rounds it toward zero.

    NaN gives the lowest value, as it does in the quantizers of ONNX and ONNX Runtime.
    """

    dtype: ResultDType

    def result_dtype(self) -> DType:
        fits = dtypes.kind(self.dtype) in INTEGERS and self.dtype.itemsize <= 2
        self.require(fits, f"cannot saturate to {self.dtype}")
        self.require(self.input.dtype == dtypes.FLOAT32, f"cannot saturate {self.input.dtype}")
        return self.dtype

    def evaluate(self, *operands: Array) -> Array:
        lowest, highest = dtypes.extremes(self.dtype)
        limited = np.where(operands[0] > lowest, np.minimum(operands[0], highest), lowest)
        return limited.astype(self.dtype)


@declare("dlgraph", ELEMENTWISE)
class Bitcast(Unary):
    """The same bits, read as another type of the same size."""

    dtype: ResultDType

    kinds = (*NUMBERS, "storage")

    def result_dtype(self) -> DType:
        fits = self.dtype.itemsize == self.input.dtype.itemsize and self.dtype != BOOL
        self.require(fits, f"cannot read {self.input.dtype} as {self.dtype}")
        return self.dtype

    def evaluate(self, *operands: Array) -> Array:
        return operands[0].view(self.dtype)


@declare("dlgraph", ELEMENTWISE)
class Lookup(Unary):
    """From bytes to bytes: the entry of `table` whose number has the input's bits."""

    table: Ints
    dtype: ResultDType

    ENTRIES: ClassVar[int] = 256
    kinds = INTEGERS

    def result_dtype(self) -> DType:
        self.require({self.input.dtype, self.dtype} <= {INT8, UINT8}, "it takes and gives bytes")
        self.require(len(self.table) == self.ENTRIES, f"the table needs {self.ENTRIES} entries")
        lowest, highest = dtypes.extremes(self.dtype)
        fits = lowest <= min(self.table) and max(self.table) <= highest
        self.require(fits, f"an entry is no {self.dtype}")
        return self.dtype

    def evaluate(self, *operands: Array) -> Array:
        return np.asarray(np.array(self.table, self.dtype)[operands[0].view(UINT8)])
