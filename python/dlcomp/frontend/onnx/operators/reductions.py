"""Operators that combine the elements along axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn.arrays import indices_along, is_nan, with_size
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.static import static_int, static_ints

Reduction = Callable[[Tensor, Ints], Tensor]
"""Gives a tensor without the axes."""


def _reduction(operator: str, axes_are_input_since: int = 18) -> Callable[[Reduction], Reduction]:
    def register(combine: Reduction) -> Reduction:
        def apply(data: Tensor, axes: Ints, keepdims: bool) -> Tensor:
            axes = tuple(sorted({build.axis_index(axis, data.rank) for axis in axes}))
            result = build.cast(combine(data, axes), data.dtype)
            return build.unsqueeze(result, axes) if keepdims else result

        @importer(operator, since=1)
        def with_attribute(data: Tensor, *, axes: Ints = (), keepdims: bool = True) -> Tensor:
            return apply(data, axes or tuple(range(data.rank)), keepdims)

        @importer(operator, since=axes_are_input_since)
        def with_input(
            data: Tensor,
            axes: Tensor | None = None,
            *,
            keepdims: bool = True,
            noop_with_empty_axes: bool = False,
        ) -> Tensor:
            default = () if noop_with_empty_axes else tuple(range(data.rank))
            return apply(data, static_ints(axes or (), "the axes") or default, keepdims)

        return combine

    return register


def _real(x: Tensor) -> Tensor:
    return widen(x) if dtypes.kind(x.dtype) == "float" else build.cast(x, np.dtype(np.float64))


@_reduction("ReduceSum", axes_are_input_since=13)
def total(x: Tensor, axes: Ints) -> Tensor:
    return build.reduce(x, "sum", axes)


@_reduction("ReduceProd")
def product(x: Tensor, axes: Ints) -> Tensor:
    return build.reduce(x, "prod", axes)


@_reduction("ReduceMax")
def maximum(x: Tensor, axes: Ints) -> Tensor:
    return build.reduce(x, "max", axes)


@_reduction("ReduceMin")
def minimum(x: Tensor, axes: Ints) -> Tensor:
    return build.reduce(x, "min", axes)


@_reduction("ReduceMean")
def mean(x: Tensor, axes: Ints) -> Tensor:
    return build.mean(x, axes)


@_reduction("ReduceSumSquare")
def sum_of_squares(x: Tensor, axes: Ints) -> Tensor:
    x = widen(x)
    return total(x * x, axes)


@_reduction("ReduceL1")
def l1_norm(x: Tensor, axes: Ints) -> Tensor:
    return total(build.absolute(x), axes)


@_reduction("ReduceL2")
def l2_norm(x: Tensor, axes: Ints) -> Tensor:
    return build.sqrt(sum_of_squares(_real(x), axes))


@_reduction("ReduceLogSum")
def log_sum(x: Tensor, axes: Ints) -> Tensor:
    return build.log(total(_real(x), axes))


def shifted_log_sum(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A shift that keeps `exp` finite, and `log(sum(exp(x - shift)))`. Both keep `axes`."""
    peak = StopGradient(build.reduce(x, "max", axes, keepdims=True)).build()
    shift = build.select(build.less(build.absolute(peak), math.inf), peak, 0)
    return shift, build.log(build.reduce(build.exp(x - shift), "sum", axes, keepdims=True))


@_reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, axes: Ints) -> Tensor:
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return build.reshape(build.add(*shifted_log_sum(_real(x), axes)), kept)


def is_extreme(x: Tensor, extreme: Tensor) -> Tensor:
    """Where `x` is its maximum or minimum `extreme`, which is NaN if any element is."""
    is_equal = build.equal(x, extreme)
    if dtypes.kind(x.dtype) != "float":
        return is_equal
    return build.bitwise_or(is_equal, is_nan(x))


def first_extreme(x: Tensor, kind: str, axis: int) -> Tensor:
    """The index of the first "max" or "min". `axis` is kept, with size 1."""
    found = is_extreme(x, build.reduce(x, kind, [axis], keepdims=True))
    candidates = build.select(found, indices_along(x.shape, axis), x.shape[axis])
    return build.reduce(candidates, "min", [axis], keepdims=True)


def _index_of_extreme(operator: str, kind: str) -> None:
    @importer(operator)
    def index_of_extreme(
        data: Tensor, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
    ) -> Tensor:
        axis = build.axis_index(axis, data.rank)
        build.check(sizes.less_equal(1, data.shape[axis]), f"axis {axis} is empty")
        if select_last_index:
            index = build.sub(
                data.shape[axis] - 1, first_extreme(build.flip(data, axis), kind, axis)
            )
        else:
            index = first_extreme(data, kind, axis)
        return index if keepdims else build.reshape(index, with_size(data.shape, axis))


_index_of_extreme("ArgMax", "max")
_index_of_extreme("ArgMin", "min")


def _cumulative(operator: str, since: int, kind: str, neutral: int) -> None:
    @importer(operator, since=since)
    def cumulative(
        x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        along = build.axis_index(static_int(axis, "the axis"), x.rank)
        x = build.flip(x, along) if reverse else x
        if exclusive:
            shift = with_size([0] * x.rank, along, 1)
            x = build.pad(x, shift, [-amount for amount in shift], neutral)
        y = build.cumulative(x, kind, along)
        return build.flip(y, along) if reverse else y


_cumulative("CumSum", 11, "sum", neutral=0)
_cumulative("CumProd", 26, "prod", neutral=1)
