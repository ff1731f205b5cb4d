"""Winograd's algorithm against direct convolution, for every kind of filter that it takes."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dltensor.winograd import TILES, Tiling
from dlcomp.passes.tensor import winograd_tiling
from dlcomp.target.instruction_sets import runnable_targets
from native import check, kernel_calls
from seeded import floats

ERROR = 1e-5
FILTERS = {
    # taps, strides, dilations
    "short": ([2], [1], [1]),
    "dilated": ([5], [1], [3]),
    "in pieces": ([11], [1], [1]),
    "dilated, in pieces": ([7], [1], [2]),
    "strided": ([3], [2], [1]),
    "long and strided": ([10], [3], [1]),
    "square": ([3, 3], [1, 1], [1, 1]),
    "dilated square": ([3, 3], [1, 1], [2, 3]),
    "strided square": ([3, 3], [2, 2], [1, 1]),
    "large square": ([5, 5], [1, 1], [1, 1]),
    "column": ([7, 1], [1, 1], [1, 1]),
    "cube": ([2, 3, 2], [1, 1, 1], [2, 1, 1]),
}


def layer(name, channels=16, features=16):
    taps, strides, dilations = FILTERS[name]
    low = [0, 0, *((n - 1) * gap // 2 for n, gap in zip(taps, dilations))]
    high = [0, 0, *((n - 1) * gap - before for n, gap, before in zip(taps, dilations, low[2:]))]

    def convolved(x):
        weights = build.constant(floats(features, channels, *taps))
        y = build.conv(build.pad(x, low, high), weights, strides, dilations)
        return build.maximum(y + build.constant(floats(features, *[1] * len(taps))), 0)

    return convolved


@pytest.fixture(params=TILES)
def forced_tile(request, monkeypatch):
    """As a tuning log may choose it, whatever the estimate."""
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: request.param)


@pytest.mark.usefixtures("forced_tile")
@pytest.mark.parametrize("name", FILTERS)
def test_fixed_sizes_that_tiles_do_not_divide(name):
    x = floats(2, 16, *(13, 9, 6)[: len(FILTERS[name][0])])
    assert "winograd_input" in kernel_calls(layer(name), [x])
    check(layer(name), [x], tolerance=ERROR)


@pytest.mark.parametrize("name", [x for x in FILTERS if len(FILTERS[x][0]) == 1])
def test_every_length_with_one_compile(name, monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    runs = [[floats(1 + n % 2, 6, n)] for n in (30, *range(1, 27))]
    function = layer(name, channels=6, features=20)
    assert "winograd_input" in kernel_calls(function, runs[0], [["b", None, "n"]])
    check(
        function, *runs, dynamic=[["b", None, "n"]], tolerance=ERROR, target=runnable_targets()[0]
    )


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2), (7, 2)])
def test_only_the_filter_is_rounded(tile, taps, stride):
    matrices = Tiling(tile, taps, stride, 1).matrices
    data, weights = floats(len(matrices.input), dtype=float), floats(taps, dtype=float)
    exact = [x.astype(np.float32).astype(float) for x in (matrices.input, matrices.output)]
    got = exact[1] @ ((matrices.filter @ weights) * (exact[0] @ data))
    np.testing.assert_allclose(got, np.correlate(data, weights)[::stride], atol=1e-12)


def test_filters_of_one_input_share_its_padding():
    def branches(x):
        x = build.conv(x, build.constant(floats(64, 64, 1)), [1], [1])
        return [layer(name, 64, 64)(x) for name in ("dilated", "in pieces", "short")]

    runs, axes = [[floats(1, 64, n)] for n in (70, 1, 12)], [[None, None, "n"]]
    calls = kernel_calls(branches, runs[0], axes, "x86-64-v3")
    assert sum("pad" in name or "border" in name for name in calls) == 1
    check(branches, *runs, dynamic=axes, tolerance=ERROR)
