"""Short ways to write the loops of a test."""

import numpy as np

from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.control import while_loop


def number(value):
    return np.array(value, np.int64)


def repeat(count, step, *initial):
    """`step(i, *values)` gives the next values."""
    return while_loop(
        lambda state: build.less(state[0], count),
        lambda state: [state[0] + 1, *step(*state)],
        [build.constant(0, INT64), *initial],
    )[1:]


def set_row(x, i, row):
    return build.scatter(x, build.reshape(i, [1]), build.unsqueeze(row, [0]))
