"""How many multiplications and additions a model needs."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

from engines import Setup


def model_gflop(setup: Setup) -> float:
    """Of the matmuls and convolutions as the file states them, from ONNX Runtime's profile."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    options.add_session_config_entry("session.disable_prepacking", "1")  # It hides their shapes.
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(setup.path, options)
        session.run(None, setup.inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    return 2 * sum(_multiply_adds(x["args"]) for x in events if x["cat"] == "Node") / 1e9


def _multiply_adds(node: dict[str, Any]) -> int:
    inputs, outputs = (
        [shape for port in node.get(f"{side}_type_shape", []) for shape in port.values()]
        for side in ("input", "output")
    )
    match node["op_name"]:
        case "Conv":
            return math.prod(outputs[0] + inputs[1][1:])
        case "ConvTranspose":
            return math.prod(inputs[0] + inputs[1][1:])
        case "MatMul" | "MatMulInteger":
            return math.prod(outputs[0] + inputs[0][-1:])
        case "Gemm":
            return math.prod(inputs[0] + outputs[0][-1:])
    return 0
