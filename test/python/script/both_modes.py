"""Runs a script in emulation and as native code, and compares the two."""

import copy

import numpy as np

from dlcomp.script import placeholder
from seeded import floats, integers


def numbers(dtype, *shape, seed=0):
    draw = floats if np.dtype(dtype).kind == "f" else integers
    return draw(*shape, dtype=dtype, seed=seed)


def symbolic(*arrays):
    """Placeholders in which equal sizes have one name."""
    return [placeholder([f"n{size}" for size in x.shape], x.dtype) for x in arrays]


def assert_same(actual, wanted, tolerance=1e-5):
    """Integers exactly. Floats to `tolerance` of the largest, or bit for bit if it is 0."""
    if isinstance(wanted, tuple | list):
        assert len(actual) == len(wanted)
        for pair in zip(actual, wanted):
            assert_same(*pair, tolerance)
        return
    assert type(actual) is type(wanted)
    if isinstance(wanted, str) or wanted is None:
        assert actual == wanted
        return
    actual, wanted = np.asarray(actual), np.asarray(wanted)
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind != "f" or tolerance == 0:
        np.testing.assert_array_equal(actual, wanted)
        is_number = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(wanted[is_number]))
    else:
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(actual, wanted, 0, tolerance * float(scale))


def agree(script, *arguments, native=None, tolerance=1e-5):
    """Gives the result. What a script writes to its arguments must agree too."""
    native = native or script.compile(*arguments)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    wanted = script(*theirs)
    assert_same(native(*ours), wanted, tolerance)
    assert_same(ours, theirs, tolerance)
    return wanted
