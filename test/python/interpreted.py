"""Runs an ONNX model through the frontend and the interpreter, which is quicker than compiling."""

from pathlib import Path

import numpy as np
from mlir import ir

from dlcomp.compiler.deferred import observe
from dlcomp.dialects.attributes import NAME
from dlcomp.dialects.core import dtypes, functions
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.frontend.onnx import import_onnx
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.bundles import put_together, take_apart, whole_specs
from dlcomp.runtime.program import TensorSpec


def import_for(model, inputs):
    """The module, and what the frontend had to see of `inputs`."""
    source, observations = model if isinstance(model, Path) else model.SerializeToString(), ()
    while True:
        try:
            return import_onnx(source, observations=observations), observations
        except Undecided as undecided:
            observations += observe(undecided.questions, undecided.inputs, inputs)


def run_interpreted(model, inputs):
    """The outputs in order. `model` is a `ModelProto` or a path, and `inputs` a dict."""
    module, _ = import_for(model, inputs)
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
            functions.port_attributes(entry, group, number)[NAME].value,
            dtypes.from_mlir(type.element_type),
            tuple(
                None if size == ir.ShapedType.get_dynamic_size() else size for size in type.shape
            ),
        )
        for number, type in enumerate(signature.inputs if group == "arg" else signature.results)
    ]
