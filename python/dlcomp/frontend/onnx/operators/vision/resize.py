"""Resize and Upsample, which resample one axis after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal

from dlcomp.dialects.core import DType, Sizes, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64, INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.dialects.symbolic.typical import typical_in_image
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape
from dlcomp.frontend.nn.conversion import round_and_saturate
from dlcomp.frontend.nn.interpolation import cubic_weight, linear_weight
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Floats, Ints, importer

Mapping = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
Nearest = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: arrays.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: build.floor(x + 0.5),
    "floor": build.floor,
    "ceil": arrays.ceil,
}
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (mapping, rounding)
    for mapping in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    for rounding in ("round_prefer_floor", "round_prefer_ceil")
}
"""With these, enlarging by a whole factor repeats each element."""

_FIRST_SPATIAL_AXIS = 2
_MOST_UNROLLED_TAPS = 4
_LARGEST_EXACT_DENOMINATOR = 64


@dataclass(frozen=True)
class Stretch:
    """An axis goes from `old` to `new` elements. Its scale is a fraction, to keep ties exact."""

    old: Size
    new: Size
    numerator: Tensor
    denominator: Tensor
    factor: int
    """The scale if it is known to be a whole number, else 0."""

    @staticmethod
    def to_size(old: Size, new: Size) -> "Stretch":
        factor = sizes.floordiv(new, old)
        whole = factor if isinstance(factor, int) and factor * old == new else 0
        return Stretch(old, new, build.scalar(new, FLOAT64), build.scalar(old, FLOAT64), whole)

    @staticmethod
    def by_scale(old: Size, scale: Tensor) -> "Stretch":
        build.check(build.item(build.less(0, scale)), "each scale must be greater than 0")
        one = build.scalar(1, FLOAT32)
        if (value := build.known(scale)) is not None:
            above, below = float(value).as_integer_ratio()
            if below <= _LARGEST_EXACT_DENOMINATOR:
                return Stretch(old, old * above // below, scale, one, above * (below == 1))
        return Stretch(old, build.item(build.cast(scale * old, INT64)), scale, one, 0)

    def shrinks(self) -> bool:
        """As far as can be guessed."""
        above, below = build.known(self.numerator), build.known(self.denominator)
        if above is not None and below is not None:
            return bool(above < below)
        old, new = typical_in_image(self.old), typical_in_image(self.new)
        return bool(old and new and new < old)

    def is_identity(self) -> Size:
        if self.factor != 0:
            return sizes.equal(self.factor, 1)
        return build.item(build.equal(self.numerator, self.denominator))

    def sources(self, mapping: Mapping, region: list[Tensor], dtype: DType) -> Tensor:
        """Where in the input each element of the result lies."""
        index, last = arrays.arange(self.new, dtype), sizes.maximum(self.new - 1, 1)
        above, below = build.cast(self.numerator, dtype), build.cast(self.denominator, dtype)
        centre = (index + 0.5) * below / above
        is_single = build.scalar(sizes.equal(self.new, 1), dtypes.BOOL)
        match mapping:
            case "half_pixel":
                return centre - 0.5
            case "half_pixel_symmetric":
                return ((2 * index + 1 - self.new) * below / above + (self.old - 1)) / 2
            case "pytorch_half_pixel":
                return build.select(is_single, 0, centre - 0.5)
            case "tf_half_pixel_for_nn":
                return centre
            case "align_corners":
                return index * (self.old - 1) / last
            case "asymmetric":
                return index * below / above
            case "tf_crop_and_resize":
                start, end = (build.cast(edge, dtype) for edge in region)
                progress = build.select(is_single, 0.5, index / last)
                return (start * (1 - progress) + end * progress) * (self.old - 1)


@importer("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    target: Tensor | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    axes: Ints | None = None,
    coordinate_transformation_mode: Mapping = "half_pixel",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    nearest_mode: Nearest = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
) -> Tensor:
    mapping = coordinate_transformation_mode
    chosen = arrays.distinct_axes(axes or range(x.rank), x.rank)
    stretches = _stretches(
        [x.shape[axis] for axis in chosen], scales, target, keep_aspect_ratio_policy
    )
    edges: list[Tensor] = []
    if mapping == "tf_crop_and_resize":
        if roi is None:
            raise DlcompError("tf_crop_and_resize needs the input roi")
        edges = _entries(roi, "roi", 2 * len(chosen))

    def resample(
        y: Tensor, axis: int, stretch: Stretch, region: list[Tensor], stays: Size
    ) -> Tensor:
        if mode == "nearest" and (mapping, nearest_mode) in _REPEATING and stretch.factor:
            return arrays.repeat_each(y, axis, stretch.factor)
        # A scale such as 1.2 finds the intended element only in the precision that it came in.
        dtype = stretch.numerator.dtype if mode == "nearest" else FLOAT64
        sources = stretch.sources(mapping, region, dtype)
        if mode == "nearest":
            nearest = build.cast(_ROUNDINGS[nearest_mode](sources), INT64)
            y = arrays.take(y, _choose(stays, build.iota(sources.shape), nearest), axis)
        else:
            kernel = linear_weight if mode == "linear" else partial(cubic_weight, a=cubic_coeff_a)
            scale = build.cast(stretch.numerator / stretch.denominator, FLOAT64)
            sharpness = build.minimum(scale, 1) if antialias else None
            radius = 1 if mode == "linear" else 2
            taps = _taps(sources, y.shape[axis], kernel, radius, sharpness, exclude_outside)
            y = _weighted_sum(y, axis, *taps, stays)
        if region:
            inside = build.equal(sources, arrays.clamp(sources, 0, stretch.old - 1))
            filler = build.cast(build.scalar(extrapolation_value, FLOAT32), y.dtype)
            y = build.select(arrays.along(inside, axis, y.rank), y, filler)
        return y

    is_float = arrays.is_float(x)
    y = x if mode == "nearest" else widen(x) if is_float else build.cast(x, FLOAT64)
    for number in _cheapest_order(chosen, stretches):
        axis, stretch = chosen[number], stretches[number]
        possible = sizes.maximum(sizes.less_equal(1, stretch.old), sizes.equal(stretch.new, 0))
        build.check(possible, "cannot resize an empty axis to size {}", stretch.new)
        shape = checked_shape(arrays.with_size(y.shape, axis, stretch.new))
        stretch = replace(stretch, new=shape[axis])  # Spelt in two ways, it would take a reshape.
        region = edges[number :: len(chosen)]
        change = partial(resample, y, axis, stretch, region)
        stays = 0 if region else stretch.is_identity()
        if axis >= _FIRST_SPATIAL_AXIS and stays != 1:
            y = change(stays)  # It seldom stays, and a branch would undo the channels' blocks.
        else:
            y = _unless(stays, y, change, shape)
    return (
        build.cast(y, x.dtype) if is_float or mode == "nearest" else round_and_saturate(y, x.dtype)
    )


def _cheapest_order(axes: list[int], stretches: list[Stretch]) -> list[int]:
    """Only the last axis gathers single elements, so it goes when there are fewest."""
    shrinks = any(x.shrinks() for x in stretches)
    return sorted(range(len(axes)), key=axes.__getitem__, reverse=not shrinks)


def _unless(skip: Size, x: Tensor, change: Callable[[Size], Tensor], shape: Sizes) -> Tensor:
    (result,) = control.cond(skip, lambda: [x], lambda: [change(0)])
    return build.reshape(result, shape)


def _choose(condition: Size, then: Tensor, otherwise: Tensor) -> Tensor:
    if condition == 0:
        return otherwise
    return build.select(build.scalar(condition, dtypes.BOOL), then, otherwise)


def _entries(vector: Tensor, what: str, count: int) -> list[Tensor]:
    vector = arrays.expect_shape(vector, what, count)
    return [arrays.entry(vector, 0, index) for index in range(count)]


def _stretches(
    shape: list[Size], scales: Tensor | None, target: Tensor | None, policy: str
) -> list[Stretch]:
    if target is None or target.shape == (0,):
        if scales is None:
            raise DlcompError("it needs either scales or sizes")
        return list(map(Stretch.by_scale, shape, _entries(scales, "scales", len(shape))))
    if scales is not None:
        build.check(sizes.equal(sizes.product(scales.shape), 0), "it has both scales and sizes")
    wanted = build.check_shape(build.to_sizes(arrays.expect_shape(target, "sizes", len(shape))))
    if policy == "stretch":
        return list(map(Stretch.to_size, shape, wanted))

    def tighter(a: tuple[Size, Size], b: tuple[Size, Size]) -> tuple[Size, Size]:
        is_smaller = sizes.less_equal(a[0] * b[1], b[0] * a[1])
        a, b = (a, b) if policy == "not_larger" else (b, a)
        return sizes.select(is_smaller, a[0], b[0]), sizes.select(is_smaller, a[1], b[1])

    above, below = reduce(tighter, zip(wanted, shape))
    fraction = build.scalar(above, FLOAT64), build.scalar(below, FLOAT64)
    return [
        Stretch(old, sizes.floordiv(2 * old * above + below, 2 * below), *fraction, 0)
        for old in shape
    ]


def _taps(
    sources: Tensor,
    size: Size,
    kernel: Callable[[Tensor], Tensor],
    radius: Size,
    sharpness: Tensor | None,
    exclude_outside: bool,
) -> tuple[Tensor, Tensor]:
    """The indices around `sources` and their weights. A `sharpness` below 1 widens the kernel."""
    if sharpness is not None:
        reach = build.item(build.cast(arrays.ceil(radius / sharpness), INT64))
        # A scale so small that nothing is left would ask for any number of taps.
        radius = sizes.select(sizes.equal(sources.shape[0], 0), 1, reach)
    count = 2 * radius
    indices = build.cast(build.floor(sources), INT64) + (build.iota([count, 1]) + (1 - radius))
    distances = build.cast(indices, FLOAT64) - sources
    weights = kernel(distances if sharpness is None else distances * sharpness)
    if exclude_outside:
        weights = build.select(arrays.in_range(indices, 0, size), weights, 0)
    if exclude_outside or sharpness is not None:
        total = build.reduce(weights, "sum", [0])
        weights = weights / build.select(build.equal(total, 0), 1, total)
    return indices, weights


def _weighted_sum(x: Tensor, axis: int, indices: Tensor, weights: Tensor, stays: Size) -> Tensor:
    """If the axis `stays`, all taps share one element. A weight of 0 would spread a NaN."""
    count, length = indices.shape
    indices = _choose(stays, build.iota([length]), indices)
    weights = _choose(stays, 1 / build.scalar(count, FLOAT64), weights)

    def terms(indices: Tensor, weights: Tensor) -> Tensor:
        return arrays.take(x, indices, axis) * arrays.along(
            build.cast(weights, x.dtype), axis, x.rank
        )

    if isinstance(count, int) and count <= _MOST_UNROLLED_TAPS:
        taps = [(arrays.entry(indices, 0, i), arrays.entry(weights, 0, i)) for i in range(count)]
        return arrays.total([terms(*tap) for tap in taps])
    return build.reduce(terms(indices, weights), "sum", [axis])


@importer("Upsample", since=9)
@importer("Resize", since=10)
def resize_from_corner(
    x: Tensor, scales: Tensor, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    from_corner = partial(resize, mode=mode, coordinate_transformation_mode="asymmetric")
    if mode == "linear":
        return from_corner(x, None, scales)
    # The nearest element is the one before when enlarging, and the one after when shrinking.
    larger = from_corner(x, None, build.maximum(scales, 1), nearest_mode="floor")
    return from_corner(larger, None, build.minimum(scales, 1), nearest_mode="ceil")


@importer("Upsample", since=7)
def upsample(
    x: Tensor, *, scales: Floats, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> Tensor:
    """Early exporters wrote "bilinear"."""
    factors = build.constant(scales, FLOAT32)
    return resize_from_corner(x, factors, mode="nearest" if mode == "nearest" else "linear")
