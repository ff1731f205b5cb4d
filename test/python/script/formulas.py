"""Scripts that apply formulas to each pair of awkward numbers."""

import numpy as np

from both_modes import numbers
from dlcomp.script import parse

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
ANY = ["x + y", "x - y", "x * y", "x / y", "x // y", "x % y", "-x", "abs(x)"]
ANY += ["x < y", "x >= y", "x == y", "x != y"]
BITS = ["x & y", "x | y", "x ^ y", "~x", "x << y", "x >> y"]


def edges(dtype):
    if dtype in FLOATS:
        large = np.finfo(dtype).max
        some = [
            0.0,
            -0.0,
            1,
            -1,
            0.5,
            -2.5,
            3.5,
            7,
            300.7,
            -129.5,
            6e4,
            large,
            np.inf,
            -np.inf,
            np.nan,
        ]
        return np.array(some, dtype)
    limits = np.iinfo(dtype)
    some = [
        0,
        1,
        -1,
        2,
        3,
        7,
        -7,
        limits.bits - 1,
        limits.bits,
        limits.min,
        limits.min + 1,
        limits.max,
    ]
    return (
        np.concatenate([np.array(some, object) % 2**64, numbers(dtype, 3).astype("u8")])
        .astype("u8")
        .astype(dtype)
    )


def over_pairs(formulas):
    """A script that has an output for each formula, of the formula's own type."""
    outputs = [
        f"compute((len(a), len(b)), lambda i, j: (lambda x, y: {x})(a[i], b[j]))" for x in formulas
    ]
    return parse(f"def f(a, b):\n    return {', '.join(outputs)},")
