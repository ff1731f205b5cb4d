"""Infers the bounds of a `compute` and of its reduction axes from the indices that they are in.

A variable that is a whole index runs over that axis, and all such axes must be equally long. It
stops sooner if it is also shifted, as in `a[i] + a[i + 1]`. Any other variable gets the most
iterations that keep its indices in range, once the other variables in these are known.
"""

import ast
from collections.abc import Iterator

from dlcomp.errors import DlcompError
from dlcomp.script.translation.syntax import expression

Term = tuple[str, str | None]
"""A coefficient, and the variable that it multiplies, if any. Both are Python text."""


def same_size(variable: str, *extents: int) -> int:
    for extent in extents:
        if extent != extents[0]:
            raise DlcompError(unequal_axes(variable).format(extents[0], extent))
    return extents[0]


def unequal_axes(variable: str) -> str:
    return f"the axes that '{variable}' runs over must be equal, but are {{}} and {{}}"


def infer_bounds(call: ast.Call) -> None:
    """Writes the shape and the bounds that are missing into `call`."""
    element = next((x for x in call.args[:2] if isinstance(x, ast.Lambda)), None)
    if element is None:
        return
    outer = [x.arg for x in element.args.args]
    loops = [x for x in ast.walk(element) if isinstance(x, ast.comprehension)]
    extents: dict[str, str] = {}
    if is_shaped := call.args[0] is not element:
        shape = ast.unparse(call.args[0])
        extents = {x: f"_as_shape({shape})[{axis}]" for axis, x in enumerate(outer)}
    open_loops: list[tuple[str, ast.Call]] = []
    for loop in loops:
        match loop:
            case ast.comprehension(ast.Name(name), ast.Call(args=[]) as axis):
                open_loops.append((name, axis))
            case ast.comprehension(ast.Name(name), ast.Call(args=[extent])):
                extents[name] = ast.unparse(extent)
    variables = {*outer, *(x.target.id for x in loops if isinstance(x.target, ast.Name))}
    wanted = [*([] if is_shaped else outer), *(name for name, _ in open_loops)]
    _solve(wanted, list(_indices(element, variables)), extents)
    for name, axis in open_loops:
        axis.args = [expression(extents[name], axis)]
    if not is_shaped:
        call.args.insert(0, expression(f"({''.join(f'{extents[x]},' for x in outer)})", call))


def _solve(wanted: list[str], indices: list[tuple[str, list[Term]]], known: dict[str, str]) -> None:
    for name in wanted:
        if axes := [size for size, terms in indices if terms == [("1", name)]]:
            whole = f"_same_size({name!r}, {', '.join(dict.fromkeys(axes))})"
            shifted = [*_limits(name, [x for x in indices if x[1] != [("1", name)]], {})]
            known[name] = _least([whole, *shifted]) if shifted else whole
    while missing := [name for name in wanted if name not in known]:
        found = {name: [*_limits(name, indices, known)] for name in missing}
        if not any(found.values()):
            hint = "give `compute` a shape, or `reduce_axis` an extent"
            raise DlcompError(f"cannot infer the range of '{missing[0]}'", hint)
        known |= {x: _least(y) for x, y in found.items() if y}


def _least(limits: list[str]) -> str:
    return f"max(0, min([{', '.join(limits)}]))"


def _limits(
    name: str, indices: list[tuple[str, list[Term]]], known: dict[str, str]
) -> Iterator[str]:
    for size, terms in indices:
        own = [coefficient for coefficient, variable in terms if variable == name]
        others = [(coefficient, variable) for coefficient, variable in terms if variable != name]
        if len(own) != 1 or own[0].startswith("-"):
            continue
        if all(variable is None or variable in known for _, variable in others):
            greatest = [
                coefficient if variable is None else f"{coefficient} * ({known[variable]} - 1)"
                for coefficient, variable in others
                if variable is None or not coefficient.startswith("-")
            ]
            yield f"({size} - 1 - ({' + '.join(greatest) or 0})) // ({own[0]}) + 1"


def _indices(node: ast.AST, variables: set[str]) -> Iterator[tuple[str, list[Term]]]:
    """The size of each axis that is indexed linearly, and the terms of its index."""
    if isinstance(node, ast.IfExp | ast.BoolOp):  # What is under a condition may be out of range.
        node = node.test if isinstance(node, ast.IfExp) else node.values[0]
    if isinstance(node, ast.Subscript) and not _mentions(node.value, variables):
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        for axis, index in enumerate(indices):
            if (terms := _terms(index, variables)) is not None:
                yield f"{ast.unparse(node.value)}.shape[{axis}]", terms
    for child in ast.iter_child_nodes(node):
        yield from _indices(child, variables)


def _mentions(node: ast.AST, variables: set[str]) -> bool:
    return any(isinstance(x, ast.Name) and x.id in variables for x in ast.walk(node))


def _terms(index: ast.expr, variables: set[str]) -> list[Term] | None:
    """None unless `index` is linear. A coefficient counts as positive unless it follows a minus."""
    if not _mentions(index, variables):
        return [(f"({ast.unparse(index)})", None)]
    match index:
        case ast.Name(name):
            return [("1", name)]
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            first, second = _terms(left, variables), _terms(right, variables)
            if first is not None and second is not None:
                return first + (second if isinstance(sign, ast.Add) else _negated(second))
        case ast.BinOp(left, ast.Mult(), right):
            scaled, scale = (left, right) if _mentions(left, variables) else (right, left)
            if not _mentions(scale, variables) and (terms := _terms(scaled, variables)):
                return [(f"{coefficient} * ({ast.unparse(scale)})", x) for coefficient, x in terms]
    return None


def _negated(terms: list[Term]) -> list[Term]:
    return [(x[1:] if x.startswith("-") else f"-{x}", variable) for x, variable in terms]
