"""The passes that are written in Python, by name."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar, get_type_hints

from mlir import ir

from dlcomp.errors import DlcompError

Function = TypeVar("Function", bound=Callable[..., None])

_NEED_ISL = {f"dlcomp.lowering.script.{name}" for name in ("auto", "codegen", "polyhedral")}
"""They have no passes, and are imported by those that use them."""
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


def is_from_plugin(name: str) -> bool:
    return name in PASSES and not PASSES[name].function.__module__.startswith("dlcomp.")


def keeps_analysis_true(name: str) -> bool:
    """Rewrites within a level do. Lowerings change types, and others' passes erase unannounced."""
    homes = "dlcomp.passes.", "dlcomp.lowering.to_dltensor"
    return name in PASSES and PASSES[name].function.__module__.startswith(homes)


def register_pass(
    name: str, *, before: str | None = None, after: str | None = None
) -> Callable[[Function], Function]:
    """Names a pass. With `before` or `after`, a compile runs it next to that pass."""

    if before and after:
        raise DlcompError(f"pass '{name}' can be placed before a pass or after one, not both")

    def register(function: Function) -> Function:
        if name in PASSES:
            raise DlcompError(f"there already is a pass named '{name}'")
        PASSES[name] = Pass(name, function, before, after)
        return function

    return register


def load_builtin_passes(*, for_cpu_only: bool = False) -> None:
    skipped = _NEED_ISL | ({"dlcomp.lowering.gpu"} if for_cpu_only else set())
    for name in ("passes", "lowering", "frontend.mlir.module", "superoptimizer.compiler_pass"):
        _import_all(f"dlcomp.{name}", skipped)


def _import_all(name: str, skipped: set[str]) -> None:
    module = importlib.import_module(name)
    for member in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        if member.name not in skipped:
            _import_all(member.name, skipped)
