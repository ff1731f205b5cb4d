"""Runs a model whose kernels are on a GPU, or on the emulator."""

import ctypes
import weakref
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, c_int64, c_uint64, c_void_p
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.arguments import Watch
from dlcomp.runtime.cuda import Driver, Turn, system_driver
from dlcomp.runtime.cuda.arrays import Borrowed, DeviceArray, download, is_on_device
from dlcomp.runtime.inputs import Array, check_arrays, to_array
from dlcomp.runtime.loader import load_executable, load_library
from dlcomp.runtime.program import EMULATOR, DeviceCode, Program

_CALLED_BY_THE_MODEL = (
    *("cuMemAlloc_v2", "cuMemFree_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"),
    *("cuMemcpyDtoDAsync_v2", "cuStreamSynchronize", "cuLaunchKernel"),
)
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
        ("stream", c_void_p),
        ("kernels", POINTER(c_void_p)),
        ("weights", c_uint64),
        ("outputs", POINTER(_Output)),
        ("error", c_int64),
        ("wanted_bytes", c_int64),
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

    def open(self) -> "_Opened":
        with self._turn():
            if not self._opened:
                self._opened.append(_Opened(self._program, self._code))
            return self._opened[0]

    def run(self, watch: Watch | None, /, *values: object) -> tuple[Any, ...] | None:
        """Gives arrays on the device if it is given any."""
        specs = self._program.inputs
        if len(values) != len(specs) or any(x is None for x in values):
            return None
        opened = self.open()
        driver, device = opened.driver, opened.device
        arrays = [
            Borrowed(x, y, device.stream) if is_on_device(y, driver) else to_array(x, y)
            for x, y in zip(specs, values)
        ]
        check_arrays(specs, arrays)
        with self._turn(), driver.current():
            try:
                self._execute(opened, watch, arrays)
                stays = any(isinstance(x, Borrowed) for x in arrays)
                return tuple(
                    opened.result(n, x.dtype, stays) for n, x in enumerate(self._program.outputs)
                )
            finally:  # The inputs may go once this returns.
                status = driver.library.cuStreamSynchronize(device.stream)
                for block in device.blocks[: device.block_count]:
                    block.references = 0
                driver.check(status, "the run")

    def to_device(self, array: Array) -> DeviceArray:
        opened, array = self.open(), np.asarray(array, array.dtype.newbyteorder("="), order="C")
        made = DeviceArray(opened.driver, array.shape, array.dtype)
        with self._turn(), opened.driver.current():
            opened.upload(made, array)
            opened.driver.call("cuStreamSynchronize", opened.device.stream)
        return made

    def notes(self) -> bytes:
        return self._host.notes()

    def _execute(
        self, opened: "_Opened", watch: Watch | None, arrays: Sequence[Array | Borrowed]
    ) -> None:
        device, inputs, held = opened.device, (_Input * len(arrays))(), []
        for number, (spec, array) in enumerate(zip(self._program.inputs, arrays)):
            if isinstance(array, Borrowed):
                address = array.address
            else:
                held.append(np.asarray(array, spec.dtype, order="C"))
                address = opened.staged(number, held[-1])
            inputs[number] = _Input(address, (c_int64 * len(array.shape))(*array.shape))
        device.error = 0
        try:
            self._host.run_on_device(
                watch, ctypes.addressof(device), opened.memory_bytes, ctypes.addressof(inputs)
            )
        except _native.Fault:
            opened.driver.check(device.error, "the run", device.wanted_bytes)
            raise


class _Opened:
    """The model on the device: its kernels, its weights, and the memory that its runs reuse."""

    def __init__(self, program: Program, code: DeviceCode) -> None:
        is_emulated = code.target == EMULATOR
        driver = (
            Driver(load_library(code.code, ctypes.CDLL), True) if is_emulated else system_driver()
        )
        self.driver, self.device, self._inputs = driver, _Device(), dict[int, DeviceArray]()
        if not is_emulated and driver.capability < (needed := int(code.target.rpartition("_")[2])):
            raise DlcompError(
                f"the model was compiled for sm_{needed}, but the device is sm_{driver.capability}",
                'compile it for target="cuda"',
            )
        self.memory_bytes = driver.memory_bytes
        device, modules, ((_, weights),) = self.device, list[int](), program.weights
        weakref.finalize(self, _close, driver, device, modules).atexit = False
        addresses = (
            ctypes.cast(getattr(driver.library, x), c_void_p) for x in _CALLED_BY_THE_MODEL
        )
        device.functions[:] = [x.value for x in addresses]
        device.outputs = (_Output * len(program.outputs))()
        with driver.current():
            device.stream = driver.new_stream()
            modules.append(driver.load_module(b"" if is_emulated else bytes(code.code)))
            found = (
                driver.result("cuModuleGetFunction", c_void_p, *modules, x.encode())
                for x in code.kernels
            )
            device.kernels = (c_void_p * len(code.kernels))(*found)
            self._weights = DeviceArray(driver, weights.shape, weights.dtype)
            device.weights = self._weights.address
            self.upload(self._weights, weights)
            driver.call("cuStreamSynchronize", device.stream)

    def upload(self, to: DeviceArray, array: Array) -> None:
        if array.nbytes:
            arguments = to.address, array.ctypes.data, array.nbytes, self.device.stream
            self.driver.call("cuMemcpyHtoDAsync_v2", *arguments)

    def staged(self, number: int, array: Array) -> int:
        """The address of its copy."""
        if number not in self._inputs or self._inputs[number].nbytes < array.nbytes:
            self._inputs.pop(number, None)
            self._inputs[number] = DeviceArray(self.driver, array.shape, array.dtype)
        self.upload(self._inputs[number], array)
        return self._inputs[number].address

    def result(self, number: int, dtype: np.dtype[Any], stays: bool) -> Array | DeviceArray:
        output, stream = self.device.outputs[number], self.device.stream
        shape = tuple(output.shape[: output.rank])
        if not stays:
            return download(self.driver, output.data, shape, dtype, stream)
        if (made := DeviceArray(self.driver, shape, dtype)).nbytes:
            self.driver.call("cuMemcpyDtoDAsync_v2", made.address, output.data, made.nbytes, stream)
        return made


def _close(driver: Driver, device: _Device, modules: list[int]) -> None:
    blocks = device.workspace, device.scratch, *device.blocks[: device.block_count]
    driver.free(*(block.address for block in blocks))
    with suppress(DlcompError), driver.current():
        for module in modules:
            driver.call("cuModuleUnload", module)
        if device.stream:
            driver.call("cuStreamDestroy_v2", device.stream)
