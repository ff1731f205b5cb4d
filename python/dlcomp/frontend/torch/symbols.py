"""PyTorch's symbolic numbers, which are SymPy expressions, as sizes and scalars of `dlgraph`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import sympy
import torch

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT64, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import elementwise
from dlcomp.frontend.nn.arrays import ceil
from dlcomp.frontend.nn.conversion import convert

SYMBOLIC = torch.SymInt, torch.SymBool, torch.SymFloat
Number = Size | Tensor
"""A truth value is a size that is 0 or 1, and a float is a float64 tensor of rank 0."""


def _floor_divide(a: Size, b: Size) -> Size:
    sign = 2 * sizes.less_equal(0, b) - 1
    return sizes.floordiv(a * sign, b * sign)


def _on_integers(function: Callable[..., Tensor]) -> Callable[..., Size]:
    """For one that the formulas of sizes lack."""
    return lambda *each: build.item(function(*(build.scalar(x, INT64) for x in each)))


_ROUNDED_QUOTIENTS: dict[str, Callable[[Size, Size], Size]] = {
    "FloorToInt": _floor_divide,
    "CeilToInt": lambda a, b: -_floor_divide(-a, b),
}
"""Of two sizes. They stay formulas, so later sizes can be told from them."""
_ON_SIZES: dict[str, Any] = {
    **dict.fromkeys(["FloorDiv", "CleanDiv"], _floor_divide),
    **dict.fromkeys(["Mod", "PythonMod"], lambda a, b: a - _floor_divide(a, b) * b),
    "PowByNatural": _on_integers(elementwise.power),
    "BitwiseFn_bitwise_and": _on_integers(build.bitwise_and),
    "BitwiseFn_bitwise_or": _on_integers(build.bitwise_or),
    "BitwiseFn_bitwise_xor": _on_integers(build.bitwise_xor),
    "Abs": lambda x: sizes.maximum(x, -x),
    "Add": lambda *terms: sizes.total(terms),
    "Mul": lambda *factors: sizes.product(factors),
    "Pow": lambda base, exponent: sizes.product([base] * exponent),
    "Max": lambda *each: reduce(sizes.maximum, each),
    "Min": lambda *each: reduce(sizes.minimum, each),
    "Equality": sizes.equal,
    "Unequality": lambda a, b: 1 - sizes.equal(a, b),
    "LessThan": sizes.less_equal,
    "GreaterThan": lambda a, b: sizes.less_equal(b, a),
    "StrictLessThan": lambda a, b: sizes.less_equal(a + 1, b),
    "StrictGreaterThan": lambda a, b: sizes.less_equal(b + 1, a),
    "And": lambda *each: sizes.product(each),
    "Or": lambda *each: reduce(sizes.maximum, each),
    "Not": lambda truth: 1 - truth,
}
_ON_FLOATS: dict[str, Any] = {
    "Add": lambda *terms: reduce(build.add, terms),
    "Mul": lambda *factors: reduce(build.mul, factors),
    "Pow": build.power,
    "Max": lambda *each: reduce(build.maximum, each),
    "Min": lambda *each: reduce(build.minimum, each),
    "Equality": lambda a, b: build.item(build.equal(a, b)),
    "Unequality": lambda a, b: 1 - build.item(build.equal(a, b)),
    "LessThan": lambda a, b: build.item(build.less_equal(a, b)),
    "GreaterThan": lambda a, b: build.item(build.less_equal(b, a)),
    "StrictLessThan": lambda a, b: build.item(build.less(a, b)),
    "StrictGreaterThan": lambda a, b: build.item(build.less(b, a)),
    **dict.fromkeys(["Mod", "PythonMod"], elementwise.mod),
    "Abs": build.absolute,
    "ToFloat": lambda x: x,
    "IntTrueDiv": build.div,
    "FloatTrueDiv": build.div,
    "FloatPow": build.power,
    "OpaqueUnaryFn_sqrt": build.sqrt,
    "TruncToInt": lambda x: build.item(convert(x, INT64)),
    "FloorToInt": lambda x: build.item(convert(build.floor(x), INT64)),
    "CeilToInt": lambda x: build.item(convert(ceil(x), INT64)),
    "RoundToInt": lambda x: build.item(convert(build.round_even(x), INT64)),
}


def expression(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def follows_from(expr: sympy.Basic, known: Collection[sympy.Basic]) -> bool:
    """Whether compiled code can compute it."""
    if expr in known or expr.is_Integer or expr.is_Float or expr in (sympy.true, sympy.false):
        return True
    name = type(expr).__name__
    if name == "Pow" and not (expr.args[1].is_Integer and expr.args[1] > 0):
        return False
    is_listed = name in _ON_SIZES or name in _ON_FLOATS
    return is_listed and all(follows_from(part, known) for part in expr.args)


@dataclass
class Symbols:
    known: dict[sympy.Basic, Number] = field(default_factory=dict)

    def number(self, traced: Any) -> Number:
        if not follows_from(expr := expression(traced), self.known):
            raise DlcompError(f"cannot compute the symbolic number {expr}")
        return self._computed(expr)

    def size(self, traced: Any) -> Size:
        if isinstance(traced, int):
            return traced
        if isinstance(size := self.number(traced), Tensor):
            raise DlcompError(f"{traced} is no integer")
        return size

    def learn(self, traced: Any, value: Number) -> None:
        """Takes `value` for `traced`, unless that is known. From `2*n + 1` it learns `n`."""
        if follows_from(expr := expression(traced), self.known):
            return
        if not isinstance(value, Tensor) and isinstance(expr, sympy.Expr):
            shift, rest = expr.as_coeff_Add()
            scale, rest = rest.as_coeff_Mul()
            if shift.is_Integer and scale.is_Integer and scale > 0:
                expr, value = rest, sizes.floordiv(value - int(shift), int(scale))
            value = sizes.maximum(value, 0) if expr.is_nonnegative else value
        self.known[expr] = value

    def _computed(self, expr: sympy.Basic) -> Number:
        if expr.is_Integer or expr in (sympy.true, sympy.false):
            return int(expr) if expr.is_Integer else int(bool(expr))
        if expr.is_Float:
            return build.constant(float(expr), FLOAT64)
        if expr not in self.known:
            self.known[expr] = self._applied(type(expr).__name__, expr.args)
        return self.known[expr]

    def _applied(self, name: str, arguments: Sequence[sympy.Basic]) -> Number:
        if name in _ROUNDED_QUOTIENTS and type(arguments[0]).__name__ == "IntTrueDiv":
            return _ROUNDED_QUOTIENTS[name](*map(self.size, arguments[0].args))
        parts = [*map(self._computed, arguments)]
        function: Callable[..., Number] | None = _ON_SIZES.get(name)
        if function is None or any(isinstance(part, Tensor) for part in parts):
            function = _ON_FLOATS.get(name)
            parts = [x if isinstance(x, Tensor) else build.scalar(x, FLOAT64) for x in parts]
        if function is None:
            raise DlcompError(f"cannot compute {name} of symbolic floats")
        return function(*parts)
