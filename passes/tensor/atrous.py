"""Splits a widely dilated convolution into its taps, each of which covers only the image.

    conv(pad(x), w)    =>    sum(pad(conv(slice(x), w[tap])) for each tap)

A segmenter's dilations are a third or a half of its feature map, so most taps would read padding.
"""

import itertools
import math
from functools import reduce
from operator import add

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Pad, Slice, static
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import is_splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_LEAST_DILATION = 8
_MOST_TAPS = 9
_FEWEST_CHANNELS = 32
"""With fewer, adding up the taps takes longer than they do."""
_MOST_USEFUL = 0.65
"""If a greater share of the products is not with padding, Winograd's algorithm saves more."""
_DILATIONS_PER_SIDE = 3
"""What a dynamic side is planned for."""

splitting = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("split-atrous-convolutions")
def split_atrous_convolutions(root: ir.Operation) -> None:
    """Leaves out a dilated convolution's products with padding, where those are many."""
    splitting.apply(root)


def _reach(size: Size, outputs: Size, shift: int) -> tuple[Size, Size]:
    """The first and the count of the outputs whose input, `shift` further on, is in the image."""
    first = sizes.minimum(max(-shift, 0), outputs)
    count = sizes.minimum(size - max(shift, 0), outputs - max(-shift, 0))
    return first, sizes.maximum(count, 0)


def _useful_share(size: Size, outputs: Size, shifts: range) -> float:
    if not (isinstance(size, int) and isinstance(outputs, int)):
        size = outputs = _DILATIONS_PER_SIDE * shifts.step
    counts = static(tuple(_reach(size, outputs, shift)[1] for shift in shifts))
    return sum(counts) / max(outputs * len(shifts), 1)


@splitting.pattern
def tap_by_tap(op: Conv) -> Tensor | None:
    is_plain = op.strides == (1, 1) and op.input.dtype == FLOAT32
    if (
        not (is_plain and (op.groups == 1 or op.is_depthwise))
        or min(op.dilations) < _LEAST_DILATION
    ):
        return None
    pad, literal = producer(op.input, Pad), producer(op.weights, Literal)
    if not (pad and literal and is_splat(pad.value, 0)) or any(pad.interior):
        return None
    if pad.parts().sizes or min(static(pad.low + pad.high)) < 0 or any(pad.low[:2] + pad.high[:2]):
        return None
    filters, x, space = literal.evaluate(), pad.input, op.result.shape[2:]
    channels, window = op.groups * filters.shape[1], filters.shape[2:]
    shifts = [
        range(-low, taps * gap - low, gap)
        for low, taps, gap in zip(static(pad.low[2:]), window, op.dilations)
    ]
    share = math.prod(map(_useful_share, x.shape[2:], space, shifts))
    if (
        channels < _FEWEST_CHANNELS
        or math.prod(window) > _MOST_TAPS
        or not 0 < share <= _MOST_USEFUL
    ):
        return None
    if not np.isfinite(filters).all():  # Times 0, that is NaN.
        return None

    terms = []
    for (row, down), (column, across) in itertools.product(*map(enumerate, shifts)):
        firsts, counts = zip(*map(_reach, x.shape[2:], space, (down, across)))
        if 0 not in counts:
            starts = (
                sizes.minimum(max(n, 0), size) for n, size in zip((down, across), x.shape[2:])
            )
            seen = Slice(x, (0, 0, *starts), (1,) * x.rank, (*x.shape[:2], *counts)).build()
            tap = build.constant(filters[:, :, row, column, None, None])
            rest = (whole - first - count for whole, first, count in zip(space, firsts, counts))
            if op.groups == 1:
                term = build.conv(seen, tap, (1, 1), (1, 1))
            else:
                term = seen * build.reshape(tap, (1, channels, 1, 1))
            terms.append(build.pad(term, (0, 0, *firsts), (0, 0, *rest)))
    return reduce(add, terms)
