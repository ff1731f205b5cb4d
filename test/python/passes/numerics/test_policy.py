"""Rewrites take no liberty with floats that they have not declared, or that was not asked for."""

import numpy as np
import pytest

import dlcomp
from dlcomp import ops
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.frontend.onnx import import_onnx
from dlcomp.passes.infra.numerics import Liberty, Numerics
from native import lower
from onnx_text import parse
from random_graphs.generate import draw_cases
from seeded import floats

DIFFERENCES = (np.eye(64) - np.eye(64, k=1))[:-1].astype(np.float32)
CHAIN = """(float[63, 64] a, float[64, 64] b, float[64, 1] c) => (y) {
  t = MatMul(a, b)  y = MatMul(t, c)
}"""


def error(found, exact):
    return np.abs(found - exact).max() / np.abs(exact).max()


def test_with_no_liberty_the_graph_passes_keep_every_bit():
    """float64 graphs aside: the interpreter sums in that type, in an order that it chooses."""
    for case in draw_cases(120, 5):
        module = import_onnx(case.model.SerializeToString())
        Numerics(Liberty.NONE).attach(module)
        runs = [list(inputs.values()) for inputs in (case.runs[0], case.hostile_runs[0])]
        expected = [interpret(module, inputs) for inputs in runs]
        lower(module, "dlgraph")
        for inputs, wanted in zip(runs, expected):
            for pair in zip(interpret(module, inputs), wanted):
                if pair[0].dtype.name == "bfloat16":  # NumPy does not know its NaN.
                    pair = [x.astype(np.float32) for x in pair]
                if pair[0].dtype != np.float64:
                    np.testing.assert_array_equal(*pair, str(case))


def test_a_chain_of_products_is_regrouped_only_on_request():
    a, b, c = DIFFERENCES, floats(64, 64) + np.float32(1e5), floats(64, 1)
    exact, model = a.astype(float) @ b @ c, dlcomp.compile(parse(CHAIN))
    assert error(model(a, b, c), exact) < 1e-6
    large = a * np.float32(1e-20), floats(64, 64) * np.float32(1e20), c * np.float32(1e20)
    assert error(model(*large), large[0].astype(float) @ large[1] @ large[2]) < 1e-6
    assert 1e-4 < error(dlcomp.compile(parse(CHAIN), fast_math=True)(a, b, c), exact) < 1


def test_a_file_cannot_ask_for_fast_math(tmp_path):
    module = dlcomp.lower(parse(CHAIN), fast_math=True)
    assert "regrouping" in str(module)
    (path := tmp_path / "model.mlir").write_text(str(module))
    assert "regrouping" not in str(dlcomp.lower(path))


@pytest.mark.parametrize("ending", [lambda y: y * 0.3, lambda y: (y - 1e5) / 7 + 0.001])
def test_exact_differences_survive_the_constants_after_them(ending):
    x, w = floats(8, 64) + np.float32(1e5), DIFFERENCES.T.copy()
    w[:, ::2] = np.eye(64)[:, :-1:2]
    found = dlcomp.jit(lambda x: ending(x @ w))(x)
    np.testing.assert_allclose(found, ending(x.astype(float) @ w), rtol=1e-5, atol=1e-6)


def test_a_bias_that_is_taken_back_rounds_as_written():
    x, w, k = floats(8, 64), floats(64, 16), 1.5 * 2**23
    found = dlcomp.jit(lambda x: (x @ w + k) - k)(x)
    np.testing.assert_array_equal(found, np.round(x.astype(float) @ w))


def test_rows_that_cancel_or_stay_in_range_are_reduced_first():
    x = np.tile(np.float32([[2.0**100, 1], [-(2.0**100), 1]]), 16)
    assert dlcomp.jit(lambda x: ops.sum(ops.sum(x, 0)))(x) == 32
    x = np.tile(np.float32([[2.0**100], [2.0**-100]]), 32)
    assert dlcomp.jit(lambda x: ops.prod(ops.prod(x, 0)))(x) == 1


def test_the_gradient_of_weights_after_a_shift_that_cancels():
    x, w = floats(256, 8) + np.float32(1e5), floats(8, 4)
    shift, g = np.full(8, -1e5, np.float32), floats(256, 4)
    gradient = dlcomp.grad(lambda shift, w: ops.sum(((x + shift) @ w) * g), (0, 1))
    assert error(gradient(shift, w)[1], (x + shift).T.astype(float) @ g) < 1e-5
