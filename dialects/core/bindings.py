"""Works around some habits of MLIR's Python bindings."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from dlcomp.support.locks import fork_guard

_ONE_STAND_IN = fork_guard()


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
