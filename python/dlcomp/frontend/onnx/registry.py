"""Importers: Python functions whose signatures are those of ONNX's operators.

    @importer("Softmax", since=13)
    def softmax(x: Tensor, *, axis: int = -1) -> Tensor: ...

The inputs are the positional parameters; one that may be absent is `Tensor | None = None`. The
attributes are the keyword parameters, annotated `int`, `bool`, `float`, `str`, a `Literal` of the
allowed values, `Ints`, `Floats`, `Strings`, `Array`, `DType` or `Subgraph`. A node that does not
fit the signature is refused before the call. A keyword parameter `node: Node` gets what else there
is to know. Several outputs are returned as a tuple or a list; the node takes those that it names.

Attributes that several operators share are the fields of an `AttributeGroup`, which is then the
annotation of one keyword parameter.
"""

import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from dlcomp.dialects.core import DType
from dlcomp.dialects.core import Ints as Ints
from dlcomp.errors import DlcompError
from dlcomp.frontend.custom_operators import REGISTERED, Operator
from dlcomp.frontend.onnx import legacy, operators
from dlcomp.frontend.onnx.tensors import element_type
from dlcomp.frontend.onnx.values.kinds import Value, describe

Floats = tuple[float, ...]
Strings = tuple[str, ...]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class Node:
    """What an importer may ask about its node, besides the inputs and the attributes."""

    opset: int
    outputs: Strings
    evaluate: Callable[[str, Mapping[str, Value]], Value | None] = field(
        default=lambda *_: None, compare=False
    )
    """Imports once more what the node's graph computes under a name, from other values for some."""
    is_portable: bool = True
    """Whether ops that only a CPU has kernels for must be avoided."""
    shared_inputs: Ints = ()
    """Those whose buffer an output of the node takes over, as state."""

    @property
    def output_count(self) -> int:
        return len(self.outputs)

    def wants(self, output: int) -> bool:
        """Whether the node names this output. An importer may return None for any other."""
        return output < len(self.outputs) and self.outputs[output] != ""


class AttributeGroup:
    """The base of keyword-only dataclasses whose fields are attributes of a node."""


@dataclass(frozen=True)
class Importer:
    """The meaning of an operator from opset `since` until the next importer's."""

    operator: str
    since: int
    function: Callable[..., Any]
    is_upgraded: bool = False
    """Whether it stands in for an opset older than any that has importers."""

    def __call__(
        self, node: Node, inputs: Sequence[Value | None], attributes: Mapping[str, object]
    ) -> list[Value | None]:
        if self.is_upgraded:
            inputs, attributes = legacy.upgrade(self.operator, node.opset, inputs, attributes)
        results = self.function(*self._bind_inputs(inputs), **self._bind_keywords(node, attributes))
        return list(results) if isinstance(results, tuple | list) else [results]

    def _bind_inputs(self, inputs: Sequence[Value | None]) -> list[Value | None]:
        slots = [p for p in _parameters(self.function) if p.kind is p.POSITIONAL_OR_KEYWORD]
        bound = [*inputs, *[None] * (len(slots) - len(inputs))]
        for variadic in (p for p in _parameters(self.function) if p.kind is p.VAR_POSITIONAL):
            slots += [variadic] * (len(bound) - len(slots))
        if any(surplus is not None for surplus in bound[len(slots) :]):
            raise DlcompError(f"it takes at most {len(slots)} inputs, but has {len(inputs)}")
        for number, (slot, value) in enumerate(zip(slots, bound)):
            if not isinstance(value, _alternatives(slot.annotation)):
                problem = "is missing" if value is None else f"cannot be {describe(value)}"
                raise DlcompError(f"input {number} ({slot.name}) {problem}")
        return bound[: len(slots)]

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        """By name, those of groups included."""
        own = (
            p for p in _parameters(self.function) if p.kind is p.KEYWORD_ONLY and p.name != "node"
        )
        return {each.name: each for p in own for each in _members(p) or [p]}

    def _bind_keywords(self, node: Node, attributes: Mapping[str, object]) -> dict[str, object]:
        slots, bound = self.attributes, dict[str, object]()
        for name, value in attributes.items():
            if name not in slots:
                hint = f"the attributes are {', '.join(slots)}" if slots else None
                raise DlcompError(f"there is no attribute '{name}' in opset {node.opset}", hint)
            bound[name] = _convert(name, value, slots[name].annotation)
        for name, slot in slots.items():
            if slot.default is slot.empty and name not in bound:
                raise DlcompError(f"attribute '{name}' is missing")
        for slot in (p for p in _parameters(self.function) if p.kind is p.KEYWORD_ONLY):
            if slot.name == "node":
                bound["node"] = node
            elif slot.name not in slots:
                given = [p.name for p in _members(slot) if p.name in bound]
                bound[slot.name] = slot.annotation(**{name: bound.pop(name) for name in given})
        return bound


@cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())


def _members(slot: inspect.Parameter) -> list[inspect.Parameter]:
    is_group = AttributeGroup in getattr(slot.annotation, "__mro__", ())
    return _parameters(slot.annotation) if is_group else []


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return get_args(annotation) if is_union else (annotation,)


def _convert(name: str, value: object, annotation: Any) -> object:
    """The value of an attribute as the type that its parameter is annotated with."""
    wanted, *others = _alternatives(annotation)
    if wanted == DType and isinstance(value, int):
        return None if value == 0 and NoneType in others else element_type(value)
    if wanted is bool and isinstance(value, int):
        return value != 0
    if not _has_type(value, wanted):
        found = repr(value) if isinstance(value, int | float | str | tuple) else "of another type"
        raise DlcompError(f"attribute '{name}' must be {_describe_type(wanted)}, but is {found}")
    return value


def _has_type(value: object, wanted: Any) -> bool:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin is Literal:
        return isinstance(value, int | str) and value in arguments
    if origin is tuple:
        return isinstance(value, tuple) and all(_has_type(item, arguments[0]) for item in value)
    return isinstance(value, origin or wanted)


def _describe_type(wanted: Any) -> str:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is tuple:
        return f"a list, each entry {_describe_type(arguments[0])}"
    names = {int: "an integer", bool: "0 or 1", str: "a string", np.ndarray: "a tensor"}
    names[np.dtype] = "the number of an element type"
    return names.get(origin or wanted) or f"a {wanted.__name__.lower()}"


_IMPORTERS: defaultdict[tuple[str, str], dict[int, Importer]] = defaultdict(dict)


def importer(
    operator: str, *, since: int = 1, domain: str = ""
) -> Callable[[FunctionT], FunctionT]:
    """Registers a function as the meaning of `operator` from opset `since` of `domain` on."""

    def register(function: FunctionT) -> FunctionT:
        versions = _IMPORTERS[domain, operator]
        if since in versions:
            raise DlcompError(f"{operator} has two importers since opset {since}")
        versions[since] = Importer(operator, since, function)
        return function

    return register


@cache
def importers() -> Mapping[tuple[str, str], Mapping[int, Importer]]:
    """By domain and operator, then by the first opset."""
    for module in pkgutil.walk_packages(operators.__path__, f"{operators.__name__}."):
        importlib.import_module(module.name)
    return _IMPORTERS  # Not a copy: a plugin may add to it later.


def find_importer(domain: str, operator: str, opset: int) -> Importer | Operator | None:
    if (domain, operator) in REGISTERED:
        return REGISTERED[domain, operator]
    if not domain and opset < legacy.OLDEST_IMPORTED:
        found = find_importer(domain, operator, legacy.OLDEST_IMPORTED)
        return replace(found, is_upgraded=True) if isinstance(found, Importer) else None
    versions = importers().get((domain, operator), {})
    return versions.get(max((since for since in versions if since <= opset), default=0))
