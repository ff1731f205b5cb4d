"""Random numbers as in JAX: a function of a key, which is split to give others.

A key is one uint64. The numbers are SplitMix64's, and so not those that JAX gives.
"""

from typing import Any

import numpy as np

from dlcomp.dialects.core import DType, Sizes, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import random
from dlcomp.frontend.nn.random import WORD
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import checked_dtype, dtype_of, floating, shape_from, tensor

__all__ = ["bernoulli", "fold_in", "key", "normal", "split", "uniform"]

_DRAWING, _SPLITTING, _FOLDING, _ANGLES = range(4)
"""What a key is used for. No two uses give the same bits."""


def _word(number: Any, what: str) -> Tensor:
    is_whole = dtypes.kind(dtype_of(number)) in ("signed", "unsigned")
    require(is_whole and tensor(number).rank == 0, f"{what} must be one integer")
    return build.cast(tensor(number), WORD)


def _start(key: Any, use: int) -> Tensor:
    if (found := tensor(key)).dtype != WORD or found.rank:
        raise DlcompError(f"expected one key, not {found.type}", "make it with ops.random.key")
    return random.start_of(random.start_of(found) + use)


def uniform_from(key: Any, shape: Sizes, dtype: DType, use: int = _DRAWING) -> Tensor:
    return random.uniform_from(_start(key, use), shape, dtype)


@operation
def key(seed: Any) -> Tensor:
    return random.start_of(_word(seed, "a seed"))


@operation
def split(key: Any, num: Any = 2) -> Tensor:
    """An array of new keys, of the shape `num`."""
    return random.words(_start(key, _SPLITTING), shape_from(num))


@operation
def fold_in(key: Any, data: Any) -> Tensor:
    """A new key for each integer `data`."""
    return random.start_of(_start(key, _FOLDING) + _word(data, "the data"))


@operation
def uniform(
    key: Any, shape: Any = (), dtype: Any = np.float32, minval: Any = 0.0, maxval: Any = 1.0
) -> Tensor:
    dtype = checked_dtype(dtype)
    unit = uniform_from(key, shape_from(shape), dtype)
    low, high = (tensor(x, unit.dtype) for x in (minval, maxval))
    return build.cast(build.broadcast(low + unit * (high - low), unit.shape), dtype)


@operation
def normal(key: Any, shape: Any = (), dtype: Any = np.float32) -> Tensor:
    dtype, shape = checked_dtype(dtype), shape_from(shape)
    working = dtypes.working_type(dtype)
    radius, angle = (uniform_from(key, shape, working, use) for use in (_DRAWING, _ANGLES))
    return build.cast(random.box_muller(radius, angle), dtype)


@operation
def bernoulli(key: Any, p: Any = 0.5, shape: Any = None) -> Tensor:
    """True with the probability `p`, whose shape is the default."""
    (chance,) = floating(p)
    shape = chance.shape if shape is None else shape_from(shape)
    unit = uniform_from(key, shape, dtypes.FLOAT32)
    return build.less(unit, build.broadcast(build.cast(chance, dtypes.FLOAT32), shape))
