from functools import partial

import numpy as np
import pytest

from seeded import floats, integers
from single_node import SingleNode, i32, microsoft

X, GAMMA, BETA, BIAS = floats(2, 3, 8), floats(8), floats(8, seed=1), floats(8, seed=2)


def test_gelu_family():
    microsoft("Gelu", X).agrees_with_onnxruntime()
    microsoft("BiasGelu", X, BIAS).agrees_with_onnxruntime()
    microsoft("FastGelu", X).agrees_with_onnxruntime()
    microsoft("FastGelu", X, BIAS).agrees_with_onnxruntime()
    microsoft("QuickGelu", X).agrees_with_onnxruntime()


@pytest.mark.parametrize("skip", [floats(2, 3, 8, seed=1), floats(1, 3, 8), floats(3, 8)])
def test_skip_layer_normalization(skip):
    microsoft("SkipLayerNormalization", X, skip, GAMMA).agrees_with_onnxruntime()
    node = microsoft("SkipLayerNormalization", X, skip, GAMMA, BETA, BIAS, outputs=4, epsilon=0.1)
    node.agrees_with_onnxruntime()
    node = microsoft("SkipSimplifiedLayerNormalization", X, skip, GAMMA, BIAS, outputs=4)
    node.agrees_with_onnxruntime()


def test_halves_stay_halves():
    inputs = (x.astype(np.float16) for x in (X, X[::-1], GAMMA))
    node = microsoft("SkipSimplifiedLayerNormalization", *inputs, outputs=[1, 0, 0, 1])
    node.agrees_with_onnxruntime(tolerance=2e-3)


def test_simplified_layer_normalization():
    node = SingleNode("SimplifiedLayerNormalization", X, floats(3, 8), axis=1, outputs=2)
    node.agrees_with_onnxruntime()


def test_embed_layer_normalization():
    ids, segments, mask = (
        i32([4, 0, 2], [1, 1, 3]),
        i32([0, 0, 1], [0, 1, 1]),
        i32([1, 1, 0], [1] * 3),
    )
    words, places, kinds = floats(5, 8), floats(6, 8), floats(2, 8)
    embed = partial(microsoft, "EmbedLayerNormalization", outputs=3)
    embed(ids, segments, words, places, kinds, GAMMA, BETA, mask).agrees_with_onnxruntime()
    embed(
        ids, None, words, places, None, GAMMA, BETA, None, i32([5, 3, 0])
    ).agrees_with_onnxruntime()
    embed(ids + 1, None, words, places, None, GAMMA, BETA).is_refused(
        "word ids must be from 0 to 4"
    )


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 4, 3), (4, 5), {"transA": 1, "alpha": 0.5}),
        ((4,), (2, 5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    microsoft("FusedMatMul", floats(*a), floats(*b), **attributes).agrees_with_onnxruntime()


def test_fused_activations():
    inputs = floats(1, 2, 4, 4), floats(3, 2, 3, 3), floats(3), floats(1, 3, 2, 2)
    node = microsoft("FusedConv", *inputs, activation="Clip", activation_params=[-1.0, 2.0])
    node.agrees_with_onnxruntime()
    node = microsoft(
        "FusedGemm", X[0], X[1], transB=1, activation="LeakyRelu", activation_alpha=0.25
    )
    node.agrees_with_onnxruntime()
    microsoft("FusedConv", *inputs, activation="Clip").is_refused("2 parameters")


def test_integers_are_refused():
    microsoft("Gelu", integers(3, dtype=np.int32)).is_refused("int32")
