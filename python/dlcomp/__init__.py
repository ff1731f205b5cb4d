"""A deep-learning compiler on MLIR. Importing it loads neither MLIR nor onnx."""

from dlcomp.api import compile, lower
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime.model import Model
from dlcomp.version import __version__

__all__ = ["CompilerFault", "DlcompError", "Model", "__version__", "compile", "lower"]
