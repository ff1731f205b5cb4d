"""`jit`: traces a function for each kind of arguments that it meets, and compiles that."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, overload

import numpy as np
from mlir import ir

from dlcomp.compiler.arguments import check_options
from dlcomp.compiler.module_driver import compile_module
from dlcomp.compiler.modules import Input, new_entry
from dlcomp.compiler.plugins import load_plugin
from dlcomp.dialects.core import DType, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.lifetime import keep_while_in_use
from dlcomp.dialects.core.locations import plain_errors
from dlcomp.dialects.io.files import module_text
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.tracing import recursion, trees
from dlcomp.frontend.tracing.guards import Guards
from dlcomp.frontend.tracing.tracer import Array, at_users_line, users_location
from dlcomp.frontend.tracing.values import Traced, checked_dtype, is_tracing, new_scope, tensor
from dlcomp.runtime.arguments import check_threads
from dlcomp.runtime.model import Model
from dlcomp.runtime.program import Placeholder
from dlcomp.support.digest import digest

MOST_VARIANTS = 64
Dynamic = Mapping[str, Mapping[int, str] | Sequence[str | None]]
_WEAK = {int: np.dtype(np.int64), float: np.dtype(np.float64)}


@dataclass(frozen=True)
class _Constant:
    """An argument that the function sees as it is. Its type tells 1 from True."""

    kind: type
    value: Hashable


Kind = _Constant | tuple[DType, tuple[int | str, ...], bool]
"""Of an input: its type, its shape, and whether it is weak."""


@dataclass(frozen=True)
class Call:
    """The arguments of one call, taken apart."""

    positional: int
    names: tuple[str, ...]
    """Of all of them; the first few were passed by position."""
    structures: tuple[trees.Structure, ...]
    kinds: tuple[Kind, ...]


@dataclass(frozen=True)
class Compiled:
    model: Model
    results: trees.Structure
    state: Sequence[int] = ()
    """The inputs that are updated in place. They are the first leaves of the result."""

    def __call__(self, inputs: Sequence[Any]) -> Any:
        outputs = self.model(*inputs)
        outputs = outputs if type(outputs) is tuple else (outputs,)
        return trees.unflatten(self.results, chain(map(inputs.__getitem__, self.state), outputs))


class Jitted:
    """What `jit` makes of a function. Inside another traced function, it is traced through."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: str | Iterable[str] = (),
        dynamic: Dynamic | None = None,
        threads: int | None = None,
        precision: str = "f32",
        target: str = "host",
        cache: bool = True,
        plugins: Sequence[Any] = (),
        state: str | Iterable[str] = (),
    ) -> None:
        if not callable(function):
            raise DlcompError(f"expected a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._threads, self._cache = function, check_threads(threads), cache
        self._options = replace(check_options(None, target, plugins, True, precision), operators=())
        for path in self._options.plugins:
            load_plugin(path)
        self._static = {static} if isinstance(static, str) else set(static)
        self._state = [state] if isinstance(state, str) else [*state]
        self._dynamic = {name: _named_axes(name, x) for name, x in (dynamic or {}).items()}
        parameters = _parameters(function)
        self._names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        if unknown := {*self._static, *self._dynamic, *self._state} - {x.name for x in parameters}:
            raise DlcompError(f"the function has no parameter {min(unknown, key=repr)!r}")
        self._variants: dict[Call, tuple[Compiled, Guards]] = {}

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if is_tracing():
            return self._traced(positional, named)
        call, inputs = self._take_apart(positional, named)
        return self._variant(call)(inputs)

    def _traced(self, positional: Sequence[Any], named: dict[str, Any]) -> Any:
        names, count = self._names_of(positional, named), len(positional)
        parts = [trees.flatten(value) for value in (*positional, *named.values())]
        leaves = [leaf for own, _ in parts for leaf in own]
        static = [name in self._static for name, (own, _) in zip(names, parts) for _ in own]

        def body(given: Sequence[Any]) -> Any:
            if given is leaves:
                return self._function(*positional, **named)
            rest = iter(given)
            values = [trees.unflatten(structure, rest) for _, structure in parts]
            return self._function(*values[:count], **dict(zip(named, values[count:])))

        key = self, names, [structure for _, structure in parts]
        return recursion.call(key, getattr(self, "__name__", "function"), body, leaves, static)

    def _names_of(self, positional: Sequence[Any], named: dict[str, Any]) -> tuple[str, ...]:
        surplus = (f"argument{number}" for number in range(len(self._names), len(positional)))
        return (*self._names[: len(positional)], *surplus, *named)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def compile(self, /, *examples: Any, **named: Any) -> Model:
        """It takes the arrays and numbers among the arguments, in order, and can be saved."""
        return self._variant(self._take_apart(examples, named)[0]).model

    def lower(self, /, *examples: Any, **named: Any) -> ir.Module:
        """The function in `dlgraph`, as it was traced."""
        return keep_while_in_use(self._trace(self._take_apart(examples, named)[0])[0])

    def _variant(self, call: Call) -> Compiled:
        if (found := self._variants.get(call)) is None or not found[1].hold():
            if len(self._variants) >= MOST_VARIANTS:
                self._variants.pop(next(iter(self._variants)), None)
            objects, guards = [x.value for x in call.kinds if isinstance(x, _Constant)], Guards()
            with guards.recording([inspect.unwrap(self._function), *objects]):
                traced = self._trace(call)
            found = self._variants[call] = (
                replace(self._compiled(*traced), state=self._state_inputs(call)),
                guards,
            )
        return found[0]

    def _compiled(self, module: ir.Module, results: trees.Structure) -> Compiled:
        return Compiled(compile_module(module, self._options, self._threads, self._cache), results)

    def _state_inputs(self, call: Call) -> list[int]:
        owners = [x for x, y in zip(call.names, call.structures) for _ in trees.paths(y, "")]
        passed = [x for x, kind in zip(owners, call.kinds) if not isinstance(kind, _Constant)]
        return [n for name in self._state for n, owner in enumerate(passed) if owner == name]

    def _with_state_first(self, call: Call, result: Any) -> Any:
        """Checks that it begins with the new state, and puts that in the arguments' order."""
        is_tuple = len(self._state) > 1 or type(result) is tuple
        parts = [*result] if is_tuple else [result]
        given = dict(zip(call.names, call.structures))
        require(len(parts) >= len(self._state), f"the result must begin with {self._state}")
        for number, name in enumerate(self._state):
            require(name in given, f"argument '{name}' is state, so it must be passed")
            leaves = trees.leaves_like(given[name], parts[number], f"the new '{name}'")
            parts[number] = trees.unflatten(given[name], iter(leaves))
        return tuple(parts) if is_tuple else parts[0]

    def _is_static(self, name: str, value: Any) -> bool:
        return name in self._static

    def _take_apart(
        self, positional: Sequence[Any], named: dict[str, Any]
    ) -> tuple[Call, list[Any]]:
        count, names = len(positional), self._names_of(positional, named)
        structures, kinds, inputs = [], list[Kind](), []
        for name, value in zip(names, (*positional, *named.values())):
            is_static, axes = self._is_static(name, value), self._dynamic.get(name)
            leaves, structure = trees.flatten(value)
            structures.append(structure)
            for leaf in leaves:
                if type(leaf) is np.ndarray and not (axes or is_static):
                    kinds.append((leaf.dtype, leaf.shape, False))
                elif isinstance(kind := _kind(name, leaf, axes, is_static), _Constant):
                    kinds.append(kind)
                    continue
                else:
                    kinds.append(kind)
                inputs.append(leaf)
        return Call(count, names, tuple(structures), tuple(kinds)), inputs

    def _trace(self, call: Call) -> tuple[ir.Module, trees.Structure]:
        paths = [x for pair in zip(call.structures, call.names) for x in trees.paths(*pair)]
        inputs = [_input(x, y) for x, y in zip(paths, call.kinds) if not isinstance(y, _Constant)]
        with new_module() as module, plain_errors():
            entry = new_entry(inputs)
            with ir.InsertionPoint(walk.body(entry)), new_scope(), users_location():
                given = iter(walk.body(entry).arguments)
                leaves = (
                    x.value if isinstance(x, _Constant) else Array(next(given), x[2])
                    for x in call.kinds
                )
                values = [trees.unflatten(structure, leaves) for structure in call.structures]
                named = dict(zip(call.names[call.positional :], values[call.positional :]))
                try:
                    result = self._traced(values[: call.positional], named)
                except RecursionError:
                    raise DlcompError(
                        "a traced function calls itself without end: ops.cond traces both sides",
                        "put jit on that function, or let a static argument end it",
                    ) from None
                result = self._with_state_first(call, result) if self._state else result
                results, structure = trees.flatten(result)
                with at_users_line():
                    functions.finish(entry, [tensor(x).value for x in results])
            recursion.drop_uncalled(entry)
            if state := self._state_inputs(call):
                functions.mark_state(entry, {x: n for n, x in enumerate(state)})
        return module, structure


class Retraced(Jitted):
    """Nobody has asked for `jit`, so each call must see what the function captures at that time.

    It is compiled anew only if the trace differs.
    """

    def __init__(self, function: Callable[..., Any], inner: object) -> None:
        super().__init__(function)
        self._by_text = dict[tuple[str, trees.Structure], Compiled]()
        if isinstance(inner, Jitted):
            self._static, self._dynamic = inner._static, inner._dynamic
            self._options, self._threads, self._cache = inner._options, inner._threads, inner._cache

    def _traced(self, positional: Sequence[Any], named: dict[str, Any]) -> Any:
        return self._function(*positional, **named)

    def _is_static(self, name: str, value: Any) -> bool:
        return super()._is_static(name, value) or type(value) is int

    def _variant(self, call: Call) -> Compiled:
        module, results = self._trace(call)
        if (key := (digest(module_text(module).encode()), results)) not in self._by_text:
            if len(self._by_text) >= MOST_VARIANTS:
                self._by_text.clear()
            self._by_text[key] = self._compiled(module, results)
        return self._by_text[key]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _named_axes(name: str, axes: Any) -> dict[int, str]:
    pairs = (
        enumerate(axes)
        if isinstance(axes, tuple | list)
        else axes.items()
        if isinstance(axes, Mapping)
        else [(None, "")]
    )
    found: dict[Any, Any] = {axis: label for axis, label in pairs if label is not None}
    if not all(
        isinstance(x, int) and isinstance(y, str) and y.isidentifier() for x, y in found.items()
    ):
        raise DlcompError(
            f"dynamic[{name!r}] must name axes, as in {{0: 'batch'}} or ('batch', None)"
        )
    return found


def _kind(name: str, leaf: Any, axes: dict[int, str] | None, is_static: bool) -> Kind:
    if isinstance(leaf, Traced):
        leaf.tensor  # noqa: B018  (It refuses one that has outlived its trace.)
    if type(leaf) in _WEAK and not is_static:
        return _WEAK[type(leaf)], (), True
    if (
        is_static
        or not (isinstance(leaf, Placeholder) or hasattr(leaf, "__array__"))
        or isinstance(leaf, type)
    ):
        try:
            hash(leaf)
        except TypeError:
            message = f"argument '{name}' has a {type(leaf).__name__}, which cannot be hashed"
            raise DlcompError(message, "pass arrays in tuples, lists and dicts") from None
        return _Constant(type(leaf), leaf)
    array = leaf if isinstance(leaf, Placeholder) else np.asarray(leaf)
    shape: list[int | str] = list(array.shape)
    for axis, label in (axes or {}).items():
        if not -len(shape) <= axis < len(shape):
            raise DlcompError(f"argument '{name}' has no axis {axis} to be dynamic")
        shape[axis] = label
    return array.dtype, tuple(shape), False


def _input(path: str, kind: tuple[DType, tuple[int | str, ...], bool]) -> Input:
    try:
        return path, checked_dtype(kind[0]), kind[1]
    except DlcompError as error:
        raise DlcompError(f"argument {path}: {error.message}") from None


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Jitted: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function over `dlcomp.ops`, when it is first called with each kind of arguments.

    Args:
        static: The parameters that the function sees as Python values. Each value is compiled for.
        dynamic: For a parameter, the axes that may have any size, as in `{"x": {0: "batch"}}`.
        state: The parameters whose arrays are updated in place. The result is a tuple that begins
            with their new values, or else the one new value.
        threads, precision, target, cache, plugins: As for `dlcomp.compile`.
    """
    return functools.partial(Jitted, **options) if function is None else Jitted(function, **options)
