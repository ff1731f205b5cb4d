"""Ops that move elements without computing on them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from mlir import ir

from dlcomp.dialects.core.declare import (
    Op,
    Trait,
    common_size,
    declare,
    require_axis,
    require_kind,
    require_same_dtype,
)
from dlcomp.dialects.core.dtypes import INT64, Array
from dlcomp.dialects.core.fields import Ints, ResultShape, Tensors
from dlcomp.dialects.core.tensor import DYNAMIC, Sizes, Tensor, TensorType, format_shape
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

REARRANGES = Trait.PURE | Trait.REARRANGES
VIEW = REARRANGES | Trait.VIEW


def checked_shape(op: Op, shape: Sizes) -> Sizes:
    static = [size for size in shape if isinstance(size, int)]
    if any(size < 0 for size in static):
        op.refuse(f"negative size in {format_shape(shape)}")
    if math.prod(filter(None, static)) > sizes.LARGEST_SIZE:
        op.refuse(f"{format_shape(shape)} is too large")
    return shape


def require_per_axis(op: Op, rank: int, **lists: Sizes) -> None:
    for name, entries in lists.items():
        op.require(len(entries) == rank, f"{name} must have {rank} entries, not {len(entries)}")


class View(Op):
    """Each element is the element of `input` at `source_index`."""

    input: Tensor

    def source_index(self, index: Sizes) -> Sizes:
        raise NotImplementedError


@declare("dlgraph", Trait.PURE | Trait.VIEW)
class Iota(Op):
    """A tensor of int64 in which each element is its own index along `axis`."""

    shape: Sizes
    axis: int

    def infer(self) -> TensorType:
        self.require(0 <= self.axis < len(self.shape), f"there is no axis {self.axis}")
        return TensorType(INT64, checked_shape(self, self.shape))

    def evaluate(self) -> Array:
        shape = static(self.shape)
        return np.broadcast_to(np.indices(shape, INT64, sparse=True)[self.axis], shape)


@declare("dlgraph", VIEW)
class Broadcast(View):
    """Repeats `input` to `shape` as NumPy does. A dynamic size of 1 is repeated too."""

    input: Tensor
    shape: Sizes

    @property
    def source_shape(self) -> Sizes:
        """That of `input`, at the rank of the result."""
        return (1,) * (len(self.shape) - self.input.rank) + self.input.shape

    def infer(self) -> TensorType:
        given = self.input.shape
        if len(given) > len(self.shape) or any(
            old not in (1, new) and sizes.equal(old, 1) == 0 and sizes.equal(old, new) == 0
            for old, new in zip(reversed(given), reversed(self.shape))
        ):
            self.refuse(f"cannot broadcast {format_shape(given)} to {format_shape(self.shape)}")
        return self.input.type.with_shape(checked_shape(self, self.shape))

    def evaluate(self, input: Array) -> Array:
        return np.broadcast_to(input, static(self.shape))

    def source_index(self, index: Sizes) -> Sizes:
        added = len(self.shape) - self.input.rank
        axes = zip(index[added:], self.input.shape, self.shape[added:], strict=True)
        # An axis that may or may not be repeated gets a stride of 0 or 1 at run time.
        return tuple(at if old == new else at * (1 - sizes.equal(old, 1)) for at, old, new in axes)


@declare("dlgraph", VIEW)
class Reshape(View):
    """The same elements in the same row-major order, with another shape."""

    input: Tensor
    shape: Sizes

    def infer(self) -> TensorType:
        given = self.input.shape
        if sizes.equal(sizes.product(given), sizes.product(self.shape)) == 0:
            self.refuse(f"cannot reshape {format_shape(given)} to {format_shape(self.shape)}")
        return self.input.type.with_shape(checked_shape(self, self.shape))

    def evaluate(self, input: Array) -> Array:
        return input.reshape(static(self.shape))

    def source_index(self, index: Sizes) -> Sizes:
        old, new = self.input.shape, self.shape
        source: list[Size] = [0] * len(old)
        for old_axes, new_axes in matching_axes(old, new):
            strides = sizes.row_major_strides([new[axis] for axis in new_axes])
            rest = sizes.dot([index[axis] for axis in new_axes], strides)
            for axis in reversed(old_axes[1:]):
                outer = sizes.floordiv(rest, old[axis])
                rest, source[axis] = outer, rest - outer * old[axis]
            if old_axes:
                source[old_axes[0]] = rest
        return tuple(source)


def matching_axes(old: Sizes, new: Sizes) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of axes that hold the same elements on both sides. Axes of size 1 are in none."""
    left, right = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    tail = []
    while len(left) > 1 < len(right) and old[left[-1]] == new[right[-1]]:
        tail.append(([left.pop()], [right.pop()]))  # What lies before may match only at run time.
    while left or right:
        candidates = itertools.product(range(1, len(left) + 1), range(1, len(right) + 1))
        i, j = next(
            (
                (i, j)
                for i, j in candidates
                if sizes.product(old[a] for a in left[:i])
                == sizes.product(new[a] for a in right[:j])
                and (i == len(left)) == (j == len(right))
            ),
            (len(left), len(right)),
        )
        yield left[:i], right[:j]
        left, right = left[i:], right[j:]
    yield from reversed(tail)


