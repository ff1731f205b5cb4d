"""Operators that make tensors from attributes and sizes."""

import numpy as np

from dlcomp.dialects.core import Array, DType, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import check_never, checked_shape
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Floats, Ints, Strings, importer
from dlcomp.frontend.onnx.values.static import size_list


@importer("Constant")
def constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_string: str | None = None,
    value_strings: Strings | None = None,
) -> Tensor:
    is_numeric = value_string is None and value_strings is None
    require(is_numeric, "tensors of type string are not supported")
    given = [x for x in (value, sparse_value) if x is not None]
    given += [np.array(x, np.float32) for x in (value_float, value_floats) if x is not None]
    given += [np.array(x, np.int64) for x in (value_int, value_ints) if x is not None]
    require(len(given) == 1, f"it must have one value, but has {len(given)}")
    return build.constant(given[0])


@importer("ConstantOfShape", since=9)
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    filler = build.constant(np.float32(0) if value is None else value)
    return build.broadcast(build.reshape(filler, ()), checked_shape(size_list(shape, "the shape")))


@importer("EyeLike", since=9)
def eye_like(x: Tensor, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, f"the input must be a matrix, but is {x.type}")
    on_diagonal = build.equal(
        arrays.indices_along(x.shape, 1) - arrays.indices_along(x.shape, 0), k
    )
    return build.cast(on_diagonal, x.dtype if dtype is None else dtype)


@importer("Range", since=11)
def arange(
    start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: DType = dtypes.FLOAT32
) -> Tensor:
    dtype = start.dtype
    start, limit, delta = (widen(build.reshape(x, ())) for x in (start, limit, delta))
    check_never(build.equal(delta, 0), "the step must not be 0")
    if dtypes.kind(dtype) == "float":
        count = build.item(build.cast(-build.floor((start - limit) / delta), dtypes.INT64))
    else:
        distance, step = build.item(limit) - build.item(start), build.item(delta)
        if dtype == dtypes.INT64 and max(map(abs, sizes.bounds(distance))) >= 2**63:
            apart = build.cast(limit, np.dtype(float)) - build.cast(start, np.dtype(float))
            overflows = build.less_equal(2.0**63, build.absolute(apart))
            check_never(overflows, "the start and the limit are too far apart")
        ahead = sizes.select(sizes.less_equal(0, step), distance, -distance)
        count = (ahead - 1) // sizes.maximum(step, -step) + 1  # `ceildiv` could overflow.
    steps = build.iota(checked_shape([sizes.maximum(count, 0)]))
    return build.cast(build.cast(steps, start.dtype) * delta + start, dtype)


@importer("OneHot", since=9)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = build.axis_index(axis, indices.rank + 1)
    (count,) = checked_shape([build.item(build.cast(depth, dtypes.INT64))])
    build.check_equal(sizes.product(values.shape), 2, "the numbers of values given and needed")
    off, on = (arrays.entry(arrays.flatten(values), 0, index) for index in range(2))
    indices = build.unsqueeze(build.cast(indices, dtypes.INT64), [axis])
    indices = build.select(build.less(indices, 0), indices + count, indices)
    classes = arrays.lead(build.iota([count]), indices.rank - axis)
    return build.select(build.equal(indices, classes), on, off)
