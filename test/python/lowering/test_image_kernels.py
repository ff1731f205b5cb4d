"""Kernels on images: one compile serves each size, through fast interiors and masked edges."""

import re

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import LayerNorm, Softmax
from dlcomp.frontend.nn.convolution import conv_transpose
from dlcomp.frontend.nn.slicing import pad
from dlcomp.frontend.nn.windows import Geometry
from dlcomp.frontend.onnx.operators.vision.resize import resize
from dlcomp.target.instruction_sets import runnable_targets
from native import assert_agree, check, floats, kernel_calls, load, lower, run, trace, weights

IMAGE = [["b", None, "h", "w"]]
SIDES = (9, 67), (5, 5), (6, 16), (7, 17), (23, 33)
every_target = pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))


def images(channels):
    return [[floats(1 + number % 2, channels, *sides)] for number, sides in enumerate(SIDES)]


def padded(x, amount, value=0):
    return build.pad(x, [0, 0, amount, amount], [0, 0, amount, amount], value)


def conv(x, features, taps=3, stride=1, groups=1):
    filters = weights(features, x.shape[1] // groups, taps, taps) / taps
    return build.conv(padded(x, taps // 2), filters, (stride, stride), (1, 1), groups)


def silu(x):
    return x * (1 / (1 + build.exp(-x)))


def on_planes(x):
    batch, channels, height, width = x.shape
    doubled = build.broadcast(build.unsqueeze(x, [4]), [*x.shape, 2])
    return [
        build.window(padded(x, 1, -np.inf), "max", (3, 3), (2, 2), (1, 1)),
        build.window(padded(x, 2), "sum", (5, 5), (1, 1), (1, 1)),
        build.window(x, "max", (1, 3), (1, 3), (1, 1)),
        build.reshape(doubled, [batch, channels, height, 2 * width]) + 1,
        build.transpose(x, [0, 2, 3, 1]),
        conv(x, channels, stride=2, groups=channels),
    ]


def in_blocks(x):
    stem = silu(conv(x, 16, stride=2))
    joined = build.concat([stem + silu(conv(stem, 16)), conv(stem, 16, groups=16)], 1)
    return conv(silu(conv(joined, 12, taps=2)), 24, taps=1)


def over_channels(x):
    features = conv(x, 96, taps=1)
    batch, _, height, width = features.shape
    phases = build.reshape(conv(features, 96, taps=1), [batch, 2, 2, 24, height, width])
    doubled = build.transpose(phases, [0, 3, 4, 1, 5, 2])
    return [
        conv(LayerNorm(features, 1, 1e-5).build(), 8, taps=1),
        Softmax(features, 1).build(),
        build.reshape(doubled, [batch, 24, 2 * height, 2 * width]),
    ]


def few_channels(x):
    first = silu(conv(x, 4))
    filtered = conv(conv(first, 4, groups=4) + first, 4, taps=5, groups=4)
    return [conv(filtered, 2, stride=2), conv(first, 1), conv(x, 32, taps=1), conv(first, 32)]


@pytest.mark.parametrize("dynamic", [False, IMAGE])
def test_few_channels_are_never_transposed(dynamic):
    calls = kernel_calls(lambda x: few_channels(x)[:3], [floats(1, 3, 40, 96)], dynamic)
    assert not any("pack" in name for name in calls)


@every_target
@pytest.mark.parametrize("function", [on_planes, in_blocks, over_channels, few_channels])
def test_each_size(function, target):
    check(function, *images(3), dynamic=IMAGE, target=target)
    check(function, images(3)[0], target=target)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_strided_and_repeated_lanes_are_shuffled_and_not_gathered(target):
    module = lower(trace(lambda x: on_planes(x)[:4], images(3)[0], IMAGE), "llvm", target=target)
    assert "masked.gather" not in str(module)


@every_target
def test_a_pool_of_many_planes_passes_on_each_nan(target):
    inputs = images(6)
    for (x,) in inputs:
        x.reshape(-1)[::37] = np.nan
    check(lambda x: on_planes(x)[:3], *inputs, dynamic=IMAGE, target=target)


@every_target
def test_a_matmul_of_rows_that_repeat_for_each_image(target):
    def project(queries, images):
        repeated = build.broadcast(queries, [images.shape[0], 25, 24])
        rows = build.reshape(repeated, [images.shape[0] * 25, 24])
        return build.contract("mk,kn->mn", rows, weights(24, 40))

    inputs = [[floats(25, 24), floats(batch)] for batch in (2, 1, 13, 0)]
    check(project, *inputs, dynamic=[[None, None], ["b"]], target=target)


@every_target
def test_a_matmul_whose_batch_and_time_change_places(target):
    def project(x):
        return build.contract("btk,kn->tbn", x, weights(24, 40))

    inputs = [[floats(batch, time, 24)] for batch, time in ((1, 19), (11, 1), (3, 5), (0, 2))]
    check(project, *inputs, dynamic=[["b", "t", None]], target=target)
    assert '"fuse"' in str(lower(trace(project, inputs[0], [["b", "t", None]]), "memref"))


def test_a_shift_of_relative_positions_and_picked_scores():
    def scores(x, places):
        rows, columns = x.shape
        skewed = build.reshape(build.pad(x, [0, 1], [0, 0]), [columns + 1, rows])
        picked = build.gather(build.reshape(x, [rows * columns]), places, 0)
        product = build.contract("mk,nk->mn", x, x)
        return [skewed * 2, product + picked + build.transpose(picked, [1, 0])]

    places = np.random.default_rng(0).integers(0, 35, (2, 19, 19))
    inputs = [floats(19, 37), places[0]], [floats(5, 9), places[1, :5, :5].copy()]
    check(scores, *inputs, dynamic=[["m", "k"], ["m", "m"]])


@every_target
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_planes_become_pixels_by_shuffles(channels, target):
    def pixels(x):
        last = build.transpose(x, [0, 2, 3, 1])
        return [last, build.cast(build.absolute(last) * 9, np.dtype(np.uint8))]

    check(pixels, *images(channels), dynamic=IMAGE, target=target)
    module = lower(trace(pixels, images(channels)[0], IMAGE), "llvm", target=target)
    assert "masked.scatter" not in str(module) and "masked.gather" not in str(module)


@every_target
@pytest.mark.parametrize("channels", [32, 48])
def test_a_depthwise_layer_and_two_pointwise_ones_share_their_pixels(channels, target):
    def block(x):
        stem = silu(conv(x, channels))
        expanded = silu(conv(silu(conv(stem, channels, groups=channels)), 96, taps=1))
        return conv(conv(expanded, channels, taps=1) + stem, 32, stride=2)

    text = str(lower(trace(block, images(3)[0], IMAGE), "memref", target=target))
    assert text.count('{do = "band", loops = ["i0", "i1", "i2"]') == 2
    check(block, *images(3), [floats(1, 3, 0, 9)], dynamic=IMAGE, target=target)


def test_a_block_of_few_features_is_not_scattered():
    def narrow(x):
        return build.transpose(conv(x, 8), [0, 2, 3, 1])

    module = lower(trace(narrow, [floats(1, 1, 40, 200)]), "llvm", target="x86-64-v4")
    assert "masked.scatter" not in str(module)


def test_an_atrous_convolution_at_each_size():
    def atrous(x):
        wide = build.pad(conv(x, 32, taps=1), [0, 0, 9, 3], [0, 0, 12, 20], 0)
        return [
            build.conv(wide, weights(24, 32, 3, 3), (1, 1), (8, 10), 1),
            build.conv(wide, weights(32, 1, 3, 3), (1, 1), (8, 10), 32),
        ]

    check(atrous, *images(3), [floats(1, 3, 0, 9)], dynamic=IMAGE)
    check(atrous, images(3)[3])


@pytest.mark.skipif("x86-64-v4" not in runnable_targets(), reason="this CPU has no AVX-512")
def test_pairs_of_blocks_and_bands_of_lines_at_each_size():
    def deep(x):
        for _ in range(3):
            x = conv(x, 64, stride=2)
        wide = silu(conv(x, 640, taps=1))
        return [conv(wide, 320, stride=2), conv(wide, 640, taps=1) + wide, conv(wide, 160, taps=1)]

    long_lines = [floats(1, 3, 20, 1900)]
    check(deep, *images(3), long_lines, dynamic=IMAGE, target="x86-64-v4")
    check(deep, long_lines, target="x86-64-v4")


@every_target
def test_narrow_tiles_share_their_broadcasts_among_taps(target):
    def narrow(x):
        wide = conv(x, 96, taps=1)
        small = conv(x, 48, stride=8)  # Its lines are planned to be short.
        return [conv(conv(conv(wide, 16), 12, taps=2), 32), conv(small, 48, groups=3)]

    check(narrow, *images(3), dynamic=IMAGE, target=target)
    check(narrow, images(3)[0], target=target)


@every_target
def test_large_transposes_go_block_by_block(target):
    def planes(x):
        return build.transpose(x, [0, 3, 1, 2])

    inputs = [[floats(1, *sides, 70)] for sides in ((61, 67), (1, 300), (3, 5), (0, 9))]
    check(planes, *inputs, dynamic=[["b", "h", "w", None]], target=target)
    check(planes, inputs[0], target=target)


def test_a_resize_to_a_computed_size_divides_no_index():
    def shrunk(x):
        return resize(x, None, build.constant(np.float32([1, 1, 0.4, 0.7])), mode="linear")

    check(shrunk, *images(3), dynamic=IMAGE)
    module = lower(trace(shrunk, images(3)[0], IMAGE), "llvm", target="x86-64-v4")
    assert not re.search(r"llvm\.[su](div|rem).*vector<", str(module))


def test_dynamic_sizes_take_no_more_kernels():
    fixed, free = (kernel_calls(in_blocks, images(3)[-1], dynamic) for dynamic in (False, IMAGE))
    assert len(free) <= len(fixed)


def test_layers_that_differ_in_a_scalar_share_their_kernel():
    def layers(x):
        for limit in (0.5, 1.5, 2.5):
            x = build.minimum(build.matmul(x, weights(16, 16)), limit)
        return x

    check(layers, [floats(5, 16)])
    text = str(lower(trace(layers, [floats(5, 16)]), "dltensor"))
    assert (text.count("func.func private"), text.count(" call @")) == (1, 3)


@pytest.mark.parametrize("count", [0, 1, 65_536, 65_537, 1_000_003])
def test_a_copy_is_whole_on_any_number_of_threads(count):
    check(lambda x: [x, x], [floats(count)], dynamic=True)


@every_target
@pytest.mark.parametrize(
    ("channels", "features", "groups"),
    [(48, 96, 48), (64, 64, 32), (64, 64, 16), (32, 64, 8), (64, 64, 8), (64, 64, 4)],
)
def test_small_groups_between_layers_in_blocks(channels, features, groups, target):
    def grouped(x):
        wide = silu(conv(x, channels))
        return build.reduce(silu(conv(wide, features, stride=2, groups=groups)), "max", [2, 3])

    check(grouped, *images(3), dynamic=IMAGE, target=target)
    module = lower(trace(grouped, images(3)[0], IMAGE), "llvm", target=target)
    assert "masked.gather" not in str(module)


@every_target
@pytest.mark.parametrize(
    ("channels", "features", "taps", "stride"), [(32, 3, 9, 1), (64, 1, 3, 1), (48, 2, 3, 2)]
)
def test_a_last_layer_of_few_features(channels, features, taps, stride, target):
    def generator(x):
        return build.tanh(conv(silu(conv(x, channels)), features, taps, stride) / 16)

    check(generator, *images(3), dynamic=IMAGE, target=target)
    check(generator, images(3)[0], target=target)


def test_a_cropped_transposed_convolution_divides_no_index():
    def doubled(x):
        geometry = Geometry(strides=(2, 2), padding=(1, 1, 1, 1))
        return conv_transpose(conv(x, 32), weights(32, 32, 4, 4), None, geometry)

    check(doubled, *images(3), dynamic=IMAGE)
    module = lower(trace(doubled, images(3)[0], IMAGE), "llvm", target="x86-64-v4")
    assert not re.search(r"llvm\.[su](div|rem).*vector<", str(module))


@pytest.mark.parametrize("strides", [(1, 1), (2, 5)])
def test_a_transposed_convolution_of_one_pixel_meets_no_padding(strides):
    x, w = floats(3, 20, 1, 1), floats(20, 16, 4, 3)

    def spread(x, w):
        return conv_transpose(x, w, None, Geometry(strides))

    (got,) = run(load(trace(spread, [x, w])), [x, w])
    assert_agree([got], [np.einsum("nc,cfyx->nfyx", x[:, :, 0, 0], w)])
    assert "dlgraph.pad" not in str(lower(trace(spread, [x, w]), "dlgraph"))


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_repeated_border_is_one_copy(mode):
    def layers(x):
        amounts = 0, 0, 2, 2
        return conv(pad(conv(x, 32), amounts, amounts, mode, 0), 32, taps=1)

    check(layers, *images(3), dynamic=IMAGE)
    assert sum("gather" in x for x in kernel_calls(layers, images(3)[0], IMAGE)) == 1
