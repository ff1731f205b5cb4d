"""What ONNX Runtime's static quantizer writes: an operator between a dequantize and a quantize."""

import inspect
from collections.abc import Callable
from functools import partial

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import activations, arrays
from dlcomp.frontend.onnx.operators.layers import pooling
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.quantized import dequantize_linear, quantize_linear
from dlcomp.frontend.onnx.registry import FunctionT, importer


def _dequantize(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return dequantize_linear(x, build.reshape(scale, ()), zero_point)


def _quantize(y: Tensor, dtype: DType, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return quantize_linear(y, build.reshape(scale, ()), zero_point, output_dtype=dtype)


def _binary(
    builder: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
) -> Tensor:
    y = builder(_dequantize(a, a_scale, a_zero), _dequantize(b, b_scale, b_zero))
    return _quantize(y, a.dtype, y_scale, y_zero)


importer("QLinearAdd", domain=DOMAIN)(partial(_binary, build.add))
importer("QLinearMul", domain=DOMAIN)(partial(_binary, build.mul))


def _unary(operator: str) -> Callable[[FunctionT], FunctionT]:
    """Registers a function of one float tensor, whose keywords are the operator's attributes."""

    def register(function: FunctionT) -> FunctionT:
        def unary(
            x: Tensor,
            scale: Tensor,
            zero: Tensor | None,
            y_scale: Tensor,
            y_zero: Tensor | None = None,
            **attributes: object,
        ) -> Tensor:
            y = function(_dequantize(x, scale, zero), **attributes)
            return _quantize(y, x.dtype, y_scale, y_zero)

        *inputs, _ = inspect.signature(unary).parameters.values()
        _, *keywords = inspect.signature(function).parameters.values()
        vars(unary)["__signature__"] = inspect.Signature(inputs + keywords)
        importer(operator, domain=DOMAIN)(unary)
        return function

    return register


_unary("QLinearSigmoid")(activations.sigmoid)
_unary("QLinearLeakyRelu")(activations.leaky_relu)


@_unary("QLinearSoftmax")
def softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    """`opset` is that of the Softmax that it replaces."""
    axis = build.axis_index(axis, x.rank)
    y = activations.softmax(x if opset >= 13 else arrays.merge_from(x, axis), axis=axis)
    return build.reshape(y, x.shape)


@_unary("QLinearGlobalAveragePool")
def global_average_pool(x: Tensor, *, channels_last: bool = False) -> Tensor:
    return build.mean(x, range(2 - channels_last, x.rank - channels_last), keepdims=True)


@_unary("QLinearAveragePool")
def average_pool(
    x: Tensor,
    *,
    window: pooling.PoolAttributes,
    channels_last: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    channels = -1 if channels_last else 1
    images = arrays.move_axis(x, channels, 1)
    y = pooling.average_pool(images, window=window, count_include_pad=count_include_pad)
    return arrays.move_axis(y, 1, channels)


@importer("QLinearConcat", domain=DOMAIN)
def concat(y_scale: Tensor, y_zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    is_whole = len(inputs) > 0 and len(inputs) % 3 == 0
    require(is_whole, "each input must come with its scale and its zero point")
    pieces = map(_dequantize, inputs[::3], inputs[1::3], inputs[2::3])
    return build.concat([_quantize(x, y_zero.dtype, y_scale, y_zero) for x in pieces], axis)


@importer("QLinearWhere", domain=DOMAIN)
def where(condition: Tensor, *inputs: Tensor) -> Tensor:
    require(len(inputs) == 8, f"it takes 9 inputs, but has {len(inputs) + 1}")
    return _binary(partial(build.select, condition), *inputs)
