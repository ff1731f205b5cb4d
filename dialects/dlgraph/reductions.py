"""Ops that combine many elements into each one of their result, in any order."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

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
from dlcomp.dialects.core.dtypes import Array, DType
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.dialects.dlgraph.elementwise import NUMBERS, Add, Binary, Max, Min, Mul
from dlcomp.dialects.dlgraph.movement import checked_shape, require_per_axis, static
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

REDUCES = Trait.PURE | Trait.REDUCES

COMBINERS: dict[str, type[Binary]] = {"sum": Add, "prod": Mul, "max": Max, "min": Min}
UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def neutral(kind: str, dtype: DType) -> float:
    """What a reduction of no elements gives."""
    lowest, highest = dtypes.extremes(dtype)
    return {"sum": 0, "prod": 1, "max": lowest, "min": highest}[kind]


def require_combiner(op: Op, kind: str, input: Tensor) -> None:
    op.require(kind in COMBINERS, f"kind must be one of {', '.join(COMBINERS)}, not '{kind}'")
    require_kind(op, input, *COMBINERS[kind].kinds)


def widen(array: Array) -> Array:
    """Floats are combined in float64, so that the oracle is closer than what it judges."""
    return array.astype(np.float64) if dtypes.kind(array.dtype) == "float" else array


def window_positions(shape: Sizes, window: Sizes, strides: Ints, dilations: Ints) -> Sizes:
    """How many times a window fits along each axis."""
    axes = zip(shape, window, strides, dilations, strict=True)
    return tuple((size - (width - 1) * gap - 1) // step + 1 for size, width, step, gap in axes)


def _require_steps(op: Op, rank: int, strides: Ints, dilations: Ints) -> None:
    require_per_axis(op, rank, strides=strides, dilations=dilations)
    op.require(all(x >= 1 for x in strides + dilations), "strides and dilations must be positive")


def _taps(
    shape: Ints, window: Ints, strides: Ints, dilations: Ints
) -> Iterator[tuple[Ints, tuple[slice, ...]]]:
    """Each place in the window, with the elements that it visits."""
    counts = static(window_positions(shape, window, strides, dilations))
    for tap in itertools.product(*map(range, window)):
        axes = zip(tap, counts, strides, dilations, strict=True)
        yield (
            tap,
            tuple(slice(at * gap, at * gap + count * step, step) for at, count, step, gap in axes),
        )


@declare("dlgraph", REDUCES)
class Reduce(Op):
    """The "sum", "prod", "max" or "min" over `axes`, which the result lacks."""

    input: Tensor
    kind: str
    axes: Ints

    def infer(self) -> TensorType:
        require_combiner(self, self.kind, self.input)
        self.require(list(self.axes) == sorted(set(self.axes)), "axes must be ascending")
        for axis in self.axes:
            require_axis(self, self.input, axis)
        kept = (size for axis, size in enumerate(self.input.shape) if axis not in self.axes)
        return self.input.type.with_shape(kept)

    def evaluate(self, input: Array) -> Array:
        wide, start = widen(input), neutral(self.kind, input.dtype)
        total = UFUNCS[self.kind].reduce(wide, self.axes, dtype=wide.dtype, initial=start)
        return np.asarray(total).astype(input.dtype)


@declare("dlgraph", REDUCES)
class Window(Op):
    """As `Reduce`, over each position of a window that slides within the input."""

    input: Tensor
    kind: str
    window: Ints
    strides: Ints
    dilations: Ints

    def infer(self) -> TensorType:
        require_combiner(self, self.kind, self.input)
        require_per_axis(self, self.input.rank, window=self.window)
        self.require(all(width >= 1 for width in self.window), "the window must not be empty")
        _require_steps(self, self.input.rank, self.strides, self.dilations)
        shape = window_positions(self.input.shape, self.window, self.strides, self.dilations)
        return self.input.type.with_shape(checked_shape(self, shape))

    def evaluate(self, input: Array) -> Array:
        wide = widen(input)
        taps = _taps(input.shape, self.window, self.strides, self.dilations)
        total = wide[next(taps)[1]]
        for _, visited in taps:
            total = UFUNCS[self.kind](total, wide[visited])
        return np.asarray(total).astype(input.dtype)


@declare("dlgraph", REDUCES)
class Contract(Op):
    """A sum of products in Einstein's notation, such as "bmk,bkn->bmn". Nothing is broadcast."""

    lhs: Tensor
    rhs: Tensor
    equation: str

    def labels(self) -> tuple[str, str, str]:
        """Those of `lhs`, of `rhs` and of the result."""
        lhs, rhs, result = re.split(",|->", self.equation)
        return lhs, rhs, result

    def summed(self) -> list[str]:
        lhs, rhs, result = self.labels()
        return [label for label in dict.fromkeys(lhs + rhs) if label not in result]

    def axes(self) -> Contraction[str]:
        lhs, rhs, result = self.labels()
        return Contraction.of(result, self.summed(), lhs.__contains__, rhs.__contains__)

    def count(self, labels: Iterable[str]) -> Size:
        """How many combinations of these axes there are."""
        return sizes.product(map(self.extents().__getitem__, labels))

    def extents(self) -> dict[str, Size]:
        lhs, rhs, _ = self.labels()
        extents: dict[str, Size] = {}
        for label, size in zip(lhs + rhs, self.lhs.shape + self.rhs.shape, strict=True):
            extents[label] = common_size(self, extents.get(label, size), size)
        return extents

    def infer(self) -> TensorType:
        require_same_dtype(self, self.lhs, self.rhs)
        require_kind(self, self.lhs, *NUMBERS)
        form = f"[a-zA-Z]{{{self.lhs.rank}}},[a-zA-Z]{{{self.rhs.rank}}}->[a-zA-Z]*"
        self.require(bool(re.fullmatch(form, self.equation)), "each axis needs one letter")
        result, extents = self.labels()[2], self.extents()
        self.require(len(extents.keys() & result) == len(result), "bad letters in the result")
        return self.lhs.type.with_shape(checked_shape(self, tuple(extents[x] for x in result)))

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        total = np.einsum(self.equation, widen(lhs), widen(rhs), optimize=True)
        return np.asarray(total).astype(lhs.dtype)


