"""Reads ONNX's tensors as arrays, from the model or from files beside it."""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from dlcomp.dialects.core import Array, DType, dtypes, format_shape
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx import limits
from dlcomp.frontend.onnx.inline_data import OWN_FILE
from dlcomp.support.digest import digest
from dlcomp.support.sources import OnnxSource, Snapshot, external_path

LFS_POINTER = b"version https://git-lfs"
LFS_HINT = "fetch the real file with `git lfs pull`"

_SMALL_FILE = 1 << 16
_digests = ContextVar[dict[str, str] | None]("digests", default=None)


@contextmanager
def noting_external_data() -> Iterator[dict[str, str]]:
    """Collects the digest of each file of external data that is read, under its location."""
    digests: dict[str, str] = {}
    token = _digests.set(digests)
    try:
        yield digests
    finally:
        _digests.reset(token)


def element_type(number: int) -> DType:
    """The type that a `TensorProto.DataType` stands for."""
    if number == TensorProto.UNDEFINED or number not in TensorProto.DataType.values():
        raise DlcompError(f"{number} is not the number of an element type")
    dtype = helper.tensor_dtype_to_np_dtype(number)
    if not dtypes.is_supported(dtype):
        name = TensorProto.DataType.Name(number).lower()
        raise DlcompError(f"tensors of type {name} are not supported")
    return dtype


def check_rank(rank: int) -> None:
    if rank > limits.HIGHEST_RANK:
        raise DlcompError(f"a tensor has rank {rank}, and the limit is {limits.HIGHEST_RANK}")


def _refuse_pointer(location: str, content: memoryview) -> None:
    if content[: len(LFS_POINTER)] == LFS_POINTER:
        raise DlcompError(f"the external data '{location}' is a Git LFS pointer", LFS_HINT)


def content_of(source: OnnxSource) -> memoryview:
    """The bytes of the model's own file."""
    if not isinstance(source, Path):
        return memoryview(source.content if isinstance(source, Snapshot) else source)
    try:
        return _mapped(source)
    except OSError as error:
        raise DlcompError(f"cannot read {source}: {error.strerror}") from None


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        if path.stat().st_size < _SMALL_FILE:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class TensorReader:
    """A model that came as bytes can have no external data."""

    def __init__(self, source: OnnxSource, content: memoryview) -> None:
        self._source = source
        self._files = {OWN_FILE: content}

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        check_rank(len(tensor.dims))
        if any(size < 0 for size in tensor.dims):
            raise DlcompError(f"a tensor has the shape {format_shape(tensor.dims)}")
        if isinstance(tensor, SparseTensorProto):
            return self._read_sparse(tensor)
        dtype = element_type(tensor.data_type)
        try:
            is_external = tensor.data_location == TensorProto.EXTERNAL
            array = self._read_external(tensor) if is_external else numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError):
            declared = f"{dtype}{format_shape(tensor.dims)}"
            raise DlcompError(f"the data of tensor '{tensor.name}' is not a {declared}") from None
        # Any byte but 0 is true in a file, whereas generated code counts on 1.
        return np.asarray(array.view(np.uint8) != 0) if dtype == dtypes.BOOL else array

    def _read_sparse(self, tensor: SparseTensorProto) -> Array:
        name = f"sparse tensor '{tensor.values.name}'"
        if math.prod(tensor.dims) > limits.LARGEST_SPARSE_TENSOR:
            raise DlcompError(f"{name} has more than {limits.LARGEST_SPARSE_TENSOR} elements")
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        try:
            if indices.ndim == 1:
                dense.reshape(-1)[indices] = values
            else:
                dense[tuple(indices.T)] = values
        except (ValueError, IndexError):
            raise DlcompError(f"the indices of {name} do not fit its shape and values") from None
        return dense

    def _read_external(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = self._map(location)
            _refuse_pointer(location, self._files[location])
            if (digests := _digests.get()) is not None:
                digests[location] = digest(self._files[location])
        content, dtype = self._files[location], element_type(tensor.data_type)
        is_plain = dtypes.kind(dtype) != "storage"
        start = int(entries.get("offset", 0))
        rest = math.prod(tensor.dims) * dtype.itemsize if is_plain else len(content) - start
        end = start + int(entries.get("length", rest))
        if not 0 <= start <= end <= len(content):
            raise DlcompError(
                f"the external data '{location}' has {len(content)} bytes, "
                f"but tensor '{tensor.name}' is at {start} to {end}",
                hint="the file is truncated, or belongs to another model",
            )
        if is_plain:
            return np.frombuffer(content[start:end], dtype).reshape(tuple(tensor.dims))
        packed = bytes(content[start:end])
        return numpy_helper.to_array(
            TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=packed)
        )

    def _map(self, location: str) -> memoryview:
        if isinstance(self._source, Snapshot):
            if (content := self._source.external.get(location)) is None:
                raise DlcompError(f"{self._source.path} was replaced while it was being read")
            return memoryview(content)
        path = external_path(self._source if isinstance(self._source, Path) else None, location)
        try:
            return _mapped(path)
        except OSError as error:
            raise DlcompError(f"cannot read the external data {path}: {error.strerror}") from None
