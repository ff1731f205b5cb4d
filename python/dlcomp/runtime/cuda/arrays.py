"""Arrays in a GPU's memory, and DLPack, by which they pass to and from other libraries."""

from __future__ import annotations

import ctypes
import math
import sys
from collections import deque
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.cuda import Driver
from dlcomp.runtime.inputs import Array, format_shape, to_array
from dlcomp.runtime.program import TensorSpec

_CUDA, _MANAGED = 2, 13
"""DLPack's kinds of device. The emulator's memory is of the second: the host can read it too."""
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
_NAME = b"dltensor"


class _Managed(ctypes.Structure):
    """DLManagedTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
        ("owner", c_void_p),
        ("deleter", c_void_p),
    )


_inside_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _device_type(driver: Driver) -> int:
    return _MANAGED if driver.is_emulated else _CUDA


@cache
def _code_of(dtype: np.dtype[Any]) -> int | None:
    return _CODES.get(dtype.name.removesuffix(str(8 * dtype.itemsize)))


class Memory:
    """With this object it is freed, or joins its `spares`, unless it has been given up."""

    address = 0

    def __init__(
        self, driver: Driver, nbytes: int, address: int = 0, spares: deque[Memory] | None = None
    ) -> None:
        """With an `address`, it takes over what is there."""
        if not address:
            with driver.current():
                address = driver.allocate(nbytes)
        self.address, self.nbytes, self.was_lent = address, nbytes, False
        self._driver, self._spares = driver, spares

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not self.address or is_finalizing():
            return
        if self._spares is None:
            self._driver.free(self.address)
            return
        spare = Memory(self._driver, self.nbytes, self.address)
        spare.was_lent = self.was_lent
        self._spares.append(spare)

    def give_up(self) -> int:
        address, self.address = self.address, 0
        return address


class DeviceArray:
    """A contiguous array on the GPU. Other libraries take it without a copy, by `from_dlpack`."""

    def __init__(
        self,
        driver: Driver,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        memory: Memory | None = None,
    ) -> None:
        self.shape, self.dtype, self._driver = shape, dtype, driver
        self.nbytes = math.prod(shape) * dtype.itemsize
        self._memory = memory or Memory(driver, self.nbytes)
        self.address = self._memory.address

    def numpy(self) -> Array:
        """A copy on the host."""
        with self._driver.current():
            return download(self._driver, self.address, self.shape, self.dtype, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _device_type(self._driver), 0

    def __dlpack__(self, *, stream: object = None, **wishes: object) -> object:
        """It is finished by the time that anyone has it, so no stream has to wait."""
        if (code := _code_of(self.dtype)) is None or wishes.get("copy"):
            raise BufferError(f"cannot give {self} by DLPack{' as a copy' * (code is not None)}")
        if wishes.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError(f"{self} is on another device; call its numpy()")
        shape = (c_int64 * len(self.shape))(*self.shape)
        kind, self._memory.was_lent = (code, 8 * self.dtype.itemsize, 1), True
        tensor = _Managed(self.address, *self.__dlpack_device__(), len(shape), *kind, shape)
        return _native.lend(ctypes.addressof(tensor), (self, tensor, shape))

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype} {self.shape}>"


def download(
    driver: Driver, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int | None
) -> Array:
    try:
        array = np.empty(shape, dtype)
    except MemoryError:
        raise DlcompError(
            f"out of memory: cannot copy a tensor of shape {format_shape(shape)} to the host",
            "outputs stay on the GPU if an input is there; see Model.to_device",
        ) from None
    if array.nbytes:
        driver.call("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
        driver.call("cuStreamSynchronize", stream)
    return array


def as_input(spec: TensorSpec, value: Any, driver: Driver, stream: int) -> Input:
    """It stays where it is."""
    kind = getattr(value, "__dlpack_device__", None)
    if isinstance(value, np.ndarray) or kind is None or kind()[0] != _device_type(driver):
        return to_array(spec, value)
    is_own = isinstance(value, DeviceArray) and value.dtype == spec.dtype
    return value if is_own else Borrowed(spec, value, stream)


class Borrowed:
    """Another library's tensor, for as long as this lives. `stream` waits for its contents."""

    def __init__(self, spec: TensorSpec, value: Any, stream: int) -> None:
        try:
            self._capsule = value.__dlpack__(stream=stream)
            tensor = _Managed.from_address(_inside_capsule(self._capsule, _NAME))
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise DlcompError(f"input {spec.name!r} cannot be read by DLPack: {error}") from None
        self.shape, self.address = (
            tuple(tensor.shape[: tensor.rank]),
            (tensor.data or 0) + tensor.offset,
        )
        if (tensor.code, tensor.bits, tensor.lanes) != (
            _code_of(spec.dtype),
            8 * spec.dtype.itemsize,
            1,
        ):
            kind = next(
                (x for x, code in _CODES.items() if code == tensor.code), "another kind of "
            )
            raise DlcompError(
                f"input {spec.name!r} has dtype {kind}{tensor.bits}, "
                f"but the model expects {spec.dtype}"
            )
        self.dtype, self.nbytes = spec.dtype, math.prod(self.shape) * spec.dtype.itemsize
        if tensor.device_id != 0:
            raise DlcompError(
                f"input {spec.name!r} is on device {tensor.device_id}, but the model on device 0",
                "choose the model's with CUDA_VISIBLE_DEVICES",
            )
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(tensor.rank)]
        given = tensor.strides[: tensor.rank] if tensor.strides and 0 not in self.shape else steps
        if any(size > 1 and x != y for size, x, y in zip(self.shape, steps, given)):
            raise DlcompError(f"input {spec.name!r} is on the GPU, and so must be contiguous")


Input = Array | DeviceArray | Borrowed