@declare("dlgraph", REDUCES)
class Conv(Op):
    """Cross-correlates [batch, channels, ...] with [features, channels / groups, ...].

    It has no padding or input dilation of its own: a `Pad` before it gives both.
    """

    input: Tensor
    weights: Tensor
    strides: Ints
    dilations: Ints
    groups: int

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads only its own position."""
        return {*self.weights.shape[2:], *self.strides} == {1}

    @property
    def is_depthwise(self) -> bool:
        """Whether each feature reads only its own channel."""
        return self.groups == self.weights.shape[0] == self.input.shape[1]

    def infer(self) -> TensorType:
        require_same_dtype(self, self.input, self.weights)
        require_kind(self, self.input, *NUMBERS)
        self.require(
            self.input.rank == self.weights.rank >= 2, "ranks must be equal, and at least 2"
        )
        _require_steps(self, self.input.rank - 2, self.strides, self.dilations)
        (batch, channels, *space), (features, depth, *window) = self.input.shape, self.weights.shape
        divides = self.groups >= 1 and not (isinstance(features, int) and features % self.groups)
        self.require(divides, f"{features} features do not divide into {self.groups} groups")
        common_size(self, channels, depth * self.groups)
        positions = window_positions(tuple(space), tuple(window), self.strides, self.dilations)
        return self.input.type.with_shape(checked_shape(self, (batch, features, *positions)))

    def evaluate(self, input: Array, weights: Array) -> Array:
        (batch, _, *space), (features, depth, *window) = input.shape, weights.shape
        geometry = tuple(space), tuple(window), self.strides, self.dilations
        positions = static(window_positions(*geometry))
        data = widen(input).reshape(batch, self.groups, depth, *space)
        filters = widen(weights).reshape(self.groups, features // self.groups, depth, *window)
        total = np.zeros((batch, *filters.shape[:2], *positions), data.dtype)
        for tap, visited in _taps(*geometry):
            places: tuple[Any, ...] = (..., *visited), (..., *tap)
            operands = data[places[0]], filters[places[1]]
            total += np.einsum("ngc...,gfc->ngf...", *operands, optimize=True)
        return total.reshape(batch, features, *positions).astype(input.dtype)
