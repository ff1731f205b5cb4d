"""The transforms of Winograd's F(tile × tile, 3 × 3) convolution, as ops of `dltensor`.

A tile of the output is `A (G g Gᵀ ∘ B d Bᵀ) Aᵀ`, for filter `g` and the patch `d` under the tile.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyfromroots

from dlcomp.dialects import sizes
from dlcomp.dialects.declare import Op, common_size, declare, require_kind
from dlcomp.dialects.dlgraph.movement import checked_shape, static
from dlcomp.dialects.dlgraph.reductions import REDUCES, widen
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.tensor import Sizes, Tensor, TensorType

TAPS = 3
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
"""Where the polynomials are evaluated, besides infinity. These lose fewer bits than ±1 and ±2."""


@dataclass(frozen=True)
class Matrices:
    input: Array
    filter: Array
    output: Array


@cache
def matrices(tile: int) -> Matrices:
    """B, G and A, by Lagrange interpolation. Only G, applied at compile time, needs rounding."""
    points = np.array(POINTS[tile], np.float64)
    others = [np.delete(points, number) for number in range(len(points))]
    scales = [np.prod(point - rest) for point, rest in zip(points, others)] + [1]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    basis = [*(np.append(polyfromroots(rest), 0) for rest in others), polyfromroots(points)]
    return Matrices(np.array(basis), powers(TAPS) / np.array(scales)[:, None], powers(tile).T)


class Transform(Op):
    input: Tensor
    tile: int

    def require_input(self, rank: int) -> int:
        """Gives the width of a patch."""
        require_kind(self, self.input, "float")
        self.require(self.input.rank == rank, f"the input must have rank {rank}")
        self.require(self.tile in POINTS, f"tile must be one of {', '.join(map(str, POINTS))}")
        return self.tile + TAPS - 1


@declare("dltensor", REDUCES)
class WinogradInput(Transform):
    """From [batch, blocks, height, width, lanes] to [patch, patch, blocks, batch, y, x, lanes]."""

    input: Tensor
    tile: int

    def infer(self) -> TensorType:
        patch = self.require_input(5)
        batch, blocks, *space, lanes = self.input.shape
        counts = [sizes.maximum(size - (TAPS - 1), 0) // self.tile for size in space]
        return self.input.type.with_shape((patch, patch, blocks, batch, *counts, lanes))

    def evaluate(self, input: Array) -> Array:
        matrix = matrices(self.tile).input
        patch, (batch, blocks, *space, lanes) = len(matrix), input.shape
        if min(space) < patch:
            counts = [max(size - (TAPS - 1), 0) // self.tile for size in space]
            return np.empty((patch, patch, blocks, batch, *counts, lanes), input.dtype)
        patches = sliding_window_view(widen(input), (patch, patch), (2, 3))
        patches = patches[:, :, :: self.tile, :: self.tile]
        result = np.einsum("ai,nByxcij,bj->abBnyxc", matrix, patches, matrix, optimize=True)
        return np.asarray(result).astype(input.dtype)


@declare("dltensor", REDUCES)
class WinogradOutput(Transform):
    """From [patch, patch, blocks, batch, y, x, lanes] to [batch, blocks, *space, lanes]."""

    input: Tensor
    tile: int
    space: Sizes

    def infer(self) -> TensorType:
        patch = self.require_input(7)
        self.require(len(self.space) == 2, "space must have a height and a width")
        high, wide, blocks, batch, *counts, lanes = self.input.shape
        common_size(self, patch, high, wide)
        for count, size in zip(counts, self.space):
            common_size(self, count, sizes.ceildiv(size, self.tile))
        return self.input.type.with_shape(checked_shape(self, (batch, blocks, *self.space, lanes)))

    def evaluate(self, input: Array) -> Array:
        matrix, (height, width) = matrices(self.tile).output, static(self.space)
        blocks, batch, high, wide, lanes = input.shape[2:]
        tiles = np.einsum("ia,abBnyxc,jb->nByixjc", matrix, widen(input), matrix, optimize=True)
        whole = tiles.reshape(batch, blocks, high * self.tile, wide * self.tile, lanes)
        return np.asarray(whole[:, :, :height, :width]).astype(input.dtype)
