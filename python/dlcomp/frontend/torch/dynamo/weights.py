"""Decides whether a module's parameters and buffers may be compiled in as constants."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
import xxhash

from dlcomp.frontend.torch.dynamo.tensors import to_array


def is_weight(argument: Any) -> bool:
    is_buffer = torch.is_tensor(argument) and hasattr(argument, "_dynamo_static_input_type")
    return is_buffer or isinstance(argument, torch.nn.Parameter)


def contents(arguments: Sequence[Any]) -> Hashable:
    """Changes with any element of the weights. It takes as long as reading them does."""
    digest = xxhash.xxh3_64()
    for weight in filter(is_weight, arguments):
        digest.update(np.ascontiguousarray(to_array(weight)).reshape(-1).view(np.uint8).data)
    return digest.intdigest(), tuple(x.shape for x in arguments if is_weight(x))


def versions(arguments: Sequence[Any]) -> Hashable:
    """Changes with the writes that PyTorch counts. Valid while the weights are kept alive."""
    weights = filter(is_weight, arguments)
    return tuple((id(x), x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights)
