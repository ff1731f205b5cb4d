"""Prices a convolution with too few features to fill a vector, as a generator's last one is."""

import math

from dlcomp.dialects.core import producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.symbolic import sizes
from dlcomp.target import tiles
from dlcomp.target.cpu import Target

_SUM_OF_LANES = 10
"""In multiply-adds of vectors, with the scalar epilogue."""
_LOADS = 1.25
"""Both operands are whole vectors, which a small tile does not hide."""


def dots_over_blocks(op: Conv, target: Target, block: int | None = None) -> float:
    """Its time with the lanes along the sum, over that with them along the features."""
    (features, channels, *window), lanes = op.weights.shape, target.lanes(FLOAT32)
    taps = sizes.product(window)
    if not (isinstance(features, int) and isinstance(channels, int) and isinstance(taps, int)):
        return math.inf
    if op.groups > 1 or target.device or features > tiles.MOST_DOT_FEATURES or not taps * channels:
        return math.inf
    if op.input.dtype != FLOAT32 or any(producer(x, Widen) for x in op.inputs):
        return math.inf
    block = block or tiles.channel_block(channels, lanes)
    vectors = channels // block * -(-block // lanes)
    dots = features * (taps * vectors * _LOADS + _SUM_OF_LANES)
    return dots / (taps * channels * -(-features // lanes))
