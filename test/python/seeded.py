"""Random arrays that depend on the shape and the seed alone, unlike those of `native.floats`."""

import numpy as np


def floats(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(*shape, dtype, low=None, high=None, seed=0):
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if low is None else (low, high)
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)
