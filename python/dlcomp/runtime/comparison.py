"""How far one result is from another."""

import math
from collections.abc import Mapping

import numpy as np

from dlcomp.runtime.inputs import Array

TOLERANCE = 1e-4


def relative_error(actual: Array, expected: Array) -> float:
    """The largest error over the largest finite expected value.

    Infinite if the shapes, dtypes, integers, NaNs or infinities differ at all.
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if "int" in expected.dtype.name or expected.dtype == np.bool_:
        return 0.0 if np.array_equal(actual, expected) else math.inf
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    error = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    scale = float(np.abs(expected[finite]).max(initial=0))
    if error == 0:
        return 0.0
    return error / scale if scale else math.inf


def largest_error(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    return max(relative_error(actual[name], expected[name]) for name in expected)
