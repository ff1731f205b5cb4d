"""Fourier transforms, as matmuls.

A complex number is a last axis of size 2, and a real one of size 1.
"""

import math

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import FLOAT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape

_LONGEST_DIRECT = 512
"""A longer transform is split into two shorter ones, if its length is known and has a factor."""


def fourier(
    x: Tensor, axis: int, length: Size, *, inverse: bool = False, onesided: bool = False
) -> Tensor:
    """Not normalised. With `onesided`, the spectrum is the first half of a real signal's."""
    signals = arrays.move_axis(x, axis, -2)
    *outer, given, parts = signals.shape
    signals = build.reshape(signals, [sizes.product(outer), given, parts])
    if inverse and onesided:
        # Each frequency stands for its mirror image too, unless it is its own.
        index = arrays.arange(sizes.minimum(given, sizes.maximum(length // 2 + 1, 0)))
        is_own = build.equal(build.rem(2 * index, length), 0)
        weights = build.select(is_own, build.scalar(1, x.dtype), 2)
        doubled = build.narrow(signals, 1, 0, index.shape[0]) * arrays.along(weights, 1, 3)
        y = build.narrow(_of_rows(doubled, length, 1), 2, 0, 1)
    else:
        y = _of_rows(signals, length, 1 if inverse else -1, onesided=onesided)
    return arrays.move_axis(build.reshape(y, [*outer, *y.shape[1:]]), -2, axis)


def _of_rows(x: Tensor, length: Size, sign: int, *, onesided: bool = False) -> Tensor:
    """`sum(x[:, j] * exp(sign * 2πi * j * k / length))` over `j` below `length`, for each `k`."""
    batch, given, parts = x.shape
    build.check(sizes.less_equal(1, length), "cannot transform a signal of length {}", length)
    is_number = sizes.less_equal(1, parts) * sizes.less_equal(parts, 2)
    build.check(is_number, "the last axis must have size 1 or 2, but has {}", parts)
    _, bins = checked_shape([batch, length // 2 + 1 if onesided else length])
    rows = _balanced_factor(length) if isinstance(length, int) and length > _LONGEST_DIRECT else 1
    if rows == 1:
        x = build.narrow(x, 1, 0, sizes.minimum(given, length))
        turns = _rotations(x.shape[1], parts, bins, length, sign, x.dtype)
        return build.contract("bjc,jckd->bkd", x, turns)

    # Cooley and Tukey: transform the columns of a matrix, turn each element, transform the rows.
    columns = length // rows
    matrix = build.reshape(arrays.pad_end(x, 1, length), [batch, rows, columns, parts])
    matrix = build.reshape(arrays.move_axis(matrix, 2, 1), [batch * columns, rows, parts])
    matrix = build.reshape(_of_rows(matrix, rows, sign), [batch, columns, rows, 2])
    turns = _rotations(columns, 2, rows, length, sign, x.dtype)
    matrix = build.contract("bjkc,jckd->bkjd", matrix, turns)
    matrix = _of_rows(build.reshape(matrix, [batch * rows, columns, 2]), columns, sign)
    matrix = arrays.move_axis(build.reshape(matrix, [batch, rows, columns, 2]), 2, 1)
    return build.narrow(build.reshape(matrix, [batch, length, 2]), 1, 0, bins)


def _balanced_factor(number: int) -> int:
    return next(
        x for x in range(min(math.isqrt(number), _LONGEST_DIRECT), 0, -1) if number % x == 0
    )


def _rotations(
    count: Size, parts: Size, bins: Size, length: Size, sign: int, dtype: DType
) -> Tensor:
    """[j, c, k, d]: what part `c` of a number gives to part `d` when turned by `j * k / length`."""
    j, c, k, d = (build.iota([count, parts, bins, 2], axis) for axis in range(4))
    # Angles are whole multiples of a quarter step, so they lose nothing however large they grow.
    circle = 4 * length
    cosines = build.cos(arrays.arange(circle, FLOAT64) * math.tau / circle)
    angles = build.rem(build.absolute(4 * sign * j * k + (c - d) * length), circle)
    return arrays.take(build.cast(cosines, dtype), angles)
