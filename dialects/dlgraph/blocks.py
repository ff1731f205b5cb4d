"""Ops on weights that are packed as `block_formats` says. Only CPUs have kernels for them."""

import numpy as np

from dlcomp.dialects.core.declare import Op, common_size, declare
from dlcomp.dialects.core.dtypes import FLOAT32, INT64, UINT8, Array
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph.block_formats import GROUP, PANEL, BlockFormat, Quantized
from dlcomp.dialects.dlgraph.composites import GeluTanh
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.sequential import SEQUENTIAL

GATES = {"silu": lambda x: x / (1 + np.exp(-x)), "gelu_tanh": GeluTanh.function}
LEAST_PEAK = 1e-35
"""A group of smaller activations is quantized as if it had one so large. Its inverse is finite."""


class OnBlocks(Op):
    weights: Tensor
    format: Ints

    @property
    def block_format(self) -> BlockFormat:
        return BlockFormat(*self.format)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        is_format = len(self.format) == len(BlockFormat._fields) and self.block_format.is_valid
        self.require(is_format, f"there is no format {list(self.format)}")
        shape, record = self.weights.shape, self.block_format.record_bytes
        is_packed = self.weights.dtype == UINT8 and shape[2:] == (record,)
        is_static = all(isinstance(size, int) and size > 0 for size in shape)
        self.require(
            is_packed and is_static, f"the weights must be uint8[panels, blocks, {record}]"
        )
        panels, blocks, _ = static(shape)
        return panels * PANEL, blocks * self.block_format.block

    def matrix(self, weights: Array) -> Array:
        return Quantized.unpacked(self.block_format, weights).dequantized()


@declare("dlgraph", SEQUENTIAL)
class BlockMatmul(OnBlocks):
    """A float32 matrix, rounded to int8 with a scale for each 32 of a row, times packed weights.

    With a `gate` of "silu" or "gelu_tanh", each panel gives half as many results: that function of
    its first half, times its second. A row's results do not depend on how many rows there are.
    """

    input: Tensor
    weights: Tensor
    format: Ints
    gate: str

    def infer(self) -> TensorType:
        self.require(self.input.dtype == FLOAT32 and self.input.rank == 2, "it takes a matrix")
        self.require(self.gate in ("", *GATES), f"there is no gate '{self.gate}'")
        columns, depth = self.matrix_shape
        common_size(self, self.input.shape[1], depth)
        return TensorType(FLOAT32, (self.input.shape[0], columns // 2 if self.gate else columns))

    def evaluate(self, input: Array, weights: Array) -> Array:
        groups = input.reshape(-1, GROUP)
        peaks = np.abs(groups).max(1, keepdims=True).clip(LEAST_PEAK)
        rounded = np.rint(groups * (127 / peaks)) * (peaks / 127)
        result = rounded.reshape(input.shape) @ self.matrix(weights).T
        if not self.gate:
            return np.asarray(result)
        gates, values = result.reshape(-1, 2, PANEL // 2).swapaxes(0, 1)
        return np.asarray(GATES[self.gate](gates) * values, FLOAT32).reshape(
            len(input), result.shape[1] // 2
        )


@declare("dlgraph", SEQUENTIAL)
class BlockGather(OnBlocks):
    """Rows of packed weights, in float32. The int64 `indices` are clamped to those that exist."""

    weights: Tensor
    indices: Tensor
    format: Ints

    def infer(self) -> TensorType:
        self.require(self.indices.dtype == INT64 and self.indices.rank == 1, "it takes a vector")
        return TensorType(FLOAT32, (*self.indices.shape, self.matrix_shape[1]))

    def evaluate(self, weights: Array, indices: Array) -> Array:
        return self.matrix(weights).take(indices, 0, mode="clip")
