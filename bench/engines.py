"""Single measurements. Each is meant to have a process to itself."""

import time
from collections.abc import Callable
from pathlib import Path

import dlcomp
from dlcomp.cli.compare import Arrays
from dlcomp.cli.timing import time_calls

Runner = Callable[[Arrays], Arrays]


def load_dlcomp(path: Path, inputs: Arrays, threads: int, cache: bool = True) -> Runner:
    shapes = {name: array.shape for name, array in inputs.items()}
    return dlcomp.compile(path, shapes=shapes, threads=threads, cache=cache).run


def load_onnxruntime(path: Path, inputs: Arrays, threads: int) -> Runner:
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    # dlcomp is told the shapes, so ONNX Runtime is too.
    for declared in onnx.load(path).graph.input:
        for axis, size in zip(declared.type.tensor_type.shape.dim, inputs[declared.name].shape):
            if axis.dim_param:
                options.add_free_dimension_override_by_name(axis.dim_param, size)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed)))


ENGINES: dict[str, Callable[[Path, Arrays, int], Runner]] = {
    "dlcomp": load_dlcomp,
    "onnxruntime": load_onnxruntime,
}


def cold_compile_seconds(path: Path, inputs: Arrays) -> float:
    start = time.perf_counter()
    load_dlcomp(path, inputs, threads=1, cache=False)
    return time.perf_counter() - start


def time_engine(
    engine: str, path: Path, inputs: Arrays, threads: int, seconds: float
) -> tuple[float, Arrays]:
    """The median milliseconds of a run, and the outputs of the last one."""
    run = ENGINES[engine](path, inputs, threads)
    return time_calls(lambda: run(inputs), seconds)["median_ms"], run(inputs)
