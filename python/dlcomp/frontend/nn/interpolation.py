"""Values between the elements of a tensor, as weighted sums of the elements nearby."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import arrays


def linear_weight(distance: Tensor) -> Tensor:
    return build.maximum(1 - build.absolute(distance), 0)


def cubic_weight(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys' cubic convolution kernel."""
    d = build.minimum(build.absolute(distance), 2)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2)
    return build.select(build.less_equal(d, 1), near, far)


@dataclass(frozen=True)
class Tap:
    """An index along one axis, with its weight. Where it lies outside, it adds nothing."""

    index: Tensor
    weight: Tensor


def linear_taps(position: Tensor) -> list[Tap]:
    below = build.floor(position)
    index, fraction = build.cast(below, INT64), position - below
    return [Tap(index, 1 - fraction), Tap(index + 1, fraction)]


def cubic_taps(position: Tensor) -> list[Tap]:
    below = build.floor(position)
    index, fraction = build.cast(below, INT64), position - below
    return [Tap(index + offset, cubic_weight(fraction - offset)) for offset in range(-1, 3)]


def weighted_corners(images: Tensor, image: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """The terms whose sum samples `images`, which are [count, channels, *space].

    `taps` has a list for each axis of the space, and `image` tells which image. They all broadcast
    to one shape; each term has that shape, and then the channels.
    """
    count, channels, *space = images.shape
    pixels = build.reshape(
        arrays.move_axis(images, 1, -1), [count * sizes.product(space), channels]
    )
    strides: list[Size] = sizes.row_major_strides([count, *space])

    def term(corner: Sequence[Tap]) -> Tensor:
        indices = [image, *(tap.index for tap in corner)]
        pixel = arrays.take(pixels, arrays.total([i * step for i, step in zip(indices, strides)]))
        inside = arrays.all_of(*(arrays.in_range(t.index, 0, n) for t, n in zip(corner, space)))
        weight = build.cast(reduce(build.mul, (tap.weight for tap in corner)), pixel.dtype)
        return build.select(build.unsqueeze(inside, [-1]), pixel * build.unsqueeze(weight, [-1]), 0)

    return [term(corner) for corner in itertools.product(*taps)]
