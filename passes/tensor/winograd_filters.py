"""The three forms in which Winograd's convolution reads its filters, constant or not."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from dlcomp.dialects.core import Array, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Abs, Div, Less, Max, Mul, Select
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape, Transpose, static
from dlcomp.dialects.dlgraph.reductions import Contract, Reduce
from dlcomp.dialects.dltensor.ops import Layout, into_new, pack
from dlcomp.passes.tensor.winograd_tiling import Cut
from dlcomp.runtime.threads import in_parts

_AT_ONCE = 512
"""So few filters stay in the cache while they are float64."""
_LEAST_GAIN = 2.0**-30
"""What the guard weights a channel by, since its transform can overflow even if it is unused."""
_MOST_GAIN = 2.0**90
"""The transform of a filter may overflow, well above this."""


@dataclass(frozen=True)
class ConstantFilters:
    values: Array
    cuts: list[Cut]
    in_block: int
    out_block: int
    groups: int = 1

    def gains(self) -> Tensor:
        """For each channel, what the guard multiplies its values by."""
        features, channels, *_ = self.values.shape
        by_group = np.abs(self.values).reshape(self.groups, features // self.groups, -1)
        gains = by_group.max(1).reshape(self.groups, channels, -1).max(2)
        means = gains.mean(1, keepdims=True)
        shares = np.maximum(gains / np.where(means, means, 1), _LEAST_GAIN)
        return build.constant((shares * np.maximum(means, 1)).reshape(-1, self.in_block))

    def direct(self) -> Tensor:
        """As [feature blocks, channel blocks, *taps, channels, features]."""
        _, channels, *window = self.values.shape
        split = -1, self.out_block, channels // self.in_block, self.in_block, *window
        blocks = self.values.reshape(split)
        return build.constant(blocks.transpose(0, 2, *range(4, blocks.ndim), 3, 1))

    def transformed(self) -> Tensor:
        """As [*patch, feature blocks, *pieces if several, channel blocks, channels, features]."""
        return build.constant(self.patches)

    @cached_property
    def patches(self) -> Array:
        filters, cuts = self.values, self.cuts
        features, channels, *window = filters.shape
        if any(missing := [x.pieces * x.taps - taps for x, taps in zip(cuts, window)]):
            filters = np.pad(filters, [(0, n) for n in (0, 0, *missing)])
        space = [n for x in cuts for n in (x.pieces, x.taps)]
        blocks = filters.reshape(-1, self.out_block, channels, *space)
        order = *range(4, blocks.ndim, 2), 0, *range(3, blocks.ndim, 2), 2, 1
        matrix = _matrix(cuts, filters)
        taps = blocks.transpose(order).reshape(matrix.shape[1], -1)
        patches = np.empty((len(matrix), taps.shape[1]), filters.dtype)
        starts = range(0, taps.shape[1], _AT_ONCE)

        @np.errstate(all="ignore")
        def transform(part: slice) -> None:
            for some in (slice(start, start + _AT_ONCE) for start in starts[part]):
                patches[:, some] = matrix @ taps[:, some]

        in_parts(transform, len(starts), patches.nbytes)
        return patches.reshape(
            *(x.patch for x in cuts),
            features // self.out_block,
            *(x.pieces for x in cuts if x.pieces > 1),
            channels // self.in_block,
            self.in_block,
            self.out_block,
        )


class VariableFilters:
    """The same forms, computed in each run, as in training. A filter must be in one piece."""

    def __init__(self, weights: Tensor, cuts: list[Cut], in_block: int, out_block: int) -> None:
        features, channels, *self.window = static(weights.shape)
        self.cuts, self.blocks = cuts, (features // out_block, channels // in_block)
        self.lanes = in_block, out_block
        count = math.prod(self.window)
        rows = into_new(Reshape(weights, (features, channels * count)))
        packed = pack(rows, Layout((0, 1), 0, out_block))
        self.taps = into_new(Reshape(packed, (*self.blocks, in_block, count, out_block)))

    def gains(self) -> Tensor:
        gains = into_new(Reduce(into_new(Abs(self.taps)), "max", (0, 3, 4)))
        total = into_new(Reduce(gains, "sum", (0, 1)))
        mean = _apply(Div, into_new(Broadcast(total, gains.shape)), math.prod(static(gains.shape)))
        shares = _apply(Max, _apply(Div, gains, mean), _LEAST_GAIN)
        infinity = into_new(Broadcast(build.constant(math.inf, mean.dtype), mean.shape))
        scale = Select(_apply(Less, mean, _MOST_GAIN), _apply(Max, mean, 1), infinity)
        return _apply(Mul, shares, into_new(scale))

    def direct(self) -> Tensor:
        by_tap = into_new(Transpose(self.taps, (0, 1, 3, 2, 4)))
        return into_new(Reshape(by_tap, (*self.blocks, *self.window, *self.lanes)))

    def transformed(self) -> Tensor:
        matrix = build.constant(_matrix(self.cuts, self.taps), self.taps.dtype)
        patches = into_new(Contract(matrix, self.taps, "pt,FCctf->FpCcf"))
        by_patch = into_new(Transpose(patches, (1, 0, 2, 3, 4)))
        return into_new(Reshape(by_patch, (*(x.patch for x in self.cuts), *by_patch.shape[1:])))


def _matrix(cuts: list[Cut], like: Array | Tensor) -> Array:
    return reduce(np.kron, (x.matrices(like.dtype).filter for x in cuts))


def _apply(kind: type[Div | Less | Max | Mul], x: Tensor, other: Tensor | float) -> Tensor:
    if not isinstance(other, Tensor):
        other = into_new(Broadcast(build.constant(other, x.dtype), x.shape))
    return into_new(kind(x, other))
