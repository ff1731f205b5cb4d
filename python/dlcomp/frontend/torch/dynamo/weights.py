"""Tells whether a weight that was compiled in as a constant still has those elements.

PyTorch does not count a write through `.data` or NumPy, and to read every weight at every call
would take a third as long as the model. So a weight is read again only if its stamp has changed.
"""

import mmap
import os
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlcomp.frontend.torch.tensors import to_array
from dlcomp.support.digest import digest

_IN_MEMORY_OR_SWAP, _OF_FILE = np.uint64(0b11 << 62), np.uint64(1 << 61)
"""Bits of an entry of /proc/self/pagemap."""

_epochs: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
"""By storage: a token that is replaced whenever something may have written to it."""


def is_weight(argument: Any) -> bool:
    is_buffer = torch.is_tensor(argument) and hasattr(argument, "_dynamo_static_input_type")
    return is_buffer or isinstance(argument, torch.nn.Parameter)


class Counted:
    """Sees the writes that PyTorch counts."""

    is_seen = True

    def __init__(self, weight: torch.Tensor) -> None:
        self._weight, self._state = weight, _counted_state(weight)

    def is_in(self, argument: torch.Tensor) -> bool:
        return argument is self._weight and _counted_state(argument) == self._state


class Watched:
    """Sees every write, but one through a raw pointer that was taken before the last call."""

    def __init__(self, weight: torch.Tensor) -> None:
        self._digest = _digest(weight)
        self._watch(weight)

    @property
    def is_seen(self) -> bool:
        """Otherwise it could change unnoticed, and must not be a constant."""
        return self._stamp is not None

    def is_in(self, argument: torch.Tensor) -> bool:
        if self.is_seen and self._stamp == self._stamp_of(argument):
            return True
        if _digest(argument) != self._digest:
            return False
        self._watch(argument)
        return self.is_seen

    def _watch(self, weight: torch.Tensor) -> None:
        storage = weight.untyped_storage()
        # PyTorch bars resizing once NumPy has seen a storage, or if another owns its memory.
        is_own = storage.resizable() and not storage.is_shared() and _is_alone(storage)
        if is_own and not torch._C._is_cow_tensor(weight):
            torch._lazy_clone(weight.detach())
            _epochs[storage] = object()
        self._place = torch._C._data_address(weight), storage.nbytes()
        self._file = None if is_own else _private_file(*self._place)
        self._stamp = self._stamp_of(weight) if is_own or self._file else None

    def _stamp_of(self, weight: torch.Tensor) -> Hashable:
        storage = weight.untyped_storage()
        if (torch._C._data_address(weight), storage.nbytes()) != self._place:
            return None
        found = _file_stamp(self._file, *self._place) if self._file else _epoch(weight, storage)
        return found and (found, _counted_state(weight))


def _counted_state(weight: torch.Tensor) -> Hashable:
    version = 0 if weight.is_inference() else weight._version
    return torch._C._data_address(weight), weight.storage_offset(), version


def _digest(weight: torch.Tensor) -> str:
    return digest(to_array(weight).reshape(-1).view(np.uint8).data)


def _is_alone(storage: torch.UntypedStorage) -> bool:
    """Whether only one tensor and `storage` itself refer to it, and no export by DLPack."""
    return bool(torch._C._storage_Use_Count(storage._cdata) <= 2)


def _epoch(weight: torch.Tensor, storage: torch.UntypedStorage) -> Hashable:
    """A storage that is copy-on-write stops being so when anything asks for a writable pointer.

    Its lazy clone is long gone, so nothing is copied then.
    """
    return _epochs.get(storage) if torch._C._is_cow_tensor(weight) else None


def _private_file(address: int, size: int) -> str | None:
    """The file that this memory is a private mapping of, as when it came from safetensors."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, *_, path = line.split(maxsplit=5)
        start, end = (int(limit, 16) for limit in span.split(b"-"))
        if start <= address and address + size <= end:
            return os.fsdecode(path) if permissions.endswith(b"p") and path[:1] == b"/" else None
    return None


def _file_stamp(path: str, address: int, size: int) -> Hashable:
    """A write to a private mapping replaces the file's page by one of the process."""
    first, end = address // mmap.PAGESIZE, -(-(address + size) // mmap.PAGESIZE)
    try:
        status = os.stat(path)  # noqa: PTH116  (It runs for each weight at each call.)
        pages = np.fromfile("/proc/self/pagemap", np.uint64, end - first, offset=8 * first)
    except OSError:
        return None
    is_written = np.any((pages & _IN_MEMORY_OR_SWAP != 0) & (pages & _OF_FILE == 0))
    return None if is_written or len(pages) < end - first else (status.st_ino, status.st_ctime_ns)
