"""Runs a model whose kernels are on a GPU, or on the emulator."""

import ctypes
import math
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, c_int64, c_uint64, c_void_p
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.arguments import Watch
from dlcomp.runtime.cuda import Driver, Turn, system_driver
from dlcomp.runtime.cuda.arrays import DeviceArray, Input, Memory, as_input, download
from dlcomp.runtime.cuda.cublas import Cublas
from dlcomp.runtime.inputs import Array, check_arrays
from dlcomp.runtime.loader import load_executable, load_library
from dlcomp.runtime.program import DEVICE_ALIGNMENT, EMULATOR, DeviceCode, Program

_CALLED_BY_THE_MODEL = (
    *("cuMemAlloc_v2", "cuMemFree_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"),
    *("cuMemcpyDtoDAsync_v2", "cuStreamSynchronize", "cuGraphCreate", "cuGraphAddKernelNode_v2"),
    *("cuGraphInstantiateWithFlags", "cuGraphExecKernelNodeSetParams_v2", "cuGraphLaunch"),
    *("cuGraphExecDestroy", "cuGraphDestroy", "cuLaunchKernel"),
)
_FEWEST_IN_A_GRAPH = 4
_MOST_SPARES, _MOST_WASTE = 2, 4
"""Of an output: how many of its dropped arrays are kept, and how much larger its memory may be."""
_MOST_RANK, _MOST_BLOCKS = 64, 4096


class _Input(ctypes.Structure):
    _fields_ = (("data", c_uint64), ("shape", POINTER(c_int64)))


class _Output(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("size", c_int64),
        ("rank", c_int64),
        ("shape", c_int64 * _MOST_RANK),
    )


class _Block(ctypes.Structure):
    _fields_ = (("address", c_uint64), ("bytes", c_int64), ("references", c_int64))


class _Device(ctypes.Structure):
    """As in runtime/device.h."""

    _fields_ = (
        ("functions", c_void_p * len(_CALLED_BY_THE_MODEL)),
        ("clear", c_void_p),
        ("gemm", c_void_p),
        ("blas", c_void_p),
        ("stream", c_void_p),
        ("kernels", POINTER(c_void_p)),
        ("shared_bytes", POINTER(c_int64)),
        ("weights", c_uint64),
        ("fewest_in_a_graph", c_int64),
        ("outputs", POINTER(_Output)),
        ("results", POINTER(_Block)),
        ("error", c_int64),
        ("blas_error", c_int64),
        ("wanted_bytes", c_int64),
        ("launches", c_void_p),
        ("workspace", _Block),
        ("scratch", _Block),
        ("block_count", c_int64),
        ("blocks", _Block * _MOST_BLOCKS),
    )


class DeviceExecutable:
    """It needs a device only from its first run on. Runs take turns, on one stream."""

    def __init__(self, program: Program, code: DeviceCode) -> None:
        self._program, self._code, self._host = program, code, load_executable(program, 1)
        self._turn, self._opened = Turn(), list[_Opened]()
        self._inputs, self._checked = (_Input * len(program.inputs))(), list[object]()

    def open(self) -> "_Opened":
        if not self._opened:
            with self._turn():
                self._opened = self._opened or [_Opened(self._program, self._code)]
        return self._opened[0]

    def run(self, watch: Watch | None, /, *values: object) -> tuple[Any, ...] | None:
        """Gives arrays on the device if it is given any."""
        specs = self._program.inputs
        if len(values) != len(specs) or any(x is None for x in values):
            return None
        opened = self.open()
        driver, device = opened.driver, opened.device
        arrays = [as_input(x, y, driver, device.stream) for x, y in zip(specs, values)]
        with self._turn(), driver.current():
            self._describe(arrays)
            try:
                self._execute(opened, watch, arrays)
                stays = not all(isinstance(x, np.ndarray) for x in arrays)
                outputs = self._program.outputs
                return tuple([opened.result(n, x.dtype, stays) for n, x in enumerate(outputs)])
            finally:  # The inputs may go once this returns.
                driver.check(driver.library.cuStreamSynchronize(device.stream), "the run")

    def to_device(self, array: Array) -> DeviceArray:
        opened, array = self.open(), np.asarray(array, array.dtype.newbyteorder("="), order="C")
        made = DeviceArray(opened.driver, array.shape, array.dtype)
        with self._turn(), opened.driver.current():
            opened.upload(made, array)
            opened.driver.call("cuStreamSynchronize", opened.device.stream)
        return made

    def notes(self) -> bytes:
        return self._host.notes()

    def _describe(self, arrays: Sequence[Input]) -> None:
        """Checks their shapes and notes them, unless those are as in the last run."""
        if (kinds := [(x.shape, x.dtype) for x in arrays]) != self._checked:
            check_arrays(self._program.inputs, arrays)
            self._checked = []
            for described, (shape, _) in zip(self._inputs, kinds):
                described.shape = (c_int64 * len(shape))(*shape)
            self._checked = [*kinds]

    def _execute(self, opened: "_Opened", watch: Watch | None, arrays: Sequence[Input]) -> None:
        device, inputs, held = opened.device, self._inputs, []
        for number, (spec, array) in enumerate(zip(self._program.inputs, arrays)):
            if not isinstance(array, np.ndarray):
                is_aligned = array.address % DEVICE_ALIGNMENT == 0
                address = array.address if is_aligned else opened.staged(number, array)
            else:
                held.append(np.asarray(array, spec.dtype, order="C"))
                address = opened.staged(number, held[-1])
            inputs[number].data = address
        opened.reuse_spares()
        try:
            self._host.run_on_device(
                watch, ctypes.addressof(device), opened.memory_bytes, ctypes.addressof(inputs)
            )
        except _native.Fault:
            opened.driver.check(device.error, "the run", device.wanted_bytes)
            if opened.cublas:
                opened.cublas.check(device.blas_error, "the run")
            raise


