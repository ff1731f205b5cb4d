"""Decides whether a convolution uses Winograd's algorithm, and with which tiles."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from dlcomp.dialects.core import producer
from dlcomp.dialects.core.dtypes import FLOAT32, INT16
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.dltensor.winograd import MOST_CASES, TILES, Tiling, overlaps_in
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.dialects.symbolic.typical import typical_images
from dlcomp.passes.infra.matching import unwidened
from dlcomp.passes.infra.tuned import choose_for
from dlcomp.passes.tensor.few_features import dots_over_blocks
from dlcomp.passes.tensor.winograd_integers import is_exact
from dlcomp.target import tiles
from dlcomp.target.cpu import Target

_WIDEST_LINE, _WIDEST_SQUARE = 8, 6
"""Of a phase's patch. Wider ones lose too many bits, and the losses of two axes multiply."""
_RANKS = (1, 2, 3)
_TRANSFORM_CYCLES = 3
"""For each vector of a patch, and each axis along which it is transformed."""
_IN_BAND = 1.5
"""A transform takes so much longer than its arithmetic if each vector is a line in the L2."""
_FEWEST_BANDS = 16
_NEAR_WEIGHTS, _FULL_BAND = 3, 12
"""In L2 caches, and in tiles: so many hide reading such weights again."""
_GUARD_CYCLES = 8
"""For each position of the input, besides reading its channels."""
_UNSHARED_CYCLES = 4
"""For each element of its patch, an output takes so long if its tile is interleaved."""
_FILTER_KERNEL_CYCLES = 200_000
"""What the further kernels of filters that are no constants must save, to repay their compile."""
_FEWEST_CHANNELS = 16
"""With fewer, the products wait for memory."""
_NARROWEST_GROUP = 40
"""In channels. The direct form of a narrower one works on data that stays in the cache."""
_NARROWEST_BANDED_GROUP, _MOST_NARROW_GROUPS = 3, 8
"""In vectors, and in groups: a band keeps the patches of so many in the cache too."""
_LEAST_GAIN = 1.15
"""A smaller one is not worth the larger weights and the lost bits."""


@dataclass(frozen=True)
class Cut(Tiling):
    """A filter that is too long for one patch is cut into pieces as long as a tile.

    Each piece then meets the patch of a later tile, and the products add them up.
    """

    pieces: int = 1

    def tiles_in(self, inputs: Size) -> Size:
        """Those whose pieces all have a patch."""
        return overlaps_in(self.patches_in(inputs), self.pieces, self.dilation)


class _Products(NamedTuple):
    """How a convolution multiplies."""

    speed: float = 1
    """Over that of float32's multiply-adds."""
    weight_bytes: int = FLOAT32.itemsize


_OF_BYTES, _OF_REDUCED_BYTES, _OF_INT16 = _Products(1.4, 1), _Products(1.8, 1), _Products(1.4, 2)


def has_constant_filters(op: Conv) -> bool:
    return producer(unwidened(op.weights), Literal) is not None


def _products(op: Conv, cuts: list[Cut] | None) -> _Products:
    if op.input.dtype == FLOAT32:
        return _Products()
    if cuts:
        return _OF_INT16
    return _OF_BYTES if unwidened(op.input).dtype == INT16 else _OF_REDUCED_BYTES


