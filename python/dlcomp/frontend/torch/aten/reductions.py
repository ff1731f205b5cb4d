"""Sums, extremes, moments and norms, whole and running."""

import math
from collections.abc import Sequence
from typing import Any

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, FLOAT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import activations, arrays, reductions
from dlcomp.frontend.nn.arrays import is_float
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.torch.aten.registry import Call, Results, aten, with_an_axis

Axes = Sequence[int] | int | None


def _axes(x: Tensor, axes: Axes) -> list[int]:
    """None and an empty list both stand for all."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [build.axis_index(axis, x.rank) for axis in listed] if x.rank else []


def _operand(call: Call, x: Tensor) -> Tensor:
    """`dtype=` converts the elements first."""
    return call.widened(build.cast(x, call.dtype))


def _register_folds(kinds: dict[str, str]) -> None:
    def fold(call: Call, kind: str, x: Tensor, axes: Axes = None, *_: Any) -> Tensor:
        return build.reduce(_operand(call, x), kind, _axes(x, axes))

    for name, kind in kinds.items():
        has_axes = name not in ("sum", "prod")  # Their second argument is a type.
        aten(name)(lambda call, *xs, k=kind, n=2 if has_axes else 1: fold(call, k, *xs[:n]))


_register_folds(
    {
        **dict.fromkeys(["sum", "sum.dim_IntList"], "sum"),
        **dict.fromkeys(["prod", "prod.dim_int"], "prod"),
        **dict.fromkeys(["max", "amax"], "max"),
        **dict.fromkeys(["min", "amin"], "min"),
    }
)


@aten("any", "any.dim", "any.dims")
def any_of(call: Call, x: Tensor, axes: Axes = None, *_: Any) -> Tensor:
    return build.reduce(build.cast(x, BOOL), "max", [] if axes == [] else _axes(x, axes))


@aten("mean")
def mean_of_all(call: Call, x: Tensor, _: Any) -> Tensor:
    return mean(call, x, None)


@aten("mean.dim")
def mean(call: Call, x: Tensor, axes: Axes, *_: Any) -> Tensor:
    return build.mean(call.widened(x), _axes(x, axes), keepdims=call.result.ndim == x.rank)


@aten("var_mean.correction")
def variance_and_mean(
    call: Call, x: Tensor, axes: Axes, correction: float | None, _: bool
) -> list[Tensor]:
    """In float64, as PyTorch's kernel, since a square may leave float32's range."""
    x, axes = build.cast(x, FLOAT64), _axes(x, axes)
    centre = build.mean(x, axes, keepdims=True)
    squares = build.reduce((x - centre) * (x - centre), "sum", axes, keepdims=True)
    count = build.scalar(sizes.product(x.shape[axis] for axis in axes), x.dtype)
    return [squares / build.maximum(count - (1 if correction is None else correction), 0), centre]


@aten("var.correction")
def variance(call: Call, *arguments: Any) -> Tensor:
    return variance_and_mean(call, *arguments)[0]


@aten("std_mean.correction")
def deviation_and_mean(call: Call, *arguments: Any) -> list[Tensor]:
    square, centre = variance_and_mean(call, *arguments)
    return [build.sqrt(square), centre]


@aten("std.correction")
def deviation(call: Call, *arguments: Any) -> Tensor:
    return deviation_and_mean(call, *arguments)[0]


def vector_norm(x: Tensor, order: float, axes: Sequence[int]) -> Tensor:
    if order == 0:
        return build.reduce(build.cast(build.cast(x, BOOL), x.dtype), "sum", axes)
    size = build.absolute(x)
    if math.isinf(order):
        return build.maximum(build.reduce(size, "max" if order > 0 else "min", axes), 0)
    if order == 2:
        return build.sqrt(build.reduce(x * x, "sum", axes)) if axes else size
    return arrays.raised(build.reduce(arrays.raised(size, order), "sum", axes), 1 / order)


@aten("linalg_vector_norm")
def norm(call: Call, x: Tensor, order: float, axes: Axes, *_: Any) -> Tensor:
    return vector_norm(call.widened(x), order, _axes(x, axes))


@aten("_cdist_forward")
def distances(call: Call, a: Tensor, b: Tensor, order: float, _: int | None) -> Tensor:
    gaps = build.unsqueeze(widen(a), [-2]) - build.unsqueeze(widen(b), [-3])
    return vector_norm(gaps, order, [gaps.rank - 1])


@aten("_pdist_forward")
def distances_of_pairs(call: Call, x: Tensor, order: float) -> Tensor:
    square = x.shape[:1] * 2
    pairs = arrays.true_positions(build.less(build.iota(square, 0), build.iota(square, 1)))
    first, second = (arrays.take(widen(x), rows) for rows in arrays.unravel(pairs, square))
    return vector_norm(first - second, order, [1])


def _extreme(x: Tensor, kind: str, axis: int) -> Results:
    x = with_an_axis(x)
    value = build.reduce(x, kind, [axis], keepdims=True)
    return [value, lambda: reductions.first_extreme(x, kind, axis)]


def _place_of_extreme(x: Tensor, kind: str, axis: int | None) -> Tensor:
    rows = arrays.flatten(x) if axis is None else with_an_axis(x)
    return reductions.first_extreme(rows, kind, axis or 0)


def _running_extreme(x: Tensor, kind: str, axis: int) -> Results:
    """Of equal elements, the last counts."""
    x = with_an_axis(x)
    best = build.cumulative(x, kind, axis)
    places = build.select(reductions.is_extreme(x, best), arrays.indices_along(x.shape, axis), 0)
    return [best, build.cumulative(places, "max", axis)]


for _kind in ("max", "min"):
    aten(f"{_kind}.dim")(lambda call, x, axis, _, kind=_kind: _extreme(x, kind, axis))
    aten(f"arg{_kind}")(lambda call, x, axis, _, kind=_kind: _place_of_extreme(x, kind, axis))
    aten(f"cum{_kind}")(lambda call, x, axis, kind=_kind: _running_extreme(x, kind, axis))


@aten("cumsum")
def running_sum(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return build.cumulative(with_an_axis(_operand(call, x)), "sum", axis)


@aten("cumprod")
def running_product(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    return build.cumulative(with_an_axis(_operand(call, x)), "prod", axis)


@aten("logcumsumexp")
def running_log_sum_exp(call: Call, x: Tensor, axis: int) -> Tensor:
    """By doubling: each round adds the sum that ends `reach` elements before."""
    x = build.cast(with_an_axis(x), FLOAT64)
    places = arrays.arange(x.shape[axis])

    def step(state: list[Tensor]) -> list[Tensor]:
        reach, own = state[0], build.reshape(state[1], x.shape)
        is_inside = arrays.along(build.less_equal(reach, places), axis, x.rank)
        other = build.select(is_inside, arrays.take(own, places - reach, axis), -math.inf)
        high, low = build.maximum(own, other), build.minimum(own, other)
        gap = build.select(build.equal(low, high), 0, low - high)
        return [reach * 2, high + build.log1p(build.exp(gap))]

    first = [build.constant(1, dtypes.INT64), x]
    return control.while_loop(lambda state: build.less(state[0], x.shape[axis]), step, first)[1]


@aten("_softmax")
def softmax(call: Call, x: Tensor, axis: int, _: bool) -> Tensor:
    return activations.softmax(with_an_axis(call.widened(x)), axis=axis)


@aten("_safe_softmax")
def softmax_of_seen(call: Call, x: Tensor, axis: int, _: Any) -> Tensor:
    """A row of -inf gives zeros."""
    x = with_an_axis(call.widened(x))
    is_blind = build.equal(build.reduce(x, "max", [axis], keepdims=True), -math.inf)
    return build.select(is_blind, 0, activations.softmax(x, axis=axis))


@aten("_log_softmax")
def log_softmax(call: Call, x: Tensor, axis: int, _: bool) -> Tensor:
    return activations.log_softmax(with_an_axis(call.widened(x)), axis=axis)


@aten("histc")
def histogram(call: Call, x: Tensor, bins: int, low: float, high: float) -> Tensor:
    x = arrays.flatten(x)
    first, last = build.scalar(low, x.dtype), build.scalar(high, x.dtype)
    if low == high and x.shape != (0,):
        first, last = build.reduce(x, "min", None), build.reduce(x, "max", None)
        is_finite = build.less(build.absolute(last - first), math.inf) if is_float(x) else None
        build.check(build.item(is_finite) if is_finite else 1, "the range is not finite")
    margin = build.cast(build.equal(first, last), x.dtype)
    first, last = first - margin, last + margin
    places = build.minimum(build.cast((x - first) * bins / (last - first), dtypes.INT64), bins - 1)
    is_inside = arrays.all_of(build.less_equal(first, x), build.less_equal(x, last))
    zeros, ones = build.full([bins], 0, dtypes.INT64), build.full(x.shape, 1, dtypes.INT64)
    return build.scatter(zeros, build.select(is_inside, places, -1), ones, "sum")


@aten("bincount")
def count_each(call: Call, x: Tensor, weights: Tensor | None, least: Size) -> Tensor:
    x = arrays.check_within(x, "what is counted", 0, sizes.LARGEST_SIZE - 1)
    length = sizes.maximum(sizes.maximum(build.item(build.reduce(x, "max", None)), -1) + 1, least)
    terms = build.full(x.shape, 1, call.dtype) if weights is None else call.widened(weights)
    return build.scatter(build.full([length], 0, terms.dtype), x, terms, "sum")