class _Opened:
    """The model on the device: its kernels, its weights, and the memory that its runs reuse."""

    def __init__(self, program: Program, code: DeviceCode) -> None:
        is_emulated = code.target == EMULATOR
        driver = (
            Driver(load_library(code.code, ctypes.CDLL), True) if is_emulated else system_driver()
        )
        self.driver, self.device, self._inputs = driver, _Device(), dict[int, DeviceArray]()
        if not is_emulated and not driver.can_run(code.target):
            needed = code.target.partition(":")[2]
            raise DlcompError(
                f"the model was compiled for {needed}, but the device is sm_{driver.capability}",
                'compile it for target="cuda"',
            )
        self.memory_bytes = driver.memory_bytes
        device, modules, ((_, weights),) = self.device, list[int](), program.weights
        device.results = self._results = results = (_Block * len(program.outputs))()
        self._spares = [deque[Memory](maxlen=_MOST_SPARES) for _ in results]
        weakref.finalize(self, _close, driver, device, results, modules).atexit = False
        for number, name in enumerate(_CALLED_BY_THE_MODEL):
            if driver.has(name):
                device.functions[number] = ctypes.cast(getattr(driver.library, name), c_void_p)
        device.fewest_in_a_graph = _FEWEST_IN_A_GRAPH if driver.has_graphs else sys.maxsize
        device.outputs = self._outputs = (_Output * len(program.outputs))()
        with driver.current():
            device.stream = driver.new_stream()
            self.cublas = Cublas(driver, device.stream) if code.uses_cublas else None
            if self.cublas:
                device.clear = ctypes.cast(driver.library.cuMemsetD8Async, c_void_p)
                device.gemm, device.blas = self.cublas.gemm, self.cublas.handle
            modules.append(driver.load_module(b"" if is_emulated else bytes(code.code)))
            device.shared_bytes = requested = (c_int64 * len(code.kernels))(*code.shared_bytes)
            found = (driver.find_kernel(modules[0], *x) for x in zip(code.kernels, requested))
            device.kernels = (c_void_p * len(code.kernels))(*found)
            self._weights = DeviceArray(driver, weights.shape, weights.dtype)
            device.weights = self._weights.address
            self.upload(self._weights, weights)
            driver.call("cuStreamSynchronize", device.stream)

    def upload(self, to: DeviceArray, array: Input) -> None:
        if not isinstance(array, np.ndarray):
            name, source = "cuMemcpyDtoDAsync_v2", array.address
        else:
            name, source = "cuMemcpyHtoDAsync_v2", array.ctypes.data
        if array.nbytes:
            self.driver.call(name, to.address, source, array.nbytes, self.device.stream)

    def reuse_spares(self) -> None:
        """Outputs go where earlier ones were: to allocate and free takes longer than most runs."""
        for number, spares in enumerate(self._spares):
            if spares and not (block := self._results[number]).address:
                if (memory := spares.pop()).was_lent:
                    self.driver.await_all_streams()
                block.address, block.bytes = memory.give_up(), memory.nbytes

    def staged(self, number: int, array: Input) -> int:
        """The address of its copy."""
        if number not in self._inputs or self._inputs[number].nbytes < array.nbytes:
            self._inputs.pop(number, None)
            self._inputs[number] = DeviceArray(self.driver, array.shape, array.dtype)
        self.upload(self._inputs[number], array)
        return self._inputs[number].address

    def result(self, number: int, dtype: np.dtype[Any], stays: bool) -> Array | DeviceArray:
        output, stream = self._outputs[number], self.device.stream
        shape = tuple(output.shape[: output.rank])
        if not stays:
            return download(self.driver, output.data, shape, dtype, stream)
        block, nbytes = self._results[number], math.prod(shape) * dtype.itemsize
        if block.address == output.data and 0 < block.bytes <= _MOST_WASTE * nbytes:
            memory = Memory(self.driver, block.bytes, block.address, self._spares[number])
            made, block.address = DeviceArray(self.driver, shape, dtype, memory), 0
        elif (made := DeviceArray(self.driver, shape, dtype)).nbytes:
            self.driver.call("cuMemcpyDtoDAsync_v2", made.address, output.data, made.nbytes, stream)
        return made


def _close(driver: Driver, device: _Device, results: Any, modules: list[int]) -> None:
    blocks = device.workspace, device.scratch, *results, *device.blocks[: device.block_count]
    driver.free(*(block.address for block in blocks))
    with suppress(DlcompError), driver.current():
        _native.free_launches(ctypes.addressof(device))
        for module in modules:
            driver.call("cuModuleUnload", module)
        if device.stream:
            driver.call("cuStreamDestroy_v2", device.stream)
