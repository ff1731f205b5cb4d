from dataclasses import dataclass

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, ops

X = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "index",
    [
        1,
        np.array([1, 0, 1]),
        np.s_[:, -1],
        np.s_[..., ::-2],
        np.s_[[0, 1], :, [3, 3]],
        X[..., 0] > 8,
    ],
)
def test_updates_are_those_of_numpy(index):
    found = dlcomp.jit(lambda x: (x.at[index].set(-1), x.at[index].add(2), x.at[index].max(9), x))(
        X
    )
    expected = [X.copy() for _ in range(4)]
    expected[0][index] = -1
    np.add.at(expected[1], index, 2)
    np.maximum.at(expected[2], index, 9)
    np.testing.assert_array_equal(found, expected)


def test_an_update_out_of_range_is_an_error():
    with pytest.raises(DlcompError, match="out of range"):
        dlcomp.jit(lambda x, n: x.at[0, n].set(1))(X, 3)


def test_keys_give_independent_numbers_of_the_right_distribution():
    @dlcomp.jit
    def draw(seed):
        key = ops.random.key(seed)
        a, b = ops.random.split(key)
        uniform = [ops.random.uniform(k, 20000) for k in (key, a, b, ops.random.fold_in(key, 0))]
        return uniform, ops.random.normal(a, 20000), ops.random.bernoulli(b, 0.2, (20000,))

    uniform, normal, flags = draw(1)
    np.testing.assert_array_equal(draw(1)[1], normal)
    np.testing.assert_allclose(np.corrcoef([*uniform, draw(2)[0][0]]), np.eye(5), atol=0.03)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 1]), [0, 0.25, 1], atol=0.01)
    np.testing.assert_allclose([normal.mean(), normal.std(), flags.mean()], [0, 1, 0.2], atol=0.02)
    np.testing.assert_array_equal(ops.random.uniform(ops.random.key(1), 5), uniform[0][:5])


def test_dropout_in_a_scan_has_the_gradient_of_its_own_mask():
    def loss(x, key):
        kept = ops.scan(lambda c, k: (c, ops.dropout(x, 0.5, k)), 0, ops.random.split(key, 8))[1]
        return kept.sum(), kept

    gradient, kept = dlcomp.grad(loss, has_aux=True)(np.ones(50, np.float32), ops.random.key(0))
    np.testing.assert_array_equal(gradient, kept.sum(0))
    assert len(np.unique(kept, axis=0)) == 8


def test_a_dataclass_of_arrays_is_a_container_and_one_of_settings_is_static():
    @dataclass(frozen=True)
    class Layer:
        w: np.ndarray
        more: dict

    @dataclass(frozen=True)
    class Settings:
        repeats: int

    def loss(p, settings):
        return sum((p.w * p.more["b"]).sum() for _ in range(settings.repeats))

    found = dlcomp.jit(dlcomp.grad(loss))(Layer(X, {"b": X + 1}), Settings(2))
    assert isinstance(found, Layer)
    np.testing.assert_array_equal([found.w, found.more["b"]], [2 * X + 2, 2 * X])


def test_state_is_updated_in_place():
    @dlcomp.jit(state=["p", "m"])
    def step(x, m, p):
        m = ops.tree_map(lambda v, g: v / 2 + g, m, dlcomp.grad(lambda p: (p["w"] * x).sum())(p))
        return {"b": p["b"] + 1, "w": p["w"] - m["w"]}, m, x.sum()

    p, m = ({"w": np.ones_like(X), "b": np.zeros(2)} for _ in range(2))
    new, _, total = step(X, m, p)
    assert new["w"] is p["w"] and total == X.sum()
    np.testing.assert_array_equal([p["w"], m["w"]], [0.5 - X, 0.5 + X])
    assert p["b"].tolist() == [1, 1]
    for result, cause in ((lambda p: (p[1:], 0), "state"), (lambda p: ([p, p], 0), "the new 'p'")):
        with pytest.raises(DlcompError, match=cause):
            dlcomp.jit(result, state="p")(np.ones(3))
