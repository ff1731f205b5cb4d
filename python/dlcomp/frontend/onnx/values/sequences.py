"""Sequences of tensors, made of plain tensors so that they need no support in the IR."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from dlcomp.dialects.core import DType, Sizes, Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays

StaticShape = tuple[int | None, ...]
"""None stands for a size that is not known at compile time."""

ABSENT = -1
"""In a sequence of mixed ranks, the size of an axis that a tensor lacks, or in a shape may lack."""


def static_part(shape: Sequence[Size]) -> StaticShape:
    return tuple(size if isinstance(size, int) else None for size in shape)


def common_shape(a: StaticShape | None, b: StaticShape | None) -> StaticShape | None:
    """What holds of both. None is the shape of no tensor at all, which fits any other."""
    if a is None or b is None:
        return b if a is None else a
    pairs = zip_longest(a, b, fillvalue=ABSENT)
    return tuple(x if x == y else ABSENT if ABSENT in (x, y) else None for x, y in pairs)


@dataclass(frozen=True)
class TensorSequence(ABC):
    """Methods take positions that the caller has checked."""

    dtype: DType

    @property
    @abstractmethod
    def length(self) -> Size: ...

    @property
    @abstractmethod
    def element_shape(self) -> StaticShape | None:
        """What all elements share; None if there can be none."""

    @abstractmethod
    def at(self, position: Size) -> Tensor: ...

    @abstractmethod
    def splice(self, start: Size, stop: Size, *inserted: Tensor) -> TensorSequence:
        """With `inserted` in the place of the elements from `start` up to `stop`."""

    @abstractmethod
    def concat(self, axis: int, *, new_axis: bool) -> Tensor: ...

    @abstractmethod
    def packed(self, element_shape: StaticShape | None) -> PackedSequence:
        """The same sequence, in the form of those whose elements have `element_shape`."""


@dataclass(frozen=True)
class TensorList(TensorSequence):
    """A sequence whose length is static. It costs nothing at run time."""

    items: tuple[Tensor, ...] = ()

    @property
    def length(self) -> int:
        return len(self.items)

    @property
    def element_shape(self) -> StaticShape | None:
        shape = None
        for item in self.items:
            shape = common_shape(shape, static_part(item.shape))
        return shape

    def at(self, position: Size) -> Tensor:
        if isinstance(position, int):
            return self.items[position]
        return self.packed(self.element_shape).at(position)

    def splice(self, start: Size, stop: Size, *inserted: Tensor) -> TensorSequence:
        if isinstance(start, int) and isinstance(stop, int):
            return TensorList(self.dtype, self.items[:start] + inserted + self.items[stop:])
        return self.packed(self.element_shape).splice(start, stop, *inserted)

    def concat(self, axis: int, *, new_axis: bool) -> Tensor:
        return (arrays.stack if new_axis else build.concat)(self.items, axis)

    def packed(self, element_shape: StaticShape | None) -> PackedSequence:
        rank = len(element_shape or ())
        rows = [size for x in self.items for size in (*x.shape, *[ABSENT] * (rank - x.rank))]
        pieces = [*map(arrays.flatten, self.items)] or [build.constant(np.empty(0), self.dtype)]
        shapes = build.reshape(build.from_sizes(rows), [self.length, rank])
        return PackedSequence(self.dtype, build.concat(pieces, 0), shapes, element_shape)


@dataclass(frozen=True)
class PackedSequence(TensorSequence):
    """A sequence of any length."""

    elements: Tensor
    """Those of each tensor in turn, as one vector."""
    shapes: Tensor
    """A row for each tensor."""
    known_shape: StaticShape | None

    @property
    def length(self) -> Size:
        return self.shapes.shape[0]

    @property
    def element_shape(self) -> StaticShape | None:
        return self.known_shape

    def at(self, position: Size) -> Tensor:
        shape = self._shape_at(position)
        run = build.narrow(self.elements, 0, self._offset(position), sizes.product(shape))
        return build.reshape(run, shape)

    def splice(self, start: Size, stop: Size, *inserted: Tensor) -> TensorSequence:
        middle = TensorList(self.dtype, inserted)
        shape = common_shape(self.known_shape, middle.element_shape)
        old, new = self.packed(shape), middle.packed(shape)
        elements = _splice(old.elements, old._offset(start), old._offset(stop), new.elements)
        return PackedSequence(
            self.dtype, elements, _splice(old.shapes, start, stop, new.shapes), shape
        )

    def concat(self, axis: int, *, new_axis: bool) -> Tensor:
        first = self._shape_at(0)
        axis = build.axis_index(axis, len(first) + new_axis)
        for other, size in enumerate(first):
            if new_axis or other != axis:
                column = arrays.entry(self.shapes, 1, other)
                arrays.check_within(column, f"the sizes of axis {other}", size, size)
        if new_axis:
            return arrays.move_axis(build.reshape(self.elements, [self.length, *first]), 0, axis)
        lengths = arrays.entry(self.shapes, 1, axis)
        total = _total(lengths)
        outer, inner = sizes.product(first[:axis]), first[axis + 1 :]
        rows = build.reshape(self.elements, [outer * total, *inner])
        joined = arrays.take(rows, _packed_rows(lengths, outer, total))
        return build.reshape(joined, arrays.with_size(first, axis, total))

    def packed(self, element_shape: StaticShape | None) -> PackedSequence:
        if self.known_shape is None:
            return TensorList(self.dtype).packed(element_shape)
        shapes = arrays.pad_end(self.shapes, 1, len(element_shape or ()), ABSENT)
        return PackedSequence(self.dtype, self.elements, shapes, element_shape)

    @classmethod
    def split(cls, x: Tensor, axis: int, lengths: Tensor) -> PackedSequence:
        """`x` cut along `axis` into pieces of `lengths`, which must add up."""
        outer, total = sizes.product(x.shape[:axis]), x.shape[axis]
        rows = build.reshape(x, [outer * total, *x.shape[axis + 1 :]])
        if outer != 1:
            rows = build.scatter(rows, arrays.flatten(_packed_rows(lengths, outer, total)), rows)
        is_cut = build.equal(arrays.arange(x.rank), axis)
        shapes = build.select(is_cut, arrays.lead(lengths, 2), build.from_sizes(x.shape))
        known = (*static_part(x.shape[:axis]), None, *static_part(x.shape[axis + 1 :]))
        return cls(x.dtype, arrays.flatten(rows), shapes, known)

    @classmethod
    def unstack(cls, x: Tensor) -> PackedSequence:
        """The entries along the first axis of `x`."""
        shapes = build.broadcast(build.from_sizes(x.shape[1:]), [x.shape[0], x.rank - 1])
        return cls(x.dtype, arrays.flatten(x), shapes, static_part(x.shape[1:]))

    def _shape_at(self, position: Size) -> Sizes:
        if self.known_shape is None:
            raise DlcompError("the sequence is empty")
        require(ABSENT not in self.known_shape, "the sequence has tensors of different ranks")
        row = arrays.entry(self.shapes, 0, position)
        return tuple(
            sizes.maximum(build.item(arrays.entry(row, 0, axis)), 0) if size is None else size
            for axis, size in enumerate(self.known_shape)
        )

    def _offset(self, position: Size) -> Size:
        if position == self.length:
            return self.elements.shape[0]
        before = build.narrow(self.shapes, 0, 0, position)
        return _total(build.absolute(build.reduce(before, "prod", [1])))


def _total(counts: Tensor) -> Size:
    return sizes.maximum(build.item(build.reduce(counts, "sum", None)), 0)


def _splice(x: Tensor, start: Size, stop: Size, middle: Tensor) -> Tensor:
    pieces = build.narrow(x, 0, 0, start), middle, build.narrow(x, 0, stop, x.shape[0] - stop)
    return build.concat([piece for piece in pieces if piece.shape[0] != 0] or [middle], 0)


def _packed_rows(lengths: Tensor, outer: Size, total: Size) -> Tensor:
    """Where each row of an [outer, total] tensor is, once it is cut into pieces and packed."""
    ends = build.cumulative(lengths, "sum", 0)
    ones = build.full(lengths.shape, 1, INT64)
    cuts = build.scatter(build.full([total], 0, INT64), ends, ones, "sum")
    piece = build.cumulative(cuts, "sum", 0)
    start, length = arrays.take(ends - lengths, piece), arrays.take(lengths, piece)
    return (
        start * (outer - 1)
        + arrays.indices_along([outer, total], 0) * length
        + arrays.arange(total)
    )
