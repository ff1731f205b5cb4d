"""The passes that are written in Python, by name."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, get_type_hints

from mlir import ir

from dlcomp.errors import DlcompError

Function = TypeVar("Function", bound=Callable[..., None])

_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}


@dataclass(frozen=True)
class Pass:
    """A function of the op to work on. Its keyword-only parameters are the pass's options."""

    name: str
    function: Callable[..., None]
    before: str | None = None
    after: str | None = None

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def options(self) -> dict[str, inspect.Parameter]:
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name.replace("_", "-"): p for p in parameters if p.kind is p.KEYWORD_ONLY}

    def bind(self, options: Mapping[str, str]) -> Callable[[ir.Operation], None]:
        values = dict(self._parse_option(name, text) for name, text in options.items())
        return lambda root: self.function(root, **values)

    def _parse_option(self, name: str, text: str) -> tuple[str, object]:
        if (parameter := self.options.get(name)) is None:
            known = ", ".join(self.options) or "none"
            raise DlcompError(f"pass '{self.name}' has no option '{name}'; its options: {known}")
        kind = get_type_hints(self.function).get(parameter.name, type(parameter.default))
        try:
            return parameter.name, _BOOLEANS[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            expected = f"option '{name}' of pass '{self.name}' takes {kind.__name__} values"
            raise DlcompError(f"{expected}, not '{text}'") from None


PASSES: dict[str, Pass] = {}


def register_pass(
    name: str, *, before: str | None = None, after: str | None = None
) -> Callable[[Function], Function]:
    """Names a pass. With `before` or `after`, a compile runs it next to that pass."""

    def register(function: Function) -> Function:
        if name in PASSES:
            raise DlcompError(f"there already is a pass named '{name}'")
        PASSES[name] = Pass(name, function, before, after)
        return function

    return register


def load_builtin_passes() -> None:
    for package in map(importlib.import_module, ("dlcomp.passes", "dlcomp.lowering")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def load_plugin(path: Path) -> None:
    """Runs a user's Python file, so that it can declare ops, importers and passes."""
    name = f"dlcomp_plugin:{path.resolve()}"
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise DlcompError(f"cannot load the plugin {path}: it is not a Python file")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except Exception as error:
        del sys.modules[name]
        raise DlcompError(f"cannot load the plugin {path}: {error!r}") from error
