"""Running totals, sorts and scatters give what one element after another would."""

import ml_dtypes
import numpy as np
import pytest

from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative, Scatter
from dlcomp.dialects.symbolic import sizes
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats
from seeded import integers

pytestmark = pytest.mark.parametrize("target", ["host", runnable_targets()[0], "gpu-emulator"])


def few_values(*shape, dtype=np.float32):
    """With many ties."""
    return np.round(floats(*shape) * 3).astype(dtype)


def spoiled(x):
    x.flat[::7], x.flat[3::11], x.flat[5::13] = np.nan, np.inf, -0.0
    return x


@pytest.mark.parametrize(
    "shape", [(3, 33), (2, 4113, 3), (3, 300, 70), (70_001,), (0, 50), (50, 0)]
)
def test_running_totals(target, shape):
    def totals(x, n, half):
        kinds = [(x, "sum"), (x, "max"), (n, "sum"), (n, "prod"), (n, "min"), (half, "sum")]
        return [Cumulative(y, kind, len(shape) // 2).build() for y, kind in kinds]

    inputs = floats(*shape), few_values(*shape, dtype=np.int32) | 1, few_values(*shape, dtype="f2")
    check(totals, inputs, target=target, tolerance=1e-7)


def test_running_totals_of_dynamic_sizes(target):
    runs = [[floats(m, n)] for m, n in ((2, 300), (3, 16), (1, 17), (2, 0), (0, 40), (1, 4097))]
    both = lambda x: [Cumulative(x, "sum", axis).build() for axis in (0, 1)]  # noqa: E731
    check(both, *runs, dynamic=True, target=target, tolerance=1e-7)


def test_a_running_product_stays_zero_though_later_factors_are_huge(target):
    x = np.array([0, *[1e30] * 99], np.float32)
    check(lambda x: Cumulative(x, "prod", 0).build(), [x], target=target, tolerance=0)


@pytest.mark.parametrize(
    ("shape", "count"), [((2, 3, 50), 50), ((5, 200), 3), ((2, 1031), 1031), ((3000,), 70)]
)
@pytest.mark.parametrize("descending", [0, 1])
def test_sorts_are_stable(target, shape, count, descending):
    inputs = [spoiled(few_values(*shape, dtype=x)) for x in (np.float32, ml_dtypes.bfloat16)]
    inputs += [few_values(*shape, dtype=np.int64), few_values(*shape, dtype=np.int8).view(np.uint8)]
    check(lambda *x: [Argsort(y, (count,), descending).build() for y in x], inputs, target=target)


@pytest.mark.parametrize("count", [1, 17, 40, 900])
def test_sorts_tell_every_bit_apart(target, count):
    bits = integers(9, 900, dtype=np.int64)
    inputs = [bits.astype(x) for x in (np.int16, np.uint32, np.int32, np.uint64, np.int64)]
    inputs += [floats(9, 900) * 1e30, np.sort(floats(9, 900, dtype=np.float64)), bits > 0]
    check(lambda *x: [Argsort(y, (count,), count % 2).build() for y in x], inputs, target=target)


def test_sorts_of_dynamic_sizes(target):
    def sorts(x):
        return [Argsort(x, (n,), 1).build() for n in (x.shape[1], sizes.minimum(x.shape[1], 5), 0)]

    shapes = (2, 700), (3, 1), (1, 32), (1, 33), (1, 64), (2, 0), (0, 90), (40, 255), (3, 257)
    check(sorts, *([few_values(*x)] for x in shapes), dynamic=True, target=target)


def scatters(data, indices, updates):
    return [Scatter(data, indices, updates, x).build() for x in ("replace", "sum", "prod", "min")]


def scattered(rows, count, *rest, dtype=np.float32):
    indices = np.random.default_rng(count).integers(-2, rows + 2, count)
    return floats(rows, *rest, dtype=dtype), indices, floats(count, *rest, dtype=dtype)


@pytest.mark.parametrize(
    "shape", [(9, 1), (9, 40, 3), (50, 700, 2, 3), (2000, 300), (5, 0, 2), (6, 40, 1100)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_scatter_makes_its_updates_in_turn(target, shape, dtype):
    check(scatters, scattered(*shape, dtype=dtype), target=target, tolerance=0)


def test_scatters_of_dynamic_sizes(target):
    runs = [
        scattered(*x)
        for x in ((30, 500, 3), (1, 1, 1), (4, 0, 2), (0, 5, 2), (7, 65, 0), (3, 50, 700))
    ]
    axes = [["rows", "columns"], ["count"], ["count", "columns"]]
    check(scatters, *runs, dynamic=axes, target=target, tolerance=0)
