"""Turns a convolution into Winograd's transforms around a batch of matmuls.

    is_direct = winograd_guard(magnitudes(x))
    products = tile_windows(x) @ w if is_direct else winograd_input(x) @ transformed(w)
    y = winograd_output(products, is_direct)

Both paths end in the output transform, so they share its buffer and its fused epilogue.

The patches and products of a large image would pass through memory. So in the *banded* form they
are intermediate buffers, and each path is one kernel:

    y = tile_windows(x) @ w if is_direct else winograd_output(winograd_input(x) @ transformed(w))
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Sizes, Tensor, producer
from dlcomp.dialects.core.dtypes import BFLOAT16, FLOAT32, INT32
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.elementwise import Abs, Bitcast, Mul
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, Pad, Slice, Transpose, static
from dlcomp.dialects.dlgraph.reductions import Contract, Conv, Reduce
from dlcomp.dialects.dltensor.ops import Empty, Insert, IntermediateBuffer, into_new, pack, unpack
from dlcomp.dialects.dltensor.winograd import Overlap, WinogradInput, WinogradOutput
from dlcomp.dialects.dltensor.winograd_guard import TileWindows, WinogradGuard
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import is_splat
from dlcomp.passes.infra.numerics import Liberty, Numerics
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.layouts import channel_block, in_blocks
from dlcomp.passes.tensor.winograd_tiling import Cut, best_cuts, should_band
from dlcomp.target.cpu import Target, find_target

_LEAST_GAIN = 2.0**-30
"""What the guard weights a channel by, since its transform can overflow even if it is unused."""
_FILTERS_AT_ONCE = 512
"""So few stay in the cache while they are float64."""

algorithms = Patterns("dltensor", needs=Liberty.GUARDED)


@register_pass("use-winograd")
def use_winograd(root: ir.Operation, *, target: str = "host", precision: str = "f32") -> None:
    """Uses Winograd's algorithm for the convolutions that it is estimated to speed up."""
    found = find_target(target)
    algorithms.apply(
        root, found, precision == "bf16" and found.microkernel_for(BFLOAT16) is not None
    )


