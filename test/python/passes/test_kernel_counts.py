"""How many kernels typical networks come to. `bench/kernel_counts.py` counts the real ones'."""

import math

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from native import floats, kernel_calls, relu, weights

REDUCING = ("conv", "contract", "winograd", "window", "reduce")

every_target = pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])


def padded(x, width, value=0):
    return build.pad(x, [0, 0, width, width], [0, 0, width, width], value)


def conv_and_norm(x, features, width, stride=1):
    filters = weights(features, x.shape[1], width, width)
    y = build.conv(padded(x, width // 2), filters, [stride] * 2, [1, 1])
    mean, variance, scale, bias = (weights(features, 1, 1) for _ in range(4))
    return (y - mean) / build.sqrt(variance * variance + 1) * scale + bias


def bottleneck(x, width, stride):
    y = relu(conv_and_norm(relu(conv_and_norm(x, width, 1)), width, 3, stride))
    y = conv_and_norm(y, 2 * width, 1)
    return relu(y + (x if x.shape[1] == y.shape[1] else conv_and_norm(x, 2 * width, 1, stride)))


def residual_network(x):
    x = relu(conv_and_norm(x, 64, 7, 2))
    x = build.window(padded(x, 1, -np.inf), "max", [3, 3], [2, 2], [1, 1])
    for width, stride in [(64, 1), (64, 1), (128, 2)]:
        x = bottleneck(x, width, stride)
    return build.matmul(build.mean(x, [2, 3]), weights(256, 10)) + weights(10)


@every_target
def test_a_residual_network_runs_no_elementwise_kernel_and_few_copies(target):
    dynamic = [["n" if target == "x86-64-v3" else None, None, None, None]]
    calls = kernel_calls(residual_network, [floats(1, 3, 112, 112)], dynamic, target)
    others = [name for name in calls if not name.startswith(REDUCING) and name != "border"]
    assert {word for name in others for word in name.split("_")} <= {"pad", "pack", "unpack"}
    assert len(others) <= 2


def linear(x, columns):
    return build.matmul(x, weights(x.shape[-1], columns)) + weights(columns)


def layer_norm(x):
    centred = x - build.mean(x, [2], keepdims=True)
    spread = build.sqrt(build.mean(build.power(centred, 2), [2], keepdims=True) + 1e-12)
    return centred / spread * weights(x.shape[-1]) + weights(x.shape[-1])


def encoder_layer(x, mask):
    """As exporters wrote it before ONNX had norms and GELU."""
    batch, length, width = x.shape

    def heads(perm):
        return build.transpose(build.reshape(linear(x, width), [batch, length, 2, 64]), perm)

    scores = build.matmul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])) / 8
    scores += build.unsqueeze(mask, [1, 2])
    powers = build.exp(scores - build.reduce(scores, "max", [3], keepdims=True))
    shares = powers / build.reduce(powers, "sum", [3], keepdims=True)
    mixed = build.transpose(build.matmul(shares, heads([0, 2, 1, 3])), [0, 2, 1, 3])
    y = layer_norm(linear(build.reshape(mixed, x.shape), width) + x)
    wide = linear(y, 4 * width)
    return layer_norm(linear(wide * (build.erf(wide / math.sqrt(2)) + 1) * 0.5, width) + y)


@every_target
@pytest.mark.parametrize("dynamic", [False, [["b", "n", None], ["b", "n"]]], ids=["fixed", "free"])
def test_an_encoder_layer_is_at_most_eight_kernels(target, dynamic):
    """The layers share two more, which find the keys that the mask leaves."""

    def two_layers(x, mask):
        return encoder_layer(encoder_layer(x, mask), mask)

    calls = kernel_calls(two_layers, [floats(1, 128, 128), floats(1, 128)], dynamic, target)
    on_the_mask = [name for name in calls if name.startswith("reduce_less_equal")]
    assert len(on_the_mask) <= 2 and len(calls) - len(on_the_mask) <= 2 * 8, calls
