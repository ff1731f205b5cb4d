import numpy as np
import pytest

import dlcomp
from dlcomp.frontend.onnx.operators.gguf import FORMATS
from seeded import floats, integers
from single_node import MICROSOFT, SingleNode, f32, scales


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), {}), ((1,), {}), ((7,), {"axis": -2}), ((2, 3, 4), {"block_size": 3})],
)
def test_linear_quantization(shape, attributes, dtype):
    parameters = scales(*shape), integers(*shape, dtype=dtype)
    SingleNode(
        "QuantizeLinear", floats(2, 7, 4), *parameters, **attributes
    ).agrees_with_onnxruntime()
    codes = integers(2, 7, 4, dtype=dtype)
    SingleNode("DequantizeLinear", codes, *parameters, **attributes).agrees_with_onnxruntime()


def test_halves_round_to_even_before_the_zero_point_and_infinity_saturates():
    node = SingleNode("QuantizeLinear", f32(0.5, 1.5, np.inf, -1e20), np.float32(1), np.int8(1))
    node.gives(np.array([1, 3, 127, -128], np.int8))


def test_linear_quantization_of_the_microsoft_domain():
    parameters = scales(3), integers(3, dtype=np.uint16)
    node = SingleNode("QuantizeLinear", floats(3, 4), *parameters, axis=0, domain=MICROSOFT)
    node.agrees_with_onnxruntime()
    node = SingleNode(
        "DequantizeLinear", integers(2, 3, dtype=np.uint16), *parameters, domain=MICROSOFT
    )
    node.agrees_with_onnxruntime()


def test_scales_that_do_not_fit():
    SingleNode("QuantizeLinear", floats(2, 3), scales(2)).is_refused("size 2 to size 3")
    SingleNode("QuantizeLinear", floats(2, 8), scales(2, 3), block_size=4).is_refused("the scale")


@pytest.mark.parametrize("x", [floats(5, 40), np.abs(floats(9)), f32(0, 0)])
def test_dynamic_quantization(x):
    SingleNode("DynamicQuantizeLinear", x, outputs=3).agrees_with_onnxruntime()


def test_integer_products_are_exact_beyond_float32():
    a, b = integers(2, 3, 4099, dtype=np.uint8, low=200, high=255), integers(4099, 5, dtype=np.int8)
    by_row, by_column = integers(3, dtype=np.uint8, low=0, high=9), np.full(5, 127, np.int8)
    expected = (a.astype(np.int32) - by_row[:, None]) @ (b.astype(np.int32) - by_column)
    assert np.abs(expected).min() > 2**24
    SingleNode("MatMulInteger", a, b, by_row, by_column).gives(expected)


def test_qlinear_matmul():
    a = integers(2, 3, 8, dtype=np.uint8), scales(), np.uint8(120)
    b = integers(8, 5, dtype=np.uint8), scales(5), integers(5, dtype=np.uint8)
    SingleNode("QLinearMatMul", *a, *b, np.float32(0.2), np.uint8(99)).agrees_with_onnxruntime()


def test_quantized_convolution():
    x, w = integers(2, 4, 6, 5, dtype=np.uint8), integers(6, 2, 3, 2, dtype=np.uint8)
    attributes = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    SingleNode(
        "ConvInteger", x, w, np.uint8(9), np.uint8(130), **attributes
    ).agrees_with_onnxruntime()
    inputs = x, scales(), np.uint8(120), w, scales(6), np.uint8(130), np.float32(0.3), np.uint8(99)
    bias = integers(6, dtype=np.int32, low=-9000, high=9000)
    SingleNode("QLinearConv", *inputs, bias, **attributes).agrees_with_onnxruntime()


@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits(bits, zero_points):
    depth, columns, blocks = 40, 6, 3
    if (bits, zero_points) == (8, "float"):
        pytest.skip("ONNX Runtime has no kernel to compare with")
    zeros = {
        None: None,
        "packed": integers(columns, -(-blocks * bits // 8), dtype=np.uint8),
        "float": floats(columns, blocks),
    }[zero_points]
    weights = integers(columns, blocks, 2 * bits, dtype=np.uint8), scales(columns, blocks), zeros
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 16, "domain": MICROSOFT}
    node = SingleNode(
        "MatMulNBits", floats(2, 3, depth), *weights, None, floats(columns), **attributes
    )
    node.agrees_with_onnxruntime(tolerance=1e-4)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros"), [(4, 32, False), (4, 64, True), (8, 32, True), (2, 32, True)]
)
def test_matmul_n_bits_rounds_its_input_only_if_it_is_asked_to(bits, block, has_zeros):
    depth, columns, blocks = 2 * block + 8, 37, 3
    zeros = integers(columns, -(-blocks * bits // 8), dtype=np.uint8) if has_zeros else None
    weights = integers(columns, blocks, block * bits // 8, dtype=np.uint8), scales(columns, blocks)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "domain": MICROSOFT}
    x, errors = floats(2, 3, depth), []
    for level in (0, 4):
        node = SingleNode("MatMulNBits", x, *weights, zeros, accuracy_level=level, **attributes)
        exact = SingleNode("MatMulNBits", x, *weights, zeros, **attributes).onnxruntime()[0]
        got = dlcomp.compile(node.model(constant=[*node.feeds][1:]))(x)
        errors.append(np.abs(got - exact).max() / np.abs(exact).max())
    assert errors[0] < 1e-5 < errors[1] < 1e-2


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats(name):
    count = {"q1_0": 128, "q2_0": 64, "nvfp4": 64, "iq4_xs": 256, "tq1_0": 256, "tq2_0": 256}
    shape = [8, 256 if name.endswith("_k") else count.get(name, 32)]
    data = integers(8 * FORMATS[name][0], dtype=np.uint8)
    node = SingleNode("DequantizePacked", data, format=f"gguf:{name}", shape=shape, opset=29)
    node.agrees_with_reference(as_data=False)


def test_gguf_codebooks_are_refused():
    data = integers(66, dtype=np.uint8)
    node = SingleNode("DequantizePacked", data, format="gguf:iq2_xxs", shape=[256], opset=29)
    node.is_refused("'gguf:iq2_xxs' is not supported")
