"""Reductions, cumulative sums and sorting, with NumPy's `axis` and `keepdims`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.reductions import first_extreme, log_sum_exp, top_k
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import Axes, axes_from, floating, tensor


def _summable(x: Any) -> Tensor:
    """Narrow integers are summed in 64 bits."""
    kind = dtypes.kind((x := tensor(x)).dtype)
    return x if kind == "float" else build.cast(x, np.dtype("u8" if kind == "unsigned" else "i8"))


def _reduction(kind: str, convert: Callable[[Any], Tensor]) -> Callable[..., Any]:
    @operation
    def reduce(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        axes = axes_from(axis, (given := convert(x)).rank)
        if convert is tensor:
            count = sizes.product(given.shape[n] for n in axes)
            build.check(sizes.less_equal(1, count), f"there is no {kind} of no elements")
        return build.reduce(given, kind, axes, keepdims=keepdims)

    return reduce


sum, prod = _reduction("sum", _summable), _reduction("prod", _summable)
max, min = _reduction("max", tensor), _reduction("min", tensor)
any, all = (_reduction(kind, lambda x: tensor(x, dtypes.BOOL)) for kind in ("max", "min"))


@operation
def mean(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    (x,) = floating(x)
    return build.mean(x, axes_from(axis, x.rank), keepdims=keepdims)


def _variance(x: Tensor, axis: Axes, ddof: int, keepdims: bool) -> Tensor:
    """In the working type: it may overflow a half float where its root does not."""
    axes, wide = axes_from(axis, x.rank), widen(x)
    centred = wide - build.exact_mean(wide, axes, keepdims=True)
    total = build.reduce(centred * centred, "sum", axes, keepdims=keepdims)
    return total / (sizes.product(x.shape[n] for n in axes) - ddof)


@operation
def var(x: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    (x,) = floating(x)
    return build.cast(_variance(x, axis, ddof, keepdims), x.dtype)


@operation
def std(x: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    (x,) = floating(x)
    return build.cast(build.sqrt(_variance(x, axis, ddof, keepdims)), x.dtype)


@operation
def logsumexp(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    (x,) = floating(x)
    axes = axes_from(axis, x.rank)
    total = build.cast(log_sum_exp(widen(x), axes), x.dtype)
    return build.unsqueeze(total, axes) if keepdims else total


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (arrays.flatten(x), 0) if axis is None else (x, build.axis_index(axis, x.rank))


def _index_of(kind: str) -> Callable[..., Any]:
    @operation
    def index(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        rows, along = _along(given := tensor(x), axis)
        build.check(sizes.less_equal(1, rows.shape[along]), f"there is no {kind} of no elements")
        kept = [1] * given.rank if axis is None else arrays.with_size(rows.shape, along, 1)
        shape = kept if keepdims else arrays.with_size(rows.shape, along)
        return build.reshape(first_extreme(rows, kind, along), shape)

    return index


argmax, argmin = _index_of("max"), _index_of("min")


@operation
def cumsum(x: Any, axis: int | None = None) -> Tensor:
    rows, along = _along(_summable(x), axis)
    return build.cumulative(rows, "sum", along)


@operation
def cumprod(x: Any, axis: int | None = None) -> Tensor:
    rows, along = _along(_summable(x), axis)
    return build.cumulative(rows, "prod", along)


@operation
def argsort(x: Any, axis: int = -1) -> Tensor:
    """Equal elements keep their order."""
    return arrays.move_axis(build.argsort(arrays.move_axis(tensor(x), axis, -1)), -1, axis)


@operation
def sort(x: Any, axis: int = -1) -> Tensor:
    return top_k(tensor(x), None, axis, descending=False)[0]
