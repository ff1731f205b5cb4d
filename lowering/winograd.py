"""The element rules of Winograd's transforms.

An element is one case of several, chosen by its index. A schedule unrolls the cases, and they then
share their loads and the sums along one axis.
"""

from collections.abc import Callable, Sequence

from mlir import ir

from dlcomp.dialects import sizes
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.sizes import Size
from dlcomp.dialects.tensor import Sizes
from dlcomp.dialects.winograd import WinogradInput, WinogradOutput, matrices
from dlcomp.lowering import scalars
from dlcomp.lowering.elements import Stage, element_rule
from dlcomp.lowering.emit import multiply_add, op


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


def _sandwich(
    stage: Stage, matrix: Array, row: Size, column: Size, read: Callable[[int, int], ir.Value]
) -> ir.Value:
    """One element of `matrix · x · matrixᵀ`."""
    span = range(matrix.shape[1])
    lines = [_times_row(stage, matrix, row, [read(i, j) for i in span]) for j in span]
    return _times_row(stage, matrix, column, lines)


@element_rule
def _input(source: WinogradInput, index: Sizes, stage: Stage) -> ir.Value:
    row, column, block, batch, y, x, lane = index

    def read(i: int, j: int) -> ir.Value:
        at = batch, block, y * source.tile + i, x * source.tile + j, lane
        return stage.element(source.input, at)

    total = _sandwich(stage, matrices(source.tile).input, row, column, read)
    return scalars.rounded(total, source.input.dtype)


@element_rule
def _output(source: WinogradOutput, index: Sizes, stage: Stage) -> ir.Value:
    (batch, block, y, x, lane), tile = index, source.tile

    def read(i: int, j: int) -> ir.Value:
        return stage.element(source.input, (i, j, block, batch, y // tile, x // tile, lane))

    total = _sandwich(stage, matrices(tile).output, y % tile, x % tile, read)
    return scalars.rounded(total, source.input.dtype)
