"""Quantization to types and in blocks that the default domain lacked at the time."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import unpack_bits
from dlcomp.frontend.onnx.operators import quantized
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import importer

importer("QuantizeLinear", domain=DOMAIN)(quantized.quantize_linear)
importer("DequantizeLinear", domain=DOMAIN)(quantized.dequantize_linear)


@importer("GatherBlockQuantized", domain=DOMAIN)
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Gathers before it dequantizes if it can, so that the table stays small."""
    require(block_size >= 1, f"a block_size of {block_size} is not supported")
    rank = data.rank
    rows, axis = (build.axis_index(axis, rank) for axis in (gather_axis, quantize_axis))
    if gathers_first := rows != axis:
        data, scales = (build.gather(x, indices, rows) for x in (data, scales))
        zero_points = zero_points and build.gather(zero_points, indices, rows)
        axis += (data.rank - rank) * (axis > rows)
    if data.dtype == UINT8:
        require(gathers_first or bits == 8, "packed data cannot be gathered along its blocks")
        data = unpack_bits(data, bits)
        if zero_points is None:
            zero_points = build.full(scales.shape, 2 ** (bits - 1), data.dtype)
        else:
            zero_points = arrays.pad_end(unpack_bits(zero_points, bits), -1, scales.shape[-1])
    values = quantized.dequantize_linear(
        data, scales, zero_points, axis=axis, block_size=block_size
    )
    return values if gathers_first else build.gather(values, indices, rows)
