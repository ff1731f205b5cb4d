"""CUDA's driver API, loaded when it is first needed. The emulator has the same functions."""

import ctypes
import os
import threading
from contextlib import AbstractContextManager, suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native

LIBRARY = "libcuda.so.1"
OUT_OF_MEMORY, NO_DEVICE = 2, 100
_MAJOR, _MINOR = 75, 76
"""The attributes of a device that are its compute capability."""
_NON_BLOCKING, _MOST_DYNAMIC_SHARED = 1, 8
_ERROR_LOG, _ERROR_LOG_BYTES = 5, 6
_HANDLE = POINTER(c_void_p)

SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDeviceTotalMem_v2": [POINTER(c_size_t), c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [_HANDLE],
    "cuCtxSynchronize": [],
    "cuStreamCreate": [_HANDLE, c_uint],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamDestroy_v2": [c_void_p],
    "cuModuleLoadDataEx": [_HANDLE, c_char_p, c_uint, POINTER(c_int), _HANDLE],
    "cuModuleGetFunction": [_HANDLE, c_void_p, c_char_p],
    "cuFuncSetAttribute": [c_void_p, c_int, c_int],
    "cuModuleUnload": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_uint64, c_size_t, c_void_p],
    "cuMemcpyDtoDAsync_v2": [c_uint64, c_uint64, c_size_t, c_void_p],
    "cuGraphCreate": [_HANDLE, c_uint],
    "cuGraphAddKernelNode_v2": [_HANDLE, c_void_p, _HANDLE, c_size_t, c_void_p],
    "cuGraphInstantiateWithFlags": [_HANDLE, c_void_p, c_uint64],
    "cuGraphExecKernelNodeSetParams_v2": [c_void_p, c_void_p, c_void_p],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphExecDestroy": [c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, _HANDLE],
}
_FOR_HARDWARE = ("cuDeviceTotalMem_v2", "cuCtxSynchronize", "cuFuncSetAttribute")
"""The emulator's memory is the host's, and its work is done when a call returns."""
_ADDRESS_SPACE = 2**48


class Turn:
    """A reentrant lock that is free in a forked child, where its holder does not live on."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())


class _Current:
    """No generator, since each call of a model enters it."""

    def __init__(self, driver: "Driver", context: int) -> None:
        self._driver, self._context, self._popped = driver, c_void_p(context), byref(c_void_p())

    def __enter__(self) -> None:
        if status := self._driver.library.cuCtxPushCurrent_v2(self._context):
            self._driver.check(status, "entering the context")

    def __exit__(self, *_: object) -> None:
        self._driver.library.cuCtxPopCurrent_v2(self._popped)


class _CurrentInTurn(_Current):
    """The emulator serves one thread at a time."""

    def __init__(self, driver: "Driver", context: int) -> None:
        super().__init__(driver, context)
        self._turn = Turn()

    def __enter__(self) -> None:
        self._turn().acquire()
        super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._turn().release()


class Driver:
    """Of the first device that the process can see, in the context that other libraries use too."""

    def __init__(self, library: ctypes.CDLL, is_emulated: bool = False) -> None:
        self.library, self.is_emulated = library, is_emulated
        # A saved model brings its own emulator, which may have none.
        self.has_graphs = not is_emulated or hasattr(library, "cuGraphCreate")
        try:
            for name, arguments in SIGNATURES.items():
                if self.has(name):
                    getattr(library, name).argtypes = arguments
        except AttributeError as error:
            raise DlcompError(f"the CUDA driver is too old: {error}") from None
        if (status := library.cuInit(0)) == NO_DEVICE:
            raise DlcompError("there is no CUDA device", "see nvidia-smi and CUDA_VISIBLE_DEVICES")
        self.check(status, "starting the driver")
        self._device = self.result("cuDeviceGet", c_int, 0)
        context = self.result("cuDevicePrimaryCtxRetain", c_void_p, self._device)
        self._current = (_CurrentInTurn if is_emulated else _Current)(self, context)

    def has(self, name: str) -> bool:
        if name.startswith("cuGraph"):
            return self.has_graphs
        return not (self.is_emulated and name in _FOR_HARDWARE)

    @property
    def capability(self) -> int:
        """Such as 80."""
        major, minor = (
            self.result("cuDeviceGetAttribute", c_int, x, self._device) for x in (_MAJOR, _MINOR)
        )
        return 10 * major + minor

    def can_run(self, target: str) -> bool:
        """Code for a chip runs on later ones too, unless its name ends in "a"."""
        needed = int(target.rpartition("_")[2].removesuffix("a"))
        return self.capability == needed if target.endswith("a") else self.capability >= needed

    @property
    def memory_bytes(self) -> int:
        if self.is_emulated:
            return _native.available_memory()
        return self.result("cuDeviceTotalMem_v2", c_size_t, self._device) or _ADDRESS_SPACE

    def current(self) -> AbstractContextManager[None]:
        """Leaves the thread's context as it was found."""
        return self._current

    def call(self, name: str, *arguments: object) -> None:
        self.check(getattr(self.library, name)(*arguments), name)

    def result(self, name: str, kind: Any, *arguments: object) -> int:
        """What the function leaves in its first parameter."""
        self.call(name, byref(found := kind()), *arguments)
        return int(found.value or 0)

    def check(self, status: int, doing: str, wanted_bytes: int = 0) -> None:
        if status == OUT_OF_MEMORY:
            amount = f": cannot allocate {wanted_bytes} bytes" * (wanted_bytes > 0)
            raise DlcompError(f"the GPU is out of memory{amount}")
        if status:
            self.library.cuGetErrorString(status, byref(text := c_char_p()))
            cause = (text.value or b"unknown error").decode(errors="replace")
            failure = (
                "the emulator stopped" if self.is_emulated else f"CUDA error {status} in {doing}"
            )
            raise DlcompError(f"{failure}: {cause}")

    def allocate(self, count: int) -> int:
        address = c_uint64()
        self.check(self.library.cuMemAlloc_v2(byref(address), max(count, 1)), "allocating", count)
        return address.value

    def free(self, *addresses: int) -> None:
        with suppress(DlcompError), self.current():
            self.await_all_streams()
            for address in filter(None, addresses):
                self.library.cuMemFree_v2(address)

    def await_all_streams(self) -> None:
        """Another library's may still use the memory that it has given back."""
        if not self.is_emulated:
            self.library.cuCtxSynchronize()

    def new_stream(self) -> int:
        return self.result("cuStreamCreate", c_void_p, _NON_BLOCKING)

    def load_module(self, ptx: bytes) -> int:
        log = ctypes.create_string_buffer(4096)
        options = (c_int * 2)(_ERROR_LOG, _ERROR_LOG_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            return self.result("cuModuleLoadDataEx", c_void_p, ptx, 2, options, values)
        except DlcompError as error:
            raise DlcompError(error.message, log.value.decode(errors="replace") or None) from None

    def find_kernel(self, module: int, name: str, shared_bytes: int) -> int:
        kernel = self.result("cuModuleGetFunction", c_void_p, module, name.encode())
        if shared_bytes:
            self.call("cuFuncSetAttribute", kernel, _MOST_DYNAMIC_SHARED, shared_bytes)
        return kernel


@cache
def system_driver() -> Driver:
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise DlcompError(
            f"there is no CUDA driver: {error}",
            'install NVIDIA\'s driver, or compile for target="gpu-emulator"',
        ) from None
    return Driver(library)
