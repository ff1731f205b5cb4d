"""Chooses the layouts of a convolution's input, weights and result."""

from dataclasses import replace

from dlcomp.dialects.core import Tensor, producer, view, walk
from dlcomp.dialects.dlgraph import movement
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.dltensor.ops import Layout, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import is_constant, unwidened
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.channel_blocks import CHANNELS, blocks_of, channel_block, in_blocks
from dlcomp.passes.tensor.few_features import dots_over_blocks
from dlcomp.passes.tensor.panels import (
    as_dot_operand,
    as_panels,
    is_blocked_along,
    stored_in,
    with_free_registers,
)
from dlcomp.passes.tensor.planes import spans_groups, stays_in_planes
from dlcomp.target import tiles
from dlcomp.target.cpu import Target
from dlcomp.target.tiles import BLOCK_VECTORS, FEWEST_LANES

convolutions = Patterns("dltensor", "tensor")


@convolutions.pattern
def block_convolution(op: Conv, target: Target) -> Tensor | None:
    block = channel_block(op.result, target)
    if block is None or op.input.rank < 3 or is_blocked_along(op.weights, 0):
        return None
    if stays_in_planes(op, target) or _block_to_sum(op, target):
        return None
    lanes, target = target.lanes(op.input.dtype), with_free_registers(op, target)
    per_group = op.weights.shape[0] // op.groups
    panel, data, rank, is_gradient = block, op.input, op.input.rank, _is_gradient_of_weights(op)
    if op.groups > 1 and per_group == 1 and block < FEWEST_LANES:
        return None
    if op.groups == 1 and (run := _run_of_channels(op.result)) % block and run >= lanes:
        panel = block = run
    if spans_groups(op, lanes) and not target.device:
        if unwidened(data) == data and blocks_of(data) is None:
            data = stored_in(data, in_blocks(rank, channel_block(data, target) or 1))
    elif op.groups > 1 and per_group != 1 and per_group % block != 0:
        if not isinstance(per_group, int) or per_group < FEWEST_LANES:
            # The vectors run along the width instead.
            if blocks_of(data) is None:
                return None
            return into_new(replace(op, input=Barrier(data).build()))
        panel = block = per_group  # A vector of features cannot span groups.
    elif not target.device and (block % lanes or block > tiles.MOST_VECTORS * lanes):
        rows = sizes.product(op.result.shape[2:]) * (op.result.shape[0] if is_gradient else 1)
        panel = lanes * tiles.best_vectors(target, rows, block, lanes)
        if block != op.weights.shape[0] and block % panel:
            panel = block  # A panel cannot span blocks.
    if op.is_depthwise and blocks_of(data) != in_blocks(rank, block):
        data = stored_in(data, in_blocks(rank, block))  # Its channels are read in vectors too.
    elif own := _block_for_padding(op, target):
        data = stored_in(data, in_blocks(rank, own))
    order, layout = (0, *range(2, rank), 1), in_blocks(rank, block)
    if is_gradient:
        layout = replace(layout, order=(1, 0, *range(2, rank)))
        if not (target.device or is_constant(op.weights)) and unwidened(op.weights) == op.weights:
            order = layout.order  # Its "weights" are an image, which may lie so already.
    weights = as_panels(op, op.weights, Layout(order, 0, panel), CHANNELS)
    data = as_dot_operand(data, CHANNELS, in_blocks(rank, channel_block(data, target) or 1))
    return stored_in(into_new(replace(op, input=data, weights=weights)), layout)


def _is_gradient_of_weights(op: Conv) -> bool:
    """Its features become the outermost axis, which is then a plain transposition of each block."""
    batch, features, *space = op.result.shape
    return all(
        (isinstance(x, movement.Transpose) and x.perm[:2] == (1, 0))
        or (isinstance(x, movement.Reshape) and batch == 1 and x.shape == (features, 1, *space))
        for x in map(view, walk.users(op.result.value))
    )


def _block_for_padding(op: Conv, target: Target) -> int | None:
    """Padding copies the input anyway, and a tile reads blocks faster than many planes."""
    pad, block = producer(op.input, movement.Pad), BLOCK_VECTORS * target.lanes(op.input.dtype)
    if pad is None or op.groups > 1 or op.input.rank < 4 or blocks_of(pad.input):
        return None
    if target.device:
        return channel_block(op.input, target)
    return block if op.input.shape[CHANNELS] % block == 0 else None


def _run_of_channels(features: Tensor) -> int:
    """How many stay together if they are about to be spread over space, or else 0.

    A transposed convolution does that with its phases.
    """
    split = next(map(view, walk.users(features.value)), None)
    while isinstance(split, Elementwise):
        split = next(map(view, walk.users(split.result.value)), None)
    if not isinstance(split, movement.Reshape) or split.shape[0] != features.shape[0]:
        return 0
    space = features.shape[CHANNELS + 1 :]
    if split.shape[-len(space) :] != space or len(split.shape) <= features.rank:
        return 0
    return run if isinstance(run := split.shape[-len(space) - 1], int) else 0


def _block_to_sum(op: Conv, target: Target) -> int | None:
    """With too few features to fill the lanes, they run along a block of the input's channels."""
    if (layout := blocks_of(op.input)) is None:
        return None
    is_better = op.weights.shape[0] == 1 or dots_over_blocks(op, target, layout.block) < 1
    return layout.block if is_better else None


@convolutions.pattern
def block_few_features(op: Conv, target: Target) -> Tensor | None:
    if any(is_blocked_along(op.weights, axis) for axis in (0, CHANNELS)):
        return None
    if (block := _block_to_sum(op, target)) is None:
        return None
    taps_then_depth = (0, *range(2, op.weights.rank), CHANNELS)
    weights = stored_in(op.weights, Layout(taps_then_depth, CHANNELS, block))
    return into_new(replace(op, weights=weights))
