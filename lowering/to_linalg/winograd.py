"""The element rules of Winograd's transforms, and of their guard.

An element is one case of several, chosen by its index. A schedule unrolls the cases, and they then
share their loads and the sums along one axis.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Sizes
from dlcomp.dialects.core.dtypes import INT32
from dlcomp.dialects.dltensor.winograd import Tiling, WinogradInput, WinogradOutput
from dlcomp.dialects.dltensor.winograd_guard import CEILING, WinogradGuard
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import (
    Values,
    branch,
    compare,
    constant,
    integer_type,
    op,
    select,
)
from dlcomp.lowering.generic import counters
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.elements import Stage, element_rule, summed_axes
from dlcomp.lowering.to_linalg.row_products import row_product


def _times_row(stage: Stage, matrix: Array, row: Size, vectors: list[Values]) -> Values:
    """The product of that row with each of `vectors`."""

    def from_case(number: int) -> Values:
        def this() -> Values:
            return [row_product(matrix, number, x) for x in vectors]

        if number == len(matrix) - 1 or (is_here := sizes.equal(row, number)) == 1:
            return this()
        others, types = partial(from_case, number + 1), [x[0].type for x in vectors]
        return (
            others()
            if is_here == 0
            else branch(stage, stage.condition(is_here), types, this, others)
        )

    return from_case(0)


def _transformed(
    stage: Stage, matrices: Sequence[Array], rows: Sizes, read: Callable[[Sizes], ir.Value]
) -> ir.Value:
    """One element of a small tensor, once each axis is multiplied by its matrix."""
    places = product(*(range(x.shape[1]) for x in reversed(matrices)))
    values: Values = [read(at[::-1]) for at in places]
    for matrix, row in zip(matrices, rows):
        width = matrix.shape[1]
        vectors = [values[start : start + width] for start in range(0, len(values), width)]
        values = _times_row(stage, matrix, row, vectors)
    return values[0]


@element_rule
def _input(source: WinogradInput, index: Sizes, stage: Stage) -> ir.Value:
    tilings, dtype = source.tilings, source.result.dtype
    rows, (block, batch, *numbers, lane) = index[: len(tilings)], index[len(tilings) :]

    def read(within: Sizes) -> ir.Value:
        at = map(Tiling.position, tilings, numbers, within)
        value = stage.element(source.input, (batch, block, *at, lane))
        return scalars.cast(value, source.input.dtype, dtype)

    total = _transformed(stage, [x.matrices(dtype).input for x in tilings], rows, read)
    return scalars.rounded(total, dtype)


@element_rule
def _output(source: WinogradOutput, index: Sizes, stage: Stage) -> ir.Value:
    (batch, block, *position, lane), tilings = index, source.tilings
    places = [*map(Tiling.place, tilings, position)]

    def transform(inner: Stage, _: ir.Value) -> ir.Value:
        def read(within: Sizes) -> ir.Value:
            numbers = (number for number, _ in places)
            return inner.element(source.input, (*within, block, batch, *numbers, lane))

        rows = tuple(row for _, row in places)
        matrices = [x.matrices(source.input.dtype).output for x in tilings]
        total = _transformed(inner, matrices, rows, read)
        direct = _transformed(inner, [np.eye(x.tile) for x in tilings], rows, read)
        return select(inner.element(source.is_direct, ()), direct, total)

    # As a stage of its own, it is written out for whole tiles, and the epilogue only once.
    (result,) = stage.fold("sum", source.input.dtype, [], transform)
    return scalars.rounded(result(stage), source.input.dtype)


@element_rule
def _guard(source: WinogradGuard, index: Sizes, stage: Stage) -> ir.Value:
    over = summed_axes([source.input.shape[0], *source.pieces, *source.counts])
    (batch, *rest), rank = counters(over), len(source.tiles)
    pieces, numbers = tuple(rest[:rank]), tuple(rest[rank:])

    def gap(inner: Stage) -> ir.Value:
        def greatest(positions: Iterable[Sizes]) -> ir.Value:
            values = (inner.element(source.input, (batch, *at)) for at in positions)
            return reduce(partial(op, "arith.maxsi"), values)

        least = constant(CEILING, integer_type(32))
        for exists, taps in source.outputs(numbers):
            lower = op("arith.minsi", least, greatest(taps))
            least = select(inner.condition(exists), lower, least)
        return op("arith.subi", greatest(source.patch(numbers, pieces)), least)

    return compare("sgt", stage.reduce("max", INT32, over, gap)(stage), source.most_gap)
