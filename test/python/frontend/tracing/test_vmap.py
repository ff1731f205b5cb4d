import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, ops
from dlcomp.script import output_tensor, script

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape)


def agrees_with_a_loop(function, *arguments, in_axes=None, **options):
    in_axes = in_axes or (0,) * len(arguments)
    count = next(x.shape[axis] for x, axis in zip(arguments, in_axes) if axis is not None)
    one = dlcomp.jit(function)
    rows = [
        one(*(x if axis is None else np.take(x, n, axis) for x, axis in zip(arguments, in_axes)))
        for n in range(count)
    ]
    found = dlcomp.jit(dlcomp.vmap(function, in_axes), **options)(*arguments)
    ops.tree_map(
        lambda x, *y: np.testing.assert_allclose(
            x, np.stack(y), rtol=1e-9, atol=1e-12, strict=True
        ),
        found,
        *rows,
    )


STEPS = [
    lambda x, y: ops.tanh(x) * y,
    lambda x, y: x @ y.T @ x / 4,
    lambda x, y: ops.softmax(x, 0) + ops.layer_norm(y),
    lambda x, y: x - y.max(1, keepdims=True) + y.mean(),
    lambda x, y: ops.concatenate([x[::-1, :1], y[:, 1:]], 1),
    lambda x, y: ops.cumsum(x, 1).reshape(4, 3).T + y[1],
    lambda x, y: ops.pad(x, ((1, 0), (0, 2)))[:3, 1:5] - y,
    lambda x, y: ops.take_along_axis(x, ops.argsort(y), 1),
    lambda x, y: x[:, ops.argmax(y, 0)],
    lambda x, y: x.at[ops.argmin(y, 0)].add(y.T @ y),
    lambda x, y: ops.cond(y.sum() > 0, lambda: x * 2, lambda: ops.sin(x) + y),
    lambda x, y: ops.scan(lambda c, row: (c / 2 + row, c), y[0], x)[1],
    lambda x, y: ops.conv(ops.pad(x, 1)[None, None], y[None, None, :, :3])[0, 0],
    lambda x, y: ops.max_pool(ops.pad(x, ((0, 1), (0, 1)))[None, None], 2, 1)[0, 0] * y,
]


def chained(numbers):
    def function(x, y):
        for number in numbers:
            x, y = STEPS[number](x, y), x
        return x

    return function


@pytest.mark.parametrize("in_axes", [(0, 0), (None, 2), (1, None)])
def test_each_step(in_axes):
    shapes = {None: (3, 4), 0: (2, 3, 4), 1: (3, 2, 4), 2: (3, 4, 2)}
    arguments = (normal(*shapes[axis]) for axis in in_axes)
    agrees_with_a_loop(lambda x, y: [step(x, y) for step in STEPS], *arguments, in_axes=in_axes)


@pytest.mark.parametrize("seed", range(3))
def test_random_functions_their_gradients_and_their_tangents(seed):
    function = chained(np.random.default_rng(seed).choice(len(STEPS), 4))
    x, y, t, g = normal(3, 3, 4), normal(3, 4), normal(3, 4), normal(3, 4)
    gradient = dlcomp.grad(lambda x, y: (function(x, y) * g).sum(), (0, 1))
    agrees_with_a_loop(gradient, x, y, in_axes=(0, None))
    _, tangent = dlcomp.jvp(function, (x[0], y), (t, None))
    np.testing.assert_allclose((tangent * g).sum(), (gradient(x[0], y)[0] * t).sum(), rtol=1e-9)
    plain = dlcomp.jit(function)
    differences = (plain(x[0] + 1e-6 * t, y) - plain(x[0] - 1e-6 * t, y)) / 2e-6
    np.testing.assert_allclose(tangent, differences, rtol=1e-5, atol=1e-7)


def test_dynamic_sizes():
    def function(x, w):
        return ops.scan(lambda c, row: (ops.tanh(c + row), c.sum()), w * x[0], x)

    dynamic = {"x": ("batch", "rows", "n"), "w": ("n",)}
    agrees_with_a_loop(function, normal(3, 5, 4), normal(4), in_axes=(0, None), dynamic=dynamic)


def test_a_matrix_vector_product_becomes_one_matmul():
    mapped = dlcomp.vmap(lambda w, x: w @ x, (None, 0))
    text = str(mapped.lower(normal(5, 4), normal(7, 4)))
    assert text.count("dlgraph.contract") == 1
    assert "scf.while" not in text


def test_each_example_takes_its_own_turns_and_only_its_own_branch():
    def function(n, x):
        steps = ops.while_loop(lambda s: s[0] > 1, lambda s: (s[0] // 2, s[1] + 1), (n, 0))[1]
        return steps, ops.cond(n < 4, lambda: x[n], lambda: x[0] * 0)

    agrees_with_a_loop(function, np.array([1, 3, 100, 8]), normal(4, 4))


def test_an_index_is_checked_for_each_example():
    with pytest.raises(DlcompError, match="out of range"):
        dlcomp.vmap(lambda x, n: x[n])(normal(2, 3), np.array([0, 3]))


def test_nesting_and_axes():
    x, y = normal(3, 4), normal(5, 4)
    distances = dlcomp.vmap(dlcomp.vmap(lambda a, b: abs(a - b).sum(), (None, 0)), (0, None), 1)
    np.testing.assert_allclose(distances(x, y), abs(x - y[:, None]).sum(2))
    mapped = dlcomp.vmap(lambda p: (p["a"] * p["b"], p["b"]), ({"b": None, "a": -1},), (1, None))
    scaled, shared = mapped({"a": x, "b": y[0, :3]})
    np.testing.assert_allclose(scaled, x * y[0, :3, None])
    np.testing.assert_array_equal(shared, y[0, :3])


def test_a_script_and_its_gradient():
    @script
    def cube(x):
        y = output_tensor(x.shape, x.dtype)
        for i in range(len(x)):
            y[i] = x[i] * x[i] * x[i]
        return y

    cube.gradient(lambda x, g: 3 * x * x * g)
    x = normal(3, 4)
    np.testing.assert_allclose(dlcomp.grad(lambda x: dlcomp.vmap(cube)(x).sum())(x), 3 * x * x)


@pytest.mark.parametrize(
    ("mapped", "message"),
    [
        (dlcomp.vmap(lambda x, y: x, (0, 1)), "must be equal, but are 2 and 3"),
        (dlcomp.vmap(lambda x, y: x, None), "an axis to map over"),
        (dlcomp.vmap(lambda x, y: x, (0,)), r"in_axes has \(0,\) in the place of 2 items"),
        (dlcomp.vmap(lambda x, y: x, 2), "axis 2"),
        (dlcomp.vmap(lambda x, y: x, 0, None), "depends on the example"),
        (dlcomp.vmap(lambda x, y: ops.dropout(x, 0.5)), "the same random numbers"),
        (dlcomp.vmap(lambda x, y: ops.zeros(ops.argmax(x))), "size must not depend"),
    ],
)
def test_refusals(mapped, message):
    with pytest.raises(DlcompError, match=message):
        mapped(normal(2, 3), normal(2, 3))
