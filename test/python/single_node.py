"""Models of one node, imported, interpreted and compared with another implementation.

With DLCOMP_TEST_NATIVE=1 in the environment they are compiled instead, which takes much longer.
"""

import os
from functools import partial

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import dlcomp
from interpreted import run_interpreted
from seeded import floats

MICROSOFT = "com.microsoft"


def scales(*shape):
    return np.asarray(np.abs(floats(*shape)) / 50 + np.float32(0.01))


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def execute(model, inputs):
    """The outputs in order, for inputs by name."""
    if os.environ.get("DLCOMP_TEST_NATIVE"):
        return dlcomp.backend.run_model(model, inputs, cache=False)
    return run_interpreted(model, inputs)


class SingleNode:
    """An input that is None is left out. `outputs` is a count, or a flag for each."""

    def __init__(self, operator, *inputs, outputs=1, opset=22, domain="", **attributes):
        self.feeds = {f"in{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
        flags = [True] * outputs if isinstance(outputs, int) else outputs
        self.node = helper.make_node(
            operator,
            ["" if x is None else f"in{i}" for i, x in enumerate(inputs)],
            [f"out{i}" if flag else "" for i, flag in enumerate(flags)],
            domain=domain,
            **attributes,
        )
        self.opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]

    def model(self, constant=(), dynamic=()):
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if name in dynamic else x.shape,
            )
            for name, x in self.feeds.items()
            if name not in constant
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output if name]
        weights = [numpy_helper.from_array(self.feeds[name], name) for name in constant]
        graph = helper.make_graph([self.node], "single", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=self.opsets, ir_version=10)

    def run(self, constant=(), dynamic=()):
        inputs = {name: x for name, x in self.feeds.items() if name not in constant}
        return execute(self.model(constant, dynamic), inputs)

    def gives(self, *expected, tolerance=1e-5, as_data=True):
        """With all inputs but the first constant; then `as_data`, with no size known."""
        names = list(self.feeds)
        for variant in [{"constant": names[1:]}, {"dynamic": names}][: 1 + as_data]:
            for result, wanted in zip(self.run(**variant), expected, strict=True):
                assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
                if wanted.dtype.kind in "biu":
                    np.testing.assert_array_equal(result, wanted)
                else:
                    wide = result.astype(np.float64), wanted.astype(np.float64)
                    np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)

    def onnxruntime(self, output_type=None):
        """`output_type` is for the few outputs whose type it cannot infer."""
        model, options = self.model(), onnxruntime.SessionOptions()
        for output in model.graph.output if output_type else ():
            output.type.tensor_type.elem_type = output_type
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, self.feeds)

    def agrees_with_onnxruntime(self, **options):
        self.gives(*self.onnxruntime(), **options)

    def agrees_with_reference(self, **options):
        with np.errstate(all="ignore"):
            expected = ReferenceEvaluator(self.model()).run(None, self.feeds)
        self.gives(*expected, **options)

    def is_refused(self, message):
        """Whether the sizes show it at compile time or at run time."""
        for dynamic in ((), list(self.feeds)[:1]):
            with pytest.raises(dlcomp.DlcompError, match=message):
                self.run(dynamic=dynamic)


microsoft = partial(SingleNode, domain=MICROSOFT)
