"""What ONNX Runtime's static quantizer writes: an operator between a dequantize and a quantize."""

from collections.abc import Callable

from dlcomp.dialects.core.dtypes import DType
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.onnx.operators import activations, pooling
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.quantized import dequantize_linear, quantize_linear
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.sliding import AutoPad


def _decode(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return dequantize_linear(x, build.reshape(scale, ()), zero_point)


def _encode(y: Tensor, dtype: DType, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    return quantize_linear(y, build.reshape(scale, ()), zero_point, output_dtype=dtype)


def _binary(operator: str, builder: Callable[[Tensor, Tensor], Tensor]) -> None:
    @importer(operator, domain=DOMAIN)
    def binary(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        y_scale: Tensor,
        y_zero: Tensor | None = None,
    ) -> Tensor:
        y = builder(_decode(a, a_scale, a_zero), _decode(b, b_scale, b_zero))
        return _encode(y, a.dtype, y_scale, y_zero)


_binary("QLinearAdd", build.add)
_binary("QLinearMul", build.mul)


@importer("QLinearSigmoid", domain=DOMAIN)
def sigmoid(
    x: Tensor, scale: Tensor, zero: Tensor | None, y_scale: Tensor, y_zero: Tensor | None = None
) -> Tensor:
    return _encode(activations.sigmoid(_decode(x, scale, zero)), x.dtype, y_scale, y_zero)


@importer("QLinearLeakyRelu", domain=DOMAIN)
def leaky_relu(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    y = activations.leaky_relu(_decode(x, scale, zero), alpha=alpha)
    return _encode(y, x.dtype, y_scale, y_zero)


@importer("QLinearSoftmax", domain=DOMAIN)
def softmax(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    """`opset` is that of the Softmax that it replaces."""
    axis, values = build.axis_index(axis, x.rank), _decode(x, scale, zero)
    y = activations.softmax(values if opset >= 13 else arrays.merge_from(values, axis), axis=axis)
    return _encode(build.reshape(y, x.shape), x.dtype, y_scale, y_zero)


@importer("QLinearGlobalAveragePool", domain=DOMAIN)
def global_average_pool(
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    channels_last: bool = False,
) -> Tensor:
    space = range(2 - channels_last, x.rank - channels_last)
    y = build.mean(_decode(x, scale, zero), space, keepdims=True)
    return _encode(y, x.dtype, y_scale, y_zero)


@importer("QLinearAveragePool", domain=DOMAIN)
def average_pool(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = False,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    channels = -1 if channels_last else 1
    y = pooling.average_pool(
        arrays.move_axis(_decode(x, scale, zero), channels, 1),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _encode(arrays.move_axis(y, 1, channels), x.dtype, y_scale, y_zero)


@importer("QLinearConcat", domain=DOMAIN)
def concat(y_scale: Tensor, y_zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    is_whole = len(inputs) > 0 and len(inputs) % 3 == 0
    require(is_whole, "each input must come with its scale and its zero point")
    pieces = map(_decode, inputs[::3], inputs[1::3], inputs[2::3])
    return build.concat([_encode(x, y_zero.dtype, y_scale, y_zero) for x in pieces], axis)


@importer("QLinearWhere", domain=DOMAIN)
def where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    y = build.select(condition, _decode(a, a_scale, a_zero), _decode(b, b_scale, b_zero))
    return _encode(y, a.dtype, y_scale, y_zero)
