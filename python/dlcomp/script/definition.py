"""A script's function: its tree, its parameters, and what its free names stand for."""

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.script.semantics.keywords import KEYWORDS
from dlcomp.script.semantics.numbers import as_shape
from dlcomp.script.source import Source
from dlcomp.script.translation.exits import without_exits
from dlcomp.script.translation.inference import same_size
from dlcomp.script.translation.scopes import UNSET
from dlcomp.script.translation.sugar import FromEnd, desugared
from dlcomp.support.lazy import lazy

_FOR_SUGAR = {"_FromEnd": FromEnd, "_same_size": same_size, "_as_shape": as_shape, "_UNSET": UNSET}


class Definition:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function) or function.__name__ == "<lambda>":
            raise DlcompError(f"a script must be a function made by `def`, not {function!r}")
        self.function, self.name = function, function.__name__
        self.backward: Callable[..., Any] | None = None
        self.signature = inspect.signature(function, follow_wrapped=False)
        with suppress(DlcompError):  # Read it before the file can change; a failure can wait.
            self.source = Source.of(function)

    @lazy
    def source(self) -> Source:
        return Source.of(self.function)

    @lazy
    def tree(self) -> ast.FunctionDef:
        return desugared(self.source)

    @lazy
    def body(self) -> list[ast.stmt]:
        return without_exits(self.tree)

    @lazy
    def _nodes(self) -> list[ast.AST]:
        return [node for statement in self.tree.body for node in ast.walk(statement)]

    @lazy
    def local_names(self) -> set[str]:
        """Not those of generators and lambdas, which are scopes of their own in Python too."""
        inner = {
            id(x)
            for node in self._nodes
            if isinstance(node, ast.comprehension)
            for x in ast.walk(node.target)
        }
        names = (x for x in self._nodes if isinstance(x, ast.Name) and id(x) not in inner)
        return {x.id for x in names if isinstance(x.ctx, ast.Store)} | {*self.signature.parameters}

    @lazy
    def _free_names(self) -> dict[str, bool]:
        """Whether each is called."""
        called = {
            x.func.id
            for x in self._nodes
            if isinstance(x, ast.Call) and isinstance(x.func, ast.Name)
        }
        names = (x.id for x in self._nodes if isinstance(x, ast.Name))
        return {name: name in called for name in names if name not in self.local_names}

    def surroundings(self) -> Mapping[str, Any]:
        """The function's globals and closure, as they are now."""
        closure = {}
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or ()):
            with suppress(ValueError):
                closure[name] = cell.cell_contents
        return self.function.__globals__ | closure

    def captured(self) -> dict[str, Any]:
        """The user's names that the script uses. A keyword that is called hides all but scripts."""
        around = self.surroundings()
        return {
            name: around[name]
            for name, is_called in self._free_names.items()
            if name in around
            if not (is_called and name in KEYWORDS) or isinstance(around[name], Definition)
        }

    def namespace(self) -> dict[str, Any]:
        return vars(builtins) | KEYWORDS | self.captured() | _FOR_SUGAR

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        try:
            bound = self.signature.bind(*positional, **named)
        except TypeError as error:
            raise DlcompError(f"cannot call {self.name}{self.signature}: {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def snapshot(self) -> dict[str, Any]:
        """As `captured`, but of a module or an object only the attributes that are used."""
        paths: dict[str, Any] = {}
        for node in self._nodes:
            if isinstance(node, ast.Attribute):
                below = paths
                for part in ast.unparse(node).split("."):
                    below = below.setdefault(part, {})
        return {name: _used_part(x, paths.get(name, {})) for name, x in self.captured().items()}


def _used_part(value: Any, attributes: dict[str, Any]) -> Any:
    is_plain = isinstance(value, np.ndarray | np.generic | np.dtype | Definition)
    if is_plain or not (attributes or isinstance(value, ModuleType)):
        return value
    found = {
        x: _used_part(getattr(value, x), y) for x, y in attributes.items() if hasattr(value, x)
    }
    return SimpleNamespace(**found)
