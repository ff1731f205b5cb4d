"""What `dlcomp.import_onnx` offers of a model."""

import ml_dtypes
import numpy as np

import dlcomp
from onnx_text import identity, with_initializers


def test_weights_leave_out_float8_which_has_no_gradient():
    floats = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
    others = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn, np.int8]
    arrays = {x.__name__: np.ones(2, x) for x in floats + others}
    model = dlcomp.import_onnx(with_initializers(identity(x=("float32", 2)), **arrays))
    assert {name: x.dtype for name, x in model.weights.items()} == {x.__name__: x for x in floats}
