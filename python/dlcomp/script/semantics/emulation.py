"""Runs a script as Python. Its operators and subscripts are redirected, line for line, so that
they mean what they do in native code."""

import ast
import copy
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from dlcomp.dialects.core.context import new_module
from dlcomp.errors import DlcompError
from dlcomp.script.arguments import Signature, check_updatable, describe, is_array
from dlcomp.script.definition import Definition
from dlcomp.script.semantics import arithmetic, keywords, numbers
from dlcomp.script.semantics.numbers import TYPES, Type, is_number
from dlcomp.script.source import Node, Span, Unsupported, span
from dlcomp.script.translation import syntax
from dlcomp.script.translation.exits import RESULT
from dlcomp.script.translation.inference import same_size
from dlcomp.script.translation.kernel import OUT_OF_RANGE
from dlcomp.script.translation.scopes import CHOICE, COMPUTE, REDUCTION
from dlcomp.script.translation.statements import FAILED_ASSERTION
from dlcomp.script.translation.sugar import FromEnd
from dlcomp.script.translation.translator import translate

MOST_REMEMBERED = 64
Casts = dict[tuple[Span, str], Type | None]


class OutOfRange(DlcompError, IndexError):
    pass


class FailedAssertion(DlcompError, AssertionError):
    pass


@dataclass(frozen=True)
class _Variant:
    code: CodeType
    helpers: dict[str, Any]
    constants: dict[int, Any]
    updated: list[int]


