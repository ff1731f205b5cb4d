"""Recognises a tensor that stands for 8-bit values, as importers write it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dlcomp.dialects.core import Array, DType, Op, Tensor, Trait, producer
from dlcomp.dialects.core.dtypes import FLOAT32, INT8, INT32, INT64, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Add, Cast, Div, Mul, Round, Saturate, Sub
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Pad, Transpose, View
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import is_splat, unbroadcast, unviewed
from dlcomp.target.microkernels import REDUCED_INT8, REDUCED_RANGE

_LOOKBACK = 12
EXTREME_SCALE = 1e30


@dataclass(frozen=True)
class Quantized:
    """`(values - zero) * scale`. The last two have the values' rank, and broadcast to them."""

    values: Tensor
    zero: Tensor
    scale: Tensor | None = None

    def with_parameters(self, change: Callable[[Tensor], Tensor]) -> "Quantized":
        return Quantized(self.values, change(self.zero), self.scale and change(self.scale))

    def is_uniform(self, axes: Sequence[int]) -> bool:
        return all(x.shape[axis] == 1 for x in (self.zero, self.scale) if x for axis in axes)

    def coded_as(self, dtype: DType) -> "Quantized":
        if self.values.dtype == dtype:
            return self
        if dtype.itemsize > 1:
            return replace(self, values=_cast_inside_padding(self.values, dtype))
        flipped = build.bitwise_xor(build.bitcast(self.values, UINT8), 128)
        shift = 128 if dtype == UINT8 else -128
        return Quantized(build.bitcast(flipped, dtype), self.zero + shift, self.scale)


@dataclass(frozen=True)
class Coding:
    """One constant scale and zero point, with which each 8-bit value survives a round trip."""

    dtype: DType
    scale: float
    zero: float

    @staticmethod
    def of(x: Quantized) -> "Coding | None":
        return _coding(x.values.dtype, x.scale, x.zero) if x.scale else None

    def real(self, code: float) -> float:
        return (code - self.zero) * self.scale

    def quantize(self, x: Tensor) -> Tensor:
        return Saturate(build.round_even(x / self.scale) + self.zero, self.dtype).build()


def _coding(dtype: DType, scale: Tensor, zero: Tensor | None) -> Coding | None:
    step, origin = (constant_value(unbroadcast(x)) if x else np.zeros(1) for x in (scale, zero))
    if step is None or origin is None or step.size != 1 or origin.size != 1:
        return None
    is_sane = 1 / EXTREME_SCALE < step.item() < EXTREME_SCALE
    return Coding(dtype, step.item(), origin.item()) if is_sane else None


def saturated(values: Tensor) -> tuple[Round, Tensor | None] | None:
    """The rounding and the offset, if `values` are the bytes `saturate(round(x) + offset)`."""
    op = producer(values, Saturate) if values.dtype in (INT8, UINT8) else None
    return rounding_and_offset(op.input) if op else None


def rounding_and_offset(x: Tensor) -> tuple[Round, Tensor | None] | None:
    """If `x` is `round(y) + offset`, or `round(y)` alone."""
    shift = producer(x, Add)
    rounding = producer(shift.lhs if shift else x, Round)
    return (rounding, shift.rhs if shift else None) if rounding else None


def as_quantizing(values: Tensor) -> tuple[Tensor, Coding] | None:
    """The floats that `values` are the codes of."""
    rounding, offset = saturated(values) or (None, None)
    division = producer(rounding.input, Div) if rounding else None
    coding = _coding(values.dtype, division.rhs, offset) if division else None
    return (division.lhs, coding) if division and coding else None


def kind_of_weights(weights: Tensor) -> str:
    """As a micro-kernel names it."""
    values = constant_value(weights) if weights.dtype == INT8 else None
    if (
        values is not None
        and -REDUCED_RANGE <= values.min(initial=0) <= values.max(initial=0) <= REDUCED_RANGE
    ):
        return REDUCED_INT8
    return weights.dtype.name


def _cast_inside_padding(x: Tensor, dtype: DType) -> Tensor:
    """The kernel that computes `x` can then store it wide."""
    if pad := producer(x, Pad):
        return pad.mapped(lambda operand: build.cast(operand, dtype)).build()
    return build.cast(x, dtype)


def as_quantized(x: Tensor, depth: int = _LOOKBACK) -> Quantized | None:
    op = producer(x, Op) if depth else None
    if isinstance(op, Cast) and op.input.dtype in (INT8, UINT8) and x.dtype in (INT32, FLOAT32):
        return Quantized(op.input, build.constant(np.zeros((1,) * x.rank, INT32)))
    if not isinstance(op, Cast | Sub | Mul | Pad | View):
        return None
    if (inner := as_quantized(op.inputs[0], depth - 1)) is None:
        return None
    is_uniform = inner.is_uniform(range(inner.values.rank))
    match op:
        case Cast() if (op.input.dtype, x.dtype) == (INT32, FLOAT32):
            return inner
        case Sub() if x.dtype == INT32 and producer(op.lhs, Cast):
            zero = unbroadcast(op.rhs)
            return (
                replace(inner, zero=zero) if _is_representable(zero, inner.values.dtype) else None
            )
        case Mul() if x.dtype == FLOAT32 and inner.scale is None:
            return replace(inner, scale=unbroadcast(op.rhs))
        case Pad() if is_splat(op.value, 0) and sizes.product(inner.zero.shape) == 1:
            padded = [
                i for i in range(x.rank) if (op.low[i], op.high[i], op.interior[i]) != (0,) * 3
            ]
            filler = build.cast(build.reshape(inner.zero, ()), inner.values.dtype)
            values = replace(op, input=inner.values, value=filler).build()
            return replace(inner, values=values) if inner.is_uniform(padded) else None
        case Transpose():
            moved = inner.with_parameters(lambda each: build.transpose(each, op.perm))
            return replace(moved, values=build.transpose(inner.values, op.perm))
        case View() if is_uniform:
            reshaped = inner.with_parameters(lambda each: build.reshape(each, (1,) * x.rank))
            return replace(reshaped, values=op.mapped(lambda _: inner.values).build())
    return None


def _is_representable(x: Tensor, dtype: DType) -> bool:
    x = unviewed(x)
    if (cast := producer(x, Cast)) and cast.dtype in (INT32, INT64):
        return cast.input.dtype == dtype or _is_representable(cast.input, dtype)
    value = constant_value(x)
    return value is not None and np.array_equal(value, value.astype(dtype))


def constant_value(x: Tensor, depth: int = _LOOKBACK) -> Array | None:
    """Constants are not folded yet: that would dequantize the weights."""
    op = producer(x, Op)
    if op is None or depth == 0 or not op.has(Trait.PURE) or op.parts().sizes:
        return None
    if isinstance(op, Literal):
        return np.asarray(op.evaluate())
    operands = []
    for tensor in op.inputs:
        if (value := constant_value(tensor, depth - 1)) is None:
            return None
        operands.append(value)
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate(*operands))
