"""The error that a right result may have, in a model that rounds to half floats or to integers.

A last bit of difference can move such a rounding by a whole step, and later layers spread that.
So the other runtime runs the model again with its floats slightly disturbed, to see how far.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from dlcomp.cli.check.compare import Case, Tolerances, load_model, rounded_error, run_oracle
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.order import subgraphs
from dlcomp.runtime.inputs import Array
from dlcomp.support.folders import scratch_folder

_HALVES = {TensorProto.FLOAT16: 2.0**-10, TensorProto.BFLOAT16: 2.0**-7}
"""With the worth of a last bit."""
_QUANTIZED_JITTER = 2.0**-10
_TRIALS, _MARGIN = 3, 3


def tolerances(path: Path, cases: Sequence[Case]) -> Tolerances:
    found: dict[str, float] = {}
    if not (jitter := _jitter(load_model(path, weights=False))):
        return Tolerances()
    random = np.random.default_rng(0)

    def disturbed(x: Array) -> Array:
        if not isinstance(x, np.ndarray) or "float" not in x.dtype.name or x.itemsize < 2:
            return x
        with np.errstate(over="ignore"):
            moved = (x * (1 + jitter * random.uniform(-1, 1, x.shape))).astype(x.dtype)
        # Whole numbers may be sizes, powers or bounds.
        return np.where((x != np.round(x)) & np.isfinite(moved), moved, x)

    for _ in range(_TRIALS):
        model = load_model(path)
        for tensor in model.graph.initializer:
            if tensor.data_type in (TensorProto.FLOAT, *_HALVES):
                new = disturbed(numpy_helper.to_array(tensor))
                tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
        feeds = [{name: disturbed(x) for name, x in inputs.items()} for inputs, _ in cases]
        with scratch_folder() as folder:
            onnx.save(model, folder / "model.onnx", save_as_external_data=True)
            try:
                _, results = run_oracle(folder / "model.onnx", partial(_run_each, feeds))
            except DlcompError:  # a size was computed from what is disturbed
                continue
        for (_, expected), (_, outputs) in zip(cases, results):
            for name, wanted in expected.items():
                if math.isfinite(spread := rounded_error(outputs[name], wanted)):
                    found[name] = max(found.get(name, 0), _MARGIN * spread, _MARGIN * jitter)
    return Tolerances(found)


def _run_each(feeds: Sequence[dict[str, Array]], run: Callable[..., Any]) -> list[Case]:
    return [(inputs, run(inputs)) for inputs in feeds]


def _jitter(model: onnx.ModelProto) -> float:
    """0 for a model that rounds to nothing narrower than float32."""
    graphs, nodes = [model.graph], [node for function in model.functions for node in function.node]
    for graph in graphs:
        graphs += (inner for node in graph.node for inner in subgraphs(node))
        nodes += graph.node
    types = {x.type.tensor_type.elem_type for x in (*model.graph.input, *model.graph.output)}
    types |= {
        x.i for node in nodes for x in node.attribute if node.op_type == "Cast" and x.name == "to"
    }
    types |= {tensor.data_type for graph in graphs for tensor in graph.initializer}
    return max(
        [*(_HALVES.get(x, 0) for x in types), _QUANTIZED_JITTER * any(map(_quantizes, nodes))]
    )


def _quantizes(node: onnx.NodeProto) -> bool:
    is_named = node.op_type.startswith(
        ("Quantize", "DynamicQuantize", "QLinear", "QGemm", "QAttention", "QMoE")
    )
    stated = (x.i for x in node.attribute if x.name in ("accuracy_level", "kv_cache_bit_width"))
    return is_named or any(value > 1 for value in stated)
