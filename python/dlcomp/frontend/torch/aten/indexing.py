"""Operators that read elements by index. Only `x[i]` and `take` count a negative one back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from dlcomp.dialects.core import Sizes, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import check_within, flatten, indices_along, take
from dlcomp.frontend.torch.aten.registry import Call, Results, aten, with_an_axis

Indices = Sequence[Tensor | None]
_SUM, _MEAN = 0, 1
"""Of the modes of an embedding bag. The third is the maximum."""


def checked(index: Tensor, size: Size) -> Tensor:
    return check_within(index, "an index", 0, size - 1)


@dataclass(frozen=True)
class Selection:
    """Advanced indexing, as one gather: `x[..., i, j, ...]` is `rows[..., i*n + j, ...]`."""

    order: list[int]
    """Of the axes of `x`, with the indexed ones side by side."""
    axis: int
    """Where those then begin."""
    indices: list[Tensor]

    @classmethod
    def of(cls, x: Tensor, given: Indices, *, is_trusted: bool = False) -> Self:
        each: list[Tensor | None] = []
        for index in given:
            if index is not None and dtypes.kind(index.dtype) in ("bool", "unsigned"):
                mask = arrays.expect_shape(index, "a mask", *x.shape[len(each) :][: index.rank])
                each += arrays.unravel(arrays.true_positions(build.cast(mask, BOOL)), mask.shape)
            else:
                each.append(index)
        found = {axis: index for axis, index in enumerate(each) if index is not None}
        require(bool(found), "no axis has an index")
        first = min(found) if max(found) - min(found) < len(found) else 0
        others = [axis for axis in range(x.rank) if axis not in found]
        wrap = _counted_back if is_trusted else build.checked_indices
        indices = [wrap(index, x.shape[axis]) for axis, index in found.items()]
        return cls([*others[:first], *found, *others[first:]], first, indices)

    def rows(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`x` with the indexed axes as one, and the places along that."""
        x, end = build.transpose(x, self.order), self.axis + len(self.indices)
        indexed = x.shape[self.axis : end]
        rows = build.reshape(x, [*x.shape[: self.axis], sizes.product(indexed), *x.shape[end:]])
        return rows, arrays.ravel(self.indices, indexed)

    @property
    def is_outer_product(self) -> bool:
        """Whether each index varies along an axis of its own, as in resizing an image."""
        count = len(self.indices)
        shapes = ((1,) * (count - index.rank) + index.shape for index in self.indices)
        return all(
            len(shape) == count and set(arrays.with_size(shape, number)) <= {1}
            for number, shape in enumerate(shapes)
        )


def _counted_back(index: Tensor, size: Size) -> Tensor:
    index = build.cast(index, INT64)
    return build.select(build.less(index, 0), index + size, index)


def _indexed(x: Tensor, selection: Selection) -> Tensor:
    if not selection.is_outer_product:
        return take(*selection.rows(x), selection.axis)
    x = build.transpose(x, selection.order)
    for axis, index in enumerate(selection.indices, selection.axis):
        x = take(x, flatten(index), axis)
    return x


@aten("index.Tensor")
def index(call: Call, x: Tensor, indices: Indices) -> Tensor:
    return _indexed(x, Selection.of(x, indices))


@aten("_unsafe_index.Tensor")
def trusted_index(call: Call, x: Tensor, indices: Indices) -> Tensor:
    return _indexed(x, Selection.of(x, indices, is_trusted=True))


@aten("index_select")
def index_select(call: Call, x: Tensor, axis: int, index: Tensor) -> Tensor:
    x = with_an_axis(x)
    return take(x, checked(flatten(index), x.shape[axis]), axis)


@aten("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return take(table, checked(indices, table.shape[0]))


def element_places(shape: Sizes, axis: int, index: Tensor) -> Tensor:
    """Row-major, in a tensor of `shape`. Each index replaces its own coordinate along `axis`."""
    coordinates = [indices_along(index.shape, other) for other in range(index.rank)]
    coordinates[axis] = checked(index, shape[axis])
    return arrays.ravel(coordinates, shape)


@aten("gather")
def gather(call: Call, x: Tensor, axis: int, index: Tensor, _: bool) -> Tensor:
    if 0 in index.shape:
        return build.full(index.shape, 0, x.dtype)
    x = with_an_axis(x)
    return take(flatten(x), element_places(x.shape, axis, with_an_axis(index)))


@aten("nonzero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    places = arrays.true_positions(build.cast(x, BOOL))
    if not x.rank:
        return build.full([*places.shape, 0], 0, INT64)
    return arrays.stack(arrays.unravel(places, x.shape), 1)


@aten("masked_select")
def masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = build.broadcast_shapes(x.shape, mask.shape)
    places = arrays.true_positions(build.broadcast(mask, shape))
    return take(flatten(build.broadcast(x, shape)), places)


def _runs(starts: Tensor, total: Size) -> Tensor:
    """For each of `total` places, the number of the last run that starts there or before."""
    ones = build.full(starts.shape, 1, INT64)
    marks = build.scatter(build.full([total], 0, INT64), starts, ones, "sum")
    return build.cumulative(marks, "sum", 0) - 1


@aten("repeat_interleave.Tensor")
def repeat_interleave(call: Call, counts: Tensor, stated: Size | None) -> Tensor:
    counts = check_within(counts, "a count", 0, sizes.LARGEST_SIZE)
    total = sizes.maximum(build.item(build.reduce(counts, "sum", None)), 0)
    if stated is not None:
        build.check_equal(total, stated, "output_size and the sum of the counts")
    starts = build.cumulative(counts, "sum", 0) - counts
    return _runs(starts, total if stated is None else stated)


@aten("_embedding_bag_forward_only", "_embedding_bag")
def embedding_bag(
    call: Call,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool,
    mode: int,
    _is_sparse: bool,
    weights: Tensor | None,
    _has_last_offset: bool,
    padding: int,
) -> Results:
    """The other results are for PyTorch's own backward pass."""
    (count,), (bag_count, width) = indices.shape, call.shape
    offsets = check_within(offsets, "an offset", 0, count)
    before = build.pad(offsets, [1], [-1])
    arrays.check_never(build.less(offsets, before), "the offsets must not fall")
    arrays.check_never(build.less(0, take(offsets, build.from_sizes([0]))), "offsets[0] must be 0")
    indices = checked(indices, table.shape[0])
    bags = build.select(build.equal(indices, padding), -1, _runs(offsets, count))
    rows = call.widened(take(table, indices))
    rows = rows if weights is None else rows * arrays.lead(call.widened(weights), 2)
    kind, start = ("sum", 0.0) if mode in (_SUM, _MEAN) else ("max", -float("inf"))
    result = build.scatter(build.full([bag_count, width], start, rows.dtype), bags, rows, kind)
    if mode != _SUM:
        ones = build.full([count, 1], 1, rows.dtype)
        members = build.scatter(build.full([bag_count, 1], 0, rows.dtype), bags, ones, "sum")
        result = result / members if mode == _MEAN else result
        result = build.select(build.equal(members, 0), 0, result)
    return [result, None, None, None]
