"""More is known of the quotients of sizes than a plain `Div` says."""

import numpy as np
import pytest
from onnx import parser
from onnxruntime import InferenceSession

import dlcomp
from native import floats

ROWS = parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    rows (float[n,4] x) => (y)
    {
        count = Size(x)
        n = Shape<end = 1>(x)
        width = Div(count, n)
        y = ConstantOfShape(width)
    }
""")


def test_a_divisor_cancels():
    """ONNX refuses a divisor of 0."""
    model = dlcomp.compile(ROWS, cache=False)
    assert tuple(model.outputs[0].shape) == (4,)
    with pytest.raises(dlcomp.DlcompError, match="integer division by zero"):
        model.run({"x": np.zeros((0, 4), np.float32)})


HEADS = """
    <ir_version: 10, opset_import: ["" : 21]>
    heads (float[1,8,n] x, float[8,8,5] w) => (y)
    <int64[1] five = {5}, int64[1] two = {2}, int64[1] one = {1}, int64[2] rest = {-1, 4}>
    {
        n = Shape<start = 2>(x)
        spare = Sub(n, five)
        steps = Div(spare, two)
        length = Add(steps, one)
        features = %s
        tokens = Transpose<perm = [0, 2, 1]>(features)
        shape = Concat<axis = 0>(one, length, rest)
        y = Reshape<allowzero = 1>(tokens, shape)
    }
"""


def test_the_length_of_a_convolution_as_pytorch_writes_it():
    source = parser.parse_model(HEADS % "Conv<strides = [2]>(x, w)")
    model, peer = dlcomp.compile(source), InferenceSession(source.SerializeToString())
    assert tuple(model.outputs[0].shape[2:]) == (2, 4)
    for length in (5, 6, 12):
        inputs = {"x": floats(1, 8, length), "w": floats(8, 8, 5)}
        np.testing.assert_allclose(model.run(inputs)["y"], peer.run(None, inputs)[0], atol=1e-5)
    for length in (0, 3, 4):
        inputs = {"x": floats(1, 8, length), "w": floats(8, 8, 5)}
        with pytest.raises(dlcomp.DlcompError, match=f"axis 2 of input 'x' is {length} long.* 5 "):
            model.run(inputs)
        with pytest.raises(Exception, match="Invalid input shape"):
            peer.run(None, inputs)


def test_without_a_convolution_a_negative_size_is_rounded_toward_zero():
    model = dlcomp.compile(parser.parse_model(HEADS % "Identity(x)"))
    outputs = model.run({"x": floats(1, 8, 4), "w": floats(8, 8, 5)})
    assert outputs["y"].shape == (1, 1, 8, 4)
