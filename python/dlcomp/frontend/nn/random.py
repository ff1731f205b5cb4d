"""Random numbers, as a hash of each element's position and of a number drawn once per run.

With a seed, a freshly loaded model gives the same series of results each time. It is not the
series that another runtime gives.
"""

import math

import ml_dtypes
import numpy as np

from dlcomp.dialects.core import DType, Sizes, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64, INT32, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import convert, decode
from dlcomp.frontend.nn.precision import widen

WORD = np.dtype(np.uint64)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _mix(word: Tensor) -> Tensor:
    """The output function of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = build.bitwise_xor(word, build.shift_right(word, shift)) * factor
    return build.bitwise_xor(word, build.shift_right(word, 31))


def start_of(key: Tensor) -> Tensor:
    """The state of a generator, such that nearby keys give unrelated series."""
    return _mix(key + _GOLDEN_RATIO)


def words(start: Tensor, shape: Sizes) -> Tensor:
    """The first numbers of a generator."""
    count = sizes.product(build.check_shape(shape))
    return build.reshape(_mix(start + arrays.arange(count, WORD) * _GOLDEN_RATIO), shape)


def uniform(shape: Sizes, dtype: DType, seed: float | None) -> Tensor:
    key = build.constant(np.array(seed or 0, FLOAT64).view(WORD))
    drawn = build.scalar(build.draw(repeatable=seed is not None), WORD)
    return uniform_from(_mix(start_of(key) + drawn), shape, dtype)


def uniform_from(start: Tensor, shape: Sizes, dtype: DType) -> Tensor:
    """Numbers from 0 up to but not including 1, which `dtype` holds exactly."""
    if dtypes.kind(dtype) != "float":
        raise DlcompError(f"cannot draw random numbers of type {dtype}")
    digits = ml_dtypes.finfo(dtype).nmant + 1
    high_bits = build.shift_right(words(start, shape), 64 - digits)
    whole = build.cast(high_bits, INT64 if dtype == FLOAT64 else INT32)
    return build.cast(whole, dtypes.working_type(dtype)) * 2.0**-digits


def normal(shape: Sizes, dtype: DType, seed: float | None) -> Tensor:
    return box_muller(*(uniform(shape, dtypes.working_type(dtype), seed) for _ in range(2)))


def box_muller(radius: Tensor, angle: Tensor) -> Tensor:
    """Standard normal numbers, from two sets of uniform ones."""
    return build.sqrt(-2 * build.log(1 - radius)) * build.cos(math.tau * angle)


def dropout(
    x: Tensor, rate: Tensor | None = None, seed: float | None = None, noise: Tensor | None = None
) -> list[Tensor]:
    """As in training: the result, and the mask of the elements kept. The default rate is 0.5.

    `noise` is uniform numbers, in the place of new ones.
    """
    values = widen(decode(x))
    rate = build.scalar(0.5, FLOAT32) if rate is None else build.reshape(rate, ())
    rate = convert(rate, values.dtype)
    build.check(build.item(arrays.in_range(rate, 0, 1)), "ratio must be at least 0 and below 1")
    kept = build.less_equal(rate, noise or uniform(x.shape, values.dtype, seed))
    return [convert(values * build.cast(kept, values.dtype) / (1 - rate), x.dtype), kept]
