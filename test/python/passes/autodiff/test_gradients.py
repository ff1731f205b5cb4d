"""`grad` through control flow, sizes, other gradients and scripts, and what it refuses."""

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, grad, ops, value_and_grad
from dlcomp.script import output_tensor, script
from finite_differences import check_gradients, normal

M = (3, 4)


def recurrent(w, h, xs, reverse=False):
    return ops.scan(lambda h, x: (ops.tanh(h @ w + x), ops.sum(h * x)), h, xs, reverse=reverse)


def branch(x, y):
    return ops.cond(ops.sum(x) > 0, lambda: (ops.sin(x) * y, y), lambda: (x * x, x + 1))


def until_large(x, y):
    return ops.while_loop(lambda s: ops.sum(s * s) < 30, lambda s: s * 1.3 + ops.sin(s) * y / 9, x)


def nested(x, w):
    def row(total, r):
        inner = ops.fori_loop(0, 2, lambda i, s: s * ops.cos(r[i]) + w[i], total)
        return ops.cond(r[0] > 0, lambda: inner * w, lambda: inner + r), inner

    return ops.scan(row, w, x)


def test_control_flow():
    check_gradients(recurrent, [(4, 4), (4,), M])
    check_gradients(lambda *x: recurrent(*x, reverse=True), [(4, 4), (4,), M])
    check_gradients(branch, [np.ones(M), M])
    check_gradients(lambda x, y: branch(x, y)[0] * y, [-np.ones(M), M])
    check_gradients(until_large, [M, M])
    check_gradients(nested, [M, (4,)])


@pytest.mark.parametrize(
    "affine",
    [lambda x, s, b: x * s + b, lambda x, s, b: b[None] + s * x, lambda x, s, b: x + s * b],
)
def test_an_affine_layer_on_data_that_needs_no_gradient(affine):
    data = normal(2, 3, 4)

    def layers(scale, shift, w):
        hidden = affine(ops.layer_norm(ops.asarray(data)), scale, shift)
        return ops.sin(hidden @ w), ops.cos((data * scale) @ w), hidden

    def curvature(*given):
        return grad(lambda *x: ops.sum(layers(*x)[0]), (0, 1, 2))(*given)

    check_gradients(layers, [(4,), (4,), (4, 5)])
    check_gradients(curvature, [(4,), (4,), (4, 5)])


def test_a_loop_that_never_runs():
    found = grad(lambda x, y: ops.sum(until_large(x, y) * 2), (0, 1))(np.full(3, 9.0), np.ones(3))
    np.testing.assert_array_equal(found, [[2] * 3, [0] * 3])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (ops.mean(x * y, 0), ops.softmax(x, 0), x[1:] * y[:-1], x[::-2], x[-1]),
        lambda x, y: (ops.concatenate([x, y]).reshape(-1, 2), x.T @ y, ops.max(x, 0)),
        lambda x, y: recurrent(x.T @ y / 9, y[0], x),
        lambda x, y: ops.max_pool(ops.conv(x[None, None], y[None, None, :2], padding=1), 2, 1),
    ],
)
def test_dynamic_sizes(function):
    check_gradients(function, [(2, 4)] * 2, [(5, 4)] * 2, dynamic={0: "n"})


def test_a_size_that_may_be_broadcast():
    function = grad(lambda x, y: ops.sum(x * y))
    compiled = dlcomp.jit(lambda x, y: function(x, y), dynamic={"x": ["m"], "y": ["n"]})
    y = np.arange(3.0)
    assert compiled(np.ones(1), y).tolist() == [3]
    assert compiled(np.ones(3), y).tolist() == [0, 1, 2]
    assert compiled(np.ones(3), y[2:]).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: ops.cross_entropy(ops.layer_norm(ops.gelu(x @ w)), [0, 1, 3]), [M, (4, 4)]),
        (lambda x, w: ops.sum(ops.max_pool(ops.conv(x, w), 2) ** 2), [(1, 2, 4, 4), (2,) * 4]),
        (lambda x, w: ops.sum(recurrent(w, x[0], x)[1]), [M, (4, 4)]),
        (lambda x, y: ops.sum(branch(x * x, y)[0] ** 2) + ops.prod(x[[0, 0, 1]]), [M, M]),
    ],
)
def test_gradients_of_gradients(function, shapes):
    check_gradients(grad(function, (0, 1)), shapes)


def test_higher_orders_and_closures():
    assert grad(grad(grad(ops.sin)))(0.5) == pytest.approx(-np.cos(0.5))
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(3.0) == 1
    assert grad(grad(lambda x: x**2))(0.0) == 2


def test_argnums_trees_and_aux():
    def loss(p, x):
        return ops.sum(p["w"] * x) + p["more"][0] ** 2, {"x": x}

    p, x = {"w": normal(3), "more": (np.float32(2), 1.0)}, normal(3, seed=1)
    (value, aux), (by_x, by_p) = value_and_grad(loss, (1, 0), has_aux=True)(p, x)
    assert value == pytest.approx(p["w"] @ x + 4)
    np.testing.assert_array_equal([aux["x"], by_p["w"], by_x], [x, x, p["w"]])
    assert by_p["more"] == (4, 0)
    assert by_p["more"][0].dtype == np.float32


