"""The variables of a script, and what translating it has to learn by trying."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from dlcomp.errors import DlcompError
from dlcomp.script.semantics import numbers
from dlcomp.script.semantics.numbers import BOOL, INT, INT64, Type
from dlcomp.script.source import Beyond, Node, Span, span
from dlcomp.script.translation.exits import RESULT
from dlcomp.script.translation.indices import Index
from dlcomp.script.translation.kernel import Array, Kernel

UNSET = object()
"""What a variable is declared with, if its first real value comes in a branch."""
CHOICE, COMPUTE, REDUCTION = "a choice", "a compute", "a reduction"
"""In the place of a variable's name. What sugar has made of one node all has that node's place."""


class Retry(Exception):
    """`Lessons` have grown, so the translation starts again."""


@dataclass
class Lessons:
    types: dict[Hashable, Type] = field(default_factory=dict)
    """Of the variables that loops or branches assign, and of values that come from several."""
    hoisted: dict[Hashable, list[str]] = field(default_factory=dict)
    """For an `if`, the variables that both branches declare and that are used after it."""
    sizes: set[int] = field(default_factory=set)
    """The arguments that are used as sizes."""
    constants: set[int] = field(default_factory=set)
    """The arguments whose values are needed at compile time."""


@dataclass(eq=False)
class Variable:
    key: Hashable
    depth: int
    value: Any
    """Of a variable that has a slot, only what it was declared with."""
    slot: ir.Value | None = None
    is_counter: bool = False


@dataclass(frozen=True)
class _InBothBranches:
    branch: Hashable


def type_of(x: Any) -> Type | None:
    if isinstance(x, Index):
        return BOOL if x.is_condition else INT
    if isinstance(x, Array) and not x.shape:
        return Type(x.buffer.dtype)
    return numbers.type_of(x) if numbers.is_number(x) else None


def joined(known: Type | None, x: Any) -> Type:
    """The type that holds what `known` does, and `x`. A literal is never cut down."""
    if (own := type_of(x)) is None:
        raise Beyond("only a number can depend on a loop or a branch")
    to = own if known is None else numbers.promote(known, own)
    is_cut = type(x) is int and to.is_integer and to.dtype.itemsize < INT64.dtype.itemsize
    return INT64 if is_cut and not numbers.fits(x, to.dtype) else to


class Scopes:
    """Those of one call of a script."""

    def __init__(self, kernel: Kernel, lessons: Lessons, call: Hashable) -> None:
        self.kernel, self.lessons, self.call = kernel, lessons, call
        self.open: list[dict[str, Variable | _InBothBranches]] = [{}]
        self.ended: set[str] = set()
        self.casts: dict[tuple[Span, str], Type | None] = {}
        """What emulation must convert to, by place and variable. None if it is not always one."""

    def key(self, node: Node, name: str = "") -> Hashable:
        return self.call, span(node), name

    @contextmanager
    def block(self) -> Iterator[dict[str, Variable | _InBothBranches]]:
        self.open.append({})
        yield self.open[-1]
        self.ended.update(self.open.pop())

    def find(self, name: str) -> Variable | None:
        found = next((scope[name] for scope in reversed(self.open) if name in scope), None)
        return found if isinstance(found, Variable) else None

    def read(self, name: str) -> Any:
        if (variable := self.find(name)) is not None:
            if variable.slot is None:
                return variable.value
            return self.kernel.read(variable.slot, self.lessons.types[variable.key])
        for pending in (scope[name] for scope in reversed(self.open) if name in scope):
            assert isinstance(pending, _InBothBranches)
            self.lessons.hoisted.setdefault(pending.branch, []).append(name)
            raise Retry
        if name in self.ended:
            raise DlcompError(
                f"'{name}' is used outside the scope that declares it",
                "a variable lasts until the end of its loop or branch; assign it before that",
            )
        raise DlcompError(f"'{name}' is used before it is assigned")

    def note_both_branches(self, branch: Node, names: set[str]) -> None:
        self.open[-1].update(dict.fromkeys(names, _InBothBranches(self.key(branch))))

    def bind(self, name: str, value: Any, *, is_counter: bool = False) -> None:
        """A name that cannot be assigned, such as a loop's."""
        self.open[-1][name] = Variable(None, self.kernel.depth, value, is_counter=is_counter)

    def declare(self, node: Node, name: str, value: Any) -> None:
        self.open[-1][name] = variable = Variable(None, self.kernel.depth, None)
        self._start(node, name, variable, value)

    def _start(self, node: Node, name: str, variable: Variable, value: Any) -> None:
        variable.key, variable.value = self.key(node, name), value
        if to := self.lessons.types.get(variable.key):
            variable.slot = self.kernel.variable(name, to)
            self._store(node, name, variable, False if value is UNSET else value)

    def assign(self, node: Node, name: str, value: Any) -> None:
        variable = self.find(name)
        if variable is None:
            self.declare(node, name, value)
        elif variable.is_counter:
            raise DlcompError(f"'{name}' is a loop's variable, which cannot be assigned")
        elif variable.slot is not None:
            self._store(node, name, variable, value)
        elif variable.depth == self.kernel.depth:
            self._start(node, name, variable, value)  # It takes the new type, as in Python.
        elif variable.value is UNSET and name == RESULT and _lasts(value, variable.depth):
            variable.value = value
        elif type_of(value) is not None or variable.value != value:
            first = value if variable.value is UNSET else variable.value
            self.lessons.types[variable.key] = joined(None, first)
            raise Retry

    def _store(self, node: Node, name: str, variable: Variable, value: Any) -> None:
        assert variable.slot is not None
        to, declared = self.lessons.types[variable.key], type_of(variable.value)
        if declared is None or declared.is_weak or declared == BOOL:
            self.widen(variable.key, value)
        elif not _can_hold(to, own := joined(None, value)):
            raise DlcompError(
                f"'{name}' was declared as {to}, and cannot take {own}",
                f"convert one of them, as in {to}(...) or {own}(...)",
            )
        self.note_cast(node, name, to)
        self.kernel.assign(variable.slot, to, self.kernel.number(value))

    def widen(self, key: Hashable, value: Any) -> None:
        if (wider := joined(self.lessons.types.get(key), value)) != self.lessons.types.get(key):
            self.lessons.types[key] = wider
            raise Retry

    def note_cast(self, node: Node, name: str, to: Type) -> None:
        if self.casts.setdefault((span(node), name), to) != to:
            self.casts[span(node), name] = None


def _lasts(value: Any, depth: int) -> bool:
    """Whether `value` is nothing but arrays that are there at `depth`."""
    if isinstance(value, tuple):
        return all(_lasts(item, depth) for item in value)
    if isinstance(value, Array):
        return value.buffer.depth <= depth and not value.picks
    return value is None


def _can_hold(to: Type, value: Type) -> bool:
    return to.is_float or numbers.promote(to, value) == to
