"""Ops in which an element of the result depends on the ones before it."""

from dlcomp.dialects import dtypes
from dlcomp.dialects.declare import (
    Op,
    Trait,
    common_size,
    declare,
    require_axis,
    require_kind,
    require_same_dtype,
)
from dlcomp.dialects.dlgraph.elementwise import ALL_KINDS
from dlcomp.dialects.dlgraph.reductions import UFUNCS, require_combiner
from dlcomp.dialects.dtypes import INT64, Array
from dlcomp.dialects.tensor import Tensor, TensorType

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
        wide = dtypes.working_type(input.dtype)
        return UFUNCS[self.kind].accumulate(input.astype(wide), self.axis, wide).astype(input.dtype)


@declare("dlgraph", SEQUENTIAL)
class Argsort(Op):
    """The int64 indices that sort each row of the last axis: ascending, stable, with NaN last."""

    input: Tensor

    def infer(self) -> TensorType:
        require_kind(self, self.input, *ALL_KINDS)
        require_axis(self, self.input, 0)
        return TensorType(INT64, self.input.shape)

    def evaluate(self, input: Array) -> Array:
        return input.astype(dtypes.working_type(input.dtype)).argsort(kind="stable").astype(INT64)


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
