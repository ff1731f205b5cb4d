"""Reductions that take several steps: log-sum-exp, argmax and top-k."""

import math
from collections.abc import Sequence

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.dialects.symbolic import Size
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import indices_along, is_float, is_nan


def shifted_log_sum(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A shift that keeps `exp` finite, and `log(sum(exp(x - shift)))`. Both keep `axes`."""
    peak = StopGradient(build.reduce(x, "max", axes, keepdims=True)).build()
    shift = build.select(build.less(build.absolute(peak), math.inf), peak, 0)
    return shift, build.log(build.reduce(build.exp(x - shift), "sum", axes, keepdims=True))


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Without `axes`, which are not negative."""
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return build.reshape(build.add(*shifted_log_sum(x, axes)), kept)


def is_extreme(x: Tensor, extreme: Tensor) -> Tensor:
    """Where `x` is its maximum or minimum `extreme`, which is NaN if any element is."""
    is_equal = build.equal(x, extreme)
    return build.bitwise_or(is_equal, is_nan(x)) if is_float(x) else is_equal


def first_extreme(x: Tensor, kind: str, axis: int) -> Tensor:
    """The index of the first "max" or "min". `axis` is kept, with size 1."""
    found = is_extreme(x, build.reduce(x, kind, [axis], keepdims=True))
    candidates = build.select(found, indices_along(x.shape, axis), x.shape[axis])
    return build.reduce(candidates, "min", [axis], keepdims=True)


def top_k(x: Tensor, k: Size | None, axis: int, *, descending: bool) -> tuple[Tensor, Tensor]:
    """The first `k` values of a stable sort along `axis`, and their indices. None takes all."""
    rows = arrays.move_axis(x, axis, -1)
    indices = build.argsort(rows, k, descending=descending)
    values = arrays.take_each(rows, indices, rows.rank - 1)
    return arrays.move_axis(values, -1, axis), arrays.move_axis(indices, -1, axis)
