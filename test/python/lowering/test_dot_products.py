"""int8 and bfloat16 products, as native code against the interpreter."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

from dlcomp.dialects.core.dtypes import BFLOAT16
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.elementwise import Erf
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.frontend.onnx.operators import quantized
from dlcomp.frontend.onnx.operators.layers.convolution import ConvAttributes, conv
from dlcomp.frontend.onnx.operators.microsoft.matmul import matmul_n_bits
from dlcomp.target.cpu import find_target
from dlcomp.target.instruction_sets import runnable_targets
from native import assembly, assert_agree, check, floats, kernel_calls, load, lower, run, trace

BFLOAT16_TARGET = "x86-64-v4+avx512_bf16"
every_target = pytest.mark.parametrize("target", ["host", *runnable_targets()[1:]])
needs_bfloat16 = pytest.mark.skipif(
    not find_target("host").microkernel_for(BFLOAT16), reason="this CPU has no bfloat16 dot product"
)


def codes(*shape, dtype=np.uint8):
    """A third are extremes, on which an instruction that saturates would."""
    random, limits = np.random.default_rng(shape), np.iinfo(dtype)
    values = random.integers(limits.min - 64, limits.max + 64, shape)
    return values.clip(limits.min, limits.max).astype(dtype)


def constant(value, dtype):
    return build.constant(np.array(value, dtype))


def dequantized(x, scale, zero=0, axis=1):
    zeros = constant(np.broadcast_to(zero, np.shape(scale)), x.dtype)
    return quantized.dequantize_linear(x, constant(scale, np.float32), zeros, axis=axis)


def requantized(x, scale, zero):
    return quantized.quantize_linear(x, constant(scale, np.float32), constant(zero, np.uint8))


@every_target
def test_integer_products_are_exact(target):
    def products(a, b, image, zero):
        weights = build.constant(codes(70, 45, dtype=np.int8))
        filters, zeros = build.constant(codes(40, 6, 3, 2)), build.constant(codes(40))
        return [
            quantized.matmul_integer(a, weights, zero),
            quantized.matmul_integer(b, build.constant(codes(64, 32)), None, constant(7, np.uint8)),
            quantized.conv_integer(
                image,
                filters,
                zero,
                zeros,
                window=ConvAttributes(pads=(1, 0, 1, 1), strides=(2, 1)),
            ),
        ]

    inputs = [codes(2, 19, 70), codes(1, 64, dtype=np.int8), codes(2, 6, 9, 8), np.array(200, "u1")]
    check(products, inputs, target=target)


@every_target
def test_products_within_groups_are_exact(target):
    def products(image):
        def grouped(features, groups, zero=0):
            filters = build.constant(codes(features, 64 // groups, 3, 3, dtype=np.int8))
            zeros = constant(9, np.uint8), constant(zero, np.int8)
            window = ConvAttributes(pads=(1, 0, 1, 1), group=groups)
            return quantized.conv_integer(image, filters, *zeros, window=window)

        return [grouped(64, 16), grouped(64, 4), grouped(48, 2), grouped(64, 32), grouped(64, 8, 3)]

    check(products, [codes(2, 64, 5, 15)], target=target)
    module = lower(trace(products, [codes(2, 64, 5, 15)]), "memref", target="x86-64-v4+avx512_vnni")
    assert str(module).count('"vpdpbusd"') == 3


@every_target
@pytest.mark.parametrize("largest", [64, 65])
def test_weights_of_a_reduced_range_are_exact_at_its_edge(target, largest):
    def products(a, image):
        weights, filters = (
            build.constant(codes(*shape, dtype=np.int8).clip(-largest, largest))
            for shape in ((70, 45), (40, 6, 3, 2))
        )
        return [
            quantized.matmul_integer(a, weights, constant(9, a.dtype)),
            quantized.conv_integer(image, filters, window=ConvAttributes(pads=(1, 0, 1, 1))),
        ]

    check(products, [codes(19, 70), codes(2, 6, 9, 8, dtype=np.int8)], target=target)


@pytest.mark.parametrize(
    ("target", "largest", "instruction"),
    [
        ("x86-64", 64, "pmaddwd"),
        ("x86-64-v2", 64, "pmaddubsw"),
        ("x86-64-v3", 64, "pmaddubsw"),
        ("x86-64-v3", 65, "pmaddwd"),
        ("x86-64-v4", 64, "pmaddubsw"),
        ("x86-64-v4+avx512_vnni", 64, "vpdpbusd"),
        ("aarch64+asimddp", 64, "sdot"),
    ],
)
def test_only_a_reduced_range_takes_the_saturating_instruction(target, largest, instruction):
    weights = codes(64, 64, dtype=np.int8).clip(-64, largest)
    text = assembly(
        lambda x: quantized.matmul_integer(x, build.constant(weights)), codes(9, 64), target
    )
    assert instruction in text and ("pmaddubsw" in text) == (instruction == "pmaddubsw")


def test_integer_products_of_any_depth():
    inputs = [[codes(13, depth), codes(depth, 40, dtype=np.int8)] for depth in (30, 1, 0, 9001)]
    check(quantized.matmul_integer, *inputs, dynamic=[[None, "depth"], ["depth", None]])


def test_integer_products_of_any_size():
    def product(a, zeros):
        weights = build.constant(codes(40, 32, dtype=np.int8))
        return quantized.matmul_integer(build.transpose(a, [1, 0]), weights, zeros)

    inputs = [[codes(40, rows), codes(rows)] for rows in (30, 1, 0, 7)]
    check(product, *inputs, dynamic=[[None, "rows"], ["rows"]])


def residual_block(x):
    def layer(y, features, size):
        shape = features, y.shape[1], size, size
        scales = np.linspace(1, 2, features) / 100 / np.sqrt(np.prod(shape[1:]))
        weights = dequantized(build.constant(codes(*shape, dtype=np.int8)), scales, axis=0)
        return conv(
            y,
            weights,
            build.constant(floats(features)),
            window=ConvAttributes(pads=(size // 2,) * 4),
        )

    first = dequantized(requantized(layer(dequantized(x, 0.01, 131), 32, 3), 0.03, 120), 0.03, 120)
    second = dequantized(requantized(layer(first, 32, 1), 0.04, 140), 0.04, 140)
    return requantized(build.maximum(first + second, 0), 0.05, 0)


@every_target
def test_a_dequantized_network_differs_only_at_ties(target):
    x = codes(1, 3, 20, 21)
    module = trace(residual_block, [x])
    (expected,), (actual,) = interpret(module, [x]), run(load(module, target=target), [x])
    assert len(np.unique(expected)) > 100
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert np.mean(actual != expected) < 1e-3


def moved_between_pairs(x, scale):
    def again(y):
        return dequantized(requantized(y, scale, 131), scale, 131)

    real = dequantized(x, 0.01, 131)
    padded = again(build.pad(real, [0, 0, 1, 0], [0, 0, 2, 1]))
    bordered = build.pad(real, [0, 0, 3, 1], [0, 0, 1, 1], -np.inf)
    pooled = build.window(bordered, "max", (3, 3), (2, 2), (1, 1))
    joined = build.concat([real, real * 1.5, dequantized(x, 0.02, 7)], 1)
    turned = again(build.transpose(padded, [0, 3, 1, 2]))
    resized = Gather(real, constant([0, 0, 1, 8, 8, 3], np.int64), 2).build()
    return [turned, *(requantized(y, scale, 131) for y in (pooled, joined, resized, real))]


@every_target
@pytest.mark.parametrize("scale", [0.01, 0.013])
def test_values_that_only_move_stay_quantized_and_exact(scale, target):
    moved = partial(moved_between_pairs, scale=scale)
    check(moved, [codes(2, 5, 9, 70)], target=target, tolerance=0)
    text = str(lower(trace(moved, [codes(2, 5, 9, 70)]), "dlgraph"))
    for name in ("dlgraph.window", "dlgraph.gather"):
        (moving,) = (line for line in text.splitlines() if name in line)
        assert moving.endswith("ui8>") == (scale == 0.01)


def rounded(x, scale, zero=128):
    return dequantized(requantized(x, scale, zero), scale, zero)


def test_a_quantized_activation_is_a_table():
    def gelu(x):
        real = dequantized(x, 0.03, 131)
        share = rounded(
            rounded(Erf(rounded(real / 2**0.5, 0.021)).build(), 1 / 128) + 1, 1 / 127, 0
        )
        return requantized(rounded(real * share, 0.033, 11) / 2, 0.017, 11)

    x = codes(3, 401)
    for target in {"x86-64-v3", "x86-64-v4"} & {*runnable_targets()}:
        check(gelu, [x], target=target)
    assert "vpermd" in assembly(gelu, x, "x86-64-v3")


def test_layers_that_differ_in_zero_points_and_tables_share_their_kernel():
    def layers(x):
        weights = dequantized(build.constant(codes(48, 48, dtype=np.int8)), 2**-9)
        for zero in (120, 125, 130):
            y = rounded(build.matmul(dequantized(x, 2**-6, zero), weights), 2**-4, zero)
            x = requantized(Erf(rounded(y / 3, 2**-5)).build() * y, 2**-6, zero + 5)
        return x

    target = "x86-64-v4+avx512_vnni"
    check(layers, [codes(7, 48)])
    text = str(lower(trace(layers, [codes(7, 48)]), "dltensor", target=target))
    assert (text.count("dltensor.contract"), text.count("dltensor.gather")) == (1, 1)


@every_target
def test_quantized_attention_is_one_kernel(target):
    def attention(q, k, v):
        scores = build.contract(
            "hmd,hnd->hmn", dequantized(q, 2**-6, 131), dequantized(k, 2**-7, 5)
        )
        odds = Softmax(rounded(rounded(scores, 2**-3) / 4, 2**-5), 2).build()
        return build.matmul(rounded(odds, 2**-8, 0), dequantized(v, 2**-7, 100))

    inputs = [codes(2, 35, 34), codes(2, 37, 34, dtype=np.int8), codes(2, 37, 34)]
    check(attention, inputs, target=target)
    (kernel,) = (name for name in kernel_calls(attention, inputs) if "contract" in name)
    assert "softmax" in kernel


def test_scales_along_the_sum_stay_float():
    def product(x):
        weights = build.constant(codes(16, 8, dtype=np.int8))
        return build.matmul(dequantized(x, 0.1, 3), dequantized(weights, np.arange(16.0), axis=0))

    check(product, [codes(5, 16)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize("offset", [0, 3, 100])
def test_quantizing_saturates(dtype, offset):
    x = np.array([np.nan, np.inf, -np.inf, 0.5, 1.5, -2.5, 300, -300, 1e10] * 5, np.float32)
    x = np.concatenate([x, np.arange(-300, 300, 0.25, np.float32)])
    one, zero = np.float32(1), dtype(offset)
    check(lambda x: quantized.quantize_linear(x, build.constant(one), build.constant(zero)), [x])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, ml_dtypes.int4])
@pytest.mark.parametrize("offsets", [[5], [5, 0, 2]])
def test_nan_is_quantized_to_the_lowest_value(dtype, offsets):
    def round_trip(x):
        scale, zero = build.constant(np.ones(len(offsets), np.float32)), np.array(offsets, dtype)
        codes = quantized.quantize_linear(x, scale, build.constant(zero))
        return quantized.dequantize_linear(codes, scale, build.constant(np.zeros_like(zero)))

    x = np.full((2, 3, 21), np.nan, np.float32)
    assert (run(check(round_trip, [x]), [x])[0] == ml_dtypes.iinfo(dtype).min).all()


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("x86-64-v3", "vpmaddwd"),
        ("x86-64-v3+avx_vnni", "vpdpbusd"),
        ("x86-64-v4+avx512_vnni", "vpdpbusd"),
        ("aarch64+asimddp", "sdot"),
    ],
)
def test_each_target_uses_its_instruction(target, instruction):
    assert instruction in assembly(residual_block, codes(1, 3, 4, 4), target)


def test_bfloat16_is_used_only_on_request():
    def layer(x):
        return build.matmul(x, build.constant(floats(32, 32)))

    assert "vdpbf16ps" in assembly(layer, floats(8, 32), BFLOAT16_TARGET, "bf16")
    assert "vdpbf16ps" not in assembly(layer, floats(8, 32), BFLOAT16_TARGET)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_model_s_own_narrow_floats_are_not_taken_for_words(dtype):
    def product(x):
        return build.matmul(x, build.constant(floats(2, dtype=dtype)))

    assert "vdpbf16ps" not in assembly(product, floats(16, 2, dtype=dtype), BFLOAT16_TARGET)
    check(product, [floats(16, 2, dtype=dtype)])


def short(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


@needs_bfloat16
@pytest.mark.parametrize("dynamic", [False, True])
def test_bfloat16_products_round_only_their_factors(dynamic):
    matrix, filters = floats(50, 70), floats(40, 6, 3, 1)

    def products(rounding):
        return lambda x, image: [
            build.matmul(x, build.constant(rounding(matrix))),
            conv(
                image, build.constant(rounding(filters)), window=ConvAttributes(pads=(1, 0, 1, 0))
            ),
        ]

    inputs = [floats(29, 50), floats(2, 6, 9, 5)]
    axes = [["m", None], ["n", None, "h", "w"]] if dynamic else False
    model = load(trace(products(np.asarray), inputs, axes), precision="bf16")
    expected = interpret(trace(products(short), inputs), [short(x) for x in inputs])
    assert_agree(run(model, inputs), expected)


@needs_bfloat16
def test_bfloat16_attention():
    def attention(q, k, v):
        odds = Softmax(build.contract("hmd,hnd->hmn", q, k) / 4, 2).build()
        return build.matmul(odds, v)

    inputs = [short(floats(2, 300, 16)) for _ in "qkv"]
    module = trace(attention, inputs)
    expected = interpret(module, inputs)
    assert_agree(run(load(module, precision="bf16"), inputs), expected, tolerance=2**-8)


def test_decoded_weights_in_a_kernel_with_a_serial_version_and_a_parallel_one():
    def product(x):
        packed, scales = build.constant(codes(64, 2, 32)), build.constant(floats(128))
        return [matmul_n_bits(x, packed, scales, node=None, K=64, N=64, block_size=32, bits=8) + x]

    check(product, [floats(1, 5, 64)], [floats(3, 5, 64)], dynamic=[["n", None, None]])


@every_target
def test_weights_of_a_few_bits_are_decoded_in_the_kernel(target):
    def products(x, row):
        def product(a, bits, columns):
            packed = build.constant(codes(columns, 3, 32 * bits // 8))
            zeros, scales = (build.constant(floats(columns * 3)) for _ in range(2))
            return matmul_n_bits(
                a, packed, scales, zeros, node=None, K=90, N=columns, block_size=32, bits=bits
            )

        return [product(x, 4, 70), product(row, 4, 96), product(x, 2, 5), product(row, 8, 33)]

    inputs = [[floats(2, rows, 90), floats(90)] for rows in (13, 0, 1)]
    check(products, *inputs, dynamic=[[None, "rows", None], [None]], target=target)
