"""Convolution and its transpose."""

from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.transposed import transposed_conv
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.sliding import AutoPad, Sliding, per_axis, split_padding


@importer("Conv")
@in_working_type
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
@in_working_type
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
    y = transposed_conv(x, w, sliding.strides, sliding.dilations, group)
    for axis, (size, step) in enumerate(zip(sliding.space, sliding.strides)):
        whole = (size - 1) * step + sliding.spans[axis] + extra[axis]
        start, count = sliding.low[axis], whole - sliding.low[axis] - sliding.high[axis]
        if output_shape or auto_pad.startswith("SAME"):
            count = wanted[axis] if output_shape else size * step
            start, _ = split_padding(sizes.maximum(whole - count, 0), auto_pad)
        y = _excerpt(y, axis + 2, start, count)
    return _add_bias(y, b)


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
