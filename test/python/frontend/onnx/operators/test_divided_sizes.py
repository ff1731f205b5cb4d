"""ONNX refuses a divisor of 0, so more is known of its quotients than of a plain `Div`'s."""

import numpy as np
import pytest
from onnx import parser

import dlcomp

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
    model = dlcomp.compile(ROWS, cache=False)
    assert tuple(model.outputs[0].shape) == (4,)
    with pytest.raises(dlcomp.DlcompError, match="integer division by zero"):
        model.run({"x": np.zeros((0, 4), np.float32)})
