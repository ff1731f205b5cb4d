"""Builds transposed convolution, which is also how a gradient goes back through a convolution."""

import math
from dataclasses import dataclass

from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size


@dataclass(frozen=True)
class _Phases:
    """Along one axis, `count` adjacent phases that each use `taps` taps of the filter."""

    count: int
    taps: Size
    first_tap: int
    tap_step: int
    delay: int
    """Of the first tap, in steps of the input."""
    dilation: int


def _phases(width: Size, stride: int, gap: int) -> list[_Phases]:
    """Those that differ are kept apart: a tap of 0 to make them alike would pass on a NaN."""
    if stride == 1:
        return [_Phases(1, width, 0, 1, 0, gap)]
    if gap == 1 and isinstance(width, int):
        taps, longer = divmod(width, stride)
        runs = (longer, taps + 1, 0), (stride - longer, taps, longer)
        return [_Phases(*run, stride, 0, 1) for run in runs if run[0]]
    common = math.gcd(stride, gap)
    step = stride // common
    found = [_Phases(1, 0, 0, 1, 0, 1)] * stride
    for first in range(step):
        delay, phase = divmod(first * gap, stride)
        count = sizes.ceildiv(sizes.maximum(width - first, 0), step)
        found[phase] = _Phases(1, count, first, step, delay, gap // common)
    return found


def _widest_stride(size: Size, width: Size, stride: int, gap: int) -> int:
    """One position takes no step, and so each tap can be a phase, which meets no padding."""
    return width if size == 1 and gap == 1 and isinstance(width, int) and width else stride


def transposed_conv(x: Tensor, w: Tensor, strides: Ints, gaps: Ints, groups: int) -> Tensor:
    """The uncropped transposed convolution, maybe with zeros after it.

    The outputs that lie a stride apart use the same taps. So each such phase is a feature of a
    plain convolution, and nothing is multiplied by zeros put between the inputs. Its features are
    ordered [groups, *phases, features], so that a block of channels stays together in each phase.
    """
    rank, batch, (_, features, *window) = len(strides), x.shape[0], w.shape
    strides = tuple(map(_widest_stride, x.shape[2:], window, strides, gaps))
    axes = [*map(_phases, window, strides, gaps)]
    space = [
        size + (width - 1) * gap // stride
        for size, width, gap, stride in zip(x.shape[2:], window, gaps, strides)
    ]

    def joined(chosen: list[_Phases]) -> Tensor:
        if len(chosen) == rank:
            return _convolve(x, w, chosen, groups, space)
        pieces = [joined([*chosen, each]) for each in axes[len(chosen)]]
        if (outer := groups * math.prod(each.count for each in chosen)) == 1 or len(pieces) == 1:
            return build.concat(pieces, 1)
        split = [build.reshape(y, [batch, outer, y.shape[1] // outer, *space]) for y in pieces]
        whole = build.concat(split, 2)
        return build.reshape(whole, [batch, outer * whole.shape[2], *space])

    y = build.reshape(joined([]), [batch, groups, *strides, features, *space])
    order = (axis for phase in range(2, 2 + rank) for axis in (phase + rank + 1, phase))
    y = build.transpose(y, [0, 1, 2 + rank, *order])
    spread = (size * step for size, step in zip(space, strides))
    return build.reshape(y, [batch, groups * features, *spread])


def _convolve(x: Tensor, w: Tensor, axes: list[_Phases], groups: int, space: list[Size]) -> Tensor:
    """The outputs of these phases, as [batch, groups * phases * features, *space]."""
    rank, depth, features = len(axes), w.shape[0] // groups, w.shape[1]
    channels = groups * math.prod(each.count for each in axes) * features
    if any(each.taps == 0 for each in axes):
        return build.full([x.shape[0], channels, *space], 0, x.dtype)
    w = build.reshape(w, [groups, depth, *w.shape[1:]])
    for axis, each in reversed([*enumerate(axes, 3)]):
        w = build.flip(_taps_by_phase(w, axis, each), axis)
    w = build.transpose(w, [0, *range(4, w.rank, 2), 2, 1, *range(3, w.rank, 2)])
    w = build.reshape(w, [channels, depth, *(each.taps for each in axes)])

    low = [each.delay + sizes.maximum(each.taps - 1, 0) * each.dilation for each in axes]
    high = [
        sizes.maximum(n - old - each.delay, 0) for n, old, each in zip(space, x.shape[2:], axes)
    ]
    padded = build.pad(x, [0, 0, *low], [0, 0, *high])
    y = build.conv(padded, w, [1] * rank, [each.dilation for each in axes], groups)
    for axis, size in enumerate(space, 2):
        y = build.narrow(y, axis, 0, size)
    return y


def _taps_by_phase(w: Tensor, axis: int, phases: _Phases) -> Tensor:
    """With `axis` as two: the taps, and the phases."""
    length, amounts = phases.taps * phases.tap_step, [0] * w.rank
    high: list[Size] = [*amounts]
    high[axis] = sizes.maximum(phases.first_tap + length - w.shape[axis], 0)
    w = build.narrow(build.pad(w, amounts, high), axis, phases.first_tap, length)
    w = build.reshape(w, [*w.shape[:axis], phases.taps, phases.tap_step, *w.shape[axis + 1 :]])
    return build.narrow(w, axis + 1, 0, phases.count)
