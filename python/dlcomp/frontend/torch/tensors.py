"""Between PyTorch's tensors and NumPy's arrays, without a copy."""

from functools import cache
from typing import Any

import numpy as np
import torch

from dlcomp.dialects.core import Array, DType, dtypes
from dlcomp.errors import DlcompError

_PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}


@cache
def to_dtype(dtype: torch.dtype) -> DType:
    """For complex numbers, that of their parts."""
    name = str(_PARTS.get(dtype, dtype)).removeprefix("torch.")
    if not name.startswith(("bool", "int", "uint", "float", "bfloat")) or name not in np.sctypeDict:
        raise DlcompError(f"tensors of {name} are not supported")
    if dtypes.kind(found := np.dtype(name)) == "storage":
        raise DlcompError(f"tensors of {name} are not supported")
    return found


class _Memory:
    """Shows NumPy a tensor's bytes. `numpy()` and `data_ptr()` would both count as a write."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": tensor.shape,
            "typestr": f"u{tensor.itemsize}",
            "data": (
                torch._C._data_address(tensor) + tensor.storage_offset() * tensor.itemsize,
                True,
            ),
        }


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """A complex one has its parts along one more axis."""
    return torch.view_as_real(tensor.detach().resolve_conj()) if tensor.is_complex() else tensor


def parts_axis(tensor: torch.Tensor) -> list[int]:
    """What `as_real` adds to the shape."""
    return [2] if tensor.is_complex() else []


def to_array(tensor: torch.Tensor) -> Array:
    """Read-only and in row-major order, which takes a copy if the tensor is not."""
    dtype, tensor = to_dtype(tensor.dtype), as_real(tensor)
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    if not tensor.is_contiguous() or tensor.is_neg():
        tensor = tensor.detach().resolve_neg().contiguous()
    elif tensor._is_zerotensor():  # The gradient of a constant, which has no memory.
        return np.zeros(tensor.shape, dtype)
    return np.asarray(_Memory(tensor)).view(dtype)


def to_tensor(array: Array) -> torch.Tensor:
    if array.dtype == dtypes.BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
