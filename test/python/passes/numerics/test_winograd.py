"""Winograd's algorithm against direct convolution, for every kind of filter that it takes."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dltensor.winograd import TILES, Tiling
from dlcomp.passes.tensor import winograd, winograd_tiling
from dlcomp.target.cpu import find_target
from dlcomp.target.instruction_sets import runnable_targets
from native import check, kernel_calls, run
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


def layer(name, channels=16, features=16, groups=1):
    taps, strides, dilations = FILTERS[name]
    low = [0, 0, *((n - 1) * gap // 2 for n, gap in zip(taps, dilations))]
    high = [0, 0, *((n - 1) * gap - before for n, gap, before in zip(taps, dilations, low[2:]))]

    def convolved(x):
        weights = build.constant(floats(features, channels // groups, *taps))
        y = build.conv(build.pad(x, low, high), weights, strides, dilations, groups)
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


BANDED = "winograd_input_contract_winograd_output"


@pytest.fixture
def forced_bands(monkeypatch):
    """As for a large image."""
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    monkeypatch.setattr(winograd, "should_band", lambda *_: True)


def with_a_marker(x):
    """The guard then takes the direct path."""
    x.flat[x.size // 3] = -9999
    return x


@pytest.mark.usefixtures("forced_bands")
@pytest.mark.parametrize("name", ["short", "strided", "square", "strided square"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_bands_that_do_not_divide_a_line(name, is_dynamic):
    rank, function = len(FILTERS[name][0]), layer(name, channels=6, features=20)
    shapes = [(2, 7, 203), *([(1, 1, 1), (3, 4, 96), (0, 5, 5)] if is_dynamic else [])]
    runs = [[floats(batch, 6, *space[-rank:])] for batch, *space in shapes]
    runs.append([with_a_marker(runs[0][0].copy())])
    axes = is_dynamic and [["b", None, *"hw"[-rank:]]]
    assert any(x.startswith(BANDED) for x in kernel_calls(function, runs[0], axes))
    target = runnable_targets()[0] if is_dynamic else "host"
    check(function, *runs, dynamic=axes, tolerance=ERROR, target=target)


@pytest.mark.usefixtures("forced_bands")
def test_both_paths_of_a_banded_layer_take_its_epilogue():
    def block(x):
        first = layer("square", 32, 32)(x)
        second = layer("square", 32, 32)(first)
        joined = build.concat([second * build.tanh(second) + first, x], 1)
        return layer("square", 64, 32)(joined) + layer("square", 32, 32)(-x)

    runs = [[floats(1, 32, 9, 30)], [floats(2, 32, 4, 3)], [with_a_marker(floats(1, 32, 9, 30))]]
    axes = [["b", None, "h", "w"]]
    calls = kernel_calls(block, runs[0], axes)
    assert sum(x.startswith(BANDED) for x in calls) == 4
    assert not any(x.startswith(("add", "max", "tanh", "mul")) for x in calls)
    check(block, *runs, dynamic=axes, tolerance=ERROR)


@pytest.mark.parametrize(
    ("name", "is_banded", "channels", "features"),
    [("square", False, 64, 40), ("square", True, 44, 64), ("dilated, in pieces", False, 48, 48)],
)
def test_groups(name, is_banded, channels, features, monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    monkeypatch.setattr(winograd, "should_band", lambda *_: is_banded)
    rank, function = len(FILTERS[name][0]), layer(name, 3 * channels, 3 * features, groups=3)
    shapes = (2, 7, 27), (1, 1, 1), (0, 5, 5)
    runs = [[floats(batch, 3 * channels, *space[-rank:])] for batch, *space in shapes]
    runs.append([with_a_marker(runs[0][0].copy())])
    axes = [["b", None, *"hw"[-rank:]]]
    calls = kernel_calls(function, runs[0], axes)
    assert any(x.startswith(BANDED if is_banded else "winograd_input") for x in calls)
    assert not any(x.startswith(("add", "max")) for x in calls)
    check(function, *runs, dynamic=axes, tolerance=ERROR, target=runnable_targets()[0])
    check(function, runs[0], runs[-1], tolerance=ERROR)


@pytest.mark.parametrize("target", runnable_targets())
def test_narrow_groups_in_bands(target, monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    function, x = layer("square", 3 * 28, 3 * 32, groups=3), floats(1, 3 * 28, 50, 53)
    is_banded = any(name.startswith(BANDED) for name in kernel_calls(function, [x], target=target))
    assert is_banded == (find_target(target).vector_bytes < 64)
    check(function, [x], [with_a_marker(x.copy())], tolerance=ERROR, target=target)


def test_large_values_of_one_group_hide_no_outlier_of_another(monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    function, x = layer("square", 96, 96, groups=2), floats(1, 96, 10, 10)
    model = check(function, [x], tolerance=ERROR)
    (usual,) = run(model, [x])
    x[0, :48] *= 1e9
    x[0, 50, 0, 0] = 1e9
    unreached = np.s_[:, 48:, 2:]
    np.testing.assert_allclose(run(model, [x])[0][unreached], usual[unreached], 0, 1e-3)


@pytest.mark.parametrize("is_banded", [False, True])
@pytest.mark.parametrize("name", ["strided", "square"])
def test_filters_that_are_an_input(name, is_banded, monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: max(TILES))
    monkeypatch.setattr(winograd, "should_band", lambda *_: is_banded)
    taps, strides, dilations = FILTERS[name]

    def convolved(x, w):
        return build.conv(x, w, strides, dilations)

    def with_tap(value):
        changed = w.copy()
        changed[3, 5].flat[1] = value
        return changed

    x, w = floats(2, 64, *(7, 39)[-len(taps) :]), floats(20, 64, *taps)
    runs = [[x, w], [with_a_marker(x.copy()), w], [x, 0 * w], [x * 1e-30, np.sign(w) * 3e38]]
    runs += [[x, with_tap(value)] for value in (np.nan, np.inf, 1e6)]
    assert any(x.startswith("winograd_input") for x in kernel_calls(convolved, runs[0]))
    model = check(convolved, *runs, tolerance=ERROR)
    assert not run(model, [0 * x, np.sign(w) * 3e38])[0].any()


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2), (7, 2)])
def test_only_the_filter_is_rounded(tile, taps, stride):
    matrices = Tiling(tile, taps, stride, 1).matrices(np.dtype("f"))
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
