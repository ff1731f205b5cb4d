"""A deep-learning compiler on MLIR. Importing it loads only what running a model needs."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from dlcomp.errors import CompilerFault, DlcompError, RunTimeout, ScheduleError
from dlcomp.runtime.model import Model, load
from dlcomp.runtime.session import InferenceSession
from dlcomp.runtime.session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from dlcomp.version import __version__

if TYPE_CHECKING:
    from dlcomp.api import compile, lower

__all__ = [
    "CompilerFault",
    "DlcompError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Model",
    "RunOptions",
    "RunTimeout",
    "ScheduleError",
    "SessionOptions",
    "__version__",
    "compile",
    "get_available_providers",
    "get_device",
    "load",
    "lower",
    "set_default_logger_severity",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in ("backend", "script", "compile", "lower"):
            raise AttributeError(f"module 'dlcomp' has no attribute {name!r}")
        if importlib.util.find_spec("dlcomp.api") is None:
            return _needs_the_compiler
        if name in ("backend", "script"):
            return importlib.import_module(f"dlcomp.{name}")
        return getattr(importlib.import_module("dlcomp.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _needs_the_compiler(*arguments: object, **keywords: object) -> None:
    raise DlcompError(
        "only dlcomp's runtime is installed, which runs saved models but compiles none",
        "make a .dlc file elsewhere with `dlcomp compile`, or install the whole of dlcomp",
    )
