"""Operators that write elements by index, into a copy."""

from typing import Any

from dlcomp.dialects.core import Operand, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import flatten, is_float, take
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.torch.aten.indexing import Indices, Selection, checked, element_places
from dlcomp.frontend.torch.aten.registry import Call, as_tensor, aten, with_an_axis

_KINDS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min", "mean": "sum"}


def _combined(
    rows: Tensor, places: Tensor, updates: Tensor, reduction: str, include_self: bool = True
) -> Tensor:
    """`rows` with `updates[i]` at `places[i]`, which is a vector."""
    kind = _KINDS.get(reduction, reduction)
    if rows.dtype == BOOL:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    rows, updates = widen(rows), widen(build.cast(updates, rows.dtype))
    if not include_self:
        lowest, highest = dtypes.extremes(rows.dtype)
        neutral = {"sum": 0, "prod": 1, "max": lowest, "min": highest}[kind]
        rows = build.scatter(rows, places, build.full(updates.shape, neutral, rows.dtype))
    result = build.scatter(rows, places, updates, kind)
    if reduction != "mean":
        return result
    own = build.full(rows.shape[:1], int(include_self), INT64)
    counts = build.scatter(own, places, build.full(places.shape, 1, INT64), "sum")
    counts = arrays.lead(build.cast(build.maximum(counts, 1), result.dtype), result.rank)
    mean = result / counts
    return mean if is_float(mean) else mean - build.cast(build.less(result, mean * counts), INT64)


def _along(x: Tensor, axis: int, places: Tensor, updates: Tensor, *how: Any) -> Tensor:
    """`updates` has the axes of `places` in the place of `axis`."""
    axis = build.axis_index(axis, x.rank)
    shape = arrays.with_size(x.shape, axis, *places.shape)
    updates = build.reshape(updates, updates.shape[max(updates.rank - len(shape), 0) :])
    merged = arrays.with_size(x.shape, axis, sizes.product(places.shape))
    updates = build.reshape(build.broadcast(updates, shape), merged)
    rows, updates = (arrays.move_axis(each, axis, 0) for each in (x, updates))
    return arrays.move_axis(_combined(rows, flatten(places), updates, *how), 0, axis)


@aten("index_put", "_unsafe_index_put")
def index_put(call: Call, x: Tensor, indices: Indices, new: Tensor, accumulate: bool) -> Tensor:
    *before, last = indices
    is_masked = last is not None and last.dtype == BOOL and not any(before)
    if last and is_masked and set(new.shape) <= {1}:
        mask = arrays.expect_shape(last, "a mask", *x.shape[len(before) :][: last.rank])
        new = call.widened(build.reshape(new, ()))
        new = build.cast(new + call.widened(x) if accumulate else new, x.dtype)
        return build.select(arrays.lead(mask, x.rank - len(before)), new, x)
    selection = Selection.of(x, indices)
    rows, places = selection.rows(x)
    rows = _along(rows, selection.axis, places, new, "sum" if accumulate else "replace")
    moved = build.reshape(rows, [x.shape[axis] for axis in selection.order])
    return build.transpose(moved, map(selection.order.index, range(x.rank)))


@aten("index_reduce")
def index_reduce(call: Call, x: Tensor, axis: int, index: Tensor, new: Tensor, *how: Any) -> Tensor:
    x = with_an_axis(x)
    return _along(x, axis, checked(flatten(index), x.shape[axis]), new, *how)


@aten("index_add")
def index_add(
    call: Call, x: Tensor, axis: int, index: Tensor, new: Tensor, alpha: Operand
) -> Tensor:
    return index_reduce(call, x, axis, index, call.widened(new) * call.widened(alpha), "sum")


@aten("index_copy")
def index_copy(call: Call, x: Tensor, axis: int, index: Tensor, new: Tensor) -> Tensor:
    return index_reduce(call, x, axis, index, new, "replace")


@aten("put")
def put(call: Call, x: Tensor, index: Tensor, new: Tensor, accumulate: bool) -> Tensor:
    places = build.checked_indices(flatten(index), sizes.product(x.shape))
    return _combined(flatten(x), places, flatten(new), "sum" if accumulate else "replace")


@aten("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
@aten("scatter_reduce.two")
def scatter(
    call: Call,
    x: Tensor,
    axis: int,
    index: Tensor,
    new: Operand,
    reduction: str = "replace",
    include_self: bool = True,
) -> Tensor:
    if 0 in index.shape:
        return x
    x, index, new = with_an_axis(x), with_an_axis(index), as_tensor(new, x.dtype)
    axis = build.axis_index(axis, x.rank)
    for other, count in enumerate(index.shape if new.rank else ()):
        new = build.narrow(new, other, 0, count)
    if index.shape == arrays.with_size(x.shape, axis, 1) and reduction == "replace":
        is_hit = build.equal(arrays.indices_along(x.shape, axis), checked(index, x.shape[axis]))
        return build.select(is_hit, new, x)  # As in a loss's gradient, where it fuses.
    if vector := arrays.index_of_slices(index, axis, x.shape):
        return _along(x, axis, checked(vector, x.shape[axis]), new, reduction, include_self)
    places, new = element_places(x.shape, axis, index), build.broadcast(new, index.shape)
    result = _combined(flatten(x), flatten(places), flatten(new), reduction, include_self)
    return build.reshape(result, x.shape)


@aten("scatter_add")
def scatter_add(call: Call, x: Tensor, axis: int, index: Tensor, new: Tensor) -> Tensor:
    return scatter(call, x, axis, index, new, "sum")


@aten("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape = build.broadcast_shapes(x.shape, mask.shape)
    ones, source = build.cast(flatten(build.broadcast(mask, shape)), INT64), flatten(source)
    needed = build.item(build.reduce(ones, "sum", None))
    message = "the mask takes {} elements, but the source has {}"
    build.check(sizes.less_equal(needed, source.shape[0]), message, needed, source.shape[0])
    taken = take(source, build.cumulative(ones, "sum", 0) - 1)
    return build.select(mask, build.reshape(taken, shape), x)


@aten("masked_scatter_backward")
def masked_scatter_backward(call: Call, g: Tensor, mask: Tensor, _: Any) -> Tensor:
    mask = flatten(build.broadcast(mask, g.shape))
    places = build.select(mask, build.cumulative(build.cast(mask, INT64), "sum", 0) - 1, -1)
    return build.scatter(build.full([sizes.product(call.shape)], 0, g.dtype), places, flatten(g))


@aten("embedding_dense_backward")
def embedding_backward(
    call: Call, g: Tensor, indices: Tensor, rows: Size, padding: Size, by_frequency: bool
) -> Tensor:
    indices = build.cast(flatten(indices), INT64)
    g = call.widened(build.reshape(g, [*indices.shape, g.shape[-1]]))
    if by_frequency:
        ones = build.full([*indices.shape, 1], 1, g.dtype)
        counts = build.scatter(build.full([rows, 1], 0, g.dtype), indices, ones, "sum")
        g = g / take(counts, indices)
    places = build.select(build.equal(indices, padding), -1, indices)
    return build.scatter(build.full([rows, g.shape[1]], 0, g.dtype), places, g, "sum")
