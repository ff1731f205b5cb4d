"""TopK, NonZero, Compress and Unique: operators that choose elements by their values."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays, reductions
from dlcomp.frontend.onnx.registry import importer


@importer("TopK")
def top_k_by_attribute(x: Tensor, *, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    return reductions.top_k(x, k, axis, descending=True)


@importer("TopK", since=10)
def top_k(
    x: Tensor, k: Tensor, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Without `sorted`, any order will do."""
    return reductions.top_k(x, build.item(k), axis, descending=largest)


@importer("NonZero", since=9)
def non_zero(x: Tensor) -> Tensor:
    positions = arrays.true_positions(build.cast(x, BOOL))
    if x.rank == 0:
        return build.full([0, *positions.shape], 0, INT64)
    return arrays.stack(arrays.unravel(positions, x.shape), 0)


@importer("Compress", since=9)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    positions = arrays.true_positions(arrays.expect_shape(condition, "condition", None))
    return build.gather(arrays.flatten(x) if axis is None else x, positions, axis or 0)


@importer("Unique", since=11)
def unique(x: Tensor, *, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    x, axis = (arrays.flatten(x), 0) if axis is None else (x, axis)
    count, *rest = (slices := arrays.move_axis(x, axis, 0)).shape
    rows = build.reshape(slices, [count, sizes.product(rest)])
    order = _lexicographic_order(rows)

    index = arrays.arange(count)
    row, before = (arrays.take(rows, arrays.take(order, at)) for at in (index, index - 1))
    is_same = build.bitwise_or(
        build.equal(row, before), arrays.all_of(arrays.is_nan(row), arrays.is_nan(before))
    )
    is_new = build.bitwise_or(
        build.invert(build.reduce(is_same, "min", [1])), build.equal(index, 0)
    )
    firsts = arrays.take(order, arrays.true_positions(is_new))
    groups = build.cumulative(build.cast(is_new, INT64), "sum", 0) - 1
    if not sorted:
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
