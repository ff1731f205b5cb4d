import numpy as np
import pytest

import dlcomp
from seeded import floats, integers
from single_node import microsoft, scales

EXPERTS, WIDTH, INNER = 5, 64, 32
X, ROUTER = floats(2, 7, WIDTH), floats(14, EXPERTS, seed=1)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7}
SWIGLU |= {"activation_beta": 1.0, "swiglu_limit": 0.8}


def mixture(**attributes):
    first = INNER * (1 + (attributes["activation_type"] == "swiglu"))
    layers = floats(EXPERTS, first, WIDTH) / 8, floats(EXPERTS, first)
    layers += floats(EXPERTS, WIDTH, INNER) / 8, floats(EXPERTS, WIDTH)
    return microsoft("MoE", X, ROUTER, *layers, **attributes)


def quantized(bits, block, has_zeros, router_weights=None, **attributes):
    def layer(columns, depth):
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        zeros = integers(*shape[:-1], -(-shape[-1] * bits // 8), dtype=np.uint8)
        packed = integers(EXPERTS, columns, depth * bits // 8, dtype=np.uint8)
        scale = scales(*shape) * np.float32(16 / 2**bits)
        return [packed, scale, floats(EXPERTS, columns)], zeros if has_zeros else None

    (first, second), zeros = zip(layer(2 * INNER, WIDTH), layer(WIDTH, INNER))
    inputs = X, ROUTER, *first, *second, None, None, None, *zeros, None, router_weights
    attributes |= {"block_size": block} if block else {}
    return microsoft("QMoE", *inputs, k=2, expert_weight_bits=bits, **SWIGLU, **attributes)


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
def test_each_activation(activation):
    mixture(activation_type=activation, k=1).agrees_with_onnxruntime()


@pytest.mark.parametrize("normalizes", [0, 1])
def test_gated_experts(normalizes):
    mixture(k=3, normalize_routing_weights=normalizes, **SWIGLU).agrees_with_onnxruntime()


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 16), (8, 0), (2, 16)])
def test_quantized_experts(bits, block, has_zeros):
    quantized(bits, block, has_zeros).agrees_with_onnxruntime()


@pytest.mark.parametrize("normalizes", [0, 1])
def test_experts_that_are_mixed_by_other_weights(normalizes):
    node = quantized(4, 0, False, np.abs(ROUTER[::-1]), normalize_routing_weights=normalizes)
    node.agrees_with_onnxruntime()


@pytest.mark.parametrize("node", [mixture(k=2, **SWIGLU), quantized(4, 16, True)])
def test_native_experts_are_packed_once_and_take_any_tokens(node):
    model = node.model(constant=[*node.feeds][2:], dynamic=["in0", "in1"])
    assert "dltensor.pack" not in str(dlcomp.lower(model, "dltensor"))
    compiled, (expected,) = dlcomp.compile(model), node.onnxruntime()
    np.testing.assert_allclose(compiled(X, ROUTER), expected, atol=1e-5)
    np.testing.assert_allclose(compiled(X[:1, :1], ROUTER[:1]), expected[:1, :1], atol=1e-5)
    assert compiled(X[:, :0], ROUTER[:0]).shape == (2, 0, WIDTH)


def test_refusals():
    mixture(activation_type="relu", k=6).is_refused("cannot take 6 elements")
    mixture(activation_type="swiglu").is_refused("needs its two projections fused")
