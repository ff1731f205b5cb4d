"""How fast this machine can multiply and add, and how many of those a model needs."""

import ctypes
import json
import math
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from dlcomp.lowering.cpu.codegen import find_linker
from dlcomp.passes.target import find_target
from engines import Setup

_STEPS = 20_000_000
_TRIES = 7
_LOOP = """
typedef float vector __attribute__((vector_size(BYTES)));
float multiply_and_add(long steps, float factor) {
  vector sums[CHAINS];
  for (int i = 0; i < CHAINS; i++) sums[i] = factor * i - (vector){0};
  for (long step = 0; step < steps; step++)
    _Pragma("GCC unroll 32") for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  return sums[0][0];
}
"""


def peak_gflops(threads: int) -> float:
    """Of independent float32 multiply-adds on the widest vectors, with no loads."""
    target = find_target("host")
    chains = target.registers * 3 // 4
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peak.so")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        macros = [f"-DBYTES={target.vector_bytes}", f"-DCHAINS={chains}"]
        command = [*find_linker(), *flags, *macros, "-o", str(library), "-xc", "-"]
        subprocess.run(command, input=_LOOP, text=True, check=True)
        loop = ctypes.CDLL(str(library)).multiply_and_add
    loop.argtypes = ctypes.c_long, ctypes.c_float
    cpus = list(islice(cycle(sorted(os.sched_getaffinity(0))), threads))

    def run_on(cpu: int) -> None:
        os.sched_setaffinity(0, [cpu])  # New threads may share a CPU for longer than this takes.
        loop(_STEPS, 0.5)

    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            list(pool.map(run_on, cpus))
            times.append(time.perf_counter() - start)
    return threads * _STEPS * chains * target.vector_bytes / 2 / min(times) / 1e9


def model_gflop(setup: Setup) -> float:
    """Of the products and convolutions as the file states them, from ONNX Runtime's profile."""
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
