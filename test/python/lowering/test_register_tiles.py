"""A matmul's tile has the rows that fill it, and keeps its accumulators in registers."""

import re

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Gelu
from dlcomp.target.instruction_sets import runnable_targets
from dlcomp.target.tiles import MOST_DOT_FEATURES
from native import assembly, check, floats, lower, trace, weights


@pytest.mark.parametrize(("channels", "side"), [(160, 14), (48, 28), (320, 7)])
def test_the_constants_of_an_epilogue_do_not_displace_the_accumulators(channels, side):
    def layers(x):
        x = build.conv(x, weights(channels, 8, 1, 1), [1, 1], [1, 1], 1)
        x = Gelu(build.conv(build.tanh(x), weights(640, channels, 1, 1), [1, 1], [1, 1], 1)).build()
        return build.conv(x, weights(32, 640, 3, 3), [2, 2], [1, 1], 1)

    text = assembly(layers, floats(1, 8, side, side), "x86-64-v4")
    loops = re.findall(r"^(\.LBB\w+):((?:(?!\.LBB).)*)\1$", text, re.MULTILINE | re.DOTALL)
    sums = [body for _, body in loops if body.count("vfmadd231") >= 12 and "vdiv" not in body]
    assert sums and not any(re.search(r"zmm\d+, [-\d]*\(%r[sb]p\)", body) for body in sums)
    check(layers, [floats(1, 8, side, side)], tolerance=1e-5)


def test_a_result_with_time_before_the_batch_is_tiled_along_time():
    def project(x):
        return build.contract("bit,ig->tbg", x, weights(24, 64))

    dynamic = [["batch", None, "time"]]
    module = lower(trace(project, [floats(2, 24, 30)], dynamic), "memref", target="x86-64-v4")
    assert 'rows = ["i0_1"]' in str(module)
    check(project, [floats(2, 24, 30)], [floats(1, 24, 1)], [floats(17, 24, 3)], dynamic=dynamic)


@pytest.mark.parametrize(("dtype", "columns"), [(np.int16, 17), (np.int8, 33)])
def test_a_last_lane_that_is_narrowed_is_stored_narrow(dtype, columns):
    def product(x):
        whole = build.cast(build.matmul(x, weights(24, columns)), np.dtype(np.int32))
        return build.cast(whole, np.dtype(dtype))

    text = assembly(product, floats(32, 24), "x86-64-v4")
    assert not re.search(r"vmov(d|ss)\s+%xmm\d+, [-\d]*\(%r(?![sb]p)", text)
    check(product, [floats(32, 24).round()])


@pytest.mark.parametrize(
    ("channels", "features", "taps", "stride", "groups"),
    [(3, 32, 3, 1, 1), (24, 64, 1, 1, 1), (64, 64, 7, 1, 64), (32, 32, 5, 2, 32), (1, 16, 9, 3, 1)],
)
def test_a_line_of_each_length(channels, features, taps, stride, groups):
    def layer(x):
        filters = weights(features, channels // groups, 1, taps)
        return build.conv(x, filters, [1, stride], [1, 1], groups)

    runs = [[floats(1, channels, 2, taps + stride * n)] for n in range(34)]
    check(layer, *runs, dynamic=[[None, None, None, "width"]])


@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (1, 2), (3, 2)])
def test_tiles_run_on_into_the_next_line_of_a_small_dynamic_image(taps, stride):
    def layers(x):
        x = build.conv(x, weights(256, 64, 1, 1), [2, 2], [1, 1], 1)
        x = build.conv(build.tanh(x / 8), weights(128, 256, taps, taps), [stride] * 2, [1, 1], 1)
        return build.pad(x, [0, 0, 1, 1], [0, 0, 1, 1])

    dynamic = [["batch", None, "height", "width"]]
    runs = [[floats(n, 64, h, w)] for n, h, w in [(1, 14, 14), (2, 5, 5), (1, 6, 47), (1, 31, 6)]]
    module = lower(trace(layers, runs[0], dynamic), "memref", target="x86-64-v4")
    assert re.search(r'@conv\w*insert.*"fuse", inner = "i3", loop = "i2"', str(module))
    check(layers, *runs, dynamic=dynamic)


def test_a_prime_count_of_channel_blocks_is_cut_unevenly():
    def layers(x):
        x = build.conv(x, weights(61 * 32, 4, 1, 1), [1, 1], [1, 1], 1)
        return build.conv(build.tanh(x), weights(128, 61 * 32, 1, 1), [1, 1], [1, 1], 1)

    x = floats(1, 4, 14, 14)
    assert '"spill"' in str(lower(trace(layers, [x]), "memref", target="x86-64-v4"))
    check(layers, [x])


def test_an_uneven_tile_of_a_group_stays_in_it():
    def layer(x):
        return build.conv(x, weights(240, 40, 1, 1), [1, 1], [1, 1], 3)

    x = floats(1, 120, 28, 28)
    assert "vfmadd" in assembly(layer, x, "x86-64-v4")
    check(layer, [x])


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "x86-64-v4", "aarch64"])
def test_dots_have_a_tile_however_few_the_registers(target):
    def products(x, *matrices):
        return [build.contract("ik,jk->ij", x, each) for each in matrices]

    inputs = [floats(4, 64), *(floats(count, 64) for count in range(1, MOST_DOT_FEATURES + 1))]
    assert '"vectorize"' in str(lower(trace(products, inputs), "memref", target=target))
    if target in runnable_targets():
        check(products, inputs, target=target)
