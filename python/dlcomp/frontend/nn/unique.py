"""The distinct slices of a tensor, found by sorting them."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays


def unique_slices(
    x: Tensor, axis: int, *, is_sorted: bool = True, joins_nans: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The slices, where each first appears, which one each slice of `x` is, and their counts."""
    count, *rest = (slices := arrays.move_axis(x, axis, 0)).shape
    rows = build.reshape(slices, [count, sizes.product(rest)])
    order = _lexicographic_order(rows)

    index = arrays.arange(count)
    row, before = (arrays.take(rows, arrays.take(order, at)) for at in (index, index - 1))
    is_same = build.equal(row, before)
    if joins_nans:
        is_same = build.bitwise_or(is_same, arrays.all_of(*map(arrays.is_nan, (row, before))))
    is_new = build.bitwise_or(
        build.invert(build.reduce(is_same, "min", [1])), build.equal(index, 0)
    )
    firsts = arrays.take(order, arrays.true_positions(is_new))
    groups = build.cumulative(build.cast(is_new, INT64), "sum", 0) - 1
    if not is_sorted:
        appearance = build.argsort(firsts)
        firsts, groups = (
            arrays.take(firsts, appearance),
            arrays.take(build.argsort(appearance), groups),
        )

    inverse = build.scatter(index, order, groups)
    zeros, ones = build.full(firsts.shape, 0, INT64), build.full([count], 1, INT64)
    return arrays.take(x, firsts, axis), firsts, inverse, build.scatter(zeros, groups, ones, "sum")


def _lexicographic_order(rows: Tensor) -> Tensor:
    count, width = rows.shape
    if width == 1:
        return build.argsort(arrays.flatten(rows))

    def sort_by_column(step: Tensor, order: Tensor) -> list[Tensor]:
        column = arrays.take(rows, width - 1 - step, 1)
        return [arrays.take(order, build.argsort(arrays.take(column, order)))]

    return control.iterate(width, sort_by_column, [arrays.arange(count)])[0]