@declare("dlgraph", VIEW)
class Transpose(View):
    """Axis `i` of the result is axis `perm[i]` of the input."""

    input: Tensor
    perm: Ints

    def infer(self) -> TensorType:
        self.require(
            sorted(self.perm) == [*range(self.input.rank)], "perm must name each axis once"
        )
        return self.input.type.with_shape(self.input.shape[axis] for axis in self.perm)

    def evaluate(self, input: Array) -> Array:
        return input.transpose(self.perm)

    def source_index(self, index: Sizes) -> Sizes:
        return tuple(index[self.perm.index(axis)] for axis in range(len(index)))


@declare("dlgraph", VIEW)
class Slice(View):
    """Element `i` along each axis is element `start + i * step` of the input, which must exist."""

    input: Tensor
    starts: Sizes
    steps: Sizes
    shape: Sizes

    def infer(self) -> TensorType:
        require_per_axis(
            self, self.input.rank, starts=self.starts, steps=self.steps, shape=self.shape
        )
        if all(sizes.at_most(1, count) for count in self.shape):
            axes = zip(self.starts, self.steps, self.shape, self.input.shape, strict=True)
            for start, step, count, size in axes:
                for index in (start, start + (count - 1) * step):
                    if sizes.at_most(index, -1) or sizes.at_most(size, index):
                        self.refuse(f"index {index} is outside an axis of size {size}")
        return self.input.type.with_shape(checked_shape(self, self.shape))

    def evaluate(self, input: Array) -> Array:
        if 0 in self.shape:
            return np.empty(static(self.shape), input.dtype)
        axes = zip(static(self.starts), static(self.steps), static(self.shape), strict=True)
        for axis, (start, step, count) in enumerate(axes):
            if (start, step, count) != (0, 1, input.shape[axis]):
                input = input.take(start + step * np.arange(count), axis)
        return input

    def source_index(self, index: Sizes) -> Sizes:
        axes = zip(self.starts, self.steps, index, strict=True)
        return tuple(start + step * at for start, step, at in axes)


