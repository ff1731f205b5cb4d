"""Convolution and its transpose, on [batch, channels, ...]."""

from dlcomp.dialects.core import Ints, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.transposed import transposed_conv
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead, pad_end
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.nn.windows import Geometry, Sliding, per_axis, split_padding


@in_working_type
def conv(x: Tensor, w: Tensor, b: Tensor | None, geometry: Geometry, groups: int = 1) -> Tensor:
    """`w` is [features, channels / groups, *kernel]."""
    sliding = _sliding(x, w, geometry, groups)
    return _add_bias(build.conv(sliding.pad(x), w, sliding.strides, sliding.dilations, groups), b)


@in_working_type
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    geometry: Geometry,
    groups: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Tensor:
    """`w` is [channels, features / groups, *kernel]. The padding is cropped from the result."""
    sliding, rank = _sliding(x, w, geometry, groups), x.rank - 2
    extra = per_axis("output_padding", output_padding, rank, default=0)
    wanted = per_axis("output_shape", output_shape[-rank:], rank, default=0)
    y = transposed_conv(x, w, sliding.strides, sliding.dilations, groups)
    for axis, (size, step) in enumerate(zip(sliding.space, sliding.strides)):
        whole = (size - 1) * step + sliding.spans[axis] + extra[axis]
        start, count = sliding.low[axis], whole - sliding.low[axis] - sliding.high[axis]
        if output_shape or isinstance(geometry.padding, str):
            count = wanted[axis] if output_shape else size * step
            start, _ = split_padding(sizes.maximum(whole - count, 0), geometry.padding)
        y = _excerpt(y, axis + 2, start, count)
    return _add_bias(y, b)


def _sliding(x: Tensor, w: Tensor, geometry: Geometry, groups: int) -> Sliding:
    require(w.rank >= 3, f"the weights must have a rank of 3 or more, but are {w.type}")
    require(groups >= 1, f"group cannot be {groups}")
    return Sliding.over(x, w.shape[2:], geometry)


def _excerpt(x: Tensor, axis: int, start: Size, count: Size) -> Tensor:
    """`count` elements from `start`, with zeros for those past the end."""
    build.check_shape([count])
    size = x.shape[axis] + sizes.maximum(start + count - x.shape[axis], 0)
    return build.narrow(pad_end(x, axis, size), axis, start, count)


def _add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require(bias.rank == 1, f"the bias must be a vector, but is {bias.type}")
    build.check_equal(y.shape[1], bias.shape[0], "the numbers of features and of biases")
    return y + lead(build.reshape(bias, [y.shape[1]]), y.rank - 1)
