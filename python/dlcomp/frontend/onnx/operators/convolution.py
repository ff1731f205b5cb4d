"""Convolution and its transpose."""

from functools import reduce

from dlcomp.dialects import build, sizes
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Sizes, Tensor
from dlcomp.frontend.arrays import flip, lead
from dlcomp.frontend.checks import require
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.sliding import AutoPad, Sliding, per_axis, split_padding


@importer("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    w = _checked_weights(w, kernel_shape, group)
    sliding = Sliding.over(x, w.shape[2:], strides, dilations, pads, auto_pad)
    return _add_bias(build.conv(sliding.pad(x), w, sliding.strides, sliding.dilations, group), b)


@importer("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    w = _checked_weights(w, kernel_shape, group)
    sliding = Sliding.over(x, w.shape[2:], strides, dilations, () if auto_pad == "VALID" else pads)
    rank = x.rank - 2
    extra = per_axis("output_padding", output_padding, rank, default=0)
    wanted = per_axis("output_shape", output_shape[-rank:], rank, default=0)
    y = _spread(x, w, sliding, group)
    for axis, (size, step) in enumerate(zip(sliding.space, sliding.strides)):
        whole = (size - 1) * step + sliding.spans[axis] + extra[axis]
        start, count = sliding.low[axis], whole - sliding.low[axis] - sliding.high[axis]
        if output_shape or auto_pad.startswith("SAME"):
            count = wanted[axis] if output_shape else size * step
            start, _ = split_padding(sizes.maximum(whole - count, 0), auto_pad)
        y = _excerpt(y, axis + 2, start, count)
    return _add_bias(y, b)


def _spread(x: Tensor, w: Tensor, sliding: Sliding, groups: int) -> Tensor:
    """The uncropped transposed convolution, maybe with zeros after it.

    The outputs that lie a stride apart use the same taps. So each such phase is a feature of one
    plain convolution, and nothing is multiplied by zeros put between the inputs. Its features are
    ordered [groups, *phases, features], so that a block of channels stays together in each phase.
    """
    strides, rank = sliding.strides, len(sliding.strides)
    dilations = [gap if step == 1 else 1 for gap, step in zip(sliding.dilations, strides)]
    holes = [gap - kept for gap, kept in zip(sliding.dilations, dilations)]
    w = build.pad(w, [0] * w.rank, [0] * w.rank, interior=[0, 0, *holes])
    taps = [sizes.ceildiv(width, step) for width, step in zip(w.shape[2:], strides)]
    missing = [count * step - width for count, step, width in zip(taps, strides, w.shape[2:])]
    w = build.pad(w, [0] * w.rank, [0, 0, *missing])

    depth, features = w.shape[0] // groups, w.shape[1]
    w = build.reshape(w, [groups, depth, features, *_interleave(taps, strides)])
    tap_axes, phase_axes = range(3, w.rank, 2), range(4, w.rank, 2)
    w = build.transpose(reduce(flip, tap_axes, w), [0, *phase_axes, 2, 1, *tap_axes])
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


def _excerpt(x: Tensor, axis: int, start: Size, count: Size) -> Tensor:
    """`count` elements from `start`, with zeros for those past the end."""
    build.check_shape([count])
    high: list[Size] = [0] * x.rank
    high[axis] = sizes.maximum(start + count - x.shape[axis], 0)
    return build.narrow(build.pad(x, [0] * x.rank, high), axis, start, count)


def _checked_weights(w: Tensor, kernel_shape: Ints, groups: int) -> Tensor:
    require(w.rank >= 3, f"the weights must have a rank of 3 or more, but are {w.type}")
    require(groups >= 1, f"group cannot be {groups}")
    if not kernel_shape:
        return w
    require(len(kernel_shape) == w.rank - 2, f"kernel_shape does not fit the weights, {w.type}")
    for stated, actual in zip(kernel_shape, w.shape[2:]):
        build.check_equal(stated, actual, "the sizes in kernel_shape and of the weights")
    return build.reshape(w, (*w.shape[:2], *kernel_shape))


def _add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require(bias.rank == 1, f"the bias must be a vector, but is {bias.type}")
    build.check_equal(y.shape[1], bias.shape[0], "the numbers of features and of biases")
    return y + lead(build.reshape(bias, [y.shape[1]]), y.rank - 1)
