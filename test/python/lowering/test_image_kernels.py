"""Kernels on images: one compile serves each size, through fast interiors and masked edges."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats, kernel_calls, lower, trace, weights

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


@every_target
@pytest.mark.parametrize("function", [on_planes, in_blocks])
def test_each_size(function, target):
    check(function, *images(3), dynamic=IMAGE, target=target)
    check(function, images(3)[0], target=target)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_strided_and_repeated_lanes_are_shuffled_and_not_gathered(target):
    module = lower(trace(lambda x: on_planes(x)[:4], images(3)[0], IMAGE), "llvm", target=target)
    assert "masked.gather" not in str(module)


def test_an_atrous_convolution_at_each_size():
    def atrous(x):
        wide = build.pad(conv(x, 32, taps=1), [0, 0, 9, 3], [0, 0, 12, 20], 0)
        return build.conv(wide, weights(24, 32, 3, 3), (1, 1), (8, 10), 1)

    check(atrous, *images(3), [floats(1, 3, 0, 9)], dynamic=IMAGE)
    check(atrous, images(3)[3])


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
