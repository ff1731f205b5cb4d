"""Constants, checks, and the bridge between tensors and sizes."""

import math
import secrets

import numpy as np
from mlir import ir

from dlcomp.dialects.core.declare import Op, Trait, declare, require_kind
from dlcomp.dialects.core.dtypes import INT64, Array
from dlcomp.dialects.core.fields import ResultDType, ResultShape
from dlcomp.dialects.core.tensor import DYNAMIC, Sizes, Tensor, TensorType, current_context
from dlcomp.errors import DlcompError

MOST_REPORTED_VALUES = 8


class Literal(Op):
    """A tensor that is known at compile time."""


@declare("dlgraph", Trait.PURE | Trait.HOST)
class Constant(Literal):
    """A small constant, written out in the IR."""

    value: Array

    def infer(self) -> TensorType:
        return TensorType(self.value.dtype, self.value.shape)

    def evaluate(self) -> Array:
        return self.value


@declare("dlgraph", Trait.PURE | Trait.HOST)
class Weight(Literal):
    """A constant whose bytes, in row-major order, are in the weight store under `key`."""

    key: str
    dtype: ResultDType
    shape: ResultShape

    def infer(self) -> TensorType:
        self.require(DYNAMIC not in self.shape, "the shape must be static")
        return TensorType(self.dtype, self.shape)

    def evaluate(self) -> Array:
        content = current_context().weights[self.key]
        expected = math.prod(self.shape) * self.dtype.itemsize
        self.require(content.size == expected, f"has {content.size} bytes, not {expected}")
        return content.view(self.dtype).reshape(self.shape)


@declare("dlgraph", Trait.PURE | Trait.VIEW)
class FromSizes(Op):
    """A vector of int64 that holds `values`."""

    values: Sizes

    def infer(self) -> TensorType:
        return TensorType(INT64, (len(self.values),))

    def evaluate(self) -> Array:
        return np.array(self.values, INT64)

    def evaluate_sizes(self) -> Array:
        return np.array(self.values, object)


@declare("dlgraph", Trait.PURE | Trait.HOST)
class Item(Op):
    """The one element of an integer or boolean tensor of rank 0, as an `index`."""

    input: Tensor

    def infer(self) -> ir.Type:
        require_kind(self, self.input, "bool", "signed", "unsigned")
        self.require(self.input.rank == 0, f"expected rank 0, not {self.input.type}")
        return ir.IndexType.get()

    def evaluate(self, input: Array) -> int:
        return int(input.astype(INT64))


@declare("dlgraph", Trait.HOST)
class Draw(Op):
    """An `index` that differs each time, for random numbers to be derived from.

    If `repeatable` is 1, it counts such draws since the model was loaded; else it is unforeseeable.
    """

    repeatable: int

    def infer(self) -> ir.Type:
        return ir.IndexType.get()

    def evaluate(self) -> int:
        return next(current_context().draws) if self.repeatable else secrets.randbits(63)


class Identity(Op):
    """Gives its input, and is there to tell some pass something."""

    input: Tensor

    def infer(self) -> TensorType:
        return self.input.type

    def evaluate(self, input: Array) -> Array:
        return input


@declare("dlgraph", Trait.HOST)
class Barrier(Identity):
    """The same tensor. No pass merges, folds, moves or fuses anything across it."""

    input: Tensor


@declare("dlgraph", Trait.HOST)
class Check(Op):
    """Stops the run if one of `conditions` is 0. Each `{}` in `message` shows one of `values`."""

    conditions: Sizes
    message: str
    values: Sizes

    def infer(self) -> None:
        self.require(self.message.count("{}") == len(self.values), "each value needs a {}")
        self.require(len(self.values) <= MOST_REPORTED_VALUES, "too many values to report")

    def evaluate(self) -> None:
        if 0 in self.conditions:
            raise DlcompError(self.filled_message())

    def filled_message(self) -> str:
        pieces = self.message.split("{}")
        return "".join(f"{a}{b}" for a, b in zip(pieces, [*self.values, ""], strict=True))
