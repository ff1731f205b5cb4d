"""The run-time guard of Winograd's convolution, and the view that its exact path reads.

A transform rounds in proportion to the largest value in a tile's patch, and hands a NaN to the
whole tile. Direct convolution does either only within each output's own window.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dlcomp.dialects.core.declare import Op, declare
from dlcomp.dialects.core.dtypes import BOOL, INT32, Array
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph.movement import VIEW, View, checked_shape, require_per_axis, static
from dlcomp.dialects.dlgraph.reductions import REDUCES
from dlcomp.dialects.dltensor.winograd import Tiling
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

CEILING = int(np.float32(2.0**80).view(INT32))
"""The bits of a magnitude that neither a transform nor a sum takes to infinity."""


@dataclass(eq=False)
class Tiled(Op):
    """Works on the tiles that cover `space`, the outputs of a filter of `windows` taps."""

    input: Tensor
    tiles: Ints
    windows: Ints
    strides: Ints
    dilations: Ints
    space: Sizes

    @property
    def tilings(self) -> list[Tiling]:
        return [*map(Tiling, self.tiles, self.windows, self.strides, self.dilations)]

    @property
    def counts(self) -> Sizes:
        return tuple(map(Tiling.tiles_for, self.tilings, self.space))

    def require_input(self, other_axes: int) -> None:
        steps = {x: getattr(self, x) for x in ("tiles", "windows", "strides", "dilations")}
        require_per_axis(self, self.input.rank - other_axes, space=self.space, **steps)
        self.require(all(n >= 1 for x in steps.values() for n in x), "counts must be positive")


@declare("dltensor", REDUCES)
class WinogradGuard(Tiled):
    """Whether some patch has a magnitude far above that of a window in it, or near infinity.

    `input` is [batch, *positions], and holds the bits of magnitudes, among which NaN is the
    greatest. A window is judged by its first, middle and last taps. Along each axis a tile reads
    `pieces` patches, each a tile further than the last.
    """

    pieces: Ints

    def infer(self) -> TensorType:
        self.require_input(1)
        require_per_axis(self, len(self.tiles), pieces=self.pieces)
        self.require(self.input.dtype == INT32, "the input must be of int32")
        return TensorType(BOOL, ())

    @property
    def most_gap(self) -> int:
        """Between the bits of magnitudes: about 2**5 times, or 2**3 if two axes magnify errors."""
        return (3 if sum(x.patch > 4 for x in self.tilings) > 1 else 5) << 23

    def patch(self, numbers: Sizes, pieces: Sizes) -> Iterator[Sizes]:
        """The positions that the tile with these numbers transforms for these pieces."""

        def along(x: Tiling, number: Size, piece: Size, count: int) -> list[Size]:
            width = x.patch if count == 1 else 2 * x.tile - 1
            return [x.position(number, piece * x.tile + at) for at in range(width)]

        return itertools.product(*map(along, self.tilings, numbers, pieces, self.pieces))

    def outputs(self, numbers: Sizes) -> Iterator[tuple[Size, Iterator[Sizes]]]:
        """For each output of a tile: whether it exists, and the positions that it is judged by."""
        for rows in itertools.product(*map(range, self.tiles)):
            exists: Size = 1
            taps = []
            for x, number, row, size in zip(self.tilings, numbers, rows, self.space):
                exists *= sizes.less_equal(x.output_position(number, row) + 1, size)
                sampled = sorted({0, x.taps // 2, x.taps - 1})
                taps.append([x.position(number, row * x.stride + tap) for tap in sampled])
            yield exists, itertools.product(*taps)

    def evaluate(self, input: Array) -> Array:
        def greatest(positions: Iterator[Sizes]) -> Array:
            return np.asarray(np.max([input.T[static(at)[::-1]] for at in positions], 0))

        for numbers in np.ndindex(*static(self.counts)):
            least = np.full(len(input), CEILING)
            for exists, taps in self.outputs(numbers):
                least = np.minimum(least, greatest(taps)) if exists else least
            for pieces in np.ndindex(*self.pieces):
                if (greatest(self.patch(numbers, pieces)) - least > self.most_gap).any():
                    return np.array(True)
        return np.array(False)


@declare("dltensor", VIEW)
class TileWindows(Tiled, View):
    """From [batch, blocks, *positions, lanes] to [*tile, blocks, batch, *tiles, *window, lanes]."""

    def infer(self) -> TensorType:
        self.require_input(3)
        batch, blocks, *_, lanes = self.input.shape
        shape = *self.tiles, blocks, batch, *self.counts, *self.windows, lanes
        return self.input.type.with_shape(checked_shape(self, shape))

    def evaluate(self, input: Array) -> Array:
        batch, blocks, *_, lanes = input.shape
        shape = *self.tiles, blocks, batch, *static(self.counts), *self.windows, lanes
        return np.asarray(input[self.source_index(np.indices(shape, sparse=True))])  # type: ignore[arg-type,index]

    def source_index(self, index: Sizes) -> Sizes:
        rank = len(self.tiles)
        rows, (block, batch, *rest, lane) = index[:rank], index[rank:]
        axes = zip(self.tilings, rows, rest[:rank], rest[rank:])
        return batch, block, *(x.position(n, row * x.stride + tap) for x, row, n, tap in axes), lane
