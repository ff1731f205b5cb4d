import numpy as np
import pytest

from seeded import floats
from single_node import SingleNode


@pytest.mark.parametrize("length", [0, 1, 6])
def test_causal_convolution(length):
    inputs = floats(2, 3, length), floats(3, 1, 3), floats(3), floats(2, 3, 4)
    attributes = {"activation": "silu", "dilation": 2, "outputs": 2, "opset": 29}
    SingleNode("CausalConvWithState", *inputs, **attributes).agrees_with_reference()


@pytest.mark.parametrize("time", [0, 3])
def test_linear_attention(time):
    inputs = floats(2, time, 12), floats(2, time, 6), floats(2, time, 4), floats(2, 2, 3, 2)
    gates = -np.abs(floats(2, time, 6)), floats(2, time, 1)
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "outputs": 3, "opset": 29}
    SingleNode("LinearAttention", *inputs, *gates, **heads).agrees_with_reference()
    SingleNode("LinearAttention", *inputs, **heads).is_refused("'gated_delta' needs decay")
