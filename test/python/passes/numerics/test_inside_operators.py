"""One operator rounds once, does not drift, and gives 0 where there is nothing to normalise."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import dlcomp
from dlcomp import ops
from dlcomp.target.instruction_sets import runnable_targets
from seeded import floats
from single_node import SingleNode, i32, microsoft

ROWS = np.float32([0.7, 3.3, -57.3, 1234.567, 1e30])


@pytest.mark.parametrize("target", [runnable_targets()[0], "host", "gpu-emulator"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_long_sums_do_not_drift(target, is_dynamic):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (float[N, 3] x) => (mean, all, dot, soft, running)
    <int64[1] first = {0}, int64 axis = {0}> {
      mean = ReduceMean(x, first)  all = ReduceMean(x)  running = CumSum(x, axis)
      rows = Transpose(x)  dot = MatMul(rows, x)  large = Mul(x, x)  soft = Softmax<axis = 0>(large)
    }"""
    count = 200_000 if target == "gpu-emulator" else 2_000_000
    proto = onnx.parser.parse_model(text.replace("N", "n" if is_dynamic else str(count)))
    (x := np.full((count, 3), 0.7, np.float32))[0] = 1
    wide = x.astype(float)
    powers = np.exp(wide * wide)
    expected = (
        wide.mean(0)[None],
        wide.mean(),
        wide.T @ wide,
        powers / powers.sum(0),
        wide.cumsum(0),
    )
    for found, wanted in zip(dlcomp.compile(proto, target=target)(x), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=5e-6)


def test_a_long_sum_keeps_an_infinity():
    (x := np.ones((3, 5000, 8), np.float32))[:, 700] = [[np.inf], [-np.inf], [np.nan]]
    found = dlcomp.jit(lambda x: ops.sum(x, 1))(x)
    np.testing.assert_array_equal(found, x.sum(1))


@pytest.mark.parametrize("length", [7, 768, 100_003])
def test_norms_of_constant_rows_are_zero(length):
    x = np.repeat(ROWS[:, None], length, 1)

    def norms(x):
        image = ops.reshape(ops.transpose(x), (length, 5, 1))
        ones, zeros = np.ones(5, np.float32), np.zeros(5, np.float32)
        batch = ops.batch_norm(image, ones, zeros, epsilon=1e-12)
        return ops.layer_norm(x, epsilon=1e-12), batch, ops.std(x, 1)

    for found in dlcomp.jit(norms)(x):
        np.testing.assert_allclose(found, 0, atol=1e-5)


@pytest.mark.parametrize("after_convolution", [False, True])
def test_instance_norm_of_a_flat_image_is_zero(after_convolution):
    x = np.ones((1, 4, 37, 41), np.float32) * ROWS[:4, None, None]
    parameters = np.ones(4, np.float32), np.zeros(4, np.float32)
    model = SingleNode("InstanceNormalization", x, *parameters, epsilon=1e-12).model(["in1", "in2"])
    if after_convolution:
        model.graph.node[0].input[0] = "mixed"
        model.graph.node.insert(0, helper.make_node("Conv", ["in0", "w"], ["mixed"]))
        model.graph.initializer.append(helper.make_tensor("w", 1, (4, 4, 1, 1), floats(16)))
    np.testing.assert_allclose(dlcomp.compile(model)(x), 0, atol=1e-5)


def test_batch_norm_subtracts_its_mean_first():
    mean, ones = np.float32([1e5, -3e6]), np.ones(2, np.float32)
    x = floats(50, 2) + mean
    case = SingleNode("BatchNormalization", x, ones * 0.3, ones * 0, mean, ones * 2, epsilon=0.0)
    case.gives(((x.astype(float) - mean) * 0.3 / np.sqrt(2)).astype(np.float32), tolerance=1e-6)


def large(*shape):
    return np.abs(floats(*shape)) * 10 + 100


