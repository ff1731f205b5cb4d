"""Builds and recognises pieces of Python's syntax tree."""

import ast
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from dlcomp.script.source import Node

NodeT = TypeVar("NodeT", bound=ast.AST)

PYTHONS_OWN: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
"""The operators, for what is not a number."""


def placed(node: NodeT, at: Node) -> NodeT:
    """Gives new nodes the place of the one that they stand for."""
    for inner in ast.walk(node):
        if not hasattr(inner, "lineno"):
            ast.copy_location(inner, at)
    return node


def expression(text: str, at: Node) -> ast.expr:
    tree = ast.parse(text, mode="eval").body
    for inner in ast.walk(tree):
        ast.copy_location(inner, at)
    return tree


def is_call_of(node: ast.AST, *names: str) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name in names
    return False


def is_literal(node: ast.expr) -> bool:
    """Such as `2**64 - 1`. It is computed exactly, where other ints wrap around at 64 bits."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Pow() | ast.LShift(), right):
            is_small = isinstance(right, ast.Constant) and right.value in range(1024)
            is_bounded = is_small or not isinstance(node.op, ast.Pow | ast.LShift)
            return is_literal(left) and is_literal(right) and is_bounded
        case ast.UnaryOp(ast.USub(), operand):
            return is_literal(operand)
    return isinstance(node, ast.Constant) and type(node.value) is int


def operator_of(
    node: ast.BinOp | ast.UnaryOp | ast.Compare,
) -> tuple[type[ast.AST], list[ast.expr]]:
    """And its operands."""
    if isinstance(node, ast.Compare):
        return type(node.ops[0]), [node.left, *node.comparators]
    return type(node.op), [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
