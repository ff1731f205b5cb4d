"""What may not be installed, and so is imported on use: the compiler, and optional packages."""

import importlib
import importlib.util
from typing import Any

from dlcomp.errors import DlcompError

OF_THE_COMPILER = {
    "backend": "backend",
    "checkpoint": "transforms",
    "compile": "api",
    "custom_vjp": "transforms",
    "grad": "transforms",
    "import_onnx": "frontend.tracing.imported",
    "jacobian": "transforms",
    "jit": "transforms",
    "jvp": "transforms",
    "llm": "llm",
    "lower": "api",
    "ops": "ops",
    "script": "script",
    "superopt": "superoptimizer.api",
    "tune": "tuning.api",
    "value_and_grad": "transforms",
    "vjp": "transforms",
    "vmap": "transforms",
}
"""The module of each name that is imported only when it is used."""


def of_the_compiler(name: str) -> Any:
    """One of those names, or else of `dlcomp.sessions`."""
    if importlib.util.find_spec("dlcomp.api") is None:
        return _needs_the_compiler
    module = importlib.import_module(f"dlcomp.{(home := OF_THE_COMPILER.get(name, 'sessions'))}")
    return module if home == name else getattr(module, name)


def of_extra(extra: str, module: str, user: str, otherwise: str = "") -> Any:
    """Imports a module that `user` needs, and that comes with that extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        cause = f"{user} needs the package {module.partition('.')[0]}"
        raise DlcompError(cause, f"install dlcomp with its extra `{extra}`{otherwise}") from None


def _needs_the_compiler(*arguments: object, **keywords: object) -> None:
    raise DlcompError(
        "only dlcomp's runtime is installed, which runs saved models but compiles none",
        "make a .dlc file elsewhere with `dlcomp compile`, or install the whole of dlcomp",
    )