def test_what_is_captured_is_read_at_each_call():
    factor = np.ones(2)
    function = grad(lambda x: ops.sum(x * factor))
    function(np.ones(2))
    factor *= 3
    assert function(np.ones(2)).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (ops.relu, [-1, 0, 1], [0, 0, 1]),
        (ops.abs, [-1, 0, 1], [-1, 0, 1]),
        (ops.max, [2, 0, 2], [0.5, 0, 0.5]),
        (ops.sigmoid, [-200, 0, 200], [0, 0.25, 0]),
        (ops.silu, [-200, 0, 200], [0, 0.5, 1]),
        (ops.softplus, [-200, 0, 200], [0, 0.5, 1]),
        (ops.elu, [-200, 0, 200], [0, 1, 1]),
        (ops.logsumexp, [-np.inf, 500, 500], [0, 0.5, 0.5]),
        (lambda x: ops.cosh(x) + ops.sinh(x) + ops.arcsinh(x) + ops.arctanh(x), [0], [3]),
        (lambda x: ops.arcsin(x) + ops.arctan(x) + ops.tan(x) - ops.arccos(x), [0], [4]),
        (lambda x: ops.where(x > 0, ops.log(x), 0), [-1, 0, 2], [0, 0, 0.5]),
        (lambda x: ops.where(x > 0, x * ops.log(x), 0), [-1, 0, 1], [0, 0, 1]),
        (lambda x: ops.where(x > 0, ops.sin(ops.log(x))[::-1][::-1], x), [-1, 0, 1], [1, 1, 1]),
        (lambda x: x + ops.stop_gradient(ops.round(x) - x), [0.3, 1.7], [1, 1]),
        (lambda x: x % 2.5, [-2.5, 0, 1, 5], [1, 1, 1, 1]),
        (lambda x: x - ops.floor(x), [0.3, 1.7], [1, 1]),
        (lambda x: ops.max_pool(x[None, None], 2), [1, 1, 0, 3], [1, 0, 0, 1]),
    ],
)
def test_at_corners_and_extremes(function, at, expected):
    found = grad(lambda x: ops.sum(function(x)))(np.array(at, np.float32))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_float32_slope_of_gelu():
    x = np.concatenate([np.linspace(-9, 9, 40_001), [-np.inf, -1e30, 1e30, np.inf, np.nan]])
    slope = grad(lambda x: ops.sum(ops.gelu(x)))
    np.testing.assert_allclose(slope(x.astype(np.float32)), slope(x), rtol=0, atol=4e-7)
    np.testing.assert_array_equal(slope(x)[-5:], [0, 0, 1, 1, np.nan])


def test_dropout_passes_back_through_what_it_kept():
    found, y = grad(lambda x: (ops.sum(y := ops.dropout(x, 0.5)), y), has_aux=True)(np.ones(99))
    np.testing.assert_array_equal(found, y)
    assert set(y) == {0, 2}


def cube_script():
    @script
    def cube(x, factor):
        y = output_tensor(x.shape, x.dtype)
        for i in range(x.shape[0]):
            y[i] = factor * x[i] * x[i] * x[i]
        return y

    return cube


@script
def cube_backward(x, factor, g):
    y = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        y[i] = 3 * factor * x[i] * x[i] * g[i]
    return y


@pytest.mark.parametrize("backward", [cube_backward, lambda x, factor, g: 3 * factor * x * x * g])
def test_a_script_supplies_its_gradient(backward):
    cube = cube_script()
    cube.gradient(backward)
    check_gradients(lambda x: ops.sin(cube(x * 2, 0.5)), [(5,)], [(2,)], dynamic=["n"])
    check_gradients(lambda x: ops.scan(lambda s, row: (cube(s + row, 0.1), s), x[0], x), [M])


def test_a_script_with_sizes_and_several_results():
    @script
    def head(x, n):
        y, total = output_tensor((n,), x.dtype), 0
        for i in range(n):
            y[i] = 3 * x[i]
            total += x[i]
        return y, total

    head.gradient(lambda x, n, by_y, by_total: ops.pad(3 * by_y + by_total, (0, x.shape[0] - n)))
    check_gradients(lambda x: head(x, x.shape[0] - 1), [(4,)], [(2,)], dynamic=["n"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ops.sum(ops.floor(x)), r"test_gradients.py:\d+: .* through dlgraph.floor"),
        (lambda x: ops.sum(x.astype(np.int32) * 2.0), "through dlgraph.cast: it gives integers"),
        (lambda x: ops.sum(ops.sign(x)), "a step function"),
        (lambda x: ops.argmax(x) * 1.0, "cannot differentiate through"),
        (lambda x: ops.sum(cube_script()(x, 2.0) + x), "the script cube: it has no rule"),
        (lambda x: x, r"a scalar result, not <traced float64\[3\]>"),
        (lambda x: ops.sum(x > 0), "only floats have gradients"),
        (lambda x: ops.scan(lambda s, y: (s + ops.dropout(y, 0.5), ()), 0.0, x)[0], "random"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(DlcompError, match=message):
        grad(function)(np.ones(3))


def test_bad_arguments():
    with pytest.raises(DlcompError, match="argument 0 has int64"):
        grad(ops.sum)(np.arange(3))
    with pytest.raises(DlcompError, match="argnums has 1, but 1 arguments"):
        grad(ops.sum, 1)(np.ones(3))
