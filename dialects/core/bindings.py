"""Works around some habits of MLIR's Python bindings."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object
from pathlib import Path
from types import ModuleType

from mlir import _mlir_libs, ir

from dlcomp.support.locks import fork_guard

C_API = ctypes.CDLL(str(Path(_mlir_libs.__file__).with_name("libMLIRPythonCAPI.so")))
"""MLIR's and LLVM's, from the library that the bindings have loaded already."""
_ONE_STAND_IN = fork_guard()

_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_Step = Callable[[int], int | None]
_first_use: _Step = PYFUNCTYPE(c_void_p, c_void_p)(("mlirValueGetFirstUse", C_API))
next_use: _Step = PYFUNCTYPE(c_void_p, c_void_p)(("mlirOpOperandGetNextUse", C_API))


content_hash: Callable[[ir.Operation], int] = ir.Operation.__hash__
"""Of its name, operands, attributes, types and location. As these change, it makes a poor key."""


def address(operation: ir.Operation | None) -> int:
    """0 for None, which stands for the op of a block argument."""
    return 0 if operation is None else _pointer(operation._CAPIPtr, b"mlir.ir.Operation._CAPIPtr")


def first_use(value: ir.Value) -> int | None:
    """Its address. The bindings' iterator ends by throwing a C++ exception, which is slow."""
    return _first_use(_pointer(value._CAPIPtr, b"mlir.ir.Value._CAPIPtr"))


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
