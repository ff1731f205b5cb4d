"""Reads an image at computed, fractional positions: on a grid, or for a deformable convolution."""

from typing import Literal

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT64, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape
from dlcomp.frontend.nn.interpolation import Tap, cubic_taps, linear_taps, weighted_corners
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.nn.windows import Geometry, Sliding, window_places

Padding = Literal["zeros", "border", "reflection"]

_MOST_CORNERS = 1024


def sample_grid(
    x: Tensor,
    grid: Tensor,
    mode: str,
    padding: Padding,
    *,
    aligned: bool,
    rounds_last: bool = False,
) -> Tensor:
    """With `rounds_last`, the nearest pixel is that of the mirror image, which differs in a tie."""
    batch, _, *space = x.shape
    grid = widen(expect_shape(grid, "grid", batch, *[None] * len(space), len(space)))

    def taps(coordinate: Tensor, size: Size) -> list[Tap]:
        position = (
            (coordinate + 1) / 2 * (size - 1) if aligned else ((coordinate + 1) * size - 1) / 2
        )
        if padding != "reflection":
            # Nothing changes further out, and infinity would give no weights.
            position = arrays.clamp(position, -3, size + 2)
        elif mode == "nearest" and rounds_last:
            position = _padded(position, size, padding, aligned)
        found = {"nearest": _nearest_tap, "linear": linear_taps, "cubic": cubic_taps}[mode](
            position
        )
        return [Tap(_padded(tap.index, size, padding, aligned), tap.weight) for tap in found]

    axes = [taps(arrays.entry(grid, -1, len(space) - 1 - i), n) for i, n in enumerate(space)]
    if not axes or len(axes[0]) ** len(axes) > _MOST_CORNERS:
        raise DlcompError(f"{mode} sampling along {len(space)} axes is not supported")
    is_exact = mode == "nearest" and x.dtype != dtypes.BOOL
    wide = widen(x) if is_exact or dtypes.kind(x.dtype) == "float" else build.cast(x, FLOAT64)
    image = build.iota([batch, *[1] * len(space)])
    samples = arrays.total(weighted_corners(wide, image, axes))
    return build.cast(arrays.move_axis(samples, -1, 1), x.dtype)


def _nearest_tap(position: Tensor) -> list[Tap]:
    return [Tap(build.cast(build.round_even(position), INT64), build.scalar(1, position.dtype))]


def _padded(index: Tensor, size: Size, padding: Padding, aligned: bool) -> Tensor:
    if padding == "zeros":
        return index
    if padding == "border":
        return arrays.clamp(index, 0, size - 1)
    # A mirror at the outer edge of a pixel shows it twice; one through its centre does not.
    twice = int(not aligned)
    period = 2 * (size - 1 + twice)
    phase = build.rem(build.maximum(index, -twice - index), sizes.maximum(period, 1))
    return build.minimum(phase, period - twice - phase)


@in_working_type
def deformable_conv(
    x: Tensor,
    weights: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    geometry: Geometry,
    group: int,
    offset_group: int,
) -> Tensor:
    batch, channels, *space = x.shape
    rank, depth = len(space), exact_quotient(channels, group, "the channels")
    if not rank or 2**rank > _MOST_CORNERS:
        raise DlcompError(f"a deformable convolution along {rank} axes is not supported")
    weights = expect_shape(weights, "W", None, depth, *[None] * rank)
    features, _, *window = weights.shape
    regular = window_places(Sliding.over(x, window, geometry))
    places = regular[0].shape[rank:]
    taps, fields = sizes.product(window), batch * offset_group

    # Each group of channels that shares its offsets is an image of its own.
    images = build.reshape(
        x, [fields, exact_quotient(channels, offset_group, "the channels"), *space]
    )
    offset = expect_shape(offset, "offset", batch, offset_group * taps * rank, *places)
    offset = build.reshape(offset, [fields, *window, rank, *places])
    shape = (fields, *window, *places)
    positions = [
        build.cast(at, x.dtype) + arrays.entry(offset, 1 + rank, i) for i, at in enumerate(regular)
    ]
    corners = weighted_corners(images, build.iota(shape), [linear_taps(p) for p in positions])
    samples = arrays.total(corners)
    if mask is not None:
        mask = expect_shape(mask, "mask", batch, offset_group * taps, *places)
        samples *= build.reshape(mask, [*shape, 1])

    columns = [batch, group, depth * taps, sizes.product(places)]
    filters = [group, exact_quotient(features, group, "the features"), depth * taps]
    y = build.contract(
        "gfk,ngkp->ngfp",
        build.reshape(weights, filters),
        build.reshape(arrays.move_axis(samples, -1, 1), columns),
    )
    y = build.reshape(y, [batch, features, *places])
    return y if bias is None else y + arrays.along(expect_shape(bias, "B", features), 1, y.rank)
