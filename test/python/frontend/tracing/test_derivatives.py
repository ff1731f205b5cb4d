import re

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, ops
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal(4), RANDOM.standard_normal((3, 4))


def layer(w, x):
    return ops.tanh(w @ x)


def test_a_jacobian_a_hessian_and_both_products():
    expected = (1 - np.tanh(W @ X) ** 2)[:, None] * W
    np.testing.assert_allclose(dlcomp.jacobian(layer, 1)(W, X), expected)
    value, pull_back, aux = dlcomp.vjp(lambda x: (layer(W, x), x[0]), X, has_aux=True)
    np.testing.assert_allclose(pull_back(value)[0], value @ expected)
    assert aux == X[0]
    np.testing.assert_allclose(dlcomp.jvp(lambda x: layer(W, x), [X], [X])[1], expected @ X)
    hessian = dlcomp.jacobian(dlcomp.grad(lambda x: ((W @ x) ** 2).sum()))
    np.testing.assert_allclose(hessian(X), 2 * W.T @ W)


def test_a_pull_back_is_at_the_point_where_it_was_made():
    x, scale = X.copy(), [2.0]
    _, pull_back = dlcomp.vjp(lambda x: x * x * scale[0], x)
    x[:], scale[0] = 0, 5.0
    np.testing.assert_allclose(pull_back(np.ones(4))[0], 4 * X)


def test_a_tangent_of_another_shape_is_refused():
    with pytest.raises(DlcompError, match="the tangents"):
        dlcomp.jvp(ops.sin, (X,), (W,))


@dlcomp.custom_vjp
def clipped(limit, x):
    return x


clipped.defvjp(lambda limit, x: (x, limit), lambda limit, g: (None, ops.clip(g, -limit, limit)))


def test_a_custom_vjp_in_any_nesting():
    def loss(x):
        return (clipped(0.5, x) * X).sum()

    expected, rows = np.clip(X, -0.5, 0.5), np.tile(np.clip(X, -0.5, 0.5), (3, 1))
    assert clipped(0.5, X) is X
    np.testing.assert_allclose(dlcomp.jit(loss)(X), X @ X)
    np.testing.assert_allclose(dlcomp.grad(loss)(X), expected)
    np.testing.assert_allclose(dlcomp.vmap(dlcomp.grad(loss))(W), rows)
    np.testing.assert_allclose(dlcomp.grad(lambda w: dlcomp.vmap(loss)(w).sum())(W), rows)
    scanned = dlcomp.grad(lambda w: ops.scan(lambda c, x: (c + loss(x), None), 0.0, w)[0])
    np.testing.assert_allclose(scanned(W), rows)


def test_a_custom_vjp_has_a_second_derivative():
    sine = dlcomp.custom_vjp(lambda k, x: k * ops.sin(x), nondiff_argnums=(0,))
    sine.defvjp(lambda k, x: (k * ops.sin(x), ops.cos(x)), lambda k, cos, g: (k * cos * g,))
    second = dlcomp.grad(dlcomp.grad(lambda x: sine(3, x)))
    np.testing.assert_allclose(second(np.float64(0.3)), -3 * np.sin(0.3))


def test_a_checkpoint_changes_no_gradient_and_saves_memory():
    def step(wrap):
        def loss(ws, x):
            for w in ws:
                x = wrap(lambda x, w=w: x + ops.tanh(ops.tanh(x @ w) @ w.T) / 4)(x)
            return (x * x).sum()

        return dlcomp.jit(dlcomp.grad(loss))

    ws, x = list(RANDOM.standard_normal((6, 8, 64)) / 4), RANDOM.standard_normal((256, 8))
    plain, saving = step(lambda f: f), step(dlcomp.checkpoint)
    np.testing.assert_allclose(saving(ws, x), plain(ws, x), rtol=1e-9)
    assert workspace_bytes(saving.lower(ws, x)) < workspace_bytes(plain.lower(ws, x)) / 2


def workspace_bytes(module):
    Pipeline.of(Options(), end="memref").run(module)
    return sum(map(int, re.findall(r"memref.alloc.*memref<(\d+)xi8>", str(module))))
