"""Operators that read or write elements by index."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import Sizes, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import (
    check_within,
    entry,
    flatten,
    index_of_slices,
    indices_along,
    lead,
    move_axis,
    ravel,
    take,
)
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.onnx.values.static import static_size

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_KINDS = {"none": "replace", "add": "sum", "mul": "prod", "max": "max", "min": "min"}


@importer("Gather")
def gather(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return build.gather(data, indices, axis)


@importer("GatherElements", since=11)
def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take(flatten(data), _element_offsets(data, indices, axis))


@importer("Scatter", since=9)
@importer("ScatterElements", since=11)
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    _check_shape_of_updates(updates, indices.shape)
    axis = build.axis_index(axis, data.rank)
    if data.rank == indices.rank and (vector := index_of_slices(indices, axis, data.shape)):
        places = build.checked_indices(vector, data.shape[axis])
        rows, updates = (move_axis(x, axis, 0) for x in (data, updates))
        return move_axis(_scatter(rows, places, updates, reduction), 0, axis)
    places = flatten(_element_offsets(data, indices, axis))
    return build.reshape(_scatter(flatten(data), places, flatten(updates), reduction), data.shape)


def _element_offsets(data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Each index replaces its own coordinate along `axis`."""
    require(data.rank == indices.rank, f"{data.type} and indices {indices.type} differ in rank")
    axis = build.axis_index(axis, data.rank)
    coordinates = [indices_along(indices.shape, other) for other in range(data.rank)]
    coordinates[axis] = build.checked_indices(indices, data.shape[axis])
    for other, (count, size) in enumerate(zip(indices.shape, data.shape)):
        if other != axis:
            message = f"axis {other} has size {{}} in the indices, but only {{}} in the data"
            build.check(sizes.less_equal(count, size), message, count, size)
    return ravel(coordinates, data.shape)


@importer("GatherND", since=11)
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    require(0 <= batch_dims < min(data.rank, indices.rank), f"batch_dims cannot be {batch_dims}")
    return take(*_rows_and_offsets(data, indices, batch_dims))


@importer("ScatterND", since=11)
def scatter_nd(
    data: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    rows, places = _rows_and_offsets(data, indices, batch_rank=0)
    _check_shape_of_updates(updates, places.shape + rows.shape[1:])
    updates = build.reshape(updates, [sizes.product(places.shape), *rows.shape[1:]])
    return build.reshape(_scatter(rows, flatten(places), updates, reduction), data.shape)


def _rows_and_offsets(data: Tensor, indices: Tensor, batch_rank: int) -> tuple[Tensor, Tensor]:
    """`data` with the indexed axes as one, and where each tuple of `indices` points in it."""
    require(indices.rank >= 1, "the indices must not be a scalar")
    *tuples, length = indices.shape
    depth = batch_rank + static_size(length, "the last size of the indices")
    require(depth <= data.rank, f"{length} indices are too many for {data.type}")
    coordinates = []
    for axis, size in enumerate(data.shape[:depth]):
        if axis < batch_rank:
            build.check_equal(size, tuples[axis], "the batch sizes of the data and the indices")
            coordinates.append(indices_along(tuples, axis))
        else:
            coordinates.append(build.checked_indices(entry(indices, -1, axis - batch_rank), size))
    places = ravel(coordinates, data.shape[:depth]) if depth else build.scalar(0, dtypes.INT64)
    rows = build.reshape(data, [sizes.product(data.shape[:depth]), *data.shape[depth:]])
    return rows, build.broadcast(places, tuples)


def _check_shape_of_updates(updates: Tensor, shape: Sizes) -> None:
    require(updates.rank == len(shape), f"the updates must have rank {len(shape)}: {updates.type}")
    for needed, given in zip(shape, updates.shape):
        build.check_equal(needed, given, "the sizes of the updates and of their places")


def _scatter(rows: Tensor, places: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "mean":
        require(rows.dtype != dtypes.BOOL, "there is no mean of bools")
        return _scatter_mean(rows, places, updates)
    if rows.dtype == dtypes.BOOL and reduction in ("add", "mul"):
        reduction = "max" if reduction == "add" else "min"
    return build.scatter(rows, places, updates, _KINDS[reduction])


def _scatter_mean(rows: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """The old value counts as one. Integers are rounded down."""
    is_float = dtypes.kind(rows.dtype) == "float"
    wide = np.dtype(np.float64 if is_float else f"{rows.dtype.kind}8")
    ones = [build.full(x.shape[:1], 1, wide) for x in (rows, places)]
    counts = lead(build.scatter(ones[0], places, ones[1], "sum"), rows.rank)
    total = build.scatter(build.cast(rows, wide), places, build.cast(updates, wide), "sum")
    mean = total / counts
    if not is_float:
        mean -= build.cast(build.less(total, mean * counts), wide)
    return build.cast(mean, rows.dtype)


@importer("ReverseSequence", since=10)
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    require(x.rank >= 2 and batch_axis != time_axis, "it needs a batch axis and a time axis")
    grid = x.shape[:2]
    check_within(lengths, "the lengths", 0, grid[time_axis])
    lengths = lead(build.reshape(lengths, [grid[batch_axis]]), 2 - batch_axis)
    coordinates = [indices_along(grid, 0), indices_along(grid, 1)]
    time = coordinates[time_axis]
    coordinates[time_axis] = build.select(build.less(time, lengths), lengths - 1 - time, time)
    return take(build.reshape(x, [grid[0] * grid[1], *x.shape[2:]]), ravel(coordinates, grid))
