"""Turns a container into code that can be called."""

import itertools
import os
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dlcomp.errors import DlcompError
from dlcomp.program import TensorSpec
from dlcomp.runtime import _native, host
from dlcomp.runtime.container import Container

# dlopen knows a library by the text of its path: given one that it has seen, it returns the old
# library. So each load gets a path of its own.
_serial_numbers = itertools.count()


def load_executable(container: Container, threads: int) -> _native.Executable:
    host.require(container.machine, container.features)
    arguments = (
        container.weights,
        tuple(spec.dtype for spec in container.inputs),
        memoryview(array("q", (len(spec.shape) for spec in container.inputs))),
        memoryview(array("q", _encode_sizes(container.inputs))),
        tuple(spec.dtype for spec in container.outputs),
        threads,
    )
    for as_file in (_in_memory, _on_disk) if hasattr(os, "memfd_create") else (_on_disk,):
        try:
            with as_file(container.library) as path:
                return _native.Executable(path, *arguments)
        except OSError as error:
            failure = error
    raise DlcompError(f"cannot load the model's code: {failure}")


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
def _in_memory(library: memoryview) -> Iterator[str]:
    """Works where the temporary folder is mounted noexec."""
    with os.fdopen(os.memfd_create("dlcomp-model"), "wb") as file:
        file.write(library)
        file.flush()
        # Descriptors are reused, so spell the serial number in steps that lead nowhere.
        detour = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
        yield f"/proc/self/fd/{detour}{file.fileno()}"


@contextmanager
def _on_disk(library: memoryview) -> Iterator[str]:
    with tempfile.NamedTemporaryFile(prefix=f"dlcomp-{next(_serial_numbers)}-") as file:
        file.write(library)
        file.flush()
        yield file.name
