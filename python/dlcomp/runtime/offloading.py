"""Lets a model's native code call the loader of the back end that it was compiled for."""

import ctypes
import math
import pkgutil
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.inputs import Array


def callback(loader: str) -> Callable[[bytes], None]:
    """`loader` is such as "package.module:function"."""
    try:
        run = pkgutil.resolve_name(loader)
    except (ImportError, AttributeError, ValueError) as error:
        plugin = loader.partition(":")[0].partition(".")[0]
        message = f"the model needs the plugin {plugin}, whose loader cannot be imported: {error}"
        raise DlcompError(message, "install that package") from None

    def offload(words: bytes) -> None:
        code, *inputs, output = _arrays(iter(memoryview(words).cast("q")))
        for array in inputs:
            array.flags.writeable = False
        run(code.tobytes(), inputs, output)

    return offload


def _arrays(words: Iterator[int]) -> Iterator[Array]:
    for address in words:
        dtype = np.dtype(chr(next(words)))
        yield array_at(address, dtype, [*islice(words, next(words))])


def array_at(address: int, dtype: np.dtype[np.generic], shape: list[int]) -> Array:
    """The caller keeps that memory alive."""
    if not (count := math.prod(shape, start=dtype.itemsize)):
        return np.empty(shape, dtype)
    memory = (ctypes.c_char * count).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
