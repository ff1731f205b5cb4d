"""Inputs on which a careless rewrite goes wrong. Each function spoils a float array in place."""

import numpy as np
from ml_dtypes import finfo

from random_graphs.draft import is_float


def _places(x, random):
    return random.integers(x.size, size=random.choice([1, 1, 3]))


def _along_some_axes(x, random):
    """A shape that broadcasts to that of `x`."""
    return [size if random.random() < 0.5 else 1 for size in x.shape]


def _decades(x):
    """Of the greatest power of ten that the type holds."""
    return int(np.log10(finfo(x.dtype).max))


def specials(x, random):
    places = _places(x, random)
    x.flat[places] = random.choice([np.nan, np.inf, -np.inf, -0.0], len(places))


def markers(x, random):
    """What stands for "no data", in single places or in a whole region."""
    marker = random.choice([-9999, 1e9, -1e20, 0.9 * float(finfo(x.dtype).min), 0])
    if random.random() < 0.5:
        x.flat[_places(x, random)] = marker
    else:
        x[tuple(slice(random.integers(n) * (random.random() < 0.6), None) for n in x.shape)] = (
            marker
        )


def mixed_scales(x, random):
    most = min(random.choice([3, 8, 15, 30]), _decades(x) - 1)
    x *= 10.0 ** random.uniform(-most, most, _along_some_axes(x, random))


def constant_rows(x, random):
    x[...] = random.normal(size=_along_some_axes(x, random)) * 10.0 ** random.integers(-1, 4)


def offsets(x, random):
    """Readings that differ only in their last digits."""
    x += random.choice([-1, 1]) * 10.0 ** random.integers(1, finfo(x.dtype).precision)


KINDS = specials, markers, mixed_scales, constant_rows, offsets


def spoiled(inputs, random, kinds=KINDS):
    """A copy, in which the first few float arrays are hostile."""
    copy = {name: x.copy() for name, x in inputs.items()}
    floats = [x for x in copy.values() if is_float(x.dtype) and x.size]
    with np.errstate(over="ignore"):
        for x in floats[: random.choice([1, 1, 2, 9])]:
            random.choice(kinds)(x, random)
    return copy
