"""Runs an ONNX model through the frontend and the interpreter, which is quicker than compiling."""

from pathlib import Path

import numpy as np
from mlir import ir

from dlcomp.compiler.deferred import observe
from dlcomp.dialects import dtypes, functions
from dlcomp.dialects.interpreter import interpret
from dlcomp.dialects.verify import verify
from dlcomp.frontend.onnx import import_onnx
from dlcomp.program import TensorSpec
from dlcomp.runtime.bundles import put_together, take_apart, whole_specs
from dlcomp.specialization import Undecided


def run_interpreted(model, inputs):
    """The outputs in order. `model` is a `ModelProto` or a path, and `inputs` a dict."""
    source = model if isinstance(model, Path) else model.SerializeToString()
    module, observations = None, ()
    while module is None:
        try:
            module = import_onnx(source, observations=observations)
        except Undecided as undecided:
            observations += observe(undecided.questions, undecided.inputs, inputs)
    verify(module.operation)
    arguments = _ports(module, "arg")
    arrays = take_apart(whole_specs(arguments), inputs)
    results = interpret(module, [arrays[port.name] for port in arguments])
    return put_together(_ports(module, "res"), [np.asarray(result) for result in results])


def _ports(module, group):
    entry = functions.entry(module.operation)
    signature = functions.type_of(entry)
    return [
        TensorSpec(
            functions.port_attributes(entry, group, number)[functions.NAME].value,
            dtypes.from_mlir(type.element_type),
            tuple(
                None if size == ir.ShapedType.get_dynamic_size() else size for size in type.shape
            ),
        )
        for number, type in enumerate(signature.inputs if group == "arg" else signature.results)
    ]