def half_cases():
    """Something inside each is too large for float16, or cancels, but the result is not."""
    a, ones = large(4, 8), np.ones(8, np.float32)
    image, filters = np.full((1, 8, 3), 100, np.float32), np.full((8, 8, 1), 100, np.float32)
    yield SingleNode, "Gemm", (a, a), {"transB": 1, "alpha": 1 / 64}
    yield SingleNode, "Gemm", (image[0].T, filters[..., 0], ones * -40000), {"beta": 2.0}
    yield SingleNode, "Conv", (image, filters, ones * -60000), {}
    yield SingleNode, "ConvTranspose", (image, filters, ones * -60000), {}
    yield SingleNode, "Sum", (a * 400, a * 400, a * -410), {}
    yield (
        SingleNode,
        "LayerNormalization",
        (
            np.tile(np.float32([1, -1, 2, -2]), (2, 2)),
            ones * 60000,
            np.tile(np.float32([-5e4, 5e4, -6e4, 6e4]), 2),
        ),
        {},
    )
    yield microsoft, "FusedGemm", (a, a), {"transB": 1, "activation": "Softsign"}
    yield microsoft, "FusedConv", (image, filters), {"activation": "Softsign"}
    yield (
        microsoft,
        "Attention",
        (a[None], np.hstack([large(8, 16), floats(8, 8)])),
        {"num_heads": 2},
    )


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_are_rounded_once(half):
    for make, operator, arrays, attributes in half_cases():
        narrow = [x.astype(half) for x in arrays]
        (exact,) = make(operator, *(x.astype(np.float32) for x in narrow), **attributes).run()
        (found,) = make(operator, *narrow, **attributes).run()
        assert np.isfinite(found.astype(float)).all(), operator
        np.testing.assert_array_equal(found, exact.astype(half), operator)


def test_half_layers_in_python_are_rounded_once():
    x, w = np.full((4, 8), 100, np.float16), np.full((8, 8), 100, np.float16)
    layers = dlcomp.jit(lambda x, y: (ops.linear(x, w, np.float16(-60000)), ops.std(y)))
    y, deviation = layers(x, np.float16([1000, -1000]))
    assert (y.dtype, y[0, 0], deviation.dtype, deviation) == (np.float16, 20000, np.float16, 1000)


def test_a_query_that_sees_no_key_gives_zeros():
    q, bias = floats(1, 3, 8), np.zeros((1, 1, 3, 3), np.float32)
    bias[..., 1, :] = -np.inf
    lengths = i32(2), np.int32(3)
    cases = [
        microsoft("MultiHeadAttention", q, q, q, None, None, bias, num_heads=1),
        microsoft("Attention", q, floats(8, 24), floats(24), None, None, bias, num_heads=1),
        microsoft(
            "GroupQueryAttention",
            q,
            q,
            q,
            None,
            None,
            *lengths,
            None,
            None,
            None,
            bias,
            num_heads=1,
            kv_num_heads=1,
        ),
    ]
    results = [case.run()[0] for case in cases]
    for mask in (bias[0], bias[0] == 0):
        results.append(
            dlcomp.jit(lambda q, mask: ops.attention(q, q, q, mask, causal=True))(q, mask)
        )
        gradient = dlcomp.grad(lambda q, mask: ops.sum(ops.attention(q, q, q, mask)))(q, mask)
        assert np.isfinite(gradient).all()
    for y in results:
        assert not y[0, 1].any() and np.isfinite(y).all() and y[0, ::2].all()


def test_a_subgraph_sees_one_rounding_of_a_value_that_it_is_given_and_captures():
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 22]>
    g (float16[50] x, int64 turns) => (y) <bool go = {1}> {
      square = Mul(x, x)
      y = Loop(turns, go, square) <body = b (int64 i, bool c, float16[50] s) => (bool d, t) {
        d = Identity(c)  t = Sub(s, square)
      }>
    }""")
    assert not dlcomp.compile(proto)(floats(50).astype(np.float16), np.array(1)).any()


@pytest.mark.parametrize("target", [runnable_targets()[0], "host", "gpu-emulator"])
def test_a_log_softmax_keeps_the_digits_of_a_likely_class(target):
    x = np.float32([[20, 0, -3], [5, 5, -np.inf], [1, np.nan, 0], [np.inf, 0, 0], [-np.inf] * 3])
    found = dlcomp.compile(SingleNode("LogSoftmax", x).model(), target=target)(x)
    rest, half = np.exp(-20.0) + np.exp(-23.0), np.log(0.5)
    expected = [[-rest, -20, -23], [half, half, -np.inf], *[[np.nan] * 3] * 3]
    np.testing.assert_allclose(found, expected, 1e-6)
