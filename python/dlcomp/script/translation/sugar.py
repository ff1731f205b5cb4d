"""Rewrites a script's tree into a smaller language, for emulation and compilation alike."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from dlcomp.errors import DlcompError
from dlcomp.script.source import Node, Source
from dlcomp.script.translation.inference import infer_bounds
from dlcomp.script.translation.syntax import expression, is_call_of, placed

_EQUATION = re.compile(r"[a-zA-Z]*(,[a-zA-Z]*)*(->[a-zA-Z]*)?")


class FromEnd(int):
    """An index that is written as a negative number. Only those count from the end."""


def desugared(source: Source) -> ast.FunctionDef:
    definition = source.parse()
    _Sugar(source).generic_visit(definition)
    return ast.fix_missing_locations(definition)


class _Sugar(ast.NodeTransformer):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.axes: dict[str, ast.expr] = {}
        """The `reduce_axis(...)` that each name has been given."""

    @contextmanager
    def _blaming(self, node: Node) -> Iterator[None]:
        try:
            yield
        except DlcompError as error:
            raise self.source.blame(node, error) from None

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """a < b < c is a < b and b < c."""
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        pairs: list[ast.expr] = [
            ast.Compare(copy.deepcopy(left), [operator], [right])
            for left, operator, right in zip(sides, node.ops, sides[1:])
        ]
        return node if len(pairs) == 1 else placed(ast.BoolOp(ast.And(), pairs), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        def marked(index: ast.expr) -> ast.expr:
            match index:
                case ast.UnaryOp(ast.USub(), ast.Constant(int(count))) if count > 0:
                    return expression(f"_FromEnd({-count})", index)
            return index

        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = [*map(marked, node.slice.elts)]
        node.slice = marked(node.slice)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        result: ast.AST = self.visit(placed(plain, node))
        return result

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """`k = reduce_axis(n)` only gives a name to the axis: its uses get the call."""
        target, value = node.targets[0], node.value
        pairs = [(target, value)]
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = list(zip(target.elts, value.elts))
        axes = {
            x.id: y for x, y in pairs if isinstance(x, ast.Name) and is_call_of(y, "reduce_axis")
        }
        self.generic_visit(node)
        self.axes |= axes
        return placed(ast.Pass(), node) if pairs and len(axes) == len(pairs) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        with self._blaming(node):
            if is_call_of(node, "sum", "prod", "min", "max"):
                return self._as_generator(node)
            if is_call_of(node, "einsum") and node.args and isinstance(node.args[0], ast.Constant):
                return _einsum(node, node.args[0].value)
            if is_call_of(node, "compute"):
                infer_bounds(node)
        return node

    def _as_generator(self, call: ast.Call) -> ast.Call:
        """sum(x, axis=k) is sum(x for k in reduce_axis(...))."""
        match call.args, call.keywords:
            case [element], [ast.keyword("axis", axis)]:
                axes = axis.elts if isinstance(axis, ast.Tuple | ast.List) else [axis]
                names = [x.id for x in axes if isinstance(x, ast.Name) and x.id in self.axes]
                if len(names) < len(axes):
                    raise DlcompError("an axis must be a variable that `reduce_axis` has made")
                loops = [
                    ast.comprehension(ast.Name(x, ast.Store()), copy.deepcopy(self.axes[x]), [], 0)
                    for x in names
                ]
                call.args, call.keywords = [placed(ast.GeneratorExp(element, loops), call)], []
        return call


def _einsum(call: ast.Call, equation: object) -> ast.expr:
    """A `compute`, in a function of the operands."""
    text = equation.replace(" ", "") if isinstance(equation, str) else "?"
    if not _EQUATION.fullmatch(text):
        raise DlcompError(f"{equation!r} is not an equation such as 'ik,kj->ij'")
    left, arrow, result = text.partition("->")
    terms, counts = left.split(","), Counter(left.replace(",", ""))
    result = result if arrow else "".join(sorted(x for x in counts if counts[x] == 1))
    if len(terms) != len(call.args) - 1:
        raise DlcompError(f"the equation has {len(terms)} operands, not {len(call.args) - 1}")
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise DlcompError("each letter of the result must come once, and from an operand")
    element = " * ".join(f"_x{n}[{', '.join(term) or '()'}]" for n, term in enumerate(terms))
    if loops := [f"for {letter} in reduce_axis()" for letter in counts if letter not in result]:
        element = f"sum({element} {' '.join(loops)})"
    operands = ", ".join(f"_x{n}" for n in range(len(terms)))
    body = f"compute(lambda {', '.join(result)}: {element})"
    function = expression(f"lambda {operands}: {body}", call)
    assert isinstance(function, ast.Lambda) and isinstance(function.body, ast.Call)
    infer_bounds(function.body)
    return placed(ast.Call(function, call.args[1:], []), call)
