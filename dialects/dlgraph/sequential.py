"""Ops in which an element of the result depends on the ones before it."""

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import (
    Op,
    Trait,
    common_size,
    declare,
    require_axis,
    require_kind,
    require_same_dtype,
)
from dlcomp.dialects.core.dtypes import INT64, Array, DType
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph.elementwise import ALL_KINDS
from dlcomp.dialects.dlgraph.movement import checked_shape, static
from dlcomp.dialects.dlgraph.reductions import UFUNCS, require_combiner
from dlcomp.dialects.symbolic import sizes

SEQUENTIAL = Trait.PURE | Trait.SEQUENTIAL


@declare("dlgraph", SEQUENTIAL)
class Cumulative(Op):
    """The running "sum", "prod", "max" or "min" along `axis`, each element's own value included."""

    input: Tensor
    kind: str
    axis: int

    def infer(self) -> TensorType:
        require_combiner(self, self.kind, self.input)
        require_axis(self, self.input, self.axis)
        return self.input.type

    def evaluate(self, input: Array) -> Array:
        wide = self.total_type
        return UFUNCS[self.kind].accumulate(input.astype(wide), self.axis, wide).astype(input.dtype)

    @property
    def total_type(self) -> DType:
        """A float32 sum would drift, and stop growing at 2**24 times its terms."""
        is_float_sum = self.kind == "sum" and dtypes.kind(self.input.dtype) == "float"
        return np.dtype(np.float64) if is_float_sum else dtypes.working_type(self.input.dtype)


@declare("dlgraph", SEQUENTIAL)
class Argsort(Op):
    """The int64 indices that sort each row of the last axis, or only the first of them.

    `count` has one entry, which is at most the length of a row. Equal elements keep their order,
    and NaN counts as the greatest.
    """

    input: Tensor
    count: Sizes
    descending: int

    def infer(self) -> TensorType:
        require_kind(self, self.input, *ALL_KINDS)
        require_axis(self, self.input, 0)
        self.require(len(self.count) == 1, "count must have one entry")
        *rows, length = self.input.shape
        self.require(not sizes.at_most(length + 1, *self.count), "count is longer than a row")
        return TensorType(INT64, checked_shape(self, (*rows, *self.count)))

    def evaluate(self, input: Array) -> Array:
        keys, (count,) = input.astype(dtypes.working_type(input.dtype)), static(self.count)
        if self.descending:
            order = keys.shape[-1] - 1 - keys[..., ::-1].argsort(kind="stable")[..., ::-1]
        else:
            order = keys.argsort(kind="stable")
        return np.array(order[..., :count], INT64)


@declare("dlgraph", SEQUENTIAL)
class Scatter(Op):
    """`data`, with `updates[i]` put at `indices[i]` of its first axis, for each `i` in turn.

    `kind` is "replace", or says how to combine, as in `Reduce`. An index outside is skipped.
    """

    data: Tensor
    indices: Tensor
    updates: Tensor
    kind: str

    def infer(self) -> TensorType:
        if self.kind != "replace":
            require_combiner(self, self.kind, self.data)
        require_same_dtype(self, self.data, self.updates)
        self.require(
            (self.indices.dtype, self.indices.rank) == (INT64, 1), "indices must be int64[n]"
        )
        self.require(
            self.data.rank == self.updates.rank >= 1, "ranks must be equal, and at least 1"
        )
        for pair in zip(self.indices.shape + self.data.shape[1:], self.updates.shape, strict=True):
            common_size(self, *pair)
        return self.data.type

    def evaluate(self, data: Array, indices: Array, updates: Array) -> Array:
        result = data.copy()
        inside = (indices >= 0) & (indices < len(data))
        if self.kind == "replace":
            result[indices[inside]] = updates[inside]
        else:
            UFUNCS[self.kind].at(result, indices[inside], updates[inside])
        return result
