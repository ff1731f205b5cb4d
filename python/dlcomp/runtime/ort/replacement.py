"""Makes `import onnxruntime` give dlcomp's stand-in, whether or not ONNX Runtime is installed."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.runtime.ort.namespace import NAMES, VERSION, refused
from dlcomp.runtime.ort.type_helper import TypeHelper
from dlcomp.support.exports import of_the_compiler

PACKAGE = "onnxruntime"
ON_PATH = Path(__file__).with_name("on_path")
"""Has a module of that name, for processes that inherit only the import path."""
_TOOLS = ("quantization", "transformers", "tools", "datasets")
"""These work on models, with ONNX Runtime's native code. They import, and refuse to be used."""


def replace_onnxruntime() -> None:
    """From here on, `import onnxruntime` and its submodules give dlcomp's.

    Raises:
        DlcompError: ONNX Runtime has been imported already.
    """
    if is_replaced():
        return
    if sys.modules.get(PACKAGE) is not None:
        raise DlcompError(
            "onnxruntime has been imported already, and whoever imported it would keep it",
            "call dlcomp.replace_onnxruntime() before all other imports, or use `dlcomp exec`",
        )
    sys.modules.pop(PACKAGE, None)
    sys.meta_path.insert(0, _Finder())
    sys.path.insert(0, str(ON_PATH))


def is_replaced() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


class _Distribution(metadata.Distribution):
    """Libraries ask which version is installed."""

    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {VERSION}\n"
        return {"METADATA": fields, "top_level.txt": PACKAGE}.get(filename)

    def locate_file(self, path: Any) -> Any:
        return ON_PATH / path


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, part = [*name.split("."), ""][:2]
        if package != PACKAGE or part not in ("", "capi", "backend", *_TOOLS):
            return None
        return ModuleSpec(name, self, origin=str(ON_PATH / f"{PACKAGE}.py"), is_package=True)  # type: ignore[arg-type]

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if getattr(context, "name", None) in (None, PACKAGE):
            yield _Distribution()

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names, (_, part, *_) = vars(module), (*module.__name__.split("."), "")
        names["__file__"] = str(ON_PATH / f"{PACKAGE}.py")
        if part == "backend":
            backend = vars(of_the_compiler("backend"))
            names |= {name: x for name, x in backend.items() if not name.startswith("_")}
            names["run"] = backend["run_model"]
        elif part in _TOOLS:
            names |= {"TypeHelper": TypeHelper, "__getattr__": _tools_of(module.__name__)}
        else:
            names |= NAMES | {"__version__": VERSION}


def _tools_of(module: str) -> Any:
    @cache
    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return refused(f"{module}.{name}")

    return find
