"""Between PyTorch's tensors and NumPy's arrays, without a copy."""

import ml_dtypes
import numpy as np
import torch

from dlcomp.runtime.inputs import Array

_BITS = {1: torch.uint8, 2: torch.int16}


def to_array(tensor: torch.Tensor) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    is_known = hasattr(np, name)
    array: Array = (tensor if is_known else tensor.view(_BITS[tensor.itemsize])).numpy(force=True)
    return array if is_known else array.view(getattr(ml_dtypes, name))


def to_tensor(array: Array) -> torch.Tensor:
    if hasattr(np, array.dtype.name):
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
