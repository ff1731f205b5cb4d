"""Checks and times one case. A fault of the device spoils its process, so each has its own."""

import ctypes
import lzma
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from dlcomp import DlcompError, Model
from dlcomp.runtime.comparison import relative_error
from dlcomp.runtime.container import Container, read_container
from dlcomp.runtime.cuda import SIGNATURES
from kit_cases import Case, Weights

TOLERANCES = {"float32": 1e-4, "float16": 2**-8}
_ATTRIBUTES = {"shared_bytes": 1, "local_bytes": 3, "registers": 4}
"""Of `cuFuncGetAttribute`. Spills are among the local bytes."""
_INFO_LOG, _INFO_LOG_BYTES, _VERBOSE = 3, 4, 12
_HEAD_START_CYCLES = 20_000_000
"""The device waits so long, so that it need not wait for the host between two events."""
PYTORCH = SimpleNamespace(
    **{name: getattr(functional, name) for name in ("relu", "gelu", "softmax", "conv2d")},
    max_pool=functional.max_pool2d,
    attention=lambda q, k, v, causal=False: functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal
    ),
    cumsum=torch.cumsum,
    sort=lambda x: x.sort().values,
    scatter=lambda x, rows, updates, _: x.index_add(0, rows, updates),
    embedding=lambda table, ids: table[ids],
    layer_norm=lambda x, *affine: functional.layer_norm(x, x.shape[-1:], *affine),
)


class Clock:
    """CUDA events on a stream, or for the emulator the time of day."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def mark(self) -> Any:
        if self.stream is None:
            return time.perf_counter()
        return self.stream.record_event(torch.cuda.Event(enable_timing=True))

    def between(self, start: Any, end: Any) -> float:
        """In milliseconds."""
        if self.stream is None:
            return float(1e3 * (end - start))
        end.synchronize()
        return float(start.elapsed_time(end))

    def median(self, run: Callable[[], object], count: int, *, with_host: bool = True) -> float:
        times = []
        for _ in range(count + 1):
            if not with_host:
                self.let_the_host_run_ahead()
            start, _, end = self.mark(), run(), self.mark()
            times.append(self.between(start, end))
        return statistics.median(times[1:])

    def let_the_host_run_ahead(self) -> None:
        if self.stream is not None and self.stream.query():
            with torch.cuda.stream(self.stream):
                torch.cuda._sleep(_HEAD_START_CYCLES)


class Loaded:
    """A model on the device, with its inputs."""

    def __init__(self, container: Container, inputs: list[Any]) -> None:
        self.model, code = Model(container), container.programs[0].device
        assert self.model._device is not None and code is not None
        self.code, self.opened = code, self.model._device.open()
        self.driver, self.device = self.opened.driver, self.opened.device
        self.inputs = [*map(self.model.to_device, inputs)]
        self.names = {self.device.kernels[n]: name for n, name in enumerate(code.kernels)}
        is_real = not self.driver.is_emulated
        self.clock = Clock(torch.cuda.ExternalStream(self.device.stream) if is_real else None)

    def run(self) -> Any:
        return self.model(*self.inputs)

    def kernel_times(self, count: int) -> dict[str, float]:
        """For each of the compiler's kernels, the median milliseconds of its launches in a run."""
        runs = []
        for _ in range(count):
            with self._marking_launches() as marks:
                self.run()
            runs.append(totals := defaultdict[str, float](float))
            for launch, start, end in marks:
                totals[launch.rpartition("_launch")[0]] += self.clock.between(start, end)
        return {name: statistics.median(x[name] for x in runs) for name in runs[0]}

    @contextmanager
    def _marking_launches(self) -> Iterator[list[tuple[str, Any, Any]]]:
        """The model's code launches through a table, whose last entry this takes."""
        marks, launch = [], self.driver.library.cuLaunchKernel

        @ctypes.CFUNCTYPE(ctypes.c_int, *SIGNATURES["cuLaunchKernel"])  # type: ignore[untyped-decorator]
        def marked(kernel: int, *arguments: Any) -> int:
            self.clock.let_the_host_run_ahead()
            start, status = self.clock.mark(), launch(kernel, *arguments)
            marks.append((self.names[kernel], start, self.clock.mark()))
            return int(status)

        plain, fewest = self.device.functions[-1], self.device.fewest_in_a_graph
        self.device.fewest_in_a_graph = sys.maxsize
        self.device.functions[-1] = ctypes.cast(marked, ctypes.c_void_p).value
        try:
            yield marks
        finally:
            self.device.functions[-1], self.device.fewest_in_a_graph = plain, fewest

    def resources(self) -> dict[str, Any]:
        """As the driver has compiled the PTX."""
        if self.driver.is_emulated:
            return {}
        log, driver = ctypes.create_string_buffer(1 << 18), self.driver
        options = (ctypes.c_int * 3)(_INFO_LOG, _INFO_LOG_BYTES, _VERBOSE)
        values = (ctypes.c_void_p * 3)(ctypes.addressof(log), len(log), 1)
        with driver.current():
            ptx = bytes(self.code.code)
            driver.result("cuModuleLoadDataEx", ctypes.c_void_p, ptx, 3, options, values)
            kernels = {
                name: {
                    word: driver.result("cuFuncGetAttribute", ctypes.c_int, x, ctypes.c_void_p(at))
                    for word, x in _ATTRIBUTES.items()
                }
                for at, name in self.names.items()
            }
        return {"resources": kernels, "driver_log": log.value.decode(errors="replace")}


