"""Translates the expressions of a script, apart from calls."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.script.definition import Definition
from dlcomp.script.semantics import arithmetic, numbers
from dlcomp.script.semantics.numbers import BOOL, Computed
from dlcomp.script.source import Beyond, Node
from dlcomp.script.translation import indices, slices
from dlcomp.script.translation.indices import Index
from dlcomp.script.translation.kernel import Array, AsSize, Kernel, Span
from dlcomp.script.translation.scopes import CHOICE, Lessons, Retry, Scopes, joined, type_of
from dlcomp.script.translation.sugar import FromEnd
from dlcomp.script.translation.syntax import PYTHONS_OWN, is_literal, operator_of


@dataclass(frozen=True)
class Closure:
    node: ast.Lambda
    frame: "Expressions"
    scopes: list[Any]


def is_known(x: Any) -> bool:
    if isinstance(x, tuple | list):
        return all(map(is_known, x))
    return not isinstance(x, Index | Computed | Array | Closure)


class Expressions:
    """A value is an `Index`, a `Computed`, an `Array`, or any Python object that is known now."""

    def __init__(self, definition: Definition, kernel: Kernel, scopes: Scopes) -> None:
        self.definition, self.kernel, self.scopes = definition, kernel, scopes
        self.namespace = definition.namespace()

    @property
    def lessons(self) -> Lessons:
        return self.scopes.lessons

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        source = self.definition.source
        name = source.file.encode(errors="replace").decode()
        try:
            with ir.Location.file(name, node.lineno, source.column(node)):
                yield
        except DlcompError as error:
            raise source.blame(node, error) from None

    def value(self, node: ast.expr) -> Any:
        with self.at(node):
            if (method := getattr(self, f"_{type(node).__name__.lower()}", None)) is None:
                raise Beyond("a script cannot compile this kind of expression")
            return method(node)

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self.values(node.elts)

    _list = _tuple

    def values(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        found: list[Any] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            found += self.items(self.value(node.value)) if is_starred else [self.value(node)]  # type: ignore[attr-defined]
        return tuple(found)

    @staticmethod
    def items(x: Any) -> tuple[Any, ...]:
        if not isinstance(x, tuple | list):
            raise Beyond("only a tuple or a list can be taken apart")
        return tuple(x)

    def _slice(self, node: ast.Slice) -> slice:
        parts = (node.lower, node.upper, node.step)
        return slice(*(x and self.constant(self.value(x), "a slice's bound") for x in parts))

    def _joinedstr(self, node: ast.JoinedStr) -> str:
        """What is not known yet is shown as it is written."""

        def text(part: ast.expr) -> str:
            inner = part.value if isinstance(part, ast.FormattedValue) else part
            return str(x) if is_known(x := self.value(inner)) else f"<{ast.unparse(inner)}>"

        return "".join(map(text, node.values))

    def _lambda(self, node: ast.Lambda) -> Closure:
        return Closure(node, self, list(self.scopes.open))

    def _name(self, node: ast.Name) -> Any:
        name = node.id
        if self.scopes.find(name) or name in self.definition.local_names:
            return self.scopes.read(name)
        if name not in self.namespace:
            raise DlcompError(f"the name '{name}' is not defined")
        return self.from_outside(self.namespace[name], name)

    def from_outside(self, x: Any, name: str = "table") -> Any:
        return self.kernel.captured_array(x, name) if isinstance(x, np.ndarray) else x

    def _attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Array):
            shape = tuple(map(indices.index, owner.shape))
            size = indices.index(sizes.product(owner.shape))
            known = {"shape": shape, "dtype": owner.buffer.dtype, "ndim": len(shape), "size": size}
        elif (to := type_of(owner)) is not None:
            known = {} if to.is_weak else {"dtype": to.dtype}
        elif is_known(owner) and hasattr(owner, name):
            return self.from_outside(getattr(owner, name), name)
        else:
            known = {}
        if name not in known:
            hint = f"the attributes are {', '.join(known)}" if known else None
            raise Beyond(f"a script cannot use the attribute '{name}' here", hint)
        return known[name]

    def _subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Array):
            part = self.part_of(owner, node.slice)
            return part if part.shape else self.kernel.load(part, ())
        if not isinstance(owner, tuple | list | dict | str):
            raise DlcompError("only an array, a tuple or a list can be indexed")
        is_shape = isinstance(node.value, ast.Attribute) and node.value.attr == "shape"
        with self.at(node.slice):
            at = self.value(node.slice)
            if not isinstance(at, slice | str):
                at = self.constant(at, f"an index of a {'shape' if is_shape else 'list'}")
            try:
                return self.from_outside(owner[at])
            except (LookupError, TypeError):
                raise DlcompError(f"there is no item {at!r} among these {len(owner)}") from None

    def part_of(self, array: Array, node: ast.expr) -> Array:
        nodes = node.elts if isinstance(node, ast.Tuple) else [node]
        entries = [
            y for x in nodes for y in ([x] if isinstance(x, ast.Slice) else self.values([x]))
        ]
        if not isinstance(node, ast.Tuple) and isinstance(entries[0], tuple):
            entries = [*entries[0]]
        if any(x is None for x in entries):
            raise Beyond("a script cannot add an axis to an array")
        if dots := [number for number, x in enumerate(entries) if x is ...]:
            entries[dots[0] : dots[0] + 1] = [ast.Slice()] * (len(array.shape) + 1 - len(entries))
        if len(entries) > len(array.shape):
            raise DlcompError(f"{len(entries)} indices for an array of rank {len(array.shape)}")
        return array.part([*map(self._entry, entries, array.shape)])

    def _entry(self, x: Any, size: Size) -> Size | Span:
        if not isinstance(x, ast.Slice):
            return size + int(x) if isinstance(x, FromEnd) else self.size(x, "an index")
        start, stop = (
            self.size(self.value(y), "a bound") if y else None for y in (x.lower, x.upper)
        )
        step = self.constant(self.value(x.step), "the step of a slice") if x.step else 1
        return slices.span_of(size, start, stop, step)

    def size(self, x: Any, what: str) -> Size:
        if (to := type_of(x)) is None or not to.is_integer:
            problem = Beyond if to is None else DlcompError
            raise problem(f"{what} must be an integer, not {to or type(x).__name__}")
        if isinstance(x, Index):
            return x.size
        if not isinstance(x := self.kernel.number(x), Computed):
            return int(numbers.convert(x, numbers.INT))
        if x.size is not None:
            return x.size
        if x.arguments and not x.arguments <= self.lessons.sizes:
            self.lessons.sizes |= x.arguments
            raise Retry
        return self.kernel.opaque_size(x)

    def constant(self, x: Any, what: str) -> int:
        """An integer argument that is needed here becomes a constant."""
        if isinstance(size := self.size(x, what), int):
            return size
        ports = [x for x in self.kernel.interface.ports if isinstance(x, AsSize)]
        leaves = {port.symbol: port.leaf.number for port in ports}
        if sizes.symbols(size) <= leaves.keys():
            self.lessons.constants |= {leaves[symbol] for symbol in sizes.symbols(size)}
            raise Retry
        hint = "the variable of a `const_range` is one, and so is a size that has no name"
        raise DlcompError(f"{what} must be a constant", hint)

    def _binop(self, node: ast.BinOp | ast.UnaryOp | ast.Compare) -> Any:
        operator, nodes = operator_of(node)
        operands = [self.value(x) for x in nodes]
        return (
            PYTHONS_OWN[operator](*operands)
            if is_literal(node)
            else self.apply(operator, *operands)
        )

    _unaryop = _compare = _binop

    def apply(self, operation: Any, *operands: Any) -> Any:
        """`operation` is an operator's class, or a function of numbers."""
        if (result := indices.apply(operation, *operands)) is not None:
            return result
        is_operator = isinstance(operation, type)
        function = arithmetic.OPERATORS.get(operation) if is_operator else operation
        if function is None or any(type_of(x) is None for x in operands):
            return self._on_others(operation, operands)
        given = [self.kernel.number(x) for x in operands]
        result = function(*given)
        if isinstance(result, Computed) and indices.keeps_sizes(operation):
            if result.type == numbers.INT and len(given) == 1 and given[0].size is not None:
                return self.apply(operation, Index(given[0].size))
            sources = [x.arguments for x in given if isinstance(x, Computed)]
            if result.type.is_integer and None not in sources:
                return replace(result, arguments=frozenset().union(*filter(None, sources)))
        return result

    def _on_others(self, operation: Any, operands: tuple[Any, ...]) -> Any:
        """Such as joining tuples, or comparing dtypes."""
        if all(isinstance(x, tuple) for x in operands) and operation in {ast.Eq, ast.NotEq}:
            same = len(operands[0]) == len(operands[1])
            for pair in zip(*operands):
                same = self.apply(ast.BitAnd, same, self.apply(ast.Eq, *pair))
            return same if operation is ast.Eq else self.apply(ast.Not, same)
        is_structural = operation in {ast.Is, ast.IsNot} and any(x is None for x in operands)
        is_structural |= operation in {ast.Add, ast.Mult} and isinstance(operands[0], tuple)
        if operation not in PYTHONS_OWN or not (is_structural or is_known(operands)):
            raise Beyond("a script computes on numbers only", "loop over the elements")
        try:
            return PYTHONS_OWN[operation](*operands)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise DlcompError(str(error)) from None

    def truth(self, x: Any) -> bool | Index | Computed:
        if isinstance(x, Index):
            return x if x.is_condition else indices.index(1 - sizes.equal(x.size, 0), True)  # type: ignore[return-value]
        if type_of(x) is not None:
            return numbers.convert(self.kernel.number(x), BOOL)  # type: ignore[no-any-return]
        if isinstance(x, Array):
            raise Beyond("an array is neither true nor false")
        return bool(x)

    def _ifexp(self, node: ast.IfExp) -> Any:
        test = self.truth(self.value(node.test))
        return self._choose(
            node, test, lambda: self.value(node.body), lambda: self.value(node.orelse)
        )

    def _boolop(self, node: ast.BoolOp, first: int = 0) -> Any:
        left = self.value(node.values[first])
        if first + 1 == len(node.values):
            return left
        choices = [lambda: self._boolop(node, first + 1), lambda: left]
        then, otherwise = choices if isinstance(node.op, ast.And) else choices[::-1]
        return self._choose(node if first == 0 else None, self.truth(left), then, otherwise)

    def _choose(self, node: Node | None, test: Any, *choices: Callable[[], Any]) -> Any:
        """Only the one that is chosen is computed."""
        if isinstance(test, bool):
            return choices[0 if test else 1]()
        kernel = self.kernel
        draft = ir.Operation.create("scf.execute_region", regions=2)
        blocks, outcomes = [region.blocks.append() for region in draft.regions], []
        for block, choice in zip(blocks, choices, strict=True):
            with kernel.inside(block):
                outcomes.append(choice())
        to = joined(joined(joined(None, outcomes[0]), outcomes[1]), outcomes[0])
        if node is not None:
            self.scopes.note_cast(node, CHOICE, to)
        given = [size for x in (test, *outcomes) if (size := indices.size_of(x)) is not None]
        if len(given) == 3 and not any(map(walk.operations, blocks)):
            draft.erase()
            return indices.index(_selected(*given, is_logic=to == BOOL), to == BOOL)
        values = []
        for block, outcome in zip(blocks, outcomes, strict=True):
            with kernel.inside(block):
                values.append(numbers.register(numbers.convert(kernel.number(outcome), to)))
                ir.Operation.create("scf.yield", operands=values[-1:])
        flag = kernel.number(test).value
        choice = ir.Operation.create("scf.if", [values[0].type], [flag], regions=2)
        for block, region in zip(blocks, choice.regions, strict=True):
            block.append_to(region)
        draft.erase()
        return Computed(choice.result, to)


def _selected(test: Size, then: Size, otherwise: Size, *, is_logic: bool) -> Size:
    if is_logic and otherwise in (test, 0):
        return test * then
    if is_logic and then in (test, 1):
        return sizes.maximum(test, otherwise)
    return sizes.select(test, then, otherwise)
