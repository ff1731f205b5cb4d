"""Reading and writing elements by index. One out of range is an error, at run time if need be."""

from functools import partialmethod
from typing import Any

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.reductions import COMBINERS
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import dtype_of, tensor
from dlcomp.ops.shapes import sliced


def _integers(x: Any) -> Tensor:
    if dtypes.kind(dtype_of(x)) not in ("signed", "unsigned"):
        hint = "use ops.where for a mask" if dtype_of(x) == dtypes.BOOL else None
        raise DlcompError(f"an index must be an integer, not {dtype_of(x)}", hint)
    return tensor(x, dtypes.INT64)


@operation
def indexed(given: Any, index: Any) -> Tensor:
    """`x[index]`, by NumPy's rules."""
    x, entries = tensor(given), list(index) if isinstance(index, tuple) else [index]
    spare = x.rank - sum(entry is not None and entry is not ... for entry in entries)
    dots = [number for number, entry in enumerate(entries) if entry is ...]
    require(spare >= 0 and len(dots) <= 1, f"too many indices for an array of rank {x.rank}")
    picking = [
        n for n, y in enumerate(entries) if not (y is None or y is ... or isinstance(y, slice))
    ]
    are_adjacent = picking == [*range(picking[0], picking[-1] + 1)] if picking else True
    at = dots[0] if dots else len(entries)
    entries[at : at + 1] = [slice(None)] * spare
    x = build.unsqueeze(x, [axis for axis, entry in enumerate(entries) if entry is None])
    picked = {}
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            x = sliced(x, axis, entry)
        elif entry is not None:
            picked[axis] = entry
    if all(isinstance(y, int | np.integer) and not isinstance(y, bool) for y in picked.values()):
        for axis in reversed(picked):
            x = _entry(x, axis, picked[axis])
        return x
    return _gathered(x, picked, min(picked) if are_adjacent else 0)


def _entry(x: Tensor, axis: int, index: Any) -> Tensor:
    size, at = x.shape[axis], int(index)
    is_inside = sizes.less_equal(-size, at) * sizes.less_equal(at, size - 1)
    build.check(is_inside, "index {} is out of range for an axis of size {}", at, size)
    return arrays.entry(x, axis, arrays.counted_back(at, size))


def _gathered(x: Tensor, picked: dict[int, Any], place: int) -> Tensor:
    """The axes of the broadcast indices go to `place`."""
    others = [axis for axis in range(x.rank) if axis not in picked]
    counts = [x.shape[axis] for axis in picked]
    places = [build.checked_indices(_integers(y), x.shape[axis]) for axis, y in picked.items()]
    x = build.transpose(x, [*others[:place], *picked, *others[place:]])
    x = build.reshape(x, [*x.shape[:place], sizes.product(counts), *x.shape[place + len(counts) :]])
    return arrays.take(x, arrays.ravel(places, counts), place)


@operation
def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x = arrays.flatten(tensor(x)) if axis is None else tensor(x)
    return build.gather(x, _integers(indices), axis or 0)


@operation
def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Tensor:
    x, indices = tensor(x), _integers(indices)
    require(x.rank == indices.rank, f"{x.type} and the indices {indices.type} differ in rank")
    picked = {number: arrays.indices_along(x.shape, number) for number in range(x.rank)}
    return _gathered(x, picked | {build.axis_index(axis, x.rank): indices}, 0)


@operation
def scatter(x: Any, indices: Any, updates: Any, mode: str = "replace") -> Tensor:
    """`x` after `x[indices] = updates`, or with them combined by "sum", "prod", "max" or "min"."""
    x = tensor(x)
    places = build.checked_indices(_integers(indices), x.shape[build.axis_index(0, x.rank)])
    rows = build.broadcast(tensor(updates, x.dtype), [*places.shape, *x.shape[1:]])
    rows = build.reshape(rows, [sizes.product(places.shape), *x.shape[1:]])
    return build.scatter(x, arrays.flatten(places), rows, mode)


class At:
    """`x.at[index]`, whose methods give `x` with those elements changed."""

    def __init__(self, x: Any, index: Any = ...) -> None:
        self._x, self._index = x, index

    def __getitem__(self, index: Any) -> "At":
        return At(self._x, index)

    def get(self) -> Any:
        return self._x[self._index]

    def _update(self, mode: str, values: Any) -> Any:
        return _updated(self._x, self._index, values, mode)

    set, add, multiply = (
        partialmethod(_update, "replace"),
        partialmethod(_update, "sum"),
        partialmethod(_update, "prod"),
    )
    max, min = partialmethod(_update, "max"), partialmethod(_update, "min")


@operation
def _updated(given: Any, index: Any, values: Any, mode: str) -> Any:
    x = tensor(given)
    is_array = not (index is None or index is ... or isinstance(index, tuple | slice))
    if is_array and dtype_of(index) == dtypes.BOOL:
        return _masked(x, tensor(index), tensor(values, x.dtype), mode)
    if is_array:
        return scatter(x, index, values, mode)
    positions = indexed(build.reshape(build.iota([sizes.product(x.shape)]), x.shape), index)
    return build.reshape(tensor(scatter(arrays.flatten(x), positions, values, mode)), x.shape)


def _masked(x: Tensor, mask: Tensor, values: Tensor, mode: str) -> Tensor:
    mask = arrays.expect_shape(mask, "the mask", *x.shape[: mask.rank])
    rest = x.shape[mask.rank :]
    require(values.rank <= len(rest), "all places of a mask get the same value; or use ops.where")
    values = build.broadcast(values, rest)
    new = values if mode == "replace" else build.elementwise(COMBINERS[mode])(x, values)
    return build.select(build.unsqueeze(mask, range(mask.rank, x.rank)), new, x)
