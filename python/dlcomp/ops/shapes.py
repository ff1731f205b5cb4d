"""Making arrays, and rearranging them."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays, slicing
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import (
    Axes,
    axes_from,
    checked_dtype,
    dtype_of,
    promoted,
    shape_from,
    tensor,
)


@operation
def array(x: Any, dtype: Any = None) -> Tensor:
    return tensor(x, None if dtype is None else checked_dtype(dtype))


@operation
def full(shape: Any, value: Any, dtype: Any = None) -> Tensor:
    return build.broadcast(
        tensor(value, None if dtype is None else checked_dtype(dtype)), shape_from(shape)
    )


def zeros(shape: Any, dtype: Any = np.float32) -> Any:
    """Of float32 unless told, where NumPy's are of float64."""
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = np.float32) -> Any:
    return full(shape, 1, dtype)


@operation
def full_like(x: Any, value: Any, dtype: Any = None) -> Tensor:
    filler = tensor(value, dtype_of(x) if dtype is None else checked_dtype(dtype))
    return build.broadcast(filler, tensor(x).shape)


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


@operation
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    require(not isinstance(step, Tensor) and step != 0, "the step must be a constant, and not 0")
    if not any(isinstance(x, Tensor) for x in (start, stop)):
        wanted = None if dtype is None else checked_dtype(dtype)
        return tensor(np.arange(start, stop, step, dtype=wanted))
    first, last, stride = shape_from([start, stop, step])
    count = sizes.ceildiv(sizes.maximum((last - first) * (1 if step > 0 else -1), 0), abs(step))
    return build.cast(build.iota([count]) * stride + first, checked_dtype(dtype or dtypes.INT64))


@operation
def eye(rows: Any, columns: Any = None, dtype: Any = np.float32) -> Tensor:
    shape = shape_from([rows, rows if columns is None else columns])
    return build.cast(build.equal(build.iota(shape, 0), build.iota(shape, 1)), checked_dtype(dtype))


@operation
def reshape(x: Any, shape: Any) -> Tensor:
    """One size may be -1."""
    x, wanted = tensor(x), shape_from(shape)
    require(wanted.count(-1) <= 1, "only one size can be -1")
    if -1 in wanted:
        known = sizes.product(size for size in wanted if size != -1)
        rest = arrays.exact_quotient(sizes.product(x.shape), known, "the number of elements")
        wanted = arrays.with_size(wanted, wanted.index(-1), rest)
    return build.reshape(x, wanted)


def ravel(x: Any) -> Any:
    return reshape(x, -1)


@operation
def transpose(x: Any, axes: Sequence[int] | None = None) -> Tensor:
    x = tensor(x)
    return build.transpose(x, reversed(range(x.rank)) if axes is None else axes)


@operation
def swapaxes(x: Any, first: int, second: int) -> Tensor:
    a, b = axes_from([first, second], (x := tensor(x)).rank)
    return build.transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


@operation
def moveaxis(x: Any, source: int, destination: int) -> Tensor:
    return arrays.move_axis(tensor(x), source, destination)


@operation
def expand_dims(x: Any, axis: int | Sequence[int]) -> Tensor:
    return build.unsqueeze(tensor(x), axis if isinstance(axis, Sequence) else [axis])


@operation
def squeeze(x: Any, axis: Axes = None) -> Tensor:
    x = tensor(x)
    ones = [n for n, size in enumerate(x.shape) if size == 1]
    return slicing.squeeze(x, ones if axis is None else axes_from(axis, x.rank))


@operation
def broadcast_to(x: Any, shape: Any) -> Tensor:
    return build.broadcast(tensor(x), shape_from(shape))


def _pieces(given: Sequence[Any]) -> list[Tensor]:
    require(len(pieces := list(given)) > 0, "there must be at least one array")
    return promoted(*pieces)


@operation
def concatenate(pieces: Sequence[Any], axis: int = 0) -> Tensor:
    return build.concat(_pieces(pieces), axis)


@operation
def stack(pieces: Sequence[Any], axis: int = 0) -> Tensor:
    return arrays.stack(_pieces(pieces), axis)


@operation
def split(x: Any, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Into equal parts, or at the given places."""
    size = (x := tensor(x)).shape[axis := build.axis_index(axis, x.rank)]
    sections = sections.tolist() if isinstance(sections, np.ndarray) else sections
    if not isinstance(sections, Sequence):
        return arrays.split(x, axis, [arrays.exact_quotient(size, sections, "the axis")] * sections)
    return [
        sliced(x, axis, slice(start, stop)) for start, stop in pairwise([None, *sections, None])
    ]


def sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    """As Python slices. The bounds may be traced or symbolic."""
    step = 1 if part.step is None else shape_from(part.step)[0]
    if not isinstance(step, int) or step == 0:
        raise DlcompError("the step of a slice must be a constant, and not 0")
    end = sizes.LARGEST_SIZE if step > 0 else -sizes.LARGEST_SIZE
    (start,) = shape_from(-end if part.start is None else part.start)
    (stop,) = shape_from(end if part.stop is None else part.stop)
    return slicing.strided_slice(x, axis, start, stop, step)


def _width(given: Any) -> Any:
    is_table = isinstance(given, np.ndarray) and given.ndim > 0
    return [*map(_width, given)] if is_table else shape_from([given])[0]


@operation
def pad(
    x: Any, pad_width: Any, mode: slicing.PadMode = "constant", constant_values: Any = 0
) -> Tensor:
    """`mode` is "constant", "reflect", "edge" or "wrap"."""
    require(mode in ("constant", "reflect", "edge", "wrap"), f"there is no mode {mode!r}")
    x = tensor(x)
    try:
        widths = np.broadcast_to(np.array(trees.tree_map(_width, pad_width), object), (x.rank, 2))
    except ValueError:
        raise DlcompError(f"{pad_width!r} is not a pair of widths for each axis") from None
    low, high = map(build.check_shape, widths.T)
    return slicing.pad(x, low, high, mode, tensor(constant_values, x.dtype))


@operation
def flip(x: Any, axis: Axes = None) -> Tensor:
    given = tensor(x)
    return reduce(build.flip, axes_from(axis, given.rank), given)


@operation
def roll(x: Any, shift: int, axis: int) -> Tensor:
    size = (x := tensor(x)).shape[axis := build.axis_index(axis, x.rank)]
    kept = -shape_from(shift)[0] % sizes.maximum(size, 1)
    return build.concat(
        [build.narrow(x, axis, kept, size - kept), build.narrow(x, axis, 0, kept)], axis
    )


@operation
def tile(x: Any, times: Any) -> Tensor:
    counts, x = shape_from(times), tensor(x)
    counts, shape = (1,) * (x.rank - len(counts)) + counts, (1,) * (len(counts) - x.rank) + x.shape
    return slicing.tile(build.reshape(x, shape), counts)


@operation
def repeat(x: Any, times: Any, axis: int | None = None) -> Tensor:
    x = arrays.flatten(tensor(x)) if axis is None else tensor(x)
    return arrays.repeat_each(x, build.axis_index(axis or 0, x.rank), *shape_from([times]))


@operation
def tril(x: Any, k: int = 0) -> Tensor:
    return slicing.trilu(tensor(x), tensor(k, dtypes.INT64), upper=False)


@operation
def triu(x: Any, k: int = 0) -> Tensor:
    return slicing.trilu(tensor(x), tensor(k, dtypes.INT64), upper=True)
