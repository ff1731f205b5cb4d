"""A deep-learning compiler on MLIR. Importing it loads neither MLIR nor onnx."""

import importlib
from types import ModuleType

from dlcomp.api import compile, lower
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime.model import Model
from dlcomp.version import __version__

__all__ = ["CompilerFault", "DlcompError", "Model", "__version__", "compile", "lower"]


def __getattr__(name: str) -> ModuleType:
    if name == "backend":  # It imports onnx, so it waits until it is asked for.
        return importlib.import_module("dlcomp.backend")
    raise AttributeError(f"module 'dlcomp' has no attribute {name!r}")