@declare("dlgraph", REARRANGES)
class Pad(Op):
    """Puts copies of the scalar `value` before, after and between the elements of each axis.

    A negative `low` or `high` takes elements away.
    """

    input: Tensor
    value: Tensor
    low: Sizes
    high: Sizes
    interior: Ints

    def infer(self) -> TensorType:
        require_per_axis(
            self, self.input.rank, low=self.low, high=self.high, interior=self.interior
        )
        require_same_dtype(self, self.input, self.value)
        self.require(self.value.rank == 0, "value must have rank 0")
        self.require(all(gap >= 0 for gap in self.interior), "interior must not be negative")
        return self.input.type.with_shape(checked_shape(self, self.padded(self.input.shape)))

    def padded(self, shape: Sizes) -> Sizes:
        axes = zip(shape, self.low, self.high, self.interior, strict=True)
        return tuple(a + size + sizes.maximum(size - 1, 0) * gap + b for size, a, b, gap in axes)

    def evaluate(self, input: Array, value: Array) -> Array:
        result = np.full(static(self.padded(input.shape)), value, np.result_type(input, value))
        sources, places = [], []
        for axis, (low, gap) in enumerate(zip(static(self.low), self.interior, strict=True)):
            positions = low + (gap + 1) * np.arange(input.shape[axis])
            kept = (positions >= 0) & (positions < result.shape[axis])
            sources.append(np.flatnonzero(kept))
            places.append(positions[kept])
        result[np.ix_(*places)] = input[np.ix_(*sources)]
        return result


@declare("tensor", REARRANGES | Trait.HOST)
class Concat(Op):
    """Joins tensors along axis `dim`."""

    pieces: Tensors
    dim: int

    def infer(self) -> TensorType:
        first = self.pieces[0]
        require_axis(self, first, self.dim)
        require_same_dtype(self, *self.pieces)
        self.require(all(x.rank == first.rank for x in self.pieces), "ranks must be equal")
        axes = enumerate(zip(*(piece.shape for piece in self.pieces), strict=True))
        return first.type.with_shape(
            sizes.total(axis) if number == self.dim else common_size(self, *axis)
            for number, axis in axes
        )

    def evaluate(self, *pieces: Array) -> Array:
        return np.concatenate(pieces, self.dim)


@declare("tensor", Trait.PURE | Trait.HOST, name="cast")
class Retype(Op):
    """The same tensor, under a type that states more or fewer of its sizes."""

    input: Tensor
    shape: ResultShape

    def known_shape(self) -> list[Size]:
        pairs = zip(self.shape, self.input.shape, strict=True)
        return [old if new == DYNAMIC else new for new, old in pairs]

    def infer(self) -> TensorType:
        return self.input.type.with_shape(self.known_shape())

    def evaluate(self, input: Array) -> Array:
        return input


def retype(tensor: Tensor, to: ir.Type) -> Tensor:
    """Regions and functions need types to be equal, where ops are content with equal sizes."""
    if tensor.value.type == to:
        return tensor
    return Tensor(ir.Operation.create(Retype.name, [to], [tensor.value]).result)


@declare("dlgraph", Trait.PURE)
class Gather(Op):
    """NumPy's `take`, by signed indices or bytes. Each is clamped; an empty axis gives 0."""

    data: Tensor
    indices: Tensor
    axis: int

    def infer(self) -> TensorType:
        require_axis(self, self.data, self.axis)
        if self.indices.dtype != np.uint8:
            require_kind(self, self.indices, "signed")
        shape = self.data.shape
        return self.data.type.with_shape(
            shape[: self.axis] + self.indices.shape + shape[self.axis + 1 :]
        )

    def evaluate(self, data: Array, indices: Array) -> Array:
        if data.shape[self.axis] == 0:
            shape = data.shape[: self.axis] + indices.shape + data.shape[self.axis + 1 :]
            return np.zeros(shape, data.dtype)
        return np.asarray(data.take(indices, self.axis, mode="clip"), data.dtype)

    def evaluate_sizes(self, data: Array, indices: Array) -> Array | None:
        return None if indices.dtype == object else self.evaluate(data, indices)


def static(values: Sizes) -> Ints:
    """Sizes that are known to be plain ints, as they are in `evaluate`."""
    ints = tuple(value for value in values if isinstance(value, int))
    assert len(ints) == len(values), f"{values} is not static"
    return ints
