import numpy as np
import pytest

from seeded import floats
from single_node import microsoft

X = floats(2, 5, 12)


@pytest.mark.parametrize("attributes", [{}, {"activation": "silu", "dilation": 2}])
def test_causal_convolution(attributes):
    weights, past = floats(5, 1, 3), floats(2, 5, 2 * attributes.get("dilation", 1))
    for inputs in [X, weights], [X, weights, floats(5), past]:
        microsoft("CausalConvWithState", *inputs, outputs=2, **attributes).agrees_with_onnxruntime()


def test_causal_convolution_with_channels_last():
    inputs = floats(2, 5, 2, 3), floats(6, 1, 3), None, floats(2, 2, 2, 3)
    microsoft("CausalConvWithState", *inputs, outputs=2, channels_last=1).agrees_with_onnxruntime()


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "values"), [(4, 2, 2), (2, 2, 4), (2, 4, 4)])
def test_linear_attention(queries, keys, values, rule):
    inputs = floats(2, 5, queries * 4), floats(2, 5, keys * 4, seed=1) / 3, floats(2, 5, values * 3)
    gates = floats(2, values, 4, 3), -np.abs(floats(2, 5, values)), floats(2, 5, values, seed=2)
    heads = {"q_num_heads": queries, "kv_num_heads": values}
    node = microsoft("LinearAttention", *inputs, *gates, outputs=2, update_rule=rule, **heads)
    node.agrees_with_onnxruntime()


def test_gates():
    other = floats(2, 5, 12, seed=1)
    inputs = X * 30, floats(12), floats(12, seed=1), other
    microsoft("LinearAttentionGate", *inputs, outputs=2).agrees_with_onnxruntime()
    microsoft("GatedAdd", X, other, floats(2, 5, 1)).agrees_with_onnxruntime()
    for attributes in {}, {"activation": "sigmoid", "epsilon": 0.1}:
        microsoft("GatedRMSNorm", X / 99, floats(4), other, **attributes).agrees_with_onnxruntime()
