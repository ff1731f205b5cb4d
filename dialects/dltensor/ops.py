"""`dltensor`: each op writes into a destination, and layouts are explicit.

Every computing op of `dlgraph` is an op here too, with the destination after its inputs. This
module has the ops that exist at this level alone.
"""

from dataclasses import dataclass

import numpy as np

from dlcomp.dialects.core.declare import Op, Trait, common_size, declare, require_same_dtype
from dlcomp.dialects.core.dtypes import INT8, INT32, Array
from dlcomp.dialects.core.fields import Ints, ResultDType
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph import movement
from dlcomp.dialects.dlgraph.host import Identity
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size


@declare("dltensor", Trait.ALLOCATES | Trait.HOST)
class Empty(Op):
    """A destination, whose contents are undefined."""

    shape: Sizes
    dtype: ResultDType

    def infer(self) -> TensorType:
        return TensorType(self.dtype, movement.checked_shape(self, self.shape))

    def evaluate(self) -> Array:
        return np.zeros(movement.static(self.shape), self.dtype)


def into_new(op: Op) -> Tensor:
    """Builds `op` with a destination of its own."""
    inferred = op.infer()
    assert isinstance(inferred, TensorType)
    out = Empty(inferred.shape, inferred.dtype).build()
    return Tensor(op.create_checked(inferred, out).result)


