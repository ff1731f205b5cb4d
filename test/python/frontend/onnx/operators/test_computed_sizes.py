"""Sizes that exporters compute in floats or in int32 stay symbolic, and keep their values."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import dlcomp
from interpreted import run_interpreted
from onnx_text import parse
from seeded import floats
from single_node import SingleNode


def rounded_up(divisor, step="Ceil"):
    return parse(f"""(float[b, 1, h, w] x) => (y) <float by = {{{divisor}}}> {{
        sides = Shape<start = 2>(x)  real = Cast<to = 1>(sides)  ratio = Div(real, by)
        whole = {step}(ratio)  back = Cast<to = 7>(whole)  y = ConstantOfShape(back) }}""")


@pytest.mark.parametrize("step", ["Ceil", "Floor", "Identity"])
@pytest.mark.parametrize("divisor", [2, 7, 0.5, 0.3])
def test_sides_through_floats(divisor, step):
    model = rounded_up(divisor, step)
    for sides in (0, 1), (6, 7), (8, 14), (15, 63):
        inputs = {"x": floats(1, 1, *sides)}
        (wanted,) = ReferenceEvaluator(model).run(None, inputs)
        assert run_interpreted(model, inputs)[0].shape == wanted.shape


def test_a_side_that_floats_would_round_is_refused():
    model = dlcomp.compile(rounded_up(2))
    assert model(np.zeros((0, 1, 2**24, 0), np.float32)).shape == (2**23, 0)
    with pytest.raises(dlcomp.DlcompError, match="reaches 16777217, and would be rounded"):
        model(np.zeros((0, 1, 2**24 + 1, 0), np.float32))


def test_sizes_through_int32_keep_their_names():
    model = parse("""(float[n, 3] x) => (y) {
        s = Shape(x)  narrow = Cast<to = 6>(s)  wide = Cast<to = 7>(narrow)
        y = ConstantOfShape(wide) }""")
    assert tuple(dlcomp.compile(model).outputs[0].shape) == ("n", 3)


def test_a_product_in_int32_still_wraps():
    model = parse("""(float[n, 0] x) => (y) {
        s = Shape<end = 1>(x)  square = Mul(s, s)  y = Cast<to = 6>(square) }""")
    assert dlcomp.compile(model)(np.zeros((65_537, 0), np.float32)) == [2 * 65_536 + 1]


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("sides", [(7, 7), (1, 300), (130, 101)])
def test_a_window_that_is_larger_than_the_image(operator, sides):
    window = {"kernel_shape": [100, 100], "strides": [100, 100], "ceil_mode": 1}
    x = floats(2, 3, *sides)
    starts = [range(0, side, 100) for side in sides]
    pool = np.max if operator == "MaxPool" else np.mean
    wanted = [[pool(x[..., i:, j:][..., :100, :100], (2, 3)) for j in starts[1]] for i in starts[0]]
    SingleNode(operator, x, **window).gives(np.transpose(wanted, (2, 3, 0, 1)))
