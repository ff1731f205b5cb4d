"""Winograd's algorithm on bytes gives the sums of direct convolution, to the last bit."""

import numpy as np
import pytest

from dlcomp.dialects.core.dtypes import INT16, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dltensor.winograd import TILES, Tiling
from dlcomp.passes.tensor import winograd, winograd_tiling
from dlcomp.target.instruction_sets import runnable_targets
from native import check, kernel_calls

LEVELS = [x for x in runnable_targets() if x.startswith("x86-64")]
pytestmark = pytest.mark.skipif(not LEVELS, reason="only x86 has a dot instruction for int16")


def extremes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(sum(shape)).choice([limits.min, limits.max], shape).astype(dtype)


def layer(weights, strides=None, dilations=None, zero=0):
    rank = weights.ndim - 2

    def convolved(x):
        padded = build.pad(x, [0, 0, *[1] * rank], [0, 0, *[1] * rank], zero)
        data, filters = (build.cast(y, INT32) for y in (padded, build.constant(weights)))
        return build.conv(data - zero, filters, strides or [1] * rank, dilations or [1] * rank)

    return convolved


def uses_winograd(function, x, axes=False, target="x86-64-v3"):
    return any("winograd_input" in name for name in kernel_calls(function, [x], axes, target))


def force(monkeypatch, tile):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: tile)


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2), (7, 2)])
def test_the_matrices_give_a_multiple_of_the_outputs(tile, taps, stride):
    matrices, random = Tiling(tile, taps, stride, 1).matrices(INT16), np.random.default_rng(0)
    data, weights = (random.integers(-99, 99, n) for n in (len(matrices.input), taps))
    got = matrices.output @ ((matrices.filter @ weights) * (matrices.input @ data))
    assert got.tolist() == (matrices.divisor * np.correlate(data, weights)[::stride]).tolist()


@pytest.mark.parametrize(
    ("tile", "taps", "strides", "dilations"),
    [
        (4, [3, 3], [1, 1], [1, 1]),
        (2, [3, 3], [1, 1], [2, 3]),
        (4, [3, 3], [2, 2], [1, 1]),
        (4, [5, 5], [1, 1], [1, 1]),
        (2, [11], [1], [1]),
    ],
)
def test_extreme_values(tile, taps, strides, dilations, monkeypatch):
    force(monkeypatch, tile)
    function = layer(extremes("i1", 20, 18, *taps), strides, dilations, zero=131)
    x = extremes("u1", 2, 18, *(13, 9)[: len(taps)])
    assert uses_winograd(function, x)
    check(function, [x], [np.full_like(x, 255)], target=LEVELS[-1])


@pytest.mark.parametrize(("dtype", "largest", "is_banded"), [("i1", 127, True), ("u1", 64, False)])
def test_each_size_with_one_compile(dtype, largest, is_banded, monkeypatch):
    force(monkeypatch, max(TILES))
    monkeypatch.setattr(winograd, "should_band", lambda *_: is_banded)
    function = layer(extremes("i1", 16, 8, 3, 3).clip(-largest, largest), zero=5)
    runs = [[extremes(dtype, n, 8, *sides)] for n, *sides in [(2, 7, 203), (1, 1, 1), (0, 5, 5)]]
    axes = [["b", None, "h", "w"]]
    assert uses_winograd(function, runs[0][0], axes)
    check(function, *runs, dynamic=axes, target=LEVELS[0 if is_banded else -1])


@pytest.mark.parametrize(("channels", "fits"), [(112, True), (116, False)])
def test_the_longest_sum_that_leaves_room_for_the_divisor(channels, fits, monkeypatch):
    force(monkeypatch, 4)
    function = layer(np.full((16, channels, 3, 3), -128, "i1"))
    x = np.full((1, channels, 6, 6), 255, "u1")
    assert uses_winograd(function, x) == fits
    check(function, [x], target=LEVELS[-1])


@pytest.mark.parametrize("target", ["x86-64-v3+avx_vnni", "aarch64+asimddp"])
def test_a_dot_instruction_for_bytes_stays(target):
    function, x = layer(extremes("i1", 64, 64, 3, 3)), extremes("u1", 1, 64, 28, 28)
    assert uses_winograd(function, x)
    assert not uses_winograd(function, x, target=target)
