"""Loads and runs one model, and prints what that cost: `probe.py ENGINE MODEL INPUTS.npz CALLS`.

It imports only NumPy and the one engine, so that the process's memory is that engine's.
"""

import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

Inputs = dict[str, Any]
Loader = Callable[[str, Inputs], Callable[[], object]]

THREADS = 1
ROUNDS = 5


def import_dlcomp() -> Loader:
    import dlcomp

    def load(path: str, inputs: Inputs) -> Callable[[], object]:
        shapes = {name: array.shape for name, array in inputs.items()}
        model = dlcomp.compile(path, shapes=shapes, threads=THREADS)
        return lambda: model.run(inputs)

    return load


def import_onnxruntime() -> Loader:
    import onnxruntime

    def load(path: str, inputs: Inputs) -> Callable[[], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda: session.run(names, inputs)

    return load


def peak_megabytes() -> float:
    """Of this process. `getrusage` would count what its parent had when it started."""
    with open("/proc/self/status") as status:  # noqa: PTH123
        return int(status.read().partition("VmHWM:")[2].split()[0]) / 1024


def probe(engine: str, path: str, inputs: Inputs, calls: int) -> dict[str, float]:
    start = time.perf_counter()
    load = {"dlcomp": import_dlcomp, "onnxruntime": import_onnxruntime}[engine]()
    imported = time.perf_counter()
    call = load(path, inputs)
    loaded = time.perf_counter()
    rounds = timeit.repeat(call, number=calls, repeat=ROUNDS)
    return {
        "import": imported - start,
        "load": loaded - imported,
        "call": statistics.median(rounds) / calls,
        "memory": peak_megabytes(),
    }


if __name__ == "__main__":
    engine, path, arrays, calls = sys.argv[1:]
    print(json.dumps(probe(engine, path, dict(np.load(arrays)), int(calls))))
