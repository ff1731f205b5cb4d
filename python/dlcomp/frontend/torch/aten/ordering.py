"""Sorting, selecting by rank, and searching what is sorted. Equal elements keep their order."""

from typing import Any

from dlcomp.dialects.core import Operand, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import is_nan, take_each
from dlcomp.frontend.nn.reductions import top_k
from dlcomp.frontend.nn.unique import unique_slices
from dlcomp.frontend.torch.aten.pointwise import common_type
from dlcomp.frontend.torch.aten.registry import Call, Results, as_tensor, aten, with_an_axis

Pair = tuple[Tensor, Tensor]


def _sortable(x: Tensor) -> Tensor:
    return with_an_axis(build.cast(x, dtypes.UINT8) if x.dtype == BOOL else x)


@aten("sort")
def sort(call: Call, x: Tensor, axis: int, descending: bool) -> Pair:
    return top_k(_sortable(x), None, axis, descending=descending)


@aten("sort.stable")
def stable_sort(call: Call, x: Tensor, _: bool | None, axis: int, descending: bool) -> Pair:
    return sort(call, x, axis, descending)


@aten("topk")
def top(call: Call, x: Tensor, k: Size, axis: int, largest: bool, _: bool) -> Pair:
    return top_k(_sortable(x), k if x.rank else 1, axis, descending=largest)


@aten("kthvalue")
def kth(call: Call, x: Tensor, k: Size, axis: int, _: bool) -> list[Tensor]:
    least = top_k(_sortable(x), k, axis, descending=False)
    return [build.narrow(each, axis, k - 1, 1) for each in least]


def _median(x: Tensor, axis: int, *, skips_nan: bool) -> list[Tensor]:
    """The lower one. NaNs sort last; unless they are skipped, the first of them is the median."""
    rows = arrays.move_axis(_sortable(x), axis, -1)
    require(rows.shape[-1] != 0, "there are no elements")
    numbers = build.reduce(build.cast(build.invert(is_nan(rows)), INT64), "sum", [-1])
    rank = build.maximum(numbers - 1, 0) / 2
    if not skips_nan:
        rank = build.select(build.less(numbers, rows.shape[-1]), numbers, rank)
    return [take_each(each, rank, rank.rank) for each in top_k(rows, None, -1, descending=False)]


for _name, _skips in (("median", False), ("nanmedian", True)):
    aten(_name)(lambda call, x, s=_skips: _median(arrays.flatten(x), 0, skips_nan=s)[0])
    aten(f"{_name}.dim")(lambda call, x, axis, _, s=_skips: _median(x, axis, skips_nan=s))


def _bisect(rows: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """`rows` is a vector, or has a row for each row of `values`."""
    length = rows.shape[-1]

    def step(bounds: list[Tensor]) -> list[Tensor]:
        low, high = (build.reshape(each, values.shape) for each in bounds)
        middle = (low + high) / 2
        met = take_each(rows, build.minimum(middle, length - 1), rows.rank - 1)
        is_past = build.less(values, met) if right else build.less_equal(values, met)
        is_past = build.bitwise_or(is_past, build.equal(low, high))
        return [build.select(is_past, low, middle + 1), build.select(is_past, middle, high)]

    def goes_on(bounds: list[Tensor]) -> Tensor:
        low, high = (build.reshape(each, values.shape) for each in bounds)
        return build.reduce(build.less(low, high), "max", None)

    bounds = [build.full(values.shape, end, INT64) for end in (0, length)]
    return control.while_loop(goes_on, step, bounds)[0]


@aten("searchsorted.Tensor", "searchsorted.Scalar")
def search_sorted(
    call: Call,
    rows: Tensor,
    values: Operand,
    _in_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Tensor:
    if sorter is not None:
        sorter = arrays.check_within(sorter, "the sorter", 0, rows.shape[-1] - 1)
        rows = take_each(rows, sorter, rows.rank - 1)
    rows, values = (as_tensor(each, common_type(call)) for each in (rows, values))
    return _bisect(rows, values, right=right or side == "right")


@aten("bucketize.Tensor", "bucketize.Scalar")
def bucketize(call: Call, values: Operand, edges: Tensor, *how: Any) -> Tensor:
    return search_sorted(call, edges, values, how[0], how[1], None, None)


@aten("unique_dim")
def unique_along(call: Call, x: Tensor, axis: int, _sorted: bool, *wanted: bool) -> Results:
    values, _, *others = unique_slices(_sortable(x), axis, joins_nans=False)
    return values, *(x if is_wanted else _nothing for x, is_wanted in zip(others, wanted))


@aten("_unique", "_unique2")
def unique(call: Call, x: Tensor, *how: bool) -> Results:
    return unique_along(call, arrays.flatten(x), 0, *how)


def _nothing() -> Tensor:
    return build.full([0], 0, INT64)
