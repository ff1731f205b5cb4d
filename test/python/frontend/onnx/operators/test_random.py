import numpy as np
import pytest
from onnx import TensorProto

from seeded import floats
from single_node import SingleNode, f32

COUNT = 100_000


def draw(*arguments, **attributes):
    return SingleNode(*arguments, **attributes).run()[0]


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16])
def test_uniform(dtype):
    x = draw("RandomUniform", shape=[COUNT], dtype=dtype, seed=1.0).astype(np.float64)
    assert 0 <= x.min() <= x.max() < 1
    np.testing.assert_allclose(np.histogram(x, 8, (0, 1))[0] / COUNT, 1 / 8, atol=0.005)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.02


def test_normal():
    x = draw("RandomNormalLike", floats(COUNT), mean=3.0, scale=2.0, seed=1.0)
    np.testing.assert_allclose(
        np.quantile(x, [0.0228, 0.1587, 0.5, 0.8413]), [-1, 1, 3, 5], atol=0.06
    )


def test_only_a_seed_repeats():
    def sample(**seed):
        return draw("RandomUniformLike", floats(8), low=-1.0, **seed).tolist()

    assert sample(seed=1.0) == sample(seed=1.0) != sample(seed=2.0)
    assert sample() != sample()


def test_bernoulli():
    chances = f32(0, 0.2, 1)
    x = draw("Bernoulli", np.tile(chances, (COUNT, 1)), seed=1.0)
    np.testing.assert_allclose(x.mean(0), chances, atol=0.005)


def test_multinomial():
    x = draw("Multinomial", f32([-np.inf, 100, 100 + np.log(3)]), sample_size=COUNT, seed=1.0)
    np.testing.assert_allclose(np.bincount(x[0]) / COUNT, [0, 0.25, 0.75], atol=0.005)


def test_dropout():
    x = floats(COUNT)
    y, kept = SingleNode("Dropout", x, np.float32(0.75), True, outputs=2, seed=1).run()
    assert kept.mean() == pytest.approx(0.25, abs=0.005)
    np.testing.assert_array_equal(y, 4 * x * kept)
    SingleNode("Dropout", x, np.float32(0.75), False, outputs=2).gives(x, np.ones(COUNT, bool))
    SingleNode("Dropout", x, np.float32(1), True).is_refused("below 1")
