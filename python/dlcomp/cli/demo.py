"""The model that `dlcomp demo` compiles."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def build_cnn() -> onnx.ModelProto:
    """A small residual classifier of 32x32 images, with seeded weights."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(*shape: int) -> str:
        # This spread keeps activations near 1, so that the softmax does not hide an error.
        values = random.normal(0, 1 / math.sqrt(math.prod(shape[1:] or shape)), shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{len(weights)}"))
        return weights[-1].name

    def conv(x: str, channels: int, filters: int) -> str:
        return node("Conv", x, weight(filters, channels, 3, 3), weight(filters), pads=[1] * 4)

    x = node("MaxPool", node("Relu", conv("image", 3, 32)), kernel_shape=[2, 2], strides=[2, 2])
    x = node("Relu", node("Add", x, conv(node("Relu", conv(x, 32, 32)), 32, 32)))
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Softmax", node("Gemm", x, weight(10, 32), weight(10), transB=1))

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 32, 32])
    scores = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 10])
    graph = helper.make_graph(nodes, "demo", [image], [scores], weights)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
