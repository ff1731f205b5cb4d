"""Single measurements. Each is meant to have a process to itself."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dlcomp
from dlcomp.cli.check.compare import Arrays

Runner = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Setup:
    path: Path
    inputs: Arrays
    threads: int = 1
    precision: str = "f32"
    tells_shapes: bool = True

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.inputs.items()}


def load_dlcomp(setup: Setup, *, is_dynamic: bool = False) -> Runner:
    shapes = setup.shapes if setup.tells_shapes and not is_dynamic else None
    return dlcomp.compile(
        setup.path, shapes=shapes, threads=setup.threads, precision=setup.precision
    ).run


def load_onnxruntime(setup: Setup) -> Runner:
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = setup.threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    for declared in onnx.load(setup.path).graph.input if setup.tells_shapes else ():
        for axis, size in zip(declared.type.tensor_type.shape.dim, setup.shapes[declared.name]):
            if axis.dim_param:
                options.add_free_dimension_override_by_name(axis.dim_param, size)
    session = onnxruntime.InferenceSession(setup.path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed)))


def load_openvino(setup: Setup) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report usage.
    import openvino

    core = openvino.Core()
    model = core.read_model(setup.path)
    if setup.tells_shapes:
        model.reshape({name: list(shape) for name, shape in setup.shapes.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": setup.precision,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run(feed: Arrays) -> Arrays:
        outputs = request.infer(feed, share_inputs=True, share_outputs=True)
        return {port.any_name: array for port, array in outputs.items()}

    return run


ENGINES: dict[str, Callable[[Setup], Runner]] = {
    "dlcomp": load_dlcomp,
    "dlcomp-dynamic": lambda setup: load_dlcomp(setup, is_dynamic=True),
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}


def run_engine(engine: str, setup: Setup) -> Arrays:
    return ENGINES[engine](setup)(setup.inputs)


def seconds_to_first_result(engine: str, setup: Setup) -> float:
    """With an empty compile cache. A peer's import is counted, as that of dlcomp's compiler is."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DLCOMP_CACHE_DIR"] = folder
        before = time.perf_counter()
        run_engine(engine, setup)
        return time.perf_counter() - before
