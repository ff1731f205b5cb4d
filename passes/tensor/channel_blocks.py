"""The layout of images: channels in blocks, each of which lies side by side in every pixel."""

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.dlgraph import movement
from dlcomp.dialects.dltensor.ops import Layout, Unpack
from dlcomp.dialects.symbolic import Symbol, sizes
from dlcomp.passes.infra.matching import (
    underlying,
)
from dlcomp.target import tiles
from dlcomp.target.cpu import Target

CHANNELS = 1


def in_blocks(rank: int, block: int) -> Layout:
    return Layout(tuple(range(rank)), CHANNELS, block)


def channel_block(tensor: Tensor, target: Target) -> int | None:
    """Blocks always divide the channels, so that no activation has padding to keep defined."""
    channels = tensor.shape[CHANNELS]
    if not isinstance(channels, int) or channels < 2:
        return None
    # On a GPU, neighbouring threads take neighbouring channels, however many there are.
    return channels if target.device else tiles.channel_block(channels, target.lanes(tensor.dtype))


def blocks_of(tensor: Tensor) -> Layout | None:
    """The blocks of channels that `tensor` lies in, if it is a view that keeps each block whole."""
    seen, is_repeated = producer(tensor, movement.View), False
    while seen is not None and not isinstance(seen, Unpack):
        is_repeated |= isinstance(seen, movement.Broadcast)
        seen = producer(seen.input, movement.View)
    if seen is None or seen.layout != in_blocks(len(seen.shape), seen.block):
        return None
    if is_repeated and sizes.product(seen.shape[CHANNELS + 1 :]) == 1:
        return None  # A scale for each channel does not decide the layout of what it scales.
    layout = in_blocks(tensor.rank, seen.block)
    if tensor.rank <= CHANNELS + 1 or tensor.shape[CHANNELS] % seen.block != 0:
        return None
    if seen.result == tensor:
        return layout
    shape = layout.physical_shape(tensor.shape)
    index = tuple(0 if size == 1 else Symbol("at", limit=size).expr for size in shape)
    _, at = underlying(tensor, layout.logical_index(index))
    return layout if at[-1] == index[-1] else None