def _read(path: Path, like: Container | None = None) -> Container:
    """Only the first of a case's files has the weights."""
    container = read_container(lzma.decompress(path.read_bytes()))
    if like is None:
        return container
    program = replace(container.programs[0], weights=like.programs[0].weights)
    return replace(container, programs=[program])


def _in_pytorch(case: Case, inputs: list[Any], place: str, dtype: str) -> Callable[[], Any]:
    def convert(x: Any) -> Any:
        return torch.tensor(
            x, device=place, dtype=getattr(torch, dtype) if x.dtype.kind == "f" else None
        )

    weights, given = Weights(case.dtype, convert), [*map(convert, inputs)]
    return lambda: case.function(PYTORCH, weights, *given)


def measure(case: Case, files: list[Path], is_emulated: bool) -> Iterator[dict[str, Any]]:
    """Gives what it has learned at each step, the check first."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    inputs, (place, count) = case.inputs(), ("cpu", 1) if is_emulated else ("cuda", 20)
    expected = _in_pytorch(case, inputs, place, "float64")().cpu().numpy()

    def checked(loaded: Loaded) -> dict[str, Any]:
        error = relative_error(loaded.run().numpy().astype(expected.dtype), expected)
        return {"error": error, "is_right": bool(error <= TOLERANCES[case.dtype])}

    default = Loaded(first := _read(files[0]), inputs)
    yield {
        "device": "emulator" if is_emulated else torch.cuda.get_device_name(),
        **checked(default),
    }
    yield default.resources()
    peer = Clock(None if is_emulated else torch.cuda.current_stream())
    eager = _in_pytorch(case, inputs, place, case.dtype)
    yield {
        "call_ms": default.clock.median(default.run, count),
        "pytorch_call_ms": peer.median(eager, count),
        "pytorch_kernels_ms": peer.median(eager, min(count, 7), with_host=False),
        "pytorch_error": relative_error(eager().cpu().numpy().astype(expected.dtype), expected),
    }
    variants: list[dict[str, Any]] = []
    for path in files:
        try:
            loaded = default if path == files[0] else Loaded(_read(path, first), inputs)
            variants.append(checked(loaded) | {"kernel_ms": loaded.kernel_times(min(count, 7))})
        except DlcompError as error:
            variants.append({"is_right": False, "message": str(error)})
        yield {"variants": variants}
