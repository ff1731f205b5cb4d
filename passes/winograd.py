"""Turns a 3 × 3 convolution into Winograd's transforms around a batch of matrix products."""

from dataclasses import replace

import numpy as np
from mlir import ir

from dlcomp.dialects import build, sizes
from dlcomp.dialects.declare import producer
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Pad
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor import into_new, pack, unpack
from dlcomp.dialects.dtypes import FLOAT32, Array
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Tensor
from dlcomp.dialects.winograd import POINTS, TAPS, WinogradInput, WinogradOutput, matrices
from dlcomp.passes.layouts import channel_block, in_blocks
from dlcomp.passes.matching import is_splat
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns
from dlcomp.passes.target import Target, find_target
from dlcomp.passes.tuned import choose_for

_TYPICAL_SIDE = 56
"""What a dynamic height or width is planned for."""
_LEAST_GAIN = 1.15
"""A smaller one is not worth the larger weights and the lost bits."""

algorithms = Patterns("dltensor")


@register_pass("use-winograd")
def use_winograd(root: ir.Operation, *, target: str = "host") -> None:
    """Uses Winograd's algorithm for the 3 × 3 convolutions that it is estimated to speed up."""
    algorithms.apply(root, find_target(target))


def _best_tile(op: Conv, features: int, channels: int, target: Target) -> int:
    """0 for none. Fewer multiplications are paid for by larger weights, and by passes over data."""
    batch, _, *space = op.result.shape
    images = batch if isinstance(batch, int) else 1
    height, width = (n if isinstance(n, int) else _TYPICAL_SIDE for n in space)
    per_cycle = target.fma_units * target.lanes(FLOAT32)

    def cycles(weights: int, positions: int, floats_moved: int = 0) -> float:
        products = weights * positions / per_cycle
        streaming = weights * FLOAT32.itemsize / target.memory_bytes_per_cycle
        return (
            max(products, streaming) + floats_moved * FLOAT32.itemsize / target.l3_bytes_per_cycle
        )

    def with_tile(tile: int) -> float:
        patch, count = (tile + TAPS - 1) ** 2, images * -(-height // tile) * -(-width // tile)
        return cycles(patch * features * channels, count, 2 * patch * count * (features + channels))

    best = min(POINTS, key=with_tile)
    direct = cycles(TAPS**2 * features * channels, images * height * width)
    usual = best if with_tile(best) * _LEAST_GAIN < direct else 0
    return choose_for(op, "winograd", usual, [0, *POINTS], lambda n: with_tile(n) if n else direct)


def _transformed(filters: Array, tile: int, in_block: int, out_block: int) -> Array:
    """As [patch, patch, feature blocks, channel blocks, channels, features]."""
    matrix, (features, channels, *_) = matrices(tile).filter, filters.shape
    blocks = filters.reshape(features // out_block, out_block, channels, TAPS**2)
    taps_first = blocks.transpose(3, 0, 2, 1).reshape(TAPS**2, -1)
    patches = (np.kron(matrix, matrix) @ taps_first).astype(filters.dtype)
    return patches.reshape(len(matrix), len(matrix), -1, channels // in_block, in_block, out_block)


def _extended(x: Tensor, extra: list[Size]) -> Tensor:
    """With more zeros after each spatial axis."""
    high = (0, 0, *extra)
    pad = producer(x, Pad)
    is_plain = pad and is_splat(pad.value, 0) and not any(pad.interior)
    if pad and is_plain and all(sizes.at_most(0, amount) for amount in pad.high):
        return into_new(replace(pad, high=tuple(a + b for a, b in zip(pad.high, high))))
    zeros = (0,) * x.rank
    return x if high == zeros else into_new(Pad(x, build.constant(0, x.dtype), zeros, high, zeros))


@algorithms.pattern
def winograd(op: Conv, target: Target) -> Tensor | None:
    literal = producer(op.weights, Literal)
    is_plain = (op.strides, op.dilations, op.groups) == ((1, 1), (1, 1), 1)
    if not (literal and is_plain and op.weights.shape[2:] == (TAPS, TAPS)):
        return None
    in_block, out_block = channel_block(op.input, target), channel_block(op.result, target)
    if op.input.dtype != FLOAT32 or in_block is None or out_block is None:
        return None
    filters = literal.evaluate()
    if not (tile := _best_tile(op, filters.shape[0], filters.shape[1], target)):
        return None
    with np.errstate(all="ignore"):
        weights = _transformed(filters, tile, in_block, out_block)
    if not np.isfinite(weights).all():
        return None

    space = op.result.shape[2:]
    whole_tiles = _extended(op.input, [sizes.ceildiv(n, tile) * tile - n for n in space])
    patches = into_new(WinogradInput(pack(whole_tiles, in_blocks(4, in_block)), tile))
    products = into_new(Contract(patches, build.constant(weights), "abCnyxc,abFCcf->abFnyxf"))
    result = into_new(WinogradOutput(products, tile, space))
    return unpack(result, in_blocks(4, out_block), op.result.shape)
