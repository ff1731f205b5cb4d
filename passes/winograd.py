"""Turns a convolution into Winograd's transforms around a batch of matrix products."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from mlir import ir

from dlcomp.dialects import build, sizes
from dlcomp.dialects.declare import producer
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Pad, static
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor import into_new, pack, unpack
from dlcomp.dialects.dtypes import BFLOAT16, FLOAT32, Array
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Tensor
from dlcomp.dialects.winograd import (
    MOST_CASES,
    TILES,
    Overlap,
    Tiling,
    WinogradInput,
    WinogradOutput,
)
from dlcomp.passes.layouts import channel_block, in_blocks
from dlcomp.passes.matching import is_splat
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns
from dlcomp.passes.target import Target, find_target
from dlcomp.passes.tuned import choose_for

_WIDEST_LINE, _WIDEST_SQUARE = 8, 6
"""Of a phase's patch. Wider ones lose too many bits, and the losses of two axes multiply."""
_TYPICAL_SIDES = {1: 256, 2: 56, 3: 16}
"""By their number, what the dynamic spatial axes are planned for."""
_UNSHARED_CYCLES = 4
"""For each element of its patch, an output takes so long if its tile is interleaved."""
_LEAST_GAIN = 1.15
"""A smaller one is not worth the larger weights and the lost bits."""

algorithms = Patterns("dltensor")


@register_pass("use-winograd")
def use_winograd(root: ir.Operation, *, target: str = "host", precision: str = "f32") -> None:
    """Uses Winograd's algorithm for the convolutions that it is estimated to speed up."""
    found = find_target(target)
    # Along one axis it saves less than bfloat16 does, which it would rule out.
    algorithms.apply(root, (found, 2 if precision == "bf16" and found.dot_of(BFLOAT16) else 1))


@dataclass(frozen=True)
class _Cut(Tiling):
    """A filter that is too long for one patch is cut into pieces as long as a tile.

    Each piece then meets the patch of a later tile, and the products add them up.
    """

    pieces: int = 1


