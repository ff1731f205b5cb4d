"""The dialect `accelerator`: what the machine can do, on operands in its own layout."""

import numpy as np

from dlcomp.extend import Array, Ints, Op, Tensor, TensorType, Trait, declare
from dlcomp_accelerator.machine import BLOCK


@declare("accelerator", Trait.PURE)
class BlockedConv(Op):
    """Bytes [n, g, h, w, c, 16] and [g, f, r, s, c, 16, 16] give int32 [n, g, y, x, f, 16]."""

    images: Tensor
    filters: Tensor
    strides: Ints
    dilations: Ints

    def infer(self) -> TensorType:
        self.require(all(x.dtype.itemsize == 1 for x in self.inputs), "it takes bytes")
        count, groups, *space, _, _ = self.images.shape
        _, features, *window = self.filters.shape[:4]
        axes = zip(space, window, self.strides, self.dilations)
        positions = ((size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes)
        return TensorType(np.dtype(np.int32), (count, groups, *positions, features, BLOCK))

    def evaluate(self, images: Array, filters: Array) -> Array:
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(filters.shape[2:4], self.dilations)]
        windows = np.lib.stride_tricks.sliding_window_view(images, spans, (2, 3))
        (down, across), (row_gap, column_gap) = self.strides, self.dilations
        taps = windows[:, :, ::down, ::across, :, :, ::row_gap, ::column_gap]
        return np.einsum("ngyxcirs,gfrscoi->ngyxfo", taps, filters, dtype=np.int32)
