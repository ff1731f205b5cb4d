"""The transforms of Winograd's convolution, as ops of `dltensor`.

Along one axis, a tile of the output is `A (G g ∘ B d)`, for filter `g` and the patch `d` under the
tile. Each further axis is transformed in the same way.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import Op, common_size, declare, require_axis, require_kind
from dlcomp.dialects.core.dtypes import BOOL, INT16, Array, DType
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph.movement import VIEW, View, checked_shape, require_per_axis, static
from dlcomp.dialects.dlgraph.reductions import REDUCES, widen
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

TILES = (2, 4)
MOST_CASES = 81
"""The elements of a patch. A kernel writes out the formula of each."""
POINTS = {
    3: (0.625, -0.625),
    4: (0, 1, -1),
    5: (0.375, -0.375, 1.25, -1.25),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0.25, -0.25, 0.875, -0.875, 1.75, -1.75),
    8: (0, 0.5, -0.5, 1, -1, 2, -2),
}
"""For each width of a patch, where the polynomials are evaluated besides infinity.

They lose few bits, and leave `A` and `B` exact in float32.
"""
_WHOLE_POINTS = 0, 1, -1, 2, -2, 3, -3
"""Integers take the first few of these."""


@dataclass(frozen=True)
class Matrices:
    input: Array
    filter: Array
    output: Array
    divisor: int = 1
    """The outputs come out so many times too large."""


@dataclass(frozen=True)
class Tiling:
    """F(`tile`, `taps`) along one axis, with a stride or a dilation but not both.

    A strided filter is the sum of its phases. The tiles of a dilated one are interleaved.
    """

    tile: int
    taps: int
    stride: int
    dilation: int

    @property
    def patch(self) -> int:
        return (self.tile - 1) * self.stride + self.taps

    @property
    def widest_phase(self) -> int:
        """How many points it is interpolated from, if it has more than one tap."""
        return self.tile + -(-self.taps // self.stride) - 1

    def matrices(self, dtype: DType) -> Matrices:
        if dtypes.kind(dtype) == "float":
            return _of_phases(self.tile, self.taps, self.stride, is_whole=False)
        return _in_integers(self.tile, self.taps, self.stride)

    def tiles_for(self, outputs: Size) -> Size:
        return sizes.ceildiv(outputs, self.tile * self.dilation) * self.dilation

    def patches_in(self, inputs: Size) -> Size:
        steps = sizes.maximum(inputs - (self.taps - self.stride) * self.dilation, 0)
        return steps // (self.tile * self.stride * self.dilation) * self.dilation

    def position(self, number: Size, within: Size) -> Size:
        """Of an element of a tile or a patch."""
        gap = self.dilation
        return (number // gap * self.tile * self.stride + within) * gap + number % gap

    def output_position(self, number: Size, row: Size) -> Size:
        return replace(self, stride=1).position(number, row)

    def place(self, position: Size) -> tuple[Size, Size]:
        """The tile that has an output, and where in it."""
        step, gap = position // self.dilation, self.dilation
        return step // self.tile * gap + position % gap, step % self.tile


@cache
def _in_integers(tile: int, taps: int, stride: int) -> Matrices:
    """Only G has fractions. A row without any stays small, and its column of A is scaled."""
    plain = _of_phases(tile, taps, stride, is_whole=True)
    rows = [
        math.lcm(*(Fraction(x).limit_denominator().denominator for x in row))
        for row in plain.filter
    ]
    divisor = math.lcm(*rows)
    scales = np.where(np.array(rows) > 1, divisor, 1)
    whole = plain.input, plain.filter * scales[:, None], plain.output * divisor / scales
    input, filter, output = (np.rint(x).astype(np.int64) for x in whole)
    return Matrices(input, filter, output, divisor)


@cache
def _of_phases(tile: int, taps: int, stride: int, is_whole: bool) -> Matrices:
    patch = (tile - 1) * stride + taps
    whole = Matrices(np.zeros((patch, patch)), np.zeros((patch, taps)), np.zeros((tile, patch)))
    for phase in range(stride):
        at = slice(phase, None, stride)
        own = _matrices(tile, len(range(taps)[at]), is_whole)
        whole.input[at, at], whole.filter[at, at] = own.input, own.filter
        whole.output[:, at] = own.output
    return whole


def _matrices(tile: int, taps: int, is_whole: bool) -> Matrices:
    """B, G and A, by Lagrange interpolation. Only G, applied at compile time, needs rounding."""
    if taps == 1:
        return Matrices(np.eye(tile), np.ones((tile, 1)), np.eye(tile))
    width = tile + taps - 1
    points = np.array(_WHOLE_POINTS[: width - 1] if is_whole else POINTS[width], np.float64)
    others = [np.delete(points, number) for number in range(len(points))]
    scales = [np.prod(point - rest) for point, rest in zip(points, others)] + [1]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    basis = [*(np.append(polyfromroots(rest), 0) for rest in others), polyfromroots(points)]
    return Matrices(np.array(basis), powers(taps) / np.array(scales)[:, None], powers(tile).T)


class Transform(Op):
    input: Tensor
    tiles: Ints
    taps: Ints
    strides: Ints
    dilations: Ints

    @property
    def tilings(self) -> list[Tiling]:
        return [*map(Tiling, self.tiles, self.taps, self.strides, self.dilations)]

    def require_input(self, rank: int) -> None:
        require_kind(self, self.input, "float", "signed", "unsigned")
        self.require(self.input.rank == rank, f"the input must have rank {rank}")
        count = len(self.tiles)
        require_per_axis(
            self, count, taps=self.taps, strides=self.strides, dilations=self.dilations
        )
        for x in self.tilings:
            self.require(x.tile in (1, *TILES), f"a tile must be 1 or one of {TILES}")
            is_plain = min(x.stride, x.dilation) == 1 and x.stride <= x.taps
            self.require(is_plain, "an axis may have a dilation, or a stride of at most its taps")
            is_known = x.taps == x.stride or (x.tile > 1 and x.widest_phase in POINTS)
            self.require(is_known, f"there is no algorithm for {x.taps} taps and tiles of {x.tile}")


@declare("dltensor", REDUCES)
class WinogradInput(Transform):
    """From [batch, blocks, *space, lanes] to [*patch, blocks, batch, *tiles, lanes].

    Integers give int16, which wraps.
    """

    input: Tensor
    tiles: Ints
    taps: Ints
    strides: Ints
    dilations: Ints

    def infer(self) -> TensorType:
        self.require_input(len(self.tiles) + 3)
        batch, blocks, *space, lanes = self.input.shape
        counts = map(Tiling.patches_in, self.tilings, space)
        patch = (x.patch for x in self.tilings)
        return TensorType(_patch_type(self.input.dtype), (*patch, blocks, batch, *counts, lanes))

    def evaluate(self, input: Array) -> Array:
        x = widen(input).swapaxes(0, 1)
        for tiling in reversed(self.tilings):
            axis = len(self.tiles) + 1  # Each turn puts one more axis in front.
            (count,) = static((tiling.patches_in(x.shape[axis]),))
            places = [[tiling.position(n, i) for n in range(count)] for i in range(tiling.patch)]
            patches = np.take(x, np.array(places, np.intp), axis)
            x = np.tensordot(tiling.matrices(input.dtype).input, patches, (1, axis))
        return x.astype(_patch_type(input.dtype))


def _patch_type(input: DType) -> DType:
    return input if dtypes.kind(input) == "float" else INT16


@declare("dltensor", REDUCES)
class WinogradOutput(Transform):
    """From [*patch, blocks, batch, *tiles, lanes] to [batch, blocks, *space, lanes].

    If the scalar `is_direct` is true, the start of each patch holds the tile's outputs already.
    Otherwise integers come out times the `divisor` of each axis, and wrap.
    """

    input: Tensor
    is_direct: Tensor
    tiles: Ints
    taps: Ints
    strides: Ints
    dilations: Ints
    space: Sizes

    def infer(self) -> TensorType:
        rank = len(self.tiles)
        self.require_input(2 * rank + 3)
        require_per_axis(self, rank, space=self.space)
        self.require(self.is_direct.type == TensorType(BOOL, ()), "is_direct must be one bool")
        blocks, batch, *counts, lanes = self.input.shape[rank:]
        for tiling, patch, count, size in zip(self.tilings, self.input.shape, counts, self.space):
            common_size(self, tiling.patch, patch)
            common_size(self, count, tiling.tiles_for(size))
        return self.input.type.with_shape(checked_shape(self, (batch, blocks, *self.space, lanes)))

    def evaluate(self, input: Array, is_direct: Array) -> Array:
        x, axis = widen(input), len(self.tiles) + 1
        for tiling, size in zip(self.tilings, static(self.space)):
            tiles = x if is_direct else np.tensordot(tiling.matrices(input.dtype).output, x, 1)
            tiles = np.moveaxis(tiles, axis + 1, 0)
            places = np.array([tiling.place(at) for at in range(size)], np.intp).reshape(size, 2)
            x = np.moveaxis(tiles[places[:, 0], places[:, 1]], 0, axis)
        return x.swapaxes(0, 1).astype(input.dtype)


def overlaps_in(size: Size, count: int, step: int) -> Size:
    """How many runs of `count` places, `step` apart, fit into `size`."""
    return sizes.maximum(size - (count - 1) * step, 0)


@declare("dltensor", VIEW)
class Overlap(View):
    """Puts a new axis of `count` after `axis`. Each of its places is `step` further along that."""

    input: Tensor
    axis: int
    count: int
    step: int

    def infer(self) -> TensorType:
        require_axis(self, self.input, self.axis)
        self.require(self.count >= 1 and self.step >= 1, "count and step must be positive")
        shape = list(self.input.shape)
        length = overlaps_in(shape[self.axis], self.count, self.step)
        shape[self.axis : self.axis + 1] = length, self.count
        return self.input.type.with_shape(checked_shape(self, tuple(shape)))

    def evaluate(self, input: Array) -> Array:
        offsets = np.arange(self.count) * self.step
        starts = np.arange(input.shape[self.axis] - offsets[-1])
        return np.take(input, starts[:, None] + offsets, self.axis)

    def source_index(self, index: Sizes) -> Sizes:
        at = index[self.axis] + index[self.axis + 1] * self.step
        return *index[: self.axis], at, *index[self.axis + 2 :]
