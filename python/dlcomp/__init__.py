"""A deep-learning compiler on MLIR. Importing it loads only what running a model needs."""

import importlib
from typing import TYPE_CHECKING, Any

from dlcomp.errors import CompilerFault, DlcompError, RunTimeout, ScheduleError
from dlcomp.runtime.model import Model, load
from dlcomp.runtime.ort import namespace
from dlcomp.runtime.ort.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from dlcomp.runtime.ort.session import InferenceSession
from dlcomp.support import exports
from dlcomp.version import __version__

if TYPE_CHECKING:
    from dlcomp.api import compile, lower
    from dlcomp.frontend.tracing.imported import import_onnx
    from dlcomp.runtime.ort.replacement import replace_onnxruntime
    from dlcomp.superoptimizer.api import superopt
    from dlcomp.transforms import (
        checkpoint,
        custom_vjp,
        grad,
        jacobian,
        jit,
        jvp,
        value_and_grad,
        vjp,
        vmap,
    )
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
    "checkpoint",
    "compile",
    "custom_vjp",
    "get_available_providers",
    "get_device",
    "grad",
    "import_onnx",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "lower",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "superopt",
    "tune",
    "value_and_grad",
    "vjp",
    "vmap",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in exports.OF_THE_COMPILER:
            return exports.of_the_compiler(name)
        if name == "replace_onnxruntime":  # It needs importlib.metadata, which is slow to import.
            return importlib.import_module("dlcomp.runtime.ort.replacement").replace_onnxruntime
        if name not in namespace.NAMES:
            raise AttributeError(f"module 'dlcomp' has no attribute {name!r}")
        return namespace.NAMES[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