@dataclass(frozen=True)
class Layout:
    """A physical shape: axis `axis` is cut into blocks of `block`, which become the last axis.

    The other axes, and the count of blocks in place of `axis`, come in the order `order`.
    """

    order: Ints
    axis: int
    block: int

    def physical_shape(self, shape: Sizes) -> Sizes:
        outer = [sizes.ceildiv(n, self.block) if i == self.axis else n for i, n in enumerate(shape)]
        return (*(outer[axis] for axis in self.order), self.block)

    def physical_index(self, index: Sizes) -> Sizes:
        outer = [at // self.block if i == self.axis else at for i, at in enumerate(index)]
        return (*(outer[axis] for axis in self.order), index[self.axis] % self.block)

    def logical_index(self, index: Sizes) -> Sizes:
        outer: list[Size] = [index[self.order.index(axis)] for axis in range(len(self.order))]
        outer[self.axis] = outer[self.axis] * self.block + index[-1]
        return tuple(outer)


class Relayout(Op):
    input: Tensor
    order: Ints
    axis: int
    block: int

    @property
    def layout(self) -> Layout:
        return Layout(self.order, self.axis, self.block)

    def require_layout(self, rank: int) -> None:
        self.require(sorted(self.order) == [*range(rank)], "order must name each axis once")
        self.require(0 <= self.axis < rank, f"there is no axis {self.axis}")
        self.require(self.block >= 1, "block must be positive")


@declare("dltensor", movement.REARRANGES)
class Pack(Relayout):
    """Puts a tensor into a `Layout`. The last block is filled up with zeros."""

    input: Tensor
    order: Ints
    axis: int
    block: int

    def infer(self) -> TensorType:
        self.require_layout(self.input.rank)
        return self.input.type.with_shape(self.layout.physical_shape(self.input.shape))

    def evaluate(self, input: Array) -> Array:
        size = input.shape[self.axis]
        blocks = -(-size // self.block)
        if padding := blocks * self.block - size:
            input = np.pad(input, [(0, padding * (i == self.axis)) for i in range(input.ndim)])
        split = (*input.shape[: self.axis], blocks, self.block, *input.shape[self.axis + 1 :])
        blocked = np.moveaxis(input.reshape(split), self.axis + 1, -1)
        return blocked.transpose(*self.order, input.ndim)


@declare("dltensor", movement.VIEW)
class Unpack(Relayout, movement.View):
    """Takes a tensor of shape `shape` out of a `Layout`."""

    input: Tensor
    order: Ints
    axis: int
    block: int
    shape: Sizes

    def infer(self) -> TensorType:
        self.require_layout(len(self.shape))
        self.require(self.input.rank == len(self.shape) + 1, "the input must have one more axis")
        for pair in zip(self.input.shape, self.layout.physical_shape(self.shape), strict=True):
            common_size(self, *pair)
        return self.input.type.with_shape(movement.checked_shape(self, self.shape))

    def evaluate(self, input: Array) -> Array:
        shape = movement.static(self.shape)
        blocked = input.transpose(*np.argsort(self.order), len(shape))
        padded = [
            blocked.shape[i] * self.block if i == self.axis else n for i, n in enumerate(shape)
        ]
        return np.moveaxis(blocked, -1, self.axis + 1).reshape(padded)[tuple(map(slice, shape))]

    def source_index(self, index: Sizes) -> Sizes:
        return self.layout.physical_index(index)


def pack(input: Tensor, layout: Layout) -> Tensor:
    return into_new(Pack(input, layout.order, layout.axis, layout.block))


def unpack(input: Tensor, layout: Layout, shape: Sizes) -> Tensor:
    return into_new(Unpack(input, layout.order, layout.axis, layout.block, shape))


@declare("dltensor", Trait.PURE | Trait.DESTINATION)
class Insert(Op):
    """`into`, with `input` written over the part of it that begins at `starts`."""

    input: Tensor
    into: Tensor
    starts: Sizes

    def infer(self) -> TensorType:
        require_same_dtype(self, self.input, self.into)
        movement.require_per_axis(self, self.into.rank, starts=self.starts, input=self.input.shape)
        for start, count, size in zip(self.starts, self.input.shape, self.into.shape, strict=True):
            fits = sizes.less_equal(0, start) * sizes.less_equal(start + count, size)
            self.require(fits != 0, "the input does not fit")
        return self.into.type

    def evaluate(self, input: Array, into: Array) -> Array:
        result = into.copy()
        places = zip(movement.static(self.starts), input.shape, strict=True)
        result[tuple(slice(start, start + count) for start, count in places)] = input
        return result


@declare("dltensor", Trait.ALLOCATES)
class Border(Op):
    """The scalar `value` in the first `low` and the last `high` places of each axis.

    The inside is undefined: an `Insert` is to fill it.
    """

    value: Tensor
    shape: Sizes
    low: Sizes
    high: Sizes

    def infer(self) -> TensorType:
        movement.require_per_axis(self, len(self.shape), low=self.low, high=self.high)
        self.require(self.value.rank == 0, "value must have rank 0")
        return self.value.type.with_shape(movement.checked_shape(self, self.shape))

    def evaluate(self, value: Array) -> Array:
        return np.full(movement.static(self.shape), value, value.dtype)


# Tuning logs key a kernel by its text, so the printed name is stored data.
@declare("dltensor", Trait.PURE, name="stash")
class IntermediateBuffer(Identity):
    """The same tensor. In a kernel it ends one part, and waits in scratch for the next."""

    input: Tensor


@declare("dltensor", Trait.PURE | Trait.VIEW)
class WidenReduced(Widen):
    """A `widen` of int8 weights that are all between -64 and 64."""

    input: Tensor

    def infer(self) -> TensorType:
        self.require(self.input.dtype == INT8, "the input must be of int8")
        return super().infer()


@declare("dltensor", Trait.PURE)
class VisibleKeys(Op):
    """The same tensor: attention's weights, which are 0 before key `first` and after key `last`.

    Those two have the other axes, or size 1 in their place. In a row where `first` is the greater,
    any weight may count.
    """

    input: Tensor
    first: Tensor
    last: Tensor

    def infer(self) -> TensorType:
        for bound in self.inputs[1:]:
            is_per_row = bound.rank == self.input.rank - 1 and bound.dtype == INT32
            self.require(is_per_row, "the bounds must be of int32, and have one axis less")
        return self.input.type

    def evaluate(self, input: Array, *bounds: Array) -> Array:
        return input


@declare("dltensor", Trait.PURE)
class PlainKeys(VisibleKeys):
    """As `visible_keys`. From key `first` to before `plain_end`, equal products give equal scores.

    So there, one key's element of the mask may stand for all.
    """

    plain_end: Tensor
