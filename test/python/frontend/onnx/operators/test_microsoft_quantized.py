import numpy as np
import pytest

from seeded import floats, integers
from single_node import i32, i64, microsoft, scales

RESULT = np.float32(0.0431), np.uint8(101)


def quantized(*shape, seed=0):
    scale = np.float32(0.0173 + seed / 97)
    return integers(*shape, dtype=np.uint8, seed=seed), scale, np.uint8(120 + seed)


@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
def test_binary(operator):
    node = microsoft(operator, *quantized(2, 3, 4), *quantized(3, 1, seed=1), *RESULT)
    node.agrees_with_onnxruntime()


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "channels_last": 1}),
    ],
)
def test_unary(operator, attributes):
    microsoft(operator, *quantized(2, 3, 4, 5), *RESULT, **attributes).agrees_with_onnxruntime()


@pytest.mark.parametrize("opset", [12, 13])
def test_softmax(opset):
    node = microsoft(
        "QLinearSoftmax", *quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0), axis=1
    )
    node.node.attribute.add(name="opset", i=opset, type="INT")
    node.agrees_with_onnxruntime()


def test_concat_and_where():
    pieces = *quantized(2, 3), *quantized(2, 3, seed=1)
    microsoft("QLinearConcat", *RESULT, *pieces, axis=1).agrees_with_onnxruntime()
    microsoft("QLinearWhere", floats(2, 3) > 0, *pieces, *RESULT).agrees_with_onnxruntime()


def test_products():
    (a, a_scale, a_zero), b = quantized(3, 8), integers(8, 5, dtype=np.uint8)
    b_scale, b_zero, bias = scales(5), integers(5, dtype=np.uint8), floats(5)
    node = microsoft("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, bias)
    node.agrees_with_onnxruntime()
    node = microsoft("DynamicQuantizeMatMul", floats(2, 3, 8), b, b_scale, b_zero, bias)
    node.agrees_with_onnxruntime()
    inputs = a, a_scale, a_zero, b.T.copy(), b_scale, b_zero, i32(900, -70, 0, 3, 1)
    microsoft("QGemm", *inputs, transB=1, alpha=0.5).agrees_with_onnxruntime()
    microsoft("QGemm", *inputs, np.float32(0.3), np.uint8(9), transB=1).agrees_with_onnxruntime()


def test_embed_layer_normalization():
    tables = [integers(*shape, dtype=np.uint8) for shape in ((9, 8), (5, 8), (2, 8), (8,), (8,))]
    ids, mask = [i32([1, 8, 0]), i32([0, 1, 1])], i32([1, 1, 0])
    terms = [*np.float32([0.02, 0.03, 0.01, 0.01, 0.02]), *np.uint8([120, 130, 3, 0, 128])]
    node = microsoft(
        "QEmbedLayerNormalization", *ids, *tables, mask, *terms, outputs=2, epsilon=1e-6
    )
    node.agrees_with_onnxruntime()


def test_attention():
    (x, scale, zero), weights = quantized(2, 3, 8), integers(8, 24, dtype=np.uint8)
    inputs = x, weights, floats(24), scale, scales(24) / 9, i32(3, 2), zero, np.uint8(128)
    microsoft("QAttention", *inputs, num_heads=2).agrees_with_onnxruntime()


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_gather_block_quantized(bits, has_zero_points):
    zero_points = integers(5, -(-3 * bits // 8), dtype=np.uint8) if has_zero_points else None
    inputs = (
        integers(5, 6 * bits, dtype=np.uint8),
        i64([4, 0, 5], [-1, 2, -6]),
        scales(5, 3),
        zero_points,
    )
    node = microsoft("GatherBlockQuantized", *inputs, bits=bits, block_size=16)
    node.agrees_with_onnxruntime()
