"""Chooses layouts: blocks of channels for convolutions, and the `panels` of what is multiplied.

A tensor in a layout is written `unpack(pack(x))`. The unpack is a view, which costs nothing in
a kernel that reads it; it sinks through the ops that can work on blocks, until it meets a pack.
"""

import math
from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Tensor, producer, view, walk
from dlcomp.dialects.dlgraph import build, movement
from dlcomp.dialects.dlgraph.composites import LayerNorm, LogSoftmax, RmsNorm, Softmax
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.narrow_operands import Decode
from dlcomp.dialects.dlgraph.reductions import Window
from dlcomp.dialects.dltensor.ops import Layout, Pack, Unpack, into_new, pack, unpack
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import (
    is_constant,
    sole_producer,
    stride_along,
)
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.channel_blocks import CHANNELS, blocks_of, channel_block, in_blocks
from dlcomp.passes.tensor.convolution_layouts import convolutions
from dlcomp.passes.tensor.panels import (
    panels,
)
from dlcomp.passes.tensor.planes import is_returned_as_planes
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.tiles import FEWEST_LANES

layouts = Patterns("dltensor", "tensor")


@register_pass("assign-layouts")
def assign_layouts(root: ir.Operation, *, target: str = "host") -> None:
    """Puts convolutions on blocked layouts, and packs weights into panels."""
    found = find_target(target)
    patterns = convolutions + layouts
    (patterns if found.device else patterns + panels).apply(root, found)


@layouts.pattern
def channels_last_as_one_block(op: movement.Transpose, target: Target) -> Tensor | None:
    """Tokens that are read as an image can then be resized, padded and joined as they lie."""
    batch, *space, channels = shape = op.input.shape if op.input.rank > 2 else (0, 0)
    if not space or op.perm != (0, len(shape) - 1, *range(1, len(shape) - 1)):
        return None
    if not isinstance(channels, int) or channels < target.lanes(op.input.dtype):
        return None
    if not _is_resampled(op.result) or is_constant(op.input):
        return None
    if stride_along(op.input, len(shape) - 1) != 1:
        return None  # It is an image already, and becomes tokens.
    one_block = into_new(movement.Reshape(op.input, (batch, 1, *space, channels)))
    return unpack(one_block, in_blocks(len(shape), channels), op.result.shape)


def _is_resampled(image: Tensor) -> bool:
    for user in map(view, walk.users(image.value)):
        if isinstance(user, movement.Gather | movement.Pad | movement.Concat | Window):
            return True
        keeps_channels = isinstance(user, movement.Reshape) and user.shape[:2] == image.shape[:2]
        if user and keeps_channels and _is_resampled(user.result):
            return True
    return False


def _in_parts_of_blocks(tensor: Tensor) -> Layout | None:
    """Shorter blocks whose channels lie side by side, as those of a slice of blocks do."""
    part, channels = producer(tensor, movement.Slice), tensor.shape[CHANNELS:][:1]
    if part is None or (whole := blocks_of(part.input)) is None or part.steps[CHANNELS] != 1:
        return None
    ends = part.starts[CHANNELS], *channels
    if not all(isinstance(x, int) for x in ends):
        return None
    block = math.gcd(whole.block, *movement.static(ends))
    return in_blocks(tensor.rank, block) if block >= 2 * FEWEST_LANES else None


def _already_packed(tensor: Tensor, layout: Layout) -> Tensor | None:
    """pack(unpack(x)) = x, if there is no padding that it would set to zero"""
    seen = producer(tensor, Unpack)
    if seen and seen.layout == layout and seen.shape[layout.axis] % layout.block == 0:
        return seen.input
    return None


def _packed(tensor: Tensor, layout: Layout) -> Tensor:
    return _already_packed(tensor, layout) or _packed_repeat(tensor, layout) or pack(tensor, layout)


@layouts.pattern
def cancel_unpack(op: Pack, _: Target) -> Tensor | None:
    return _already_packed(op.input, op.layout)


@layouts.pattern
def pack_before_transpose(op: Pack, _: Target) -> Tensor | None:
    """If the order of the pack undoes it, what is left is an image in blocks."""
    turned = producer(op.input, movement.Transpose)
    if turned is None or turned.perm[op.axis] != CHANNELS:
        return None
    if [turned.perm[axis] for axis in op.order] != sorted(op.order):
        return None
    return _packed(turned.input, in_blocks(op.input.rank, op.block))


@layouts.pattern
def pack_before_decoding(op: Pack, _: Target) -> Tensor | None:
    decoding = producer(op.input, Decode)
    if decoding is None or decoding.axis == op.axis or not is_constant(op.input):
        return None
    packed = decoding.mapped(lambda tensor: pack(tensor, op.layout))
    return into_new(replace(packed, axis=op.order.index(decoding.axis)))


@layouts.pattern
def pack_before_choosing(op: Pack, _: Target) -> Tensor | None:
    """Of a stack of weights, as a mixture's experts are, all are packed at compile time."""
    part = producer(op.input, movement.Slice)
    if part is None or op.axis == 0 or op.order[0] != 0 or part.shape[1:] != part.input.shape[1:]:
        return None
    if not is_constant(part.input) or set(part.steps) != {1}:
        return None
    whole = pack(part.input, op.layout)
    return into_new(movement.Slice(whole, (*part.starts, 0), (*part.steps, 1), op.result.shape))


