"""The element rules of Winograd's transforms, and of their guard.

An element is one case of several, chosen by its index. A schedule unrolls the cases, and they then
share their loads and the sums along one axis.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Sizes
from dlcomp.dialects.core.dtypes import INT32
from dlcomp.dialects.dltensor.winograd import Tiling, WinogradInput, WinogradOutput
from dlcomp.dialects.dltensor.winograd_guard import CEILING, WinogradGuard
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import compare, constant, integer_type, multiply_add, op, select
from dlcomp.lowering.generic import counters
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.elements import Stage, element_rule, summed_axes


def _weighted_sum(factors: Sequence[float], values: Sequence[ir.Value]) -> ir.Value:
    terms = sorted(((x, y) for x, y in zip(factors, values) if x), key=lambda term: term[0] != 1)
    (factor, total), *others = terms
    total = total if factor == 1 else op("arith.mulf", total, factor)
    for factor, value in others:
        if abs(factor) == 1:
            total = op("arith.addf" if factor > 0 else "arith.subf", total, value)
        else:
            total = multiply_add(factor, value, total)
    return total


def _times_row(stage: Stage, matrix: Array, row: Size, values: Sequence[ir.Value]) -> ir.Value:
    def from_case(number: int) -> ir.Value:
        def this() -> ir.Value:
            return _weighted_sum(matrix[number].tolist(), values)

        if number == len(matrix) - 1:
            return this()
        is_here = sizes.equal(row, number)
        return stage.either(is_here, this, lambda: from_case(number + 1), values[0].type)

    return from_case(0)


def _transformed(
    stage: Stage, matrices: Sequence[Array], rows: Sizes, read: Callable[[Sizes], ir.Value]
) -> ir.Value:
    """One element of a small tensor, once each axis is multiplied by its matrix."""

    def along(count: int, later: Sizes) -> ir.Value:
        if count == 0:
            return read(later)
        matrix = matrices[count - 1]
        values = [along(count - 1, (at, *later)) for at in range(matrix.shape[1])]
        return _times_row(stage, matrix, rows[count - 1], values)

    return along(len(matrices), ())


@element_rule
def _input(source: WinogradInput, index: Sizes, stage: Stage) -> ir.Value:
    tilings = source.tilings
    rows, (block, batch, *numbers, lane) = index[: len(tilings)], index[len(tilings) :]

    def read(within: Sizes) -> ir.Value:
        at = map(Tiling.position, tilings, numbers, within)
        return stage.element(source.input, (batch, block, *at, lane))

    total = _transformed(stage, [x.matrices.input for x in tilings], rows, read)
    return scalars.rounded(total, source.input.dtype)


@element_rule
def _output(source: WinogradOutput, index: Sizes, stage: Stage) -> ir.Value:
    (batch, block, *position, lane), tilings = index, source.tilings
    places = [*map(Tiling.place, tilings, position)]

    def transform(inner: Stage, _: ir.Value) -> ir.Value:
        def read(within: Sizes) -> ir.Value:
            numbers = (number for number, _ in places)
            return inner.element(source.input, (*within, block, batch, *numbers, lane))

        rows = tuple(row for _, row in places)
        total = _transformed(inner, [x.matrices.output for x in tilings], rows, read)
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
