"""Ops on weights in panels: floats, or as `block_formats` says. Only CPUs have kernels for them."""

import numpy as np

from dlcomp.dialects.core.declare import Op, common_size, declare
from dlcomp.dialects.core.dtypes import FLOAT32, INT64, UINT8, Array, working_type
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph.block_formats import GROUP, PANEL, BlockFormat, Quantized
from dlcomp.dialects.dlgraph.composites import GeluTanh
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.sequential import SEQUENTIAL

GATES = {"silu": lambda x: x / (1 + np.exp(-x)), "gelu_tanh": GeluTanh.function}
LEAST_PEAK = 1e-35
"""A group of smaller activations is quantized as if it had one so large. Its inverse is finite."""


def _product_type(op: Op, input: Tensor, shape: tuple[int, int], gate: str) -> TensorType:
    op.require(input.dtype == FLOAT32 and input.rank == 2, "the input must be a float32 matrix")
    op.require(gate in ("", *GATES), f"there is no gate '{gate}'")
    common_size(op, input.shape[1], shape[1])
    return TensorType(FLOAT32, (input.shape[0], shape[0] // 2 if gate else shape[0]))


def _gated(product: Array, gate: str) -> Array:
    if not gate:
        return product
    gates, values = product.reshape(-1, 2, PANEL // 2).swapaxes(0, 1)
    result = np.asarray(GATES[gate](gates) * values, FLOAT32)
    return result.reshape(len(product), product.shape[1] // 2)


@declare("dlgraph", SEQUENTIAL)
class PanelMatmul(Op):
    """A float32 matrix times weights of [panels, depth, 32], in float32 or a half float.

    With a `gate` of "silu" or "gelu_tanh", each panel gives half as many results: that function of
    its first half, times its second. A row's results do not depend on how many rows there are.
    """

    input: Tensor
    weights: Tensor
    gate: str

    def infer(self) -> TensorType:
        shape, is_float = self.weights.shape, working_type(self.weights.dtype) == FLOAT32
        is_static = all(isinstance(size, int) and size > 0 for size in shape)
        self.require(is_float and is_static and shape[2:] == (PANEL,), "the weights are no panels")
        panels, depth, _ = static(shape)
        return _product_type(self, self.input, (panels * PANEL, depth), self.gate)

    def evaluate(self, input: Array, weights: Array) -> Array:
        return _gated(input @ np.hstack([*weights]).astype(FLOAT32), self.gate)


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
    """As `panel_matmul`, on quantized weights. Each 32 of a row are first rounded to int8."""

    input: Tensor
    weights: Tensor
    format: Ints
    gate: str

    def infer(self) -> TensorType:
        return _product_type(self, self.input, self.matrix_shape, self.gate)

    def evaluate(self, input: Array, weights: Array) -> Array:
        groups = input.reshape(-1, GROUP)
        peaks = np.abs(groups).max(1, keepdims=True).clip(LEAST_PEAK)
        rounded = np.rint(groups * (127 / peaks)) * (peaks / 127)
        return _gated(rounded.reshape(input.shape) @ self.matrix(weights).T, self.gate)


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