def _transformed(filters: Array, cuts: list[Cut], in_block: int, out_block: int) -> Array:
    """As [*patch, feature blocks, *pieces if several, channel blocks, channels, features]."""
    features, channels, *window = filters.shape
    if any(missing := [x.pieces * x.taps - taps for x, taps in zip(cuts, window)]):
        filters = np.pad(filters, [(0, n) for n in (0, 0, *missing)])
    space = [n for x in cuts for n in (x.pieces, x.taps)]
    blocks = filters.reshape(features // out_block, out_block, channels, *space)
    order = *range(4, blocks.ndim, 2), 0, *range(3, blocks.ndim, 2), 2, 1
    matrix = reduce(np.kron, (x.matrices.filter for x in cuts))
    taps = blocks.transpose(order).reshape(matrix.shape[1], -1)
    patches = np.empty((len(matrix), taps.shape[1]), filters.dtype)
    for start in range(0, taps.shape[1], _FILTERS_AT_ONCE):
        some = slice(start, start + _FILTERS_AT_ONCE)
        patches[:, some] = matrix @ taps[:, some]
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


def _products(patches: Tensor, weights: Array, cuts: list[Cut]) -> Tensor:
    patch, tiles, places, pieces = "abd"[: len(cuts)], "zyx"[-len(cuts) :], "", ""
    for cut, tile, piece in zip(cuts, tiles, "ijk"):
        places += tile
        if cut.pieces > 1:
            axis = len(f"{patch}Cn{places}") - 1
            patches = into_new(Overlap(patches, axis, cut.pieces, cut.dilation))
            places, pieces = places + piece, pieces + piece
    equation = f"{patch}Cn{places}c,{patch}F{pieces}Ccf->{patch}Fn{tiles}f"
    return into_new(Contract(patches, build.constant(weights), equation))


def _banded_products(patches: Tensor, weights: Array, cuts: list[Cut], space: Sizes) -> Tensor:
    """The same, but so that one kernel takes a few tiles from transform to transform."""
    patch, tiles = "abd"[: len(cuts)], "zyx"[-len(cuts) :]
    usual, by_tile = f"{patch}Cn{tiles}c", f"n{tiles}{patch}Cc"
    shape = *patches.shape[: len(cuts) + 2], *map(Cut.tiles_for, cuts, space), patches.shape[-1]
    needed = into_new(Slice(patches, (0,) * len(shape), (1,) * len(shape), shape))
    rows = into_new(Transpose(needed, tuple(map(usual.index, by_tile))))
    equation = f"{by_tile},{patch}FCcf->n{tiles}{patch}Ff"
    products = Contract(into_new(IntermediateBuffer(rows)), build.constant(weights), equation)
    buffered = into_new(IntermediateBuffer(into_new(products)))
    return into_new(Transpose(buffered, tuple(map(by_tile.index, usual))))


def _magnitudes(x: Tensor, filters: Array) -> Tensor:
    """For each position of a blocked input, the bits of its greatest value, weighted by channel."""
    gains = np.abs(filters).max(0).reshape(filters.shape[1], -1).max(1)
    gains = np.maximum(gains / (gains.mean() or 1), _LEAST_GAIN) * max(gains.mean(), 1)
    per_channel = build.constant(gains.reshape(x.shape[1], *[1] * (x.rank - 3), -1))
    terms = into_new(Mul(x, into_new(Broadcast(per_channel, x.shape))))
    bits = into_new(Bitcast(into_new(Abs(terms)), INT32))
    return into_new(Reduce(bits, "max", (1, x.rank - 1)))


def _direct(op: TileWindows, filters: Array, out_block: int) -> Tensor:
    """The outputs of each tile, with the axes that `_products` gives. Tiles of one are an image."""
    windows, (_, _, *window), rank = into_new(op), filters.shape, filters.ndim - 2
    blocks = filters.reshape(
        -1, out_block, *static((windows.shape[rank], windows.shape[-1])), *window
    )
    weights = build.constant(blocks.transpose(0, 2, *range(4, blocks.ndim), 3, 1))
    rows, tiles, taps = "abd"[:rank], "zyx"[-rank:], "ijk"[:rank]
    result = f"nF{tiles}f" if max(op.tiles) == 1 else f"{rows}Fn{tiles}f"
    return into_new(Contract(windows, weights, f"{rows}Cn{tiles}{taps}c,FC{taps}cf->{result}"))


@algorithms.pattern
def winograd(op: Conv, target: Target, has_bfloat16: bool) -> Tensor | None:
    literal, space = producer(op.weights, Literal), op.result.shape[2:]
    if not (literal and op.groups == 1 and op.input.dtype == FLOAT32) or 0 in op.weights.shape:
        return None
    in_block, out_block = channel_block(op.input, target), channel_block(op.result, target)
    if in_block is None or out_block is None or not (cuts := best_cuts(op, target, has_bfloat16)):
        return None
    filters = literal.evaluate()
    with np.errstate(all="ignore"):
        weights = _transformed(filters, cuts, in_block, out_block)
    if not np.isfinite(weights).all():
        return None

    extra = [
        x.tiles_for(outputs) * x.tile * x.stride
        + (x.pieces * x.taps - x.stride) * x.dilation
        - size
        for x, outputs, size in zip(cuts, space, op.input.shape[2:])
    ]
    whole_tiles = pack(_extended(op.input, extra), in_blocks(op.input.rank, in_block))
    tiles, is_banded = tuple(x.tile for x in cuts), should_band(op, cuts, target)
    geometry = tiles, tuple(x.taps for x in cuts), op.strides, op.dilations
    tiled = filters.shape[2:], op.strides, op.dilations, space

    def transformed() -> Tensor:
        patches = into_new(WinogradInput(whole_tiles, *geometry))
        if is_banded:
            return _banded_products(patches, weights, cuts, space)
        return _products(patches, weights, cuts)

    def outputs(products: Tensor, is_direct: Tensor | None = None) -> Tensor:
        flag = is_direct or build.constant(False)
        return into_new(WinogradOutput(products, flag, *geometry, space))

    def guard() -> Tensor:
        magnitudes, pieces = _magnitudes(whole_tiles, filters), tuple(x.pieces for x in cuts)
        return into_new(WinogradGuard(magnitudes, tiles, *tiled, pieces))

    def direct(tiles: Ints) -> Tensor:
        return _direct(TileWindows(whole_tiles, tiles, *tiled), filters, out_block)

    if Numerics.of(op.operation).allows(Liberty.REGROUPING):
        result = outputs(transformed())
    elif is_banded:
        (result,) = control.cond(
            build.item(guard()),
            lambda: [direct((1,) * len(cuts))],
            lambda: [outputs(transformed())],
        )
    else:
        is_direct = guard()
        # Spelled as the products' sizes are, so that their kernel sees one run of rows.
        counts = map(Cut.tiles_in, cuts, whole_tiles.shape[2:-1])
        rest = len(filters) // out_block, op.result.shape[0], *counts, out_block
        shared = Empty((*(x.patch for x in cuts), *rest), FLOAT32).build()

        def stored(part: Tensor) -> list[Tensor]:
            return [Insert(part, shared, (0,) * shared.rank).build()]

        (products,) = control.cond(
            build.item(is_direct), lambda: stored(direct(tiles)), lambda: stored(transformed())
        )
        result = outputs(products, is_direct)
    return unpack(result, in_blocks(op.result.rank, out_block), op.result.shape)