def _cuts(op: Conv, tile: int) -> list[Cut] | None:
    """The last two axes that have taps are transformed, or else the last one."""
    window = static(op.weights.shape[2:])
    whole = [Cut(tile, *x) for x in zip(window, op.strides, op.dilations)]
    axes = [axis for axis, x in enumerate(whole) if x.taps > x.stride][-2:]
    if any(whole[axis].widest_phase > _WIDEST_SQUARE for axis in axes):
        axes = axes[-1:]
    cuts = []
    for axis, x in enumerate(whole):
        if axis in axes and x.widest_phase <= _WIDEST_LINE and 1 in (x.stride, x.dilation):
            cuts.append(x)
        elif x.stride == 1:
            length = tile if axis in axes else 1
            cuts.append(Cut(length, length, 1, x.dilation, -(-x.taps // length)))
        else:
            return None
    is_whole = all(x.pieces == 1 and x.taps == taps for x, taps in zip(cuts, window))
    is_small = math.prod(x.patch for x in cuts) <= MOST_CASES
    return cuts if is_small and (is_whole or has_constant_filters(op)) else None


def _bytes_per_tile(op: Conv, cuts: list[Cut]) -> int:
    """Of its patches and its products."""
    (features, channels), width = static(op.weights.shape[:2]), _products(op, cuts).weight_bytes
    per_position = features * FLOAT32.itemsize + op.groups * channels * width
    return math.prod(x.patch for x in cuts) * per_position


def should_band(op: Conv, cuts: list[Cut], target: Target) -> bool:
    """Each band reads all weights again, and there must be enough bands for the threads."""
    if any(x.pieces > 1 or x.dilation > 1 for x in cuts):
        return False  # Their tiles share patches, or interleave.
    images, sides = typical_images(op.result.shape)
    features, channels = static(op.weights.shape[:2])
    *outer, in_line = static(tuple(map(Tiling.tiles_for, cuts, sides)))
    patch, width = math.prod(x.patch for x in cuts), _products(op, cuts).weight_bytes
    weights, lines = patch * features * channels * width, images * math.prod(outer)
    stored = lines * in_line * _bytes_per_tile(op, cuts)
    bands = lines * -(-in_line // tiles.BAND_ROWS)
    if weights <= _NEAR_WEIGHTS * target.l2_bytes and min(in_line, bands) >= _FULL_BAND:
        return True  # Patches and products then never pass from one core to another.
    return (
        weights <= target.l3_bytes // 3
        and stored > 2 * max(target.l2_bytes, weights)
        and in_line >= tiles.STRIDED_ROWS
        and bands >= _FEWEST_BANDS
    )


def _expected_cycles(op: Conv, cuts: list[Cut] | None, target: Target) -> float:
    """A dynamic image may well be half as high and wide, and then waits for large weights."""
    _, usual = typical_images(op.result.shape)
    small = [n if n == size else -(-n // 2) for n, size in zip(usual, op.result.shape[2:])]
    scale = _cycles(op, None, usual, target) / (_cycles(op, None, small, target) or 1)
    return (_cycles(op, cuts, usual, target) + scale * _cycles(op, cuts, small, target)) / 2


def _cycles(op: Conv, cuts: list[Cut] | None, sides: list[int], target: Target) -> float:
    """Fewer multiplications are paid for by larger weights, and by passes over data."""
    images, _ = typical_images(op.result.shape)
    (features, channels, *window), lanes = static(op.weights.shape), target.lanes(FLOAT32)
    outputs, (speed, width) = images * math.prod(sides), _products(op, cuts)
    inward = op.groups * -(-channels * width // target.vector_bytes)
    outward = op.groups * -(-features // op.groups // lanes)

    def products(taps: int, positions: int) -> float:
        streaming = taps * features * channels * width / target.memory_bytes_per_cycle
        return max(taps * outward * channels * positions / target.fma_units / speed, streaming)

    if cuts is None:
        return products(math.prod(window), outputs) * min(dots_over_blocks(op, target), 1)
    patch, pieces = math.prod(x.patch for x in cuts), math.prod(x.pieces for x in cuts)
    count = images * math.prod(static(tuple(map(Tiling.tiles_for, cuts, sides))))
    stored = count * _bytes_per_tile(op, cuts)
    rate = target.l3_bytes_per_cycle if stored <= target.l3_bytes else target.memory_bytes_per_cycle
    arithmetic = _TRANSFORM_CYCLES * _transformed_axes(cuts) * patch * count * (inward + outward)
    guard = outputs * math.prod(op.strides) * (inward + op.groups * _GUARD_CYCLES)
    in_band = _IN_BAND * arithmetic * target.vector_bytes / target.line_bytes
    traffic = in_band if should_band(op, cuts, target) else 2 * stored / rate
    transforms = max(traffic, arithmetic) + guard * (op.input.dtype == FLOAT32)
    if _transformed_axes(cuts) > 1 and max(op.dilations) > 1:
        transforms += _UNSHARED_CYCLES * patch * outputs * features / lanes
    if not has_constant_filters(op):
        written = (patch + math.prod(window)) * features * channels * width
        transforms += written / target.memory_bytes_per_cycle + _FILTER_KERNEL_CYCLES
    return products(patch * pieces, count) + transforms


def _transformed_axes(cuts: list[Cut]) -> int:
    return sum(x.tile > 1 for x in cuts)


def _group_width(op: Conv) -> int:
    features, channels = static(op.weights.shape[:2])
    return min(channels, features // op.groups)


def _suits_groups(op: Conv, target: Target) -> bool:
    """Of float32, with constant filters and no stride; and wide, or few on a fixed image."""
    if op.input.dtype != FLOAT32 or not has_constant_filters(op) or set(op.strides) != {1}:
        return False
    width = _group_width(op)
    if width >= _NARROWEST_GROUP:
        return True
    return (
        width >= _NARROWEST_BANDED_GROUP * target.lanes(FLOAT32)
        and op.groups <= _MOST_NARROW_GROUPS
        # A dynamic image may turn out too small for its bands, and narrow groups then lose.
        and all(isinstance(side, int) for side in op.result.shape[2:])
    )


def best_cuts(op: Conv, target: Target, has_bfloat16: bool) -> list[Cut] | None:
    """One for each spatial axis, or None for direct convolution."""
    # It rules out bfloat16, which saves more than it does with a stride or along one axis.
    if len(op.strides) not in _RANKS or (has_bfloat16 and set(op.strides) != {1}):
        return None
    if op.groups > 1 and (has_bfloat16 or not _suits_groups(op, target)):
        return None
    has_narrow_groups = op.groups > 1 and _group_width(op) < _NARROWEST_GROUP
    fewest_axes = 2 if has_bfloat16 or has_narrow_groups else 1

    def with_tile(tile: int) -> float:
        return _expected_cycles(op, options.get(tile), target)

    options = {
        tile: cuts
        for tile in TILES
        if (cuts := _cuts(op, tile)) and _transformed_axes(cuts) >= fewest_axes
        if op.input.dtype == FLOAT32 or is_exact(op, cuts)
        if not has_narrow_groups or should_band(op, cuts, target)
    }
    best = min(options, key=with_tile, default=0)
    pays = with_tile(best) * _LEAST_GAIN < with_tile(0)
    usual = best if pays and sizes.at_most(_FEWEST_CHANNELS, op.weights.shape[1]) else 0
    return options.get(choose_for(op, "winograd", usual, [0, *options], with_tile))
