"""The reverse of `operations`, for the ops of `dlgraph` and the arithmetic on sizes."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DECLARED, Tensor, current_context
from dlcomp.dialects.dlgraph.host import Weight
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError, require

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: sizes.floordiv,
    ast.Eq: sizes.equal,
    ast.NotEq: lambda a, b: 1 - sizes.equal(a, b),
    ast.LtE: sizes.less_equal,
    ast.GtE: lambda a, b: sizes.less_equal(b, a),
    ast.Lt: lambda a, b: sizes.less_equal(a + 1, b),
    ast.Gt: lambda a, b: sizes.less_equal(b + 1, a),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "wrap": lambda x, _: x,
    "unsigned": lambda x, _: x,
    "min": sizes.minimum,
    "max": sizes.maximum,
    "float": float,
    "np.dtype": np.dtype,
    "np.array": np.array,
}


class Expressions:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {}

    def call(self, name: str, arguments: list[Any]) -> Any:
        require(name in _FUNCTIONS, f"cannot read a call of {name} back")
        return _FUNCTIONS[name](*arguments)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.value, items))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.BinOp(a, kind, b) | ast.Compare(a, [kind], [b]) if type(kind) in _OPERATORS:
                return _OPERATORS[type(kind)](self.value(a), self.value(b))
            case ast.IfExp(test, then, otherwise):
                return sizes.select(*map(self.value, (test, then, otherwise)))
            case ast.Subscript(ast.Attribute(tensor, "shape"), axis):
                return self.value(tensor).shape[self.value(axis)]
            case ast.Attribute(ast.Name("np" | "ml_dtypes"), name):
                return np.dtype(name)
            case ast.Call(ast.Name("evaluate"), [ast.Constant(name)], fields) if name in DECLARED:
                given = {str(x.arg): self.value(x.value) for x in fields}
                found = variables(DECLARED[name](**given).create().results)
                return found[0] if len(found) == 1 else found
            case ast.Call(ast.Attribute(array, "reshape"), [shape]):
                return self._constant(array, self.value(shape))
            case ast.Call(function, arguments, []):
                return self.call(ast.unparse(function), [*map(self.value, arguments)])
        raise DlcompError(f"cannot read `{ast.unparse(node)}` back")

    def _constant(self, node: ast.expr, shape: tuple[int, ...]) -> Any:
        match node:
            case ast.Call(ast.Attribute(ast.Subscript(ast.Name("weights"), key), "view"), [dtype]):
                return Weight(self.value(key), self.value(dtype), shape).build()
        return self.value(node).reshape(shape)


def variables(values: Sequence[ir.Value]) -> list[Any]:
    size = current_context().analysis.size
    for value in values:
        is_known = isinstance(value.type, ir.RankedTensorType) or str(value.type) in ("index", "i1")
        require(is_known, f"only tensors and sizes can be read back, not {value.type}")
    return [Tensor(x) if isinstance(x.type, ir.RankedTensorType) else size(x) for x in values]
