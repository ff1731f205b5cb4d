"""Random numbers, as a hash of each element's position and of a number drawn once per run.

With a seed, a freshly loaded model gives the same series of results each time. It is not the
series that another runtime gives.
"""

import math

import ml_dtypes
import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from dlcomp.dialects.core.tensor import Sizes, Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import convert, decode
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Ints, Node, importer

_WORD = np.dtype(np.uint64)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _mix(word: Tensor) -> Tensor:
    """The output function of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = build.bitwise_xor(word, build.shift_right(word, shift)) * factor
    return build.bitwise_xor(word, build.shift_right(word, 31))


def _uniform(shape: Sizes, dtype: DType, seed: float | None) -> Tensor:
    """Numbers from 0 up to but not including 1, which `dtype` holds exactly."""
    if dtypes.kind(dtype) != "float":
        raise DlcompError(f"cannot draw random numbers of type {dtype}")
    key = build.constant(np.array(seed or 0, FLOAT64).view(_WORD))
    start = _mix(
        _mix(key + _GOLDEN_RATIO) + build.scalar(build.draw(repeatable=seed is not None), _WORD)
    )
    count = sizes.product(build.check_shape(shape))
    words = _mix(start + arrays.arange(count, _WORD) * _GOLDEN_RATIO)
    digits = ml_dtypes.finfo(dtype).nmant + 1
    whole = build.cast(build.shift_right(words, 64 - digits), INT64 if dtype == FLOAT64 else INT32)
    return build.reshape(build.cast(whole, dtypes.working_type(dtype)) * 2.0**-digits, shape)


@importer("RandomUniform")
def random_uniform(
    *,
    shape: Ints,
    dtype: DType = FLOAT32,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return build.cast(low + (high - low) * _uniform(shape, dtype, seed), dtype)


@importer("RandomUniformLike")
def random_uniform_like(
    x: Tensor,
    *,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    dtype = dtype or x.dtype
    return build.cast(low + (high - low) * _uniform(x.shape, dtype, seed), dtype)


def _normal(shape: Sizes, dtype: DType, seed: float | None) -> Tensor:
    """By Box and Muller's method."""
    radius, angle = (_uniform(shape, dtypes.working_type(dtype), seed) for _ in range(2))
    return build.sqrt(-2 * build.log(1 - radius)) * build.cos(math.tau * angle)


@importer("RandomNormal")
def random_normal(
    *,
    shape: Ints,
    dtype: DType = FLOAT32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return build.cast(mean + scale * _normal(shape, dtype, seed), dtype)


@importer("RandomNormalLike")
def random_normal_like(
    x: Tensor,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    dtype = dtype or x.dtype
    return build.cast(mean + scale * _normal(x.shape, dtype, seed), dtype)


@importer("Bernoulli", since=15)
def bernoulli(x: Tensor, *, dtype: DType | None = None, seed: float | None = None) -> Tensor:
    chances = widen(x)
    return build.cast(build.less(_uniform(x.shape, chances.dtype, seed), chances), dtype or x.dtype)


@importer("Multinomial", since=7)
def multinomial(
    x: Tensor, *, dtype: DType = INT32, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    batch, classes = arrays.shape_of(x, "the input", 2)
    build.check(sizes.less_equal(1, classes), "there are no classes to choose from")
    logits = build.cast(x, FLOAT64)
    odds = build.exp(logits - build.reduce(logits, "max", [1], keepdims=True))
    bounds = build.unsqueeze(build.cumulative(odds, "sum", 1), [1])
    points = _uniform((batch, sample_size, 1), FLOAT64, seed) * build.narrow(
        bounds, 2, classes - 1, 1
    )
    return build.reduce(build.cast(build.less_equal(bounds, points), dtype), "sum", [2])


@importer("Dropout", since=7)
def dropout_in_inference(x: Tensor, *, node: Node, ratio: float = 0.5) -> list[Tensor]:
    return [x, build.full(x.shape, 1, BOOL if node.opset >= 10 else x.dtype)]


@importer("Dropout", since=12)
def dropout(
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    def drop() -> list[Tensor]:
        values = widen(decode(x))
        share = build.scalar(0.5, FLOAT32) if ratio is None else build.reshape(ratio, ())
        share = convert(share, values.dtype)
        build.check(
            build.item(arrays.in_range(share, 0, 1)), "ratio must be at least 0 and below 1"
        )
        kept = build.less_equal(share, _uniform(x.shape, values.dtype, seed))
        return [convert(values * build.cast(kept, values.dtype) / (1 - share), x.dtype), kept]

    is_training = 0 if training_mode is None else build.item(training_mode)
    return control.cond(is_training, drop, lambda: [x, build.full(x.shape, True, BOOL)])
