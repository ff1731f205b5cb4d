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
    from dlcomp.superoptimizer import superopt
    from dlcomp.tracing.gradients import grad, value_and_grad
    from dlcomp.tracing.imported import import_onnx
    from dlcomp.tracing.jit import jit
    from dlcomp.tuning.api import tune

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
    "grad",
    "import_onnx",
    "jit",
    "load",
    "lower",
    "set_default_logger_severity",
    "superopt",
    "tune",
    "value_and_grad",
]

_OF_THE_COMPILER = {
    "backend": "backend",
    "compile": "api",
    "grad": "tracing.gradients",
    "import_onnx": "tracing.imported",
    "jit": "tracing.jit",
    "lower": "api",
    "ops": "ops",
    "script": "script",
    "superopt": "superoptimizer",
    "tune": "tuning.api",
    "value_and_grad": "tracing.gradients",
}
"""The module of each name that is imported only when it is used."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _OF_THE_COMPILER:
            raise AttributeError(f"module 'dlcomp' has no attribute {name!r}")
        if importlib.util.find_spec("dlcomp.api") is None:
            return _needs_the_compiler
        module = importlib.import_module(f"dlcomp.{_OF_THE_COMPILER[name]}")
        return module if _OF_THE_COMPILER[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _needs_the_compiler(*arguments: object, **keywords: object) -> None:
    raise DlcompError(
        "only dlcomp's runtime is installed, which runs saved models but compiles none",
        "make a .dlc file elsewhere with `dlcomp compile`, or install the whole of dlcomp",
    )
