"""Running totals, sorts and scatters on a GPU give what one element after another would."""

import ml_dtypes
import numpy as np
import pytest

from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import sizes
from native import check, floats

EMULATOR = "gpu-emulator"


def few_values(*shape, dtype=np.float32):
    """With many ties."""
    return np.round(floats(*shape) * 3).astype(dtype)


def spoiled(x):
    x.flat[::7], x.flat[3::11], x.flat[5::13] = np.nan, np.inf, -0.0
    return x


@pytest.mark.parametrize("shape", [(3, 33), (2, 4113, 3), (70_001,), (0, 50), (50, 0)])
def test_running_totals(shape):
    def totals(x, n, half):
        kinds = [(x, "sum"), (x, "max"), (n, "sum"), (n, "prod"), (n, "min"), (half, "sum")]
        return [Cumulative(y, kind, len(shape) // 2).build() for y, kind in kinds]

    inputs = floats(*shape), few_values(*shape, dtype=np.int32) | 1, few_values(*shape, dtype="f2")
    check(totals, inputs, target=EMULATOR, tolerance=1e-7)


def test_running_totals_of_dynamic_sizes():
    runs = [[floats(m, n)] for m, n in ((2, 300), (3, 16), (1, 17), (2, 0), (0, 40), (1, 4097))]
    both = lambda x: [Cumulative(x, "sum", axis).build() for axis in (0, 1)]  # noqa: E731
    check(both, *runs, dynamic=True, target=EMULATOR, tolerance=1e-7)


def test_a_running_product_stays_zero_though_later_factors_are_huge():
    x = np.array([0, *[1e30] * 99], np.float32)
    check(lambda x: Cumulative(x, "prod", 0).build(), [x], target=EMULATOR, tolerance=0)


@pytest.mark.parametrize(
    ("shape", "count"), [((2, 3, 50), 50), ((5, 200), 3), ((2, 1031), 1031), ((3000,), 70)]
)
@pytest.mark.parametrize("descending", [0, 1])
def test_sorts_are_stable(shape, count, descending):
    inputs = [spoiled(few_values(*shape, dtype=x)) for x in (np.float32, ml_dtypes.bfloat16)]
    inputs += [few_values(*shape, dtype=np.int64), few_values(*shape, dtype=np.int8).view(np.uint8)]
    check(lambda *x: [Argsort(y, (count,), descending).build() for y in x], inputs, target=EMULATOR)


def test_sorts_of_dynamic_sizes():
    def sorts(x):
        return [Argsort(x, (n,), 1).build() for n in (x.shape[1], sizes.minimum(x.shape[1], 5), 0)]

    shapes = (2, 700), (3, 1), (1, 32), (1, 33), (1, 64), (2, 0), (0, 90)
    check(sorts, *([few_values(*x)] for x in shapes), dynamic=True, target=EMULATOR)


def scatters(data, indices, updates):
    return [Scatter(data, indices, updates, x).build() for x in ("replace", "sum", "prod", "min")]


def scattered(rows, count, *rest, dtype=np.float32):
    indices = np.random.default_rng(count).integers(-2, rows + 2, count)
    return floats(rows, *rest, dtype=dtype), indices, floats(count, *rest, dtype=dtype)


@pytest.mark.parametrize("shape", [(9, 1), (9, 40, 3), (50, 700, 2, 3), (2000, 300), (5, 0, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_scatter_makes_its_updates_in_turn(shape, dtype):
    check(scatters, scattered(*shape, dtype=dtype), target=EMULATOR, tolerance=0)


def test_scatters_of_dynamic_sizes():
    runs = [scattered(*x) for x in ((30, 500, 3), (1, 1, 1), (4, 0, 2), (0, 5, 2), (7, 65, 0))]
    axes = [["rows", "columns"], ["count"], ["count", "columns"]]
    check(scatters, *runs, dynamic=axes, target=EMULATOR, tolerance=0)
