"""Small models, written in ONNX's text syntax."""

import numpy as np
import onnx
from onnx import helper


def parse(text, opset=20):
    """`text` is a graph without its name, and then any functions of the domain `local`."""
    return onnx.parser.parse_model(source(text, opset))


def source(text, opset=20):
    return f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> graph {text}'


def identity(**inputs):
    """A model that returns each input `x`, given as `x=(dtype, *shape)`, as `x_out`."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, *shape) in inputs.items()
    ]
    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in inputs]
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    return helper.make_model(helper.make_graph(nodes, "identity", ports, outputs))


def scaling(weight):
    """`y = x * w`, with `w` stored as raw bytes so that it can be saved as external data."""
    model = parse(f"(float[{len(weight)}] x) => (y) {{ y = Mul(x, w) }}")
    return with_initializers(model, w=np.float32(weight))


def save_with_external_data(model, path, location="weights.bin"):
    (path.parent / location).unlink(missing_ok=True)  # onnx would append to it
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def with_initializers(model, **arrays):
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in arrays.items())
    return model
