"""Fuses a convolution with the pointwise one after it, if its result would not stay cached.

That result becomes an intermediate buffer of pixels, and one kernel takes a few at a time through
both. So a depthwise layer, an expansion and a projection can be one pass over memory.
"""

import math
from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Tensor, Trait, producer, walk
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Transpose, static
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, Pack, Unpack, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.typical import typical_images
from dlcomp.passes.infra.matching import elementwise_cone, sole_producer, unviewed
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.panels import is_blocked_along
from dlcomp.target import tiles
from dlcomp.target.cpu import Target, find_target

_LOOKBACK = 32
_MOST_AROUND = 4
"""With more channels on either side for each one between, little of the traffic is saved."""
_LEAST_CACHES = 2
"""A tensor of fewer L2 caches passes through the L3 cache unnoticed."""

bands = Patterns("dltensor")


@register_pass("band-pointwise")
def band_pointwise(root: ir.Operation, *, target: str = "host") -> None:
    """Keeps the large input of a pointwise convolution inside one kernel with its producer."""
    bands.apply(root, find_target(target))


def _convolution_behind(blocks: Tensor) -> Conv | None:
    """The one that `blocks` is the epilogue of, if nothing else reads a part of that."""
    cone = [*elementwise_cone(blocks, _LOOKBACK)]
    packs = [x for x in cone if isinstance(x, Pack) and sole_producer(x.input, Conv)]
    if len(packs) != 1:
        return None
    inside = [x.operation for x in cone]
    own = [x for x in cone if x.result != blocks and (x is packs[0] or x.has(Trait.ELEMENTWISE))]
    is_private = all(user in inside for x in own for user in walk.users(x.result.value))
    return producer(packs[0].input, Conv) if is_private else None


def _is_matmul(op: Conv) -> bool:
    return op.is_pointwise and op.groups == 1


def _repays(first: Conv, second: Conv, target: Target) -> bool:
    """A denser first layer is not short of bandwidth, and both layers' weights must stay cached."""
    if not (_is_matmul(first) or first.weights.shape[1] == 1):
        return False
    for op in first, second:
        if not (is_blocked_along(op.weights, 0) and producer(unviewed(op.weights), Literal)):
            return False
    if first.input.dtype != FLOAT32 or any(producer(x.input, Widen) for x in (first, second)):
        return False
    images, sides = typical_images(second.input.shape)
    (channels,), room = static(second.input.shape[1:2]), target.l2_bytes // FLOAT32.itemsize
    stored = images * channels * math.prod(sides)
    weights = sum(math.prod(static(x.weights.shape)) for x in (first, second))
    if not sizes.at_most(first.input.shape[1] + second.weights.shape[0], _MOST_AROUND * channels):
        return False
    return stored > _LEAST_CACHES * room and weights <= room // 2 and sides[-1] >= tiles.BAND_ROWS


@bands.pattern
def buffer_pixels(op: Conv, target: Target) -> Tensor | None:
    seen = sole_producer(op.input, Unpack)
    if seen is None or not _is_matmul(op) or not walk.is_used_once(seen.input.value):
        return None
    first, rank = _convolution_behind(seen.input), op.input.rank
    if not (first and first.operation.block == op.operation.block and _repays(first, op, target)):
        return None
    order = 0, *range(2, rank), 1, rank
    pixels = into_new(IntermediateBuffer(into_new(Transpose(seen.input, order))))
    blocks = into_new(Transpose(pixels, tuple(map(order.index, range(rank + 1)))))
    return into_new(replace(op, input=into_new(replace(seen, input=blocks))))
