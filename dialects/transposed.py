"""Builds transposed convolution, which is also how a gradient goes back through a convolution."""

from functools import reduce

from dlcomp.dialects import build, sizes
from dlcomp.dialects.fields import Ints
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Sizes, Tensor


def transposed_conv(x: Tensor, w: Tensor, strides: Ints, gaps: Ints, groups: int) -> Tensor:
    """The uncropped transposed convolution, maybe with zeros after it.

    The outputs that lie a stride apart use the same taps. So each such phase is a feature of one
    plain convolution, and nothing is multiplied by zeros put between the inputs. Its features are
    ordered [groups, *phases, features], so that a block of channels stays together in each phase.
    """
    rank = len(strides)
    dilations = [gap if step == 1 else 1 for gap, step in zip(gaps, strides)]
    holes = [gap - kept for gap, kept in zip(gaps, dilations)]
    w = build.pad(w, [0] * w.rank, [0] * w.rank, interior=[0, 0, *holes])
    taps = [sizes.ceildiv(width, step) for width, step in zip(w.shape[2:], strides)]
    missing = [count * step - width for count, step, width in zip(taps, strides, w.shape[2:])]
    w = build.pad(w, [0] * w.rank, [0, 0, *missing])

    depth, features = w.shape[0] // groups, w.shape[1]
    w = build.reshape(w, [groups, depth, features, *_interleave(taps, strides)])
    tap_axes, phase_axes = range(3, w.rank, 2), range(4, w.rank, 2)
    w = build.transpose(reduce(build.flip, tap_axes, w), [0, *phase_axes, 2, 1, *tap_axes])
    w = build.reshape(w, [groups * sizes.product(strides) * features, depth, *taps])

    margin = [0, 0, *((count - 1) * gap for count, gap in zip(taps, dilations))]
    y = build.conv(build.pad(x, margin, margin), w, [1] * rank, dilations, groups)
    batch, _, *space = y.shape
    y = build.reshape(y, [batch, groups, *strides, features, *space])
    order = (axis for phase in range(2, 2 + rank) for axis in (phase + rank + 1, phase))
    y = build.transpose(y, [0, 1, 2 + rank, *order])
    spread = (size * step for size, step in zip(space, strides))
    return build.reshape(y, [batch, groups * features, *spread])


def _interleave(first: list[Size], second: Ints) -> Sizes:
    return tuple(size for pair in zip(first, second) for size in pair)
