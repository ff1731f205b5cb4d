"""`OrtValue` and `OrtDevice`: a NumPy array, and the CPU."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dlcomp.runtime import offloading
from dlcomp.runtime.container import dtype_named
from dlcomp.runtime.inputs import Array, format_shape
from dlcomp.runtime.ort.errors import InvalidArgument

ELEMENT_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
}
"""By ONNX's numbers. Those of under a byte are packed there, and so no arrays."""
_RENAMED_TYPES = {"float32": "float", "float64": "double"}


def type_name(dtype_name: str) -> str:
    """Such as `tensor(float)`."""
    element = _RENAMED_TYPES.get(dtype_name, dtype_name.replace("_", ""))
    return f"tensor({element.replace('e2m1fn', 'e2m1').replace('e8m0fnu', 'e8m0')})"


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """It is one of NumPy's, or ONNX's number."""
    try:
        is_number = isinstance(element_type, int)
        return dtype_named(
            ELEMENT_TYPES[element_type] if is_number else np.dtype(element_type).name
        )
    except (KeyError, TypeError, AttributeError):
        raise InvalidArgument(f"{element_type!r} is no supported element type") from None


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise InvalidArgument(f"a session has no device {device_type!r}, only 'cpu'")


def array_at(pointer: int, element_type: Any, shape: Sequence[int]) -> Array:
    """The caller keeps that memory alive."""
    dtype, sizes = dtype_of(element_type), [*map(int, shape)]
    count: int = math.prod(sizes)
    if min(sizes, default=0) < 0 or (count and not pointer):
        raise InvalidArgument(f"there is no tensor of shape {format_shape((*sizes,))} at {pointer}")
    return offloading.array_at(pointer, dtype, sizes)


class OrtDevice:
    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        check_device(ort_device_name)
        return cls()

    def device_id(self) -> int:
        return 0

    device_type = device_vendor_id = device_mem_type = device_id


class OrtValue:
    """It shares the memory of the array that it was made from."""

    def __init__(self, value: Any) -> None:
        self._value = value
        """An array; or as an output, perhaps a list of them, or None."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        if (dtype := dtype_of(onnx_element_type)).itemsize != data.itemsize:
            raise InvalidArgument(f"{data.dtype} cannot hold the bits of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        check_device(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        if not (array := np.from_dlpack(data)).flags.c_contiguous:
            raise InvalidArgument("an OrtValue takes only a contiguous tensor")
        return cls(array)

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise InvalidArgument("this OrtValue holds no tensor")
        return self._value

    def update_inplace(self, data: "Array | OrtValue") -> None:
        own, new = self.numpy(), np.asarray(data)
        if (own.dtype, own.size) != (new.dtype, new.size):
            raise InvalidArgument(
                f"it holds {own.size} of {own.dtype}, not {new.size} of {new.dtype}"
            )
        own[...] = new.reshape(own.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return type_name(self.numpy().dtype.name)

    def element_type(self) -> int:
        return next(x for x, name in ELEMENT_TYPES.items() if name == self.numpy().dtype.name)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
