"""The one file that holds a compiled model.

A prefix, then page-aligned sections (weights, library, default inputs), then a JSON header.
"""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dlcomp.atomic import replacing
from dlcomp.errors import DlcompError
from dlcomp.program import FaultSite, Program, TensorSpec

MAGIC = b"\x89DLCOMP\n"
VERSION = 1
PREFIX = struct.Struct("<8sIIQ")
"""Magic, version, CRC-32 of all that follows the prefix, offset of the header."""
PAGE = 4096
SMALL_FILE = 1 << 20
_CHUNK = 1 << 16

Span = tuple[int, int]


@dataclass(frozen=True)
class Container:
    """A `Program` as it was read back, with its weights as one block of the mapped file."""

    library: memoryview
    weights: memoryview
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    sites: list[FaultSite]
    machine: str
    features: list[str]


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.checksum = 0
        file.seek(PREFIX.size)

    def section(self, pieces: Iterable[tuple[int, bytes | memoryview]]) -> Span:
        """Writes each piece at its offset from the next page boundary."""
        self._append(bytes(-self.file.tell() % PAGE))
        start = self.file.tell()
        for offset, data in pieces:
            self._append(bytes(start + offset - self.file.tell()))
            self._append(data)
        return start, self.file.tell()

    def spec(self, spec: TensorSpec) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape}
        if spec.default is not None:
            entry["default"] = self.section([(0, spec.default.tobytes())]), spec.default.shape
        return entry

    def _append(self, data: bytes | memoryview) -> None:
        self.file.write(data)
        self.checksum = zlib.crc32(data, self.checksum)


def write_container(path: Path, program: Program) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        writer = _Writer(file)
        weights = ((offset, np.ascontiguousarray(data).data) for offset, data in program.weights)
        header = {
            "weights": writer.section(weights),
            "library": writer.section([(0, program.library)]),
            "inputs": [writer.spec(spec) for spec in program.inputs],
            "outputs": [writer.spec(spec) for spec in program.outputs],
            "sites": [(site.place, site.message) for site in program.sites],
            "machine": program.machine,
            "features": program.features,
        }
        header_offset, _ = writer.section([(0, json.dumps(header).encode())])
        file.seek(0)
        file.write(PREFIX.pack(MAGIC, VERSION, writer.checksum, header_offset))


def read_container(path: Path) -> Container:
    """The result stays usable after the file is deleted or replaced."""
    data, actual = _map(path)
    magic, version, checksum, header_offset = PREFIX.unpack_from(data)
    if magic != MAGIC:
        raise DlcompError(f"{path} is not a compiled model")
    if version != VERSION:
        raise DlcompError(f"{path} has format {version}, but this dlcomp reads format {VERSION}")
    try:
        if actual != checksum:
            raise ValueError("its checksum is wrong")
        header = json.loads(bytes(data[header_offset:]))
    except ValueError as error:
        raise DlcompError(f"{path} is damaged: {error}") from None
    return Container(
        library=data[slice(*header["library"])],
        weights=data[slice(*header["weights"])],
        inputs=[_read_spec(entry, data) for entry in header["inputs"]],
        outputs=[_read_spec(entry, data) for entry in header["outputs"]],
        sites=[FaultSite(*site) for site in header["sites"]],
        machine=header["machine"],
        features=header["features"],
    )


def _map(path: Path) -> tuple[memoryview, int]:
    """The file's contents, and the checksum of what follows the prefix."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size < PREFIX.size:
                raise DlcompError(f"{path} is not a compiled model")
            if size > SMALL_FILE:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            else:
                # A file's mapping holds a descriptor, and thousands of small models would run out.
                mapping = mmap.mmap(-1, size)
                file.readinto(mapping)
            # Not read through the mapping: weights that no run touches should not become resident.
            file.seek(PREFIX.size)
            checksum = 0
            while chunk := file.read(_CHUNK):
                checksum = zlib.crc32(chunk, checksum)
            return memoryview(mapping).toreadonly(), checksum
    except OSError as error:
        raise DlcompError(f"cannot read {path}: {error.strerror}") from None


def _dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes  # takes longer to import than most models take to load

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def _read_spec(entry: dict[str, Any], data: memoryview) -> TensorSpec:
    dtype, default = _dtype_named(entry["dtype"]), None
    if "default" in entry:
        span, shape = entry["default"]
        default = np.frombuffer(data[slice(*span)], dtype).reshape(shape)
    return TensorSpec(entry["name"], dtype, tuple(entry["shape"]), default)
