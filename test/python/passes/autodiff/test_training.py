"""Layers and whole networks beside PyTorch's, the example, and the gradients of ONNX models."""

import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp import DlcompError, ops
from dlcomp.dialects.io.files import write_module
from finite_differences import check_gradients, normal
from onnx_text import parse
from programs import missing, run, script

ROOT = Path(__file__).parents[4]


@pytest.fixture
def torch():
    try:
        import torch
    except ModuleNotFoundError:
        missing("the extra `torch`")
    return torch


def assert_close(ours, theirs, name):
    expected = theirs.detach().numpy()
    assert (name, ours.shape, ours.dtype) == (name, expected.shape, expected.dtype)
    assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max(), name


@pytest.mark.parametrize("name", ["mlp", "cnn", "transformer"])
def test_gradients_agree_with_pytorch(name, torch):
    network = runpy.run_path(ROOT / "bench/networks_to_train.py")["NETWORKS"][name]
    parameters, batch = network.start()
    loss, gradients = dlcomp.value_and_grad(network.loss)(parameters, *batch)
    theirs = {key: torch.tensor(x, requires_grad=True) for key, x in parameters.items()}
    (expected := network.loss_in_torch(theirs, *map(torch.tensor, batch))).backward()
    assert_close(loss, expected, "loss")
    for key, x in theirs.items():
        assert_close(gradients[key], x.grad, key)


LAYERS = {
    "leaky_relu(x, 0.2)": None,
    "softmax(x, 1)": None,
    "log_softmax(x, 2)": None,
    "silu(x)": None,
    "elu(x, 0.5)": None,
    "softplus(x)": None,
    "gelu(x, True)": "gelu(x, approximate='tanh')",
    "rms_norm(x, x[0, 0, 0])": "rms_norm(x, [6], x[0, 0, 0], 1e-6)",
    "batch_norm(x, *w[0, :, 0, :2].T)": "batch_norm(x, None, None, *w[0, :, 0, :2].T, True)",
    "avg_pool(x, 3, 2, 1)": "avg_pool2d(x, 3, 2, 1)",
    "max_pool(x, 3, 2, 1)": "max_pool2d(x, 3, 2, 1)",
    "conv(x, w, padding='same')": "conv2d(x, w, padding='same')",
    "conv(x, w[:, :1], stride=2, groups=4)": "conv2d(x, w[:, :1], stride=2, groups=4)",
    "conv_transpose(x, w, stride=2)": "conv_transpose2d(x, w, stride=2)",
    "attention(x, x, -x, causal=True)": "scaled_dot_product_attention(x, x, -x, is_causal=True)",
    "attention(x, x, x, x[..., :5])": "scaled_dot_product_attention(x, x, x, x[..., :5])",
    "embedding(x[0, 0], (w > 0) * 3)": "embedding((w > 0) * 3, x[0, 0])",
    "cross_entropy(x[0, 0], x[1, 1] ** 2)": None,
}


def test_layers_agree_with_pytorch(torch):
    x, w = (normal(*shape).astype(np.float32) for shape in [(2, 4, 5, 6), (4, 4, 3, 3)])

    def loss(x, w, text):
        return ops.sum(ops.sin(y := eval(f"ops.{text}"))), y

    found = dlcomp.jit(lambda *xs: [dlcomp.grad(loss, has_aux=True)(*xs, y) for y in LAYERS])(x, w)
    for (text, other), (gradient, y) in zip(LAYERS.items(), found, strict=True):
        given = {"x": torch.tensor(x, requires_grad=True), "w": torch.tensor(w)}
        (expected := eval(other or text, vars(torch.nn.functional) | given)).sin().sum().backward()
        assert_close(y, expected, text)
        assert_close(gradient, given["x"].grad, text)


def test_the_example_learns_the_digits(capsys):
    runpy.run_path(ROOT / "examples/train_digits.py", run_name="__main__")
    assert float(re.search(r"held-out images: (.*)%", capsys.readouterr().out)[1]) >= 97


def dense():
    model = parse("(double[n, 3] x) => (y) { h = Gemm(x, w, b)  y = LogSoftmax(h) }")
    for name, shape in {"w": (3, 4), "b": (4,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), name))
    return model


