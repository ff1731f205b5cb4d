"""Pooling."""

import math
from typing import Literal

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import indices_along, lead, raised, ravel, take, unravel
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.reductions import is_extreme
from dlcomp.frontend.onnx.registry import Ints, Node, importer
from dlcomp.frontend.onnx.sliding import AutoPad, Sliding


def _rounded(sliding: Sliding, ceil_mode: bool) -> Sliding:
    return sliding.extended(sliding.overhang()) if ceil_mode else sliding


def _pool(padded: Tensor, kind: str, sliding: Sliding) -> Tensor:
    return build.window(padded, kind, static(sliding.kernel), sliding.strides, sliding.dilations)


@importer("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: Literal[0, 1] = 0,
    strides: Ints = (),
    node: Node,
) -> tuple[Tensor, Tensor | None]:
    sliding = _rounded(Sliding.over(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    lowest, _ = dtypes.extremes(x.dtype)
    y = _pool(sliding.pad(x, lowest), "max", sliding)
    if not node.wants(1):
        return y, None
    area = sizes.product(sliding.space)
    place = _first_maximum(x, y, sliding)
    if storage_order == 1:
        place = ravel(unravel(place, sliding.space)[::-1], sliding.space[::-1])
    plane = ravel([indices_along(y.shape, 0), indices_along(y.shape, 1)], y.shape[:2])
    return y, plane * area + place


def _first_maximum(x: Tensor, maxima: Tensor, sliding: Sliding) -> Tensor:
    """The row-major place of each window's maximum within its plane."""
    nowhere = sizes.product(sliding.space)
    places = sliding.pad(build.reshape(build.iota([nowhere]), sliding.space), nowhere)
    values = sliding.pad(x)
    for axis in reversed(range(len(sliding.space))):
        starts = lead(build.iota([maxima.shape[axis + 2]]), 2) * sliding.strides[axis]
        visited = starts + build.iota([sliding.kernel[axis]]) * sliding.dilations[axis]
        values, places = take(values, visited, axis + 2), take(places, visited, axis)
    tap_axes = range(3, values.rank, 2)
    found = is_extreme(values, build.unsqueeze(maxima, tap_axes))
    return build.reduce(build.select(found, places, nowhere), "min", tap_axes)


@importer("AveragePool", since=7)
@in_working_type
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    stated = Sliding.over(x, kernel_shape, strides, dilations, pads, auto_pad)
    sliding = _rounded(stated, ceil_mode)
    total = _pool(sliding.pad(x), "sum", sliding)
    if sliding == stated and (count_include_pad or {*stated.low, *stated.high} == {0}):
        return total / math.prod(kernel_shape)
    # What hangs over the stated padding never counts.
    counted = stated.pad(build.full(stated.space, 1, x.dtype), int(count_include_pad))
    overhang = [high - stated_high for high, stated_high in zip(sliding.high, stated.high)]
    return total / _pool(build.pad(counted, [0] * counted.rank, overhang), "sum", sliding)


@importer("LpPool", since=2)
@in_working_type
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    require(p >= 1, f"p cannot be {p}")
    sliding = _rounded(Sliding.over(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    return raised(_pool(sliding.pad(raised(build.absolute(x), p)), "sum", sliding), 1 / p)


@importer("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return build.mean(x, range(2, x.rank), keepdims=True)


@importer("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return build.reduce(x, "max", range(2, x.rank), keepdims=True)


@importer("GlobalLpPool", since=2)
@in_working_type
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    require(p >= 1, f"p cannot be {p}")
    powers = raised(build.absolute(x), p)
    return raised(build.reduce(powers, "sum", range(2, x.rank), keepdims=True), 1 / p)
