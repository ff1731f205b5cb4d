"""Quantization with 16-bit and 4-bit integers, from before the default domain had them."""

from dlcomp.dialects.tensor import Tensor
from dlcomp.frontend.onnx.operators import quantized
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import importer


@importer("QuantizeLinear", domain=DOMAIN)
def quantize_linear(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return quantized.quantize_linear(x, scale, zero_point, axis=axis)


@importer("DequantizeLinear", domain=DOMAIN)
def dequantize_linear(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return quantized.dequantize_linear(x, scale, zero_point, axis=axis)