def test_an_onnx_model_by_its_inputs_and_weights():
    model, x = dlcomp.import_onnx(dense()), normal(2, 3)
    np.testing.assert_allclose(
        dlcomp.jit(lambda x: model(x=x) + 1)(x), dlcomp.compile(dense())(x) + 1
    )
    check_gradients(model, [(2, 3)], [(5, 3)], dynamic={0: "batch"})
    check_gradients(lambda w, b: model(x, weights={"w": w, "b": b}), [*model.weights.values()])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, x: model(x.T), "'x'"),
        (lambda model, x: model(x.astype(np.float32)), "'x' must be float64"),
        (lambda model, x: model(), "'x'"),
        (lambda model, x: model(x, weights={"v": x}), "no weight 'v'"),
        (lambda model, x: model(x, weights={"w": x}), "'w'"),
    ],
)
def test_an_onnx_model_checks_what_it_is_given(call, message):
    with pytest.raises(DlcompError, match=message):
        dlcomp.jit(lambda x: call(dlcomp.import_onnx(dense()), x))(normal(2, 3))


def test_an_onnx_model_that_trains_itself():
    model = parse("""(float[n] x, float[n] w, float[n] v) => (w2, v2) {
        p = Mul(x, w)  y = ReduceSumSquare<keepdims = 0>(p)
        g = ai.onnx.preview.training.Gradient<xs = ["w"], zs = ["x"], y = "y">(w, x)
        r = Constant<value_float = 0.5>()  t = Constant<value_int = 0>()
        w2, v2 = ai.onnx.preview.training.Momentum<
            alpha = 0.0, beta = 1.0, mode = "standard", norm_coefficient = 0.0>(r, t, w, g, v) }""")
    model.opset_import.add(domain="ai.onnx.preview.training", version=1)
    w, v = dlcomp.compile(model)(*np.float32([[1, 2], [3, 4], [0, 0]]))
    assert (w.tolist(), v.tolist()) == ([0, -12], [6, 32])


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("y = LSTM<hidden_size = 2>(a, b, c)", [(3, 2, 2), (1, 8, 2), (1, 8, 2)]),
        ("y = GRU<hidden_size = 2>(a, b, c)", [(3, 2, 2), (1, 6, 2), (1, 6, 2)]),
        ("y = InstanceNormalization(a, b, c)", [(2, 2, 3), (2,), (2,)]),
        ("p = PRelu(a, b)  q = Mish(p)  r = HardSwish(c)  y = Mean(q, r)", [(2, 3), (3,), (2, 3)]),
        ("p = Tanh(b)  q = GridSample(a, p)  y = Mul(q, c)", [(1, 1, 3, 3), (1, 2, 2, 2), (2,)]),
        (
            """s = Constant<value_floats = [1.0, 1.0, 1.5, 2.0]>()
            p = Resize<mode = "linear">(a, "", s)  q = Det(b)  y = Sum(p, q, c)""",
            [(1, 1, 2, 3), (3, 3), (6,)],
        ),
    ],
)
def test_onnx_operators_are_differentiated_as_imported(text, shapes):
    ports = ", ".join(f"double{list(shape)} {name}" for name, shape in zip("abc", shapes))
    check_gradients(dlcomp.import_onnx(parse(f"({ports}) => (y) {{ {text} }}")), shapes)


def test_the_pass_from_the_command_line(tmp_path):
    x, w = normal(2, 3), normal(3)
    write_module(dlcomp.jit(lambda x, w: ops.sin(x @ w)).lower(x, w), path := tmp_path / "f.mlir")
    to = tmp_path / "gradient.mlir"
    run(script("dlcomp-opt"), path, "--differentiate=argnums=1 value=true", "-o", to)
    y, by_w = (model := dlcomp.compile(to))(x, w)
    np.testing.assert_allclose([*y, *by_w], [*np.sin(x @ w), *np.cos(x @ w) @ x])
    assert model.outputs[1].name == "w_gradient"


def test_a_recurrent_softplus_has_its_slope_at_zero():
    model = dlcomp.import_onnx(
        parse("""(float[1, 1, 1] x) => (y) <float[1, 1, 1] w = {1}> {
        y = RNN<hidden_size = 1, activations = ["Softplus"]>(x, w, w) }""")
    )
    assert dlcomp.grad(lambda x: ops.sum(model(x)))(np.zeros((1, 1, 1), np.float32)) == 0.5
