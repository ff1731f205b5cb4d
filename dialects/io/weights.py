"""Large constants, kept outside the IR and named by their content."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from dlcomp.dialects.core.dtypes import Array
from dlcomp.errors import DlcompError
from dlcomp.runtime.threads import in_parts
from dlcomp.support.digest import digest

_KEY_LENGTH = 32
KEY_PATTERN = f"[0-9a-f]{{{_KEY_LENGTH}}}(?![0-9a-f])"
"""Anchored at the end, since MLIR prints a quote before a key as `\\22`."""


class WeightStore:
    """Byte strings by key. The IR holds their types and shapes, so a reshape shares its bytes."""

    def __init__(self) -> None:
        self._contents: dict[str, NDArray[np.uint8]] = {}

    def add(self, array: Array) -> str:
        content = _row_major(array).reshape(-1).view(np.uint8)
        content.flags.writeable = False
        key = digest(content.data)[:_KEY_LENGTH]
        self._contents.setdefault(key, content)
        return key

    def __getitem__(self, key: str) -> NDArray[np.uint8]:
        if key not in self._contents:
            raise DlcompError(
                f"weight {key} is missing",
                hint="the weights of model.mlir are read from model.weights.npz beside it",
            )
        return self._contents[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def keep_only(self, keys: Collection[str]) -> None:
        self._contents = {key: data for key, data in self._contents.items() if key in keys}


def _row_major(array: Array) -> Array:
    if array.flags.c_contiguous:
        return np.ascontiguousarray(array)
    source = np.squeeze(array)
    copy = np.empty(source.shape, array.dtype)
    in_parts(lambda rows: np.copyto(copy[rows], source[rows]), len(copy), copy.nbytes)
    return copy
