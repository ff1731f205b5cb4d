"""The full-size CNNs that come with onnx, given seeded weights.

As shipped, all elements of a weight are equal, which would hide swapped channels.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
GRAPHS = {path.stem.replace("_", "-"): path for path in sorted(FOLDER.glob("*.onnx"))}

Readers = Mapping[str, tuple[onnx.NodeProto, int]]
"""For each tensor, a node that reads it and as which input."""


def with_seeded_weights(path: Path) -> onnx.ModelProto:
    model, random = onnx.load(path), np.random.default_rng(0)
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = {name: (node, i) for node in graph.node for i, name in enumerate(node.input)}
    for declared in [declared for declared in graph.input if declared.name in stored]:
        graph.input.remove(declared)
    model.ir_version = 4  # the first in which an initializer need not be an input
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        name, shape = node.output[0], stored[node.input[0]].tolist()
        if _is_factor(name, readers):
            weight = random.random(shape, np.float32) / 2 + 0.6
        else:
            weight = random.standard_normal(shape, np.float32) * _deviation(shape)
        graph.initializer.append(numpy_helper.from_array(weight, name))
        graph.node.remove(node)
    # A saturated softmax would hide errors, so its input is compared too.
    graph.output.extend(
        onnx.ValueInfoProto(name=node.input[0]) for node in graph.node if node.op_type == "Softmax"
    )
    return model


def _is_factor(name: str, readers: Readers) -> bool:
    """Whether it is a scale or a variance, which must stay away from 0."""
    node, position = readers[name]
    if node.op_type == "Unsqueeze":
        return _is_factor(node.output[0], readers)
    return node.op_type == "Mul" or (node.op_type == "BatchNormalization" and position in (1, 4))


def _deviation(shape: list[int]) -> float:
    """Keeps activations at about one size from layer to layer."""
    axes = [size for size in shape if size > 1]
    return math.sqrt(1.5 / math.prod(axes[1:])) if len(axes) > 1 else 0.05
