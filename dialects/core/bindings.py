"""Works around some habits of MLIR's Python bindings."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from mlir import ir

from dlcomp.support.locks import fork_guard

_ONE_STAND_IN = fork_guard()
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _hash_by_address(operation: ir.Operation) -> int:
    return int(_address(operation._CAPIPtr, b"mlir.ir.Operation._CAPIPtr")) >> 4


def hash_operations_by_address() -> None:
    """The bindings compare operations by address, but hash them by content.

    An op in a set is then lost once an operand changes, and a later lookup follows a handle to
    freed memory.
    """
    ir.Operation.__hash__ = ir.OpView.__hash__ = _hash_by_address


@contextmanager
def without_dialect_module(dialect: str) -> Iterator[None]:
    """The bindings import a dialect's module once, and then leave it to whoever wants it."""
    name = f"mlir.dialects.{dialect}"
    stand_in = ModuleType(name)
    with _ONE_STAND_IN:
        try:
            sys.modules.setdefault(name, stand_in)
            yield
        finally:
            if sys.modules[name] is stand_in:
                del sys.modules[name]


def provide_dialect_module(dialect: str) -> None:
    """Each new handle to an op makes the bindings search the disk for its dialect's module."""
    name = f"mlir.dialects.{dialect}"
    sys.modules.setdefault(name, ModuleType(name))
