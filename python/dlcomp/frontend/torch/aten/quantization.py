"""The quantize and dequantize operators of PyTorch 2's export quantization."""

from typing import Any

import torch

from dlcomp.dialects.core import Operand, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import is_integer, round_and_saturate
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.torch.aten.registry import Call, as_tensor, aten
from dlcomp.frontend.torch.tensors import to_dtype

_NAMESPACE = "quantized_decomposed"


@aten(f"{_NAMESPACE}.quantize_per_tensor", f"{_NAMESPACE}.quantize_per_tensor.tensor")
def quantize(
    call: Call, x: Tensor, scale: Tensor | float, zero: Operand, least: int, most: int, _: Any
) -> Tensor:
    """It multiplies by the reciprocal, where ONNX divides."""
    return _codes(call, widen(x) * as_tensor(1 / scale, FLOAT32), zero, least, most)


def _codes(call: Call, scaled: Tensor, zero: Operand, least: int, most: int) -> Tensor:
    require(is_integer(call.dtype), "the quantized type is no integer")
    y = round_and_saturate(scaled, call.dtype, as_tensor(zero, scaled.dtype))
    return y if (least, most) == dtypes.extremes(call.dtype) else arrays.clamp(y, least, most)


@aten(f"{_NAMESPACE}.dequantize_per_tensor", f"{_NAMESPACE}.dequantize_per_tensor.tensor")
def dequantize(call: Call, x: Tensor, scale: Operand, zero: Operand | None, *_: Any) -> Tensor:
    require(is_integer(x.dtype), "the quantized type is no integer")
    centred = as_tensor(x, INT32) if zero is None else as_tensor(x, INT32) - as_tensor(zero, INT32)
    return call.widened(centred) * call.widened(scale)


@aten(f"{_NAMESPACE}.quantize_per_channel")
def quantize_channels(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor, axis: int, *rest: Any
) -> Tensor:
    scales, zeros = (arrays.along(each, axis, x.rank) for each in (widen(scales), zeros))
    return _codes(call, as_tensor(x, scales.dtype) * (1 / scales), zeros, *rest[:2])


@aten(f"{_NAMESPACE}.dequantize_per_channel")
def dequantize_channels(
    call: Call, x: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, *_: Any
) -> Tensor:
    along = zeros and arrays.along(zeros, axis, x.rank)
    return dequantize(call, x, arrays.along(scales, axis, x.rank), along)


@aten(f"{_NAMESPACE}.choose_qparams.tensor")
def choose_parameters(
    call: Call, x: Tensor, least: int, most: int, epsilon: float, dtype: torch.dtype
) -> list[Tensor]:
    """The scale and the zero point of dynamic quantization."""
    lowest = build.minimum(build.reduce(widen(x), "min", None), 0)
    highest = build.maximum(build.reduce(widen(x), "max", None), 0)
    scale = build.maximum((highest - lowest) / (most - least), epsilon)
    zero = arrays.clamp(least - build.round_even(lowest / scale), least, most)
    return [scale, round_and_saturate(zero, to_dtype(dtype))]