class Emulator:
    """The types of variables come from translating the script, once for each signature."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._variants: dict[Hashable, _Variant] = {}

    def run(self, arguments: dict[str, Any], *, is_outermost: bool) -> Any:
        arguments = {name: _with_arrays(x) for name, x in arguments.items()}
        signature, values = describe(arguments)
        definition, namespace = self.definition, self.definition.namespace()
        captured = tuple(x if is_number(x) else id(x) for x in definition.captured().values())
        key = repr(signature), repr(captured)
        variant = self._variants.get(key)
        if variant is None or any(values[n] != x for n, x in variant.constants.items()):
            if len(self._variants) >= MOST_REMEMBERED:
                self._variants.clear()
            variant = self._variants[key] = self._prepare(signature, values)
        if is_outermost:
            check_updatable(signature.leaves, values, variant.updated)
        around = {**definition.surroundings(), **namespace, **variant.helpers}
        with np.errstate(all="ignore"):
            return FunctionType(variant.code, around)(*arguments.values())

    def _prepare(self, signature: Signature, values: list[Any]) -> _Variant:
        with new_module():
            try:
                found = translate(self.definition, signature, values, for_emulation=True)
                casts, constants, updated = found.casts, found.constants, [*found.updated]
            except Unsupported:
                casts, constants, updated = {}, {}, []
        redirector = _Redirector(self.definition, casts)
        return _Variant(redirector.code(), redirector.helpers, constants, updated)


def _with_arrays(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_with_arrays, x))
    return np.asarray(x) if is_array(x) else x


class _Redirector(ast.NodeTransformer):
    def __init__(self, definition: Definition, casts: Casts) -> None:
        self.definition, self.casts = definition, casts
        self.helpers: dict[str, Any] = {}

    def code(self) -> CodeType:
        """Of a function that takes all its arguments by position."""
        tree = copy.deepcopy(self.definition.tree)
        nodes = {x.arg: x for x in ast.walk(tree.args) if isinstance(x, ast.arg)}
        parameters = [nodes[name] for name in self.definition.signature.parameters]
        for parameter in parameters:
            parameter.annotation = None
        tree.args, tree.returns = ast.arguments([], parameters, None, [], [], None, []), None
        self.generic_visit(tree)
        tree.body[:0] = [x for node in parameters for x in self._converting(node, node.arg)]
        module = ast.fix_missing_locations(ast.Module([tree], []))
        outer = compile(module, self.definition.source.file, "exec")
        return next(x for x in outer.co_consts if isinstance(x, CodeType))

    def _call(self, helper: Callable[..., Any], at: Node, *arguments: ast.expr) -> ast.Call:
        self.helpers[name := f"_script{len(self.helpers)}"] = helper
        return syntax.placed(ast.Call(ast.Name(name, ast.Load()), [*arguments], []), at)

    def _cast(self, node: Node, name: str, value: ast.expr) -> ast.expr:
        to = self.casts.get((span(node), name))
        return self._call(partial(_convert, to), node, value) if to else value

    def _converting(self, node: Node, name: str) -> list[ast.stmt]:
        plain = syntax.expression(name, node)
        if (cast := self._cast(node, name, plain)) is plain:
            return []
        return [syntax.placed(ast.Assign([ast.Name(name, ast.Store())], cast), node)]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        names = [x for target in node.targets for x in ast.walk(target) if isinstance(x, ast.Name)]
        stored = [x for x in names if isinstance(x.ctx, ast.Store)]
        self.generic_visit(node)
        return [node, *(after for x in stored for after in self._converting(x, x.id))]

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        target, operation = node.target, _operator(type(node.op))
        if isinstance(target, ast.Name):
            new = self._call(operation, node, syntax.expression(target.id, target), node.value)
            return self.visit_Assign(syntax.placed(ast.Assign([target], new), node))
        if isinstance(target, ast.Subscript):
            changed = self.visit_Subscript(target, operation)
            return syntax.placed(ast.Assign([changed], self.visit(node.value)), node)
        return self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        node.value = node.value and self._cast(node, RESULT, node.value)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        def fail(message: object) -> None:
            raise FailedAssertion(f"{place}: {FAILED_ASSERTION}{message}")

        place, message = self.definition.source.place(node), node.msg
        message = self.visit(message) if message else ast.Constant(ast.unparse(node.test))
        failure = ast.Expr(self._call(fail, node, message))
        return syntax.placed(ast.If(self.visit(node.test), [ast.Pass()], [failure]), node)

    def visit_BinOp(self, node: ast.BinOp | ast.UnaryOp | ast.Compare) -> ast.AST:
        if syntax.is_literal(node):
            return node
        self.generic_visit(node)
        operator, operands = syntax.operator_of(node)
        return self._call(_operator(operator), node, *operands)

    visit_UnaryOp = visit_Compare = visit_BinOp

    def visit_IfExp(self, node: ast.IfExp | ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._cast(node, CHOICE, node)

    visit_BoolOp = visit_IfExp

    def visit_Subscript(
        self, node: ast.Subscript, combine: Callable[..., Any] | None = None
    ) -> ast.Subscript:
        self.generic_visit(node)
        elements = partial(_Elements, self.definition.source.place(node), combine)
        node.value = self._call(elements, node, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_helper = isinstance(node.func, ast.Name) and node.func.id in self.helpers
        is_reduction = any(isinstance(x, ast.GeneratorExp | ast.ListComp) for x in node.args)
        is_compute = syntax.is_call_of(node, "compute") or any(
            isinstance(x, ast.Lambda) for x in node.args
        )
        kind = REDUCTION if is_reduction else COMPUTE if is_compute else ""
        self.generic_visit(node)
        if not is_helper:
            to, place = self.casts.get((span(node), kind)), self.definition.source.place(node)
            node.func = self._call(partial(_meaning, place, to), node.func, node.func)
        return node


def _number(x: Any) -> Any:
    return x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x


def _convert(to: Type, x: Any) -> Any:
    return numbers.convert(x, to) if is_number(x := _number(x)) else x


def _operator(operator: type[ast.AST]) -> Callable[..., Any]:
    own, pythons = arithmetic.OPERATORS.get(operator), syntax.PYTHONS_OWN[operator]
    is_plain = operator in _PLAIN

    def apply(*operands: Any) -> Any:
        kind = type(operands[0])
        if is_plain and kind is type(operands[-1]) and kind in _AS_THEY_ARE:
            result = pythons(*operands)
            return result if kind is not int or -(2**63) <= result < 2**63 else own(*operands)  # type: ignore[misc]
        operands = tuple(map(_number, operands))
        return own(*operands) if own and all(map(is_number, operands)) else pythons(*operands)

    return apply


_PLAIN = {ast.Add, ast.Sub, ast.Mult}
_AS_THEY_ARE = TYPES.keys() - {bool, np.bool_}
"""On two of one of these types, those operators need no help, which makes emulation faster."""


_KEYWORDS = {*keywords.KEYWORDS.values(), same_size}


def _meaning(place: str, to: Type | None, function: Any) -> Any:
    """What to call in the place of `function`. `to` is the type of a reduction or a compute."""
    if isinstance(function, Definition):
        return function.emulate_inner  # type: ignore[attr-defined]
    if not callable(function) or type(function).__hash__ is None:
        return function
    on_numbers, kind = keywords.on_numbers(function), keywords.REDUCERS.get(function)
    if not (on_numbers or kind or function in _KEYWORDS):
        return function

    def call(*given: Any, **named: Any) -> Any:
        given = tuple(map(_number, given))
        try:
            if on_numbers and not named and all(map(is_number, given)):
                return on_numbers(*given)
            if kind and not named and len(given) == 1 and not is_array(given[0]):
                return _reduce(kind, to, given[0])
            if function is keywords.compute and to:
                return keywords.compute(given[0], given[1], to.dtype)
            return function(*given, **named)
        except DlcompError as error:
            if type(error) is not DlcompError or error.message.startswith(place.rsplit(":", 2)[0]):
                raise
            raise DlcompError(f"{place}: {error.message}", error.hint) from None

    return call


def _reduce(kind: str, to: Type | None, terms: Iterable[Any]) -> Any:
    combine = arithmetic.REDUCTIONS[kind]
    if to is not None:
        return reduce(combine, map(_number, terms), arithmetic.neutral(kind, to))
    return reduce(combine, terms, *([int(kind == "prod")] if kind in {"sum", "prod"} else []))


class _Elements:
    """Checks indices and converts what is stored, as native code does."""

    __slots__ = ("array", "combine", "place")

    def __init__(self, place: str, combine: Callable[..., Any] | None, array: Any) -> None:
        self.place, self.combine, self.array = place, combine, array

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.array, np.ndarray):
            for at, size in zip(index if type(index) is tuple else (index,), self.array.shape):
                if isinstance(at, slice):
                    continue
                if not isinstance(at, int | np.integer):
                    break
                if not 0 <= (at := size + at if type(at) is FromEnd else at) < size:
                    raise OutOfRange(f"{self.place}: {OUT_OF_RANGE.format(at, size)}")
        return self.array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        is_array = isinstance(self.array, np.ndarray)
        old = self[index] if is_array or self.combine else None
        value = self.combine(old, value) if self.combine else value
        if is_array and type(value) is not type(old) and type(old) in TYPES:
            value = _convert(TYPES[type(old)], value)
        elif isinstance(old, np.ndarray) and old.dtype.kind in "iu":  # NumPy does not saturate.
            value = np.vectorize(partial(_convert, Type(old.dtype)), [old.dtype])(value)
        self.array[index] = value
