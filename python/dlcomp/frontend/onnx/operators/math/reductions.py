"""Operators that combine the elements along axes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import reductions
from dlcomp.frontend.nn.arrays import is_float, with_size
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.values.static import static_int, static_ints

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
    return widen(x) if is_float(x) else build.cast(x, np.dtype(np.float64))


def _primitive(kind: str) -> Reduction:
    return lambda x, axes: build.reduce(x, kind, axes)


total = _reduction("ReduceSum", axes_are_input_since=13)(_primitive("sum"))
_reduction("ReduceProd")(_primitive("prod"))
_reduction("ReduceMax")(_primitive("max"))
_reduction("ReduceMin")(_primitive("min"))
_reduction("ReduceMean")(build.mean)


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


@_reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, axes: Ints) -> Tensor:
    return reductions.log_sum_exp(_real(x), axes)


def _index_of_extreme(
    kind: str, x: Tensor, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Tensor:
    axis = build.axis_index(axis, x.rank)
    build.check(sizes.less_equal(1, x.shape[axis]), f"axis {axis} is empty")
    index = reductions.first_extreme(build.flip(x, axis) if select_last_index else x, kind, axis)
    index = build.sub(x.shape[axis] - 1, index) if select_last_index else index
    return index if keepdims else build.reshape(index, with_size(x.shape, axis))


importer("ArgMax")(partial(_index_of_extreme, "max"))
importer("ArgMin")(partial(_index_of_extreme, "min"))


def _cumulative(
    kind: str, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    along = build.axis_index(static_int(axis, "the axis"), x.rank)
    x = build.flip(x, along) if reverse else x
    if exclusive:
        shift = with_size([0] * x.rank, along, 1)
        x = build.pad(x, shift, [-amount for amount in shift], int(kind == "prod"))
    y = build.cumulative(x, kind, along)
    return build.flip(y, along) if reverse else y


importer("CumSum", since=11)(partial(_cumulative, "sum"))
importer("CumProd", since=26)(partial(_cumulative, "prod"))
