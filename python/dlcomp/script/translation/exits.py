"""Replaces `break`, `continue` and early returns by flags, since `scf` has no jumps."""

import ast
from collections.abc import Iterator, Sequence

from dlcomp.script.source import Node
from dlcomp.script.translation.syntax import expression, placed

RESULT = "_result"
_RETURNED = "_returned"


def without_exits(definition: ast.FunctionDef) -> list[ast.stmt]:
    """The body, in which at most the last statement returns."""
    body = definition.body
    if not any(isinstance(x, ast.Return) for x in _own(body) if x is not body[-1]):
        return _block(body, None, keeps_return=True)
    last = body[-1]
    start = [_set(_RETURNED, "False", last), _set(RESULT, "_UNSET", definition)]
    falls_off = [] if _always_returns(body) else [placed(ast.Return(None), last)]
    result = placed(ast.Return(expression(RESULT, last)), last)
    return [*start, *_block([*body, *falls_off], None), result]


def _always_returns(body: Sequence[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.Return()]:
            return True
        case [ast.If(_, then, otherwise)]:
            return _always_returns(then) and _always_returns(otherwise)
        case [ast.While(ast.Constant(True), inner)]:
            return not any(isinstance(x, ast.Break) for x in _own(inner, into_loops=False))
    return False


def _own(body: Sequence[ast.stmt], into_loops: bool = True) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        is_loop = isinstance(statement, ast.For | ast.While)
        if isinstance(statement, ast.If | ast.For | ast.While) and (into_loops or not is_loop):
            yield from _own([*statement.body, *statement.orelse], into_loops)
        elif isinstance(statement, ast.For | ast.While):  # Exits in `else` are the outer loop's.
            yield from _own(statement.orelse, into_loops)


def _set(flag: str, value: str, at: Node) -> ast.stmt:
    return placed(ast.Assign([ast.Name(flag, ast.Store())], expression(value, at)), at)


def _flag(exit: type[ast.stmt], loop: ast.stmt | None) -> str:
    assert loop is not None
    return f"_{exit.__name__.lower()}{loop.lineno}"


def _raised(body: Sequence[ast.stmt], loop: ast.stmt | None, *exits: type[ast.stmt]) -> list[str]:
    """The flags that `body` may set."""
    kinds = {type(x) for x in _own(body, into_loops=False)}
    returns = any(isinstance(x, ast.Return) for x in _own(body))
    return [_flag(x, loop) for x in exits if x in kinds] + [_RETURNED] * returns


def _unless(flags: Sequence[str], body: list[ast.stmt], at: Node) -> list[ast.stmt]:
    if not (flags and body):
        return body
    return [placed(ast.If(expression(f"not ({' | '.join(flags)})", at), body, []), at)]


def _block(
    body: Sequence[ast.stmt], loop: ast.stmt | None, keeps_return: bool = False
) -> list[ast.stmt]:
    result: list[ast.stmt] = []
    for number, statement in enumerate(body):
        if keeps_return and isinstance(statement, ast.Return):
            return [*result, statement]
        result += _statement(statement, loop)
        if flags := _raised([statement], loop, ast.Break, ast.Continue):
            return result + _unless(flags, _block(body[number + 1 :], loop), statement)
    return result


def _statement(node: ast.stmt, loop: ast.stmt | None) -> list[ast.stmt]:
    if isinstance(node, ast.Break | ast.Continue):
        return [_set(_flag(type(node), loop), "True", node)]
    if isinstance(node, ast.Return):
        value = node.value or ast.Constant(None)
        keep = placed(ast.Assign([ast.Name(RESULT, ast.Store())], value), node)
        return [keep, _set(_RETURNED, "True", node)]
    if isinstance(node, ast.If):
        branches = (_block(x, loop) for x in (node.body, node.orelse))
        return [placed(ast.If(node.test, *branches), node)]
    if not isinstance(node, ast.For | ast.While):
        return [node]
    ends = _raised(node.body, node, ast.Break)
    skips = [x for x in _raised(node.body, node, ast.Continue) if x != _RETURNED]
    before = [_set(flag, "False", node) for flag in ends if flag != _RETURNED]
    body = [*(_set(flag, "False", node) for flag in skips), *_block(node.body, node)]
    after = _unless(ends, _block(node.orelse, loop), node)
    if isinstance(node, ast.For):
        again: ast.stmt = ast.For(node.target, node.iter, _unless(ends, body, node), [])
    else:
        tests = [*(expression(f"not {flag}", node) for flag in ends), node.test]
        again = ast.While(ast.BoolOp(ast.And(), tests) if ends else node.test, body, [])
    return [*before, placed(again, node), *after]
