"""Col2Im and MaxUnpool, which scatter sliding windows back into an image."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape, exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.windows import Geometry, Sliding, window_places
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.values.static import size_list


@importer("Col2Im", since=18)
def col2im(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    space = size_list(image_shape, "image_shape")
    block = checked_shape(
        size_list(expect_shape(block_shape, "block_shape", len(space)), "block_shape")
    )
    batch, rows, _ = shape_of(x, "the input", 3)
    taps = sizes.product(block)
    channels = exact_quotient(rows, taps, "axis 1 of the input")
    image = build.full(checked_shape([batch, channels, *space]), 0, x.dtype)
    sliding = Sliding.over(image, block, Geometry(strides, dilations, pads))
    places = window_places(sliding)
    count = sizes.product(places[0].shape[len(space) :])
    x = expect_shape(x, "the input", None, None, count)

    inside = arrays.all_of(
        *(arrays.in_range(at, 0, size) for at, size in zip(places, sliding.space))
    )
    pixels = build.select(inside, arrays.ravel(places, sliding.space), -1)
    sums = build.scatter(
        build.full([sizes.product(sliding.space), batch, channels], 0, x.dtype),
        arrays.flatten(pixels),
        arrays.move_axis(build.reshape(x, [batch, channels, taps * count]), 2, 0),
        "max" if x.dtype == BOOL else "sum",
    )
    return build.reshape(arrays.move_axis(sums, 0, 2), image.shape)


@importer("MaxUnpool", since=9)
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    sliding = Sliding.over(x, kernel_shape, Geometry(strides, padding=pads))
    axes = zip(sliding.space, sliding.strides, sliding.kernel, sliding.low, sliding.high)
    shape = [
        *x.shape[:2],
        *((n - 1) * step + width - low - high for n, step, width, low, high in axes),
    ]
    if output_shape is not None:
        shape = build.to_sizes(expect_shape(output_shape, "output_shape", x.rank))
    count = sizes.product(result := checked_shape(shape))
    indices = arrays.check_within(expect_shape(indices, "I", *x.shape), "the indices", 0, count - 1)
    flat = build.scatter(
        build.full([count], 0, x.dtype), arrays.flatten(indices), arrays.flatten(x)
    )
    return build.reshape(flat, result)
