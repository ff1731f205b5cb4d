"""Compares compiled gradients with central differences of the compiled function, in float64."""

import numpy as np

import dlcomp
from dlcomp import ops
from seeded import floats

STEP = 1e-6


def normal(*shape, seed=0):
    return floats(*shape, dtype=np.float64, seed=seed)


def drawn(*given):
    """A tuple stands for a random array of that shape."""
    return [normal(*x, seed=n) if isinstance(x, tuple) else x for n, x in enumerate(given)]


def weighted(function):
    """A scalar to which each element of each result contributes differently."""

    def total(*arguments):
        results = function(*arguments)
        flat = ops.concatenate([*map(ops.ravel, results if type(results) is tuple else [results])])
        return ops.sum(flat * ops.cos(ops.arange(flat.size) * 0.7 + 0.3))

    return total


def check_gradients(function, *calls, dynamic=None):
    """Each of `calls` is a list of arguments."""
    both = dlcomp.value_and_grad(lambda xs: weighted(function)(*xs))
    compiled = dlcomp.jit(lambda xs: both(xs), dynamic=dynamic and {"xs": dynamic})
    for call in calls:
        arguments = [np.array(x, np.float64) for x in drawn(*call)]
        for x, found in zip(arguments, compiled(arguments)[1], strict=True):
            expected = np.zeros_like(x)
            for at in np.ndindex(x.shape):
                middle = x[at]
                for sign in (1, -1):
                    x[at] = middle + sign * STEP
                    expected[at] += sign * compiled(arguments)[0] / (2 * STEP)
                x[at] = middle
            assert expected.any() or not x.size, "the case would pass with no gradient at all"
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=2e-7, strict=True)
