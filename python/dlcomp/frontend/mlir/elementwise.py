"""The ops of `arith` and `math`, on tensors of any shape. A scalar is one of rank 0."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT8, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn import elementwise as functions

Rule = Callable[..., Tensor]


class Unraisable(Exception):
    """`dlgraph` has no form for an op, which is then compiled as loops."""


def dtype_of(to: ir.Type) -> DType:
    element = to.element_type if isinstance(to, ir.ShapedType) else to
    require(not isinstance(to, ir.ShapedType) or to.has_rank, f"{to} must have a rank")
    if isinstance(to, ir.MemRefType):
        require(to == ir.MemRefType.get(to.shape, element), f"{to} must have the default layout")
    return INT64 if isinstance(element, ir.IndexType) else dtypes.from_mlir(element)


def signed(x: Tensor) -> Tensor:
    return -build.cast(x, INT8) if x.dtype == BOOL else _integer(x, "i")


def unsigned(x: Tensor) -> Tensor:
    return _integer(x, "u")


def _integer(x: Tensor, kind: str) -> Tensor:
    return build.cast(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def converted(x: Tensor, to: DType) -> Tensor:
    """An `i1` is the lowest bit."""
    if to == BOOL and x.dtype != BOOL:
        x = build.bitwise_and(build.cast(x, INT64), 1)
    return build.cast(x, to)


def floor_divided(a: Tensor, b: Tensor) -> Tensor:
    rest = build.rem(a, b)
    has_other_sign = build.select(build.less(b, 0), build.less(0, rest), build.less(rest, 0))
    return functions.div(a, b) - build.cast(has_other_sign, a.dtype)


def _ceil_divided(a: Tensor, b: Tensor) -> Tensor:
    return floor_divided(a, b) + build.cast(build.invert(build.equal(build.rem(a, b), 0)), a.dtype)


def _ignoring_nan(choose: Rule) -> Rule:
    return lambda a, b: build.select(
        build.equal(a, a), build.select(build.equal(b, b), choose(a, b), a), b
    )


def _with_sign(x: Tensor, of: Tensor) -> Tensor:
    is_negative = build.less(build.bitcast(of, np.dtype(f"i{of.dtype.itemsize}")), 0)
    return build.select(is_negative, -build.absolute(x), build.absolute(x))


def _rounded_away(x: Tensor) -> Tensor:
    whole = build.floor(size := build.absolute(x))
    return _with_sign(build.select(build.less(size - whole, 0.5), whole, whole + 1), x)


def _same(x: Tensor) -> Tensor:
    return x


_PLAIN: dict[str, Rule] = {
    "addf": build.add, "subf": build.sub, "mulf": build.mul, "divf": build.div, "remf": build.rem,
    "negf": build.neg, "maximumf": build.maximum, "minimumf": build.minimum,
    "maxnumf": _ignoring_nan(build.maximum), "minnumf": _ignoring_nan(build.minimum),
    "andi": build.bitwise_and, "ori": build.bitwise_or, "xori": build.bitwise_xor,
    "select": build.select, "extf": _same, "truncf": _same, "fptosi": _same, "trunci": _same,
    "absf": build.absolute, "exp": build.exp, "expm1": build.expm1, "log": build.log,
    "log1p": build.log1p, "sqrt": build.sqrt, "erf": build.erf, "tanh": build.tanh,
    "sin": build.sin, "cos": build.cos, "tan": functions.tan, "asin": functions.asin,
    "acos": functions.acos, "sinh": functions.sinh, "cosh": functions.cosh,
    "asinh": functions.asinh, "acosh": functions.acosh, "atanh": functions.atanh,
    "atan2": build.atan2, "atan": lambda x: build.atan2(x, 1), "rsqrt": lambda x: 1 / build.sqrt(x),
    "powf": functions.power, "fpowi": functions.power, "exp2": lambda x: build.power(2, x),
    "log2": lambda x: build.log(x) / math.log(2), "log10": lambda x: build.log(x) / math.log(10),
    "floor": build.floor, "ceil": arrays.ceil, "roundeven": build.round_even,
    "round": _rounded_away, "trunc": lambda x: _with_sign(build.floor(build.absolute(x)), x),
    "copysign": _with_sign, "isnan": functions.is_nan, "isinf": functions.is_inf,
}  # fmt: skip
_SIGNED: dict[str, Rule] = {
    "addi": build.add, "subi": build.sub, "muli": build.mul, "divsi": functions.div,
    "remsi": lambda a, b: functions.mod(a, b, fmod=True), "floordivsi": floor_divided,
    "ceildivsi": _ceil_divided, "maxsi": build.maximum, "minsi": build.minimum,
    "shli": build.shift_left, "shrsi": build.shift_right, "absi": build.absolute,
    "extsi": _same, "sitofp": _same, "index_cast": _same, "ipowi": functions.power,
}  # fmt: skip
_UNSIGNED: dict[str, Rule] = {
    "divui": functions.div, "remui": lambda a, b: functions.mod(a, b, fmod=True),
    "ceildivui": _ceil_divided, "maxui": build.maximum, "minui": build.minimum,
    "shrui": build.shift_right, "extui": _same, "uitofp": _same, "index_castui": _same,
}  # fmt: skip
_RELATIONS: dict[str, Rule] = {
    "eq": build.equal,
    "lt": build.less,
    "le": build.less_equal,
    "gt": lambda a, b: build.less(b, a),
    "ge": lambda a, b: build.less_equal(b, a),
    "ne": lambda a, b: build.bitwise_or(build.less(a, b), build.less(b, a)),
    "rd": lambda a, b: build.bitwise_and(build.equal(a, a), build.equal(b, b)),
}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "no": "rd"}


def compute(operation: ir.Operation, operands: Sequence[Tensor]) -> Tensor:
    dialect, _, name = operation.name.partition(".")
    is_cast = name == "unrealized_conversion_cast" and len(operands) == 1
    if len(operation.results) != 1 or not (dialect in ("arith", "math") or is_cast):
        raise Unraisable
    to = dtype_of(operation.result.type)
    if name == "bitcast" or (is_cast and operands[0].dtype.itemsize == to.itemsize):
        return build.bitcast(operands[0], to)
    if any(dtypes.kind(x) == "storage" for x in (to, *(x.dtype for x in operands))):
        raise Unraisable
    if name in ("cmpi", "cmpf"):
        return _compare(operation, *operands)
    if name == "fptoui":
        return converted(build.cast(operands[0], np.dtype(f"u{to.itemsize}")), to)
    if "roundingmode" not in operation.attributes:
        for rules, read in ((_PLAIN, _same), (_SIGNED, signed), (_UNSIGNED, unsigned)):
            if name in rules:
                return converted(rules[name](*map(read, operands)), to)
    if name == "fma":
        return operands[0] * operands[1] + operands[2]
    raise Unraisable


def _compare(operation: ir.Operation, a: Tensor, b: Tensor) -> Tensor:
    number = ir.IntegerAttr(operation.attributes["predicate"]).value
    if operation.name == "arith.cmpi":
        name = arith.CmpIPredicate(number).name
        a, b = map(unsigned if name[0] == "u" else signed, (a, b))
        return build.invert(build.equal(a, b)) if name == "ne" else _RELATIONS[name[-2:]](a, b)
    name = arith.CmpFPredicate(number).name.lower()
    if name.startswith("always"):
        raise Unraisable
    if name[0] == "o":
        return _RELATIONS[name[1:]](a, b)
    return build.invert(_RELATIONS[_OPPOSITES[name[1:]]](a, b))
