"""Elementwise operators."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Literal

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import arrays, elementwise
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer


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
_unary("Ceil", 6, arrays.ceil)
_unary("Round", 11, build.round_even)
_unary("Sin", 7, build.sin)
_unary("Cos", 7, build.cos)
_unary("Atan", 7, lambda x: build.atan2(x, 1))
_unary("Tanh", 6, build.tanh)
importer("Sign", since=9)(elementwise.sign)
importer("IsNaN", since=9)(elementwise.is_nan)
importer("IsInf", since=10)(elementwise.is_inf)
importer("Tan", since=7)(elementwise.tan)
importer("Asin", since=7)(elementwise.asin)
importer("Acos", since=7)(elementwise.acos)
importer("Sinh", since=9)(elementwise.sinh)
importer("Cosh", since=9)(elementwise.cosh)
importer("Asinh", since=9)(elementwise.asinh)
importer("Acosh", since=9)(elementwise.acosh)
importer("Atanh", since=9)(elementwise.atanh)


@importer("Erf", since=9)
def erf(x: Tensor) -> Tensor:
    real = x if arrays.is_float(x) else build.cast(x, dtypes.FLOAT32)
    return build.cast(build.erf(real), x.dtype)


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
importer("Div", since=7)(elementwise.div)
importer("Mod", since=10)(elementwise.mod)
importer("Pow", since=7)(elementwise.power)
importer("Where", since=9)(build.select)


@importer("BitShift", since=11)
def bit_shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return build.shift_left(x, y) if direction == "LEFT" else build.shift_right(x, y)


def _variadic(combine: Callable[[Tensor, Tensor], Tensor], *inputs: Tensor) -> Tensor:
    return reduce(combine, inputs)


total = in_working_type(partial(_variadic, build.add))
importer("Max", since=6)(partial(_variadic, build.maximum))
importer("Min", since=6)(partial(_variadic, build.minimum))
importer("Sum", since=6)(total)


@importer("Mean", since=6)
@in_working_type
def mean(*inputs: Tensor) -> Tensor:
    return total(*inputs) / len(inputs)


@importer("Clip", since=6)
def clip_to_attributes(x: Tensor, *, min: float | None = None, max: float | None = None) -> Tensor:
    return clip(x, *(None if at is None else build.scalar(at, x.dtype) for at in (min, max)))


@importer("Clip", since=11)
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    if min is not None:
        x = build.maximum(x, build.reshape(min, ()))
    return x if max is None else build.minimum(x, build.reshape(max, ()))
