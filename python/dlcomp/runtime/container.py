"""The one file that holds a compiled model, for one target or several.

A prefix, then page-aligned sections (weights, libraries, default inputs), then a JSON header.
Users keep these files, so later releases must read each version: see docs/internals/runtime.md.
"""

import json
import mmap
import os
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.program import DeviceCode, Entry, FaultSite, Program, TensorSpec, preference
from dlcomp.runtime.threads import side_by_side
from dlcomp.support.atomic import replacing, spare
from dlcomp.version import __version__

MAGIC = b"\x89DLCOMP\n"
VERSION = 3
"""The second adds code for a GPU, and the third state, further entries and loaders. A file is of
the oldest that can hold it, which more runtimes read."""
PREFIX = struct.Struct("<8sIIQ")
"""Magic, version, CRC-32, offset of the header. The CRC is of what follows, then of that offset."""
PAGE = 4096
SMALL_FILE = 1 << 20
_CHUNK = 1 << 16
_DATA_SUFFIXES = ("onnx", "onnxtxt", "onnxtext", "ort", "mlir", "mlirbc")

Span = tuple[int, int]


@dataclass(frozen=True)
class Container:
    data: memoryview
    """The whole file."""
    programs: list[Program]
    """The best first. Each has its weights as one block, which like its library is in `data`."""
    sources: tuple[Path, ...] = ()
    """The files that it was compiled from, if that was in this process."""

    def save(self, path: Path) -> None:
        spare(self.sources, path)
        check_name(path)
        try:
            with replacing(path) as partial, partial.open("wb") as file:
                file.write(self.data)
                file.flush()
                if partial != path:  # Or a power cut could leave the name without the contents.
                    os.fsync(file.fileno())
        except (OSError, ValueError) as error:
            raise DlcompError(f"cannot write {path}: {_cause(error)}") from None


class ContainerWriter:
    """Writes into a file that nobody reads yet."""

    file: BinaryIO

    def __init__(self, path: Path) -> None:
        self.path, self.checksum = path, 0
        self.weights: list[tuple[Program, Span]] = []
        path.write_bytes(bytes(PREFIX.size))

    def add_weights(self, program: Program) -> None:
        """Those of a program that still lacks its code, which `finish` then need not write."""
        with self.path.open("ab") as self.file:
            self._weights(program)

    def finish(self, *programs: Program) -> None:
        """The programs are one model's, for different targets."""
        with self.path.open("r+b") as self.file:
            self.file.seek(0, os.SEEK_END)
            entries = [*map(self.program, sorted(programs, key=preference))]
            header = {"dlcomp": __version__, "programs": entries}
            offset, _ = self.section([(0, json.dumps(header).encode())])
            version = max(map(_version_for, programs))
            checksum = _with_offset(self.checksum, offset)
            self.file.seek(0)
            self.file.write(PREFIX.pack(MAGIC, version, checksum, offset))

    def section(self, pieces: Iterable[tuple[int, bytes | memoryview]]) -> Span:
        """Writes each piece at its offset from the next page boundary."""
        self._append(bytes(-self.file.tell() % PAGE))
        start = self.file.tell()
        for offset, data in pieces:
            self._append(bytes(start + offset - self.file.tell()))
            self._append(data)
        return start, self.file.tell()

    def program(self, program: Program) -> dict[str, Any]:
        entry = {
            "weights": self._weights(program),
            "library": self.section([(0, program.library)]),
            **self._ports(program),
            "sites": [(site.place, site.message) for site in program.sites],
            "machine": program.machine,
            "features": program.features,
            "metadata": program.metadata,
        }
        if program.entries:
            entry["entries"] = {name: self._ports(x) for name, x in program.entries.items()}
        if program.loader:
            entry["loader"] = program.loader
        if device := program.device:
            code = self.section([(0, device.code)])
            entry["device"] = vars(device) | {"code": code}
        return entry

    def _weights(self, program: Program) -> Span:
        """Targets that pack them alike hold them once."""
        for other, span in self.weights:
            pairs = zip(program.weights, other.weights)
            if len(program.weights) == len(other.weights) and all(
                x is y or (x[0] == y[0] and np.array_equal(x[1], y[1])) for x, y in pairs
            ):
                return span
        span = self.section((at, np.ascontiguousarray(data).data) for at, data in program.weights)
        self.weights.append((program, span))
        return span

    def _ports(self, entry: Entry | Program) -> dict[str, Any]:
        return {side: [*map(self._spec, getattr(entry, side))] for side in ("inputs", "outputs")}

    def _spec(self, spec: TensorSpec) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape}
        if spec.is_state:
            entry["state"] = True
        if spec.default is not None:
            entry["default"] = self.section([(0, spec.default.tobytes())]), spec.default.shape
        return entry

    def _append(self, data: bytes | memoryview) -> None:
        steps = [lambda: self.file.write(data), lambda: zlib.crc32(data, self.checksum)]
        _, self.checksum = side_by_side(steps, memoryview(data).nbytes)


def write_container(path: Path, *programs: Program) -> None:
    with replacing(path) as partial:
        ContainerWriter(partial).finish(*programs)


def _version_for(program: Program) -> int:
    has_state = any(spec.is_state for spec in program.inputs)
    return 3 if program.entries or program.loader or program.device or has_state else 1


def _with_offset(checksum: int, header_offset: int) -> int:
    return zlib.crc32(header_offset.to_bytes(8, "little"), checksum)