@layouts.pattern
def pack_before_padding(op: Pack, _: Target) -> Tensor | None:
    """A transposition is fast only if it need not test for the border."""
    pad = sole_producer(op.input, movement.Pad)
    if pad is None or op.layout != in_blocks(op.input.rank, op.block) or op.block < FEWEST_LANES:
        return None
    if (pad.low[CHANNELS], pad.high[CHANNELS], pad.interior[CHANNELS]) != (0, 0, 0):
        return None
    if op.input.shape[CHANNELS] % op.block != 0:
        return None
    amounts = (*pad.low, 0), (*pad.high, 0), (*pad.interior, 0)
    return into_new(movement.Pad(_packed(pad.input, op.layout), pad.value, *amounts))


@layouts.pattern
def pack_before_broadcast(op: Pack, _: Target) -> Tensor | None:
    return _packed_repeat(op.input, op.layout)


def _packed_repeat(tensor: Tensor, layout: Layout) -> Tensor | None:
    repeat, axis = producer(tensor, movement.Broadcast), layout.axis
    if repeat is None or repeat.shape[axis] % layout.block != 0:
        return None
    shape = repeat.source_shape
    if repeat.input.rank == 0:
        packed = repeat.input
    elif shape[axis] == 1:
        small = into_new(movement.Reshape(repeat.input, shape))
        ordered = into_new(movement.Transpose(small, layout.order))
        packed = into_new(movement.Reshape(ordered, (*ordered.shape, 1)))
    elif shape[axis] != repeat.shape[axis]:
        return None
    elif literal := producer(repeat.input, Literal):
        packing = Pack(repeat.input, layout.order, axis, layout.block)
        packed = build.constant(packing.evaluate(literal.evaluate().reshape(shape)))
    elif shape == repeat.input.shape:
        packed = _packed(repeat.input, layout)
    else:
        packed = pack(into_new(movement.Reshape(repeat.input, shape)), layout)
    return into_new(movement.Broadcast(packed, layout.physical_shape(repeat.shape)))


@layouts.pattern
def sink_through_elementwise(op: Elementwise, _: Target) -> Tensor | None:
    if (layout := next(filter(None, map(blocks_of, op.inputs)), None)) is None:
        return None
    on_blocks = into_new(op.mapped(lambda tensor: _packed(tensor, layout)))
    return unpack(on_blocks, layout, op.result.shape)


@panels.pattern
def normalise_channels_last(
    op: Softmax | LogSoftmax | LayerNorm | RmsNorm, _: Target
) -> Tensor | None:
    """Its lanes run along the channels, so its result has them side by side too."""
    channels, rank = op.input.shape[op.axis], op.input.rank
    if op.axis != CHANNELS or rank < 3 or not isinstance(channels, int) or channels < FEWEST_LANES:
        return None
    if not (blocks_of(op.input) or stride_along(op.input, CHANNELS) == 1):
        return None
    tokens = into_new(movement.Transpose(op.input, (0, *range(2, rank), CHANNELS)))
    one_block = into_new(movement.Reshape(tokens, (tokens.shape[0], 1, *tokens.shape[1:])))
    normalised = into_new(replace(op, input=one_block, axis=rank))
    return unpack(normalised, in_blocks(rank, channels), op.result.shape)


@layouts.pattern
def sink_through_pad(op: movement.Pad, _: Target) -> Tensor | None:
    layout = blocks_of(op.input) or _in_parts_of_blocks(op.input)
    if layout is None or (op.low[CHANNELS], op.high[CHANNELS], op.interior[CHANNELS]) != (0, 0, 0):
        return None
    amounts = (*op.low, 0), (*op.high, 0), (*op.interior, 0)
    on_blocks = movement.Pad(_packed(op.input, layout), op.value, *amounts)
    return unpack(into_new(on_blocks), layout, op.result.shape)


@layouts.pattern
def sink_through_window(op: Window, _: Target) -> Tensor | None:
    layout = blocks_of(op.input)
    if layout is None or (op.window[CHANNELS], op.strides[CHANNELS]) != (1, 1):
        return None
    geometry = (*op.window, 1), (*op.strides, 1), (*op.dilations, 1)
    on_blocks = Window(_packed(op.input, layout), op.kind, *geometry)
    return unpack(into_new(on_blocks), layout, op.result.shape)


@layouts.pattern
def sink_through_gather(op: movement.Gather, _: Target) -> Tensor | None:
    """Resizing gathers along the spatial axes."""
    if op.axis <= CHANNELS or (layout := blocks_of(op.data)) is None:
        return None
    if is_returned_as_planes(op):
        return None  # Blocks are then left while the image is still small.
    on_blocks = into_new(movement.Gather(_packed(op.data, layout), op.indices, op.axis))
    return unpack(on_blocks, in_blocks(op.result.rank, layout.block), op.result.shape)


@layouts.pattern
def sink_through_concat(op: movement.Concat, target: Target) -> Tensor | None:
    block = channel_block(op.result, target) if any(map(blocks_of, op.pieces)) else None
    counts = [piece.shape[CHANNELS] for piece in op.pieces] if block else []
    if block is None or not all(isinstance(count, int) and count for count in counts):
        return None
    rank, axis, blocks = op.result.rank, op.dim, [block] * len(counts)
    if op.dim == CHANNELS and any(count % block for count in counts):
        # With all channels in one block, pieces of any size join along the last axis.
        axis, blocks = rank, [sizes.bounds(count)[0] for count in counts]
        block = sum(blocks)
    pieces = (pack(x, in_blocks(rank, size)) for x, size in zip(op.pieces, blocks, strict=True))
    return unpack(
        movement.Concat(tuple(pieces), axis).build(), in_blocks(rank, block), op.result.shape
    )