def _cuts(op: Conv, tile: int) -> list[_Cut] | None:
    """The last two axes that have taps are transformed, or else the last one."""
    window = static(op.weights.shape[2:])
    whole = [_Cut(tile, *x) for x in zip(window, op.strides, op.dilations)]
    axes = [axis for axis, x in enumerate(whole) if x.taps > x.stride][-2:]
    if any(whole[axis].widest_phase > _WIDEST_SQUARE for axis in axes):
        axes = axes[-1:]
    cuts = []
    for axis, x in enumerate(whole):
        if axis in axes and x.widest_phase <= _WIDEST_LINE and 1 in (x.stride, x.dilation):
            cuts.append(x)
        elif x.stride == 1:
            length = tile if axis in axes else 1
            cuts.append(_Cut(length, length, 1, x.dilation, -(-x.taps // length)))
        else:
            return None
    return cuts if math.prod(x.patch for x in cuts) <= MOST_CASES else None


def _cycles(op: Conv, cuts: list[_Cut] | None, target: Target) -> float:
    """Fewer multiplications are paid for by larger weights, and by passes over data."""
    (batch, _, *space), (features, channels, *window) = op.result.shape, static(op.weights.shape)
    images, lanes = batch if isinstance(batch, int) else 1, target.lanes(FLOAT32)
    sides = [n if isinstance(n, int) else _TYPICAL_SIDES[len(space)] for n in space]
    outputs = images * math.prod(sides)

    def products(taps: int, positions: int) -> float:
        weights = taps * features * channels
        streaming = weights * FLOAT32.itemsize / target.memory_bytes_per_cycle
        return max(weights * positions / (target.fma_units * lanes), streaming)

    if cuts is None:
        return products(math.prod(window), outputs)
    patch, pieces = math.prod(x.patch for x in cuts), math.prod(x.pieces for x in cuts)
    count = images * math.prod(static(tuple(map(Tiling.tiles_for, cuts, sides))))
    stored = patch * count * (features + channels) * FLOAT32.itemsize
    rate = target.l3_bytes_per_cycle if stored <= target.l3_bytes else target.memory_bytes_per_cycle
    transforms = 2 * stored / rate
    if _transformed_axes(cuts) > 1 and max(op.dilations) > 1:
        transforms += _UNSHARED_CYCLES * patch * outputs * features / lanes
    return products(patch * pieces, count) + transforms


def _transformed_axes(cuts: list[_Cut]) -> int:
    return sum(x.tile > 1 for x in cuts)


def _best_cuts(op: Conv, target: Target, fewest_axes: int) -> list[_Cut] | None:
    def with_tile(tile: int) -> float:
        return _cycles(op, options.get(tile), target)

    options = {
        tile: cuts
        for tile in TILES
        if (cuts := _cuts(op, tile)) and _transformed_axes(cuts) >= fewest_axes
    }
    best = min(options, key=with_tile, default=0)
    usual = best if with_tile(best) * _LEAST_GAIN < with_tile(0) else 0
    return options.get(choose_for(op, "winograd", usual, [0, *options], with_tile))


def _transformed(filters: Array, cuts: list[_Cut], in_block: int, out_block: int) -> Array:
    """As [*patch, feature blocks, *pieces if several, channel blocks, channels, features]."""
    features, channels, *window = filters.shape
    if any(missing := [x.pieces * x.taps - taps for x, taps in zip(cuts, window)]):
        filters = np.pad(filters, [(0, n) for n in (0, 0, *missing)])
    space = [n for x in cuts for n in (x.pieces, x.taps)]
    blocks = filters.reshape(features // out_block, out_block, channels, *space)
    order = *range(4, blocks.ndim, 2), 0, *range(3, blocks.ndim, 2), 2, 1
    matrix = reduce(np.kron, (x.matrices.filter for x in cuts))
    patches = (matrix @ blocks.transpose(order).reshape(matrix.shape[1], -1)).astype(filters.dtype)
    pieces = (x.pieces for x in cuts if x.pieces > 1)
    return patches.reshape(
        *(x.patch for x in cuts), -1, *pieces, channels // in_block, in_block, out_block
    )


def _extended(x: Tensor, extra: list[Size]) -> Tensor:
    """With more zeros after each spatial axis."""
    high = (0, 0, *(sizes.maximum(n, 0) for n in extra))
    pad = producer(x, Pad)
    is_plain = pad and is_splat(pad.value, 0) and not any(pad.interior)
    if pad and is_plain and all(sizes.at_most(0, amount) for amount in pad.high):
        return into_new(replace(pad, high=tuple(a + b for a, b in zip(pad.high, high))))
    zeros = (0,) * x.rank
    return x if high == zeros else into_new(Pad(x, build.constant(0, x.dtype), zeros, high, zeros))


def _products(patches: Tensor, weights: Array, cuts: list[_Cut]) -> Tensor:
    patch, tiles, places, pieces = "abd"[: len(cuts)], "zyx"[-len(cuts) :], "", ""
    for cut, tile, piece in zip(cuts, tiles, "ijk"):
        places += tile
        if cut.pieces > 1:
            axis = len(f"{patch}Cn{places}") - 1
            patches = into_new(Overlap(patches, axis, cut.pieces, cut.dilation))
            places, pieces = places + piece, pieces + piece
    equation = f"{patch}Cn{places}c,{patch}F{pieces}Ccf->{patch}Fn{tiles}f"
    return into_new(Contract(patches, build.constant(weights), equation))


@algorithms.pattern
def winograd(op: Conv, given: tuple[Target, int]) -> Tensor | None:
    target, fewest_axes = given
    literal, space = producer(op.weights, Literal), op.result.shape[2:]
    is_plain = op.groups == 1 and len(space) in _TYPICAL_SIDES
    if not (literal and is_plain and op.input.dtype == FLOAT32) or 0 in op.weights.shape:
        return None
    in_block, out_block = channel_block(op.input, target), channel_block(op.result, target)
    if in_block is None or out_block is None or not (cuts := _best_cuts(op, target, fewest_axes)):
        return None
    with np.errstate(all="ignore"):
        weights = _transformed(literal.evaluate(), cuts, in_block, out_block)
    if not np.isfinite(weights).all():
        return None

    extra = [
        x.tiles_for(outputs) * x.tile * x.stride
        + (x.pieces * x.taps - x.stride) * x.dilation
        - size
        for x, outputs, size in zip(cuts, space, op.input.shape[2:])
    ]
    whole_tiles = pack(_extended(op.input, extra), in_blocks(op.input.rank, in_block))
    geometry = tuple(x.tile for x in cuts), tuple(x.taps for x in cuts), op.strides, op.dilations
    products = _products(into_new(WinogradInput(whole_tiles, *geometry)), weights, cuts)
    result = into_new(WinogradOutput(products, *geometry, space))
    return unpack(result, in_blocks(op.result.rank, out_block), op.result.shape)