def is_container(source: object) -> bool:
    """Whether `source` is the path or the contents of something that begins as one does."""
    if isinstance(source, str | os.PathLike):
        try:
            with _opened(Path(os.fsdecode(source))) as file:
                source = file.read(len(MAGIC))
        except DlcompError:
            return False
    return isinstance(source, bytes) and source.startswith(MAGIC)


def check_name(path: Path) -> None:
    """People open these files trusting that they hold no code, also as `model.onnx.1`."""
    suffixes = path.name.lower().split(".")[1:]
    if suffixes[-1:] != ["dlc"] and (kinds := [x for x in suffixes if x in _DATA_SUFFIXES]):
        raise DlcompError(
            f"{path} is named as data (.{kinds[0]}), but a saved model is native code",
            "end its name in .dlc, if you trust it as you would a library",
        )


def read_container(
    source: Path | bytes, *, mapped: bool = False, is_new: bool = False
) -> Container:
    """The result has a copy of the file, so nothing that is done to the file can change it.

    `mapped` saves the copy. It is for dlcomp's own files, which may be deleted or replaced, but
    are never written into. Of a mapped one that `is_new`, just written, the checksum is trusted.
    """
    actual: int | None
    if isinstance(source, bytes):
        name = "the saved model"
        checksum, header_offset = _read_prefix(source, name)
        (mapping := _aligned(len(source))).write(source)
        actual = zlib.crc32(memoryview(source)[PREFIX.size :])
    else:
        name = str(source)
        with _opened(source) as file:
            checksum, header_offset = _read_prefix(file.read(PREFIX.size), name)
            check_name(source)
            size = os.fstat(file.fileno()).st_size
            # A file's mapping holds a descriptor, and thousands of small models would run out.
            if mapped and size > SMALL_FILE:
                actual = None if is_new else _checksum_of_rest(file)
                mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            else:
                mapping, actual = _copy(file, size)
    if actual is not None and _with_offset(actual, header_offset) != checksum:
        cause = "it is truncated" if header_offset >= len(mapping) else "its checksum is wrong"
        raise DlcompError(f"{name} is damaged: {cause}", "copy it or compile it again")
    data = memoryview(mapping).toreadonly()
    header = json.loads(bytes(data[header_offset:]))
    return Container(data, [_read_program(entry, data) for entry in header["programs"]])


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait.
            raise DlcompError(f"cannot read {path}: it is not a regular file")
        with path.open("rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise DlcompError(f"cannot read {path}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _read_prefix(start: bytes, name: str) -> tuple[int, int]:
    """The checksum, and the offset of the header."""
    if not start.startswith(MAGIC):
        raise DlcompError(f"{name} is not a compiled model", "for an ONNX file, use dlcomp.compile")
    if len(start) < PREFIX.size:
        raise DlcompError(f"{name} is damaged: it is truncated")
    _, version, checksum, header_offset = PREFIX.unpack_from(start)
    if version > VERSION:
        raise DlcompError(
            f"{name} has format version {version}, but dlcomp {__version__} reads none newer "
            f"than {VERSION}",
            "upgrade dlcomp",
        )
    if version < 1:
        raise DlcompError(f"{name} is damaged: there is no format version {version}")
    return checksum, header_offset


def _checksum_of_rest(file: BufferedReader) -> int:
    checksum = 0
    # Not read through the mapping: weights that no run touches should not become resident.
    while chunk := file.read(_CHUNK):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _copy(file: BufferedReader, size: int) -> tuple[mmap.mmap, int]:
    """With the CRC of what follows the prefix."""
    file.seek(0)
    file.readinto(mapping := _aligned(size))
    return mapping, zlib.crc32(memoryview(mapping)[PREFIX.size :])


def _aligned(size: int) -> mmap.mmap:
    mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # Faults on small pages would take as long as the copy.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def _read_program(entry: dict[str, Any], data: memoryview) -> Program:
    device, main = entry.get("device"), _read_ports(entry, data)
    return Program(
        library=data[slice(*entry["library"])],
        weights=[(0, np.frombuffer(data[slice(*entry["weights"])], np.uint8))],
        inputs=main.inputs,
        outputs=main.outputs,
        sites=[FaultSite(*site) for site in entry["sites"]],
        machine=entry["machine"],
        features=entry["features"],
        metadata=entry["metadata"],
        device=device and DeviceCode(**device | {"code": data[slice(*device["code"])]}),
        entries={name: _read_ports(x, data) for name, x in entry.get("entries", {}).items()},
        loader=entry.get("loader"),
    )


def _read_ports(entry: dict[str, Any], data: memoryview) -> Entry:
    return Entry(*([_read_spec(x, data) for x in entry[side]] for side in ("inputs", "outputs")))


def _read_spec(entry: dict[str, Any], data: memoryview) -> TensorSpec:
    dtype, default = dtype_named(entry["dtype"]), None
    if "default" in entry:
        span, shape = entry["default"]
        default = np.frombuffer(data[slice(*span)], dtype).reshape(shape)
    return TensorSpec(
        entry["name"], dtype, tuple(entry["shape"]), default, is_state="state" in entry
    )


def dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    try:
        import ml_dtypes  # takes longer to import than most models take to load
    except ModuleNotFoundError:
        raise DlcompError(
            f"the model takes or gives {name}, which NumPy lacks", "pip install ml_dtypes"
        ) from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype
