"""Turns a program into code that can be called."""

import itertools
import os
import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native, offloading
from dlcomp.runtime.program import Program, TensorSpec, entry_symbol

T = TypeVar("T")

# dlopen knows a library by the text of its path: given one that it has seen, it returns the old
# library. So each load gets a path of its own.
_serial_numbers = itertools.count()


def load_executable(program: Program, threads: int, number: int = 0) -> _native.Executable:
    """`program` is one of a `Container`, and this CPU can run it. `number` is the entry's."""
    ((_, weights),), entry = program.weights, program.all_entries[number]
    arguments = (
        entry_symbol(number),
        weights.data,
        tuple(spec.dtype for spec in entry.inputs),
        memoryview(array("q", (len(spec.shape) for spec in entry.inputs))),
        memoryview(array("q", _encode_sizes(entry.inputs))),
        bytes(spec.is_state for spec in entry.inputs),
        tuple(spec.dtype for spec in entry.outputs),
        threads,
    )
    executable = load_library(program.library, lambda path: _native.Executable(path, *arguments))
    if program.loader:
        executable.offload_to(offloading.callback(program.loader))
    return executable


def load_library(library: bytes | memoryview, load: Callable[[str], T]) -> T:
    """Calls `load` with a path that has the library for that long."""
    may_be_in_memory = hasattr(os, "memfd_create") and not _is_profiled()
    for as_file in (_in_memory, _on_disk) if may_be_in_memory else (_on_disk,):
        try:
            with as_file(library) as path:
                return load(path)
        except OSError as error:
            failure = error
    raise DlcompError(f"cannot load the model's code: {failure}")


def _is_profiled() -> bool:
    """perf reads symbols after the run, from a file that is still there. It sets the first."""
    return bool(os.environ.get("PERF_BUILDID_DIR") or os.environ.get("DLCOMP_KEEP_LIBRARIES"))


def _encode_sizes(inputs: Sequence[TensorSpec]) -> Iterator[int]:
    first_use: dict[str, int] = {}
    for index, size in enumerate(size for spec in inputs for size in spec.shape):
        if isinstance(size, int):
            yield size
        elif size is None or first_use.setdefault(size, index) == index:
            yield _native.ANY_SIZE
        else:
            yield _native.SAME_AS - first_use[size]


@contextmanager
def _in_memory(library: bytes | memoryview) -> Iterator[str]:
    """Works where the temporary folder is mounted noexec."""
    with os.fdopen(os.memfd_create("dlcomp-model"), "wb") as file:
        file.write(library)
        file.flush()
        # Descriptors are reused, so spell the serial number in steps that lead nowhere.
        detour = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
        yield f"/proc/self/fd/{detour}{file.fileno()}"


@contextmanager
def _on_disk(library: bytes | memoryview) -> Iterator[str]:
    prefix = f"dlcomp-{next(_serial_numbers)}-"
    with tempfile.NamedTemporaryFile(
        suffix=".so", prefix=prefix, delete=not _is_profiled()
    ) as file:
        file.write(library)
        file.flush()
        yield file.name
