import numpy as np
import onnxruntime
import pytest

import dlcomp
from onnx_text import parse
from seeded import floats, integers
from single_node import SingleNode, f32, i64

TIED = integers(4, 6, 3, dtype=np.int64, low=0, high=2)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_top_k_prefers_the_lower_index(axis, largest):
    SingleNode(
        "TopK", TIED, i64(3), outputs=2, axis=axis, largest=largest
    ).agrees_with_onnxruntime()


def test_top_k_at_its_limits():
    SingleNode("TopK", floats(2, 5), outputs=2, k=2, opset=9).agrees_with_onnxruntime()
    SingleNode("TopK", floats(2, 0), i64(0), outputs=2).gives(floats(2, 0), i64([], []))
    SingleNode("TopK", floats(2, 5), i64(6), outputs=2).is_refused("cannot take 6 elements")


@pytest.mark.parametrize("x", [TIED, floats(2, 0), f32(0, np.nan, -0.0), np.zeros((2, 2), bool)])
def test_non_zero(x):
    SingleNode("NonZero", x).gives(np.array(np.nonzero(x)))


def test_compress():
    condition = np.array([True, False, True, False, False])
    SingleNode("Compress", TIED, condition).gives(np.compress(condition, TIED))
    SingleNode("Compress", TIED, condition, axis=-1).gives(np.compress(condition, TIED, -1))
    SingleNode("Compress", TIED, ~condition, axis=-1).is_refused("index 4 is out of range")


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -2}])
def test_unique(axis, is_sorted):
    x = integers(9, 7, 1, dtype=np.int64, low=0, high=1)[[0, 1, 0, 2, 3, 1]]
    SingleNode("Unique", x, outputs=4, sorted=is_sorted, **axis).agrees_with_reference()


@pytest.mark.parametrize("x", [f32(), f32(np.nan, 1, np.nan)])
def test_unique_of_nothing_and_of_nan(x):
    SingleNode("Unique", x, outputs=4).gives(*np.unique(x, True, True, True))


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_a_scatter_whose_indices_repeat_along_its_rows(reduction):
    model = parse(f"""(float[3, 5, 20] x, int64[1, 4, 1] at, float[3, 4, 20] new) => (y) {{
        shape = Shape(new)
        indices = Expand(at, shape)
        y = ScatterElements<axis = -2, reduction = "{reduction}">(x, indices, new)
    }}""")
    inputs = {"x": floats(3, 5, 20), "at": i64([[4], [-4], [0], [4]]), "new": floats(3, 4, 20)}
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    np.testing.assert_array_equal(dlcomp.compile(model)(**inputs), wanted)
