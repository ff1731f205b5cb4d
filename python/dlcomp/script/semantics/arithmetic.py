"""What the operators and functions of a script mean, in terms of the primitives of `numbers`.

It is what NumPy's scalars do, except that nothing raises: a case that NumPy refuses has a value.
"""

import ast
from collections.abc import Callable
from functools import partial, reduce

from mlir import ir

from dlcomp.dialects.core import dtypes, walk
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.symbolic import SizeWriter
from dlcomp.errors import DlcompError
from dlcomp.lowering import emit
from dlcomp.script.semantics.numbers import (
    BOOL,
    FLOAT,
    FLOAT64,
    INT,
    INT64,
    UINT64,
    Computed,
    Number,
    Type,
    convert,
    fits,
    primitive,
    promote,
    register,
    select,
    type_of,
)


def _common(*operands: Number) -> Type:
    """A bool counts as 0 or 1."""
    to = reduce(promote, map(type_of, operands))
    return INT if to == BOOL else to


def _floating(*operands: Number) -> Type:
    to = _common(*operands)
    return to if to.is_float else FLOAT if to.is_weak else FLOAT64


def _integral(name: str, *operands: Number) -> Type:
    if not (to := _common(*operands)).is_integer:
        given = " and ".join(str(type_of(x)) for x in operands)
        raise DlcompError(f"{name} needs integers of a common type, not {given}")
    return to


def _holding(to: Type, *operands: Number) -> Type:
    """Where to compute, so that a plain int is not cut down to a narrow type beforehand."""
    plain = (x for x in operands if type_of(x) == INT)
    if to.is_integer and to.dtype.itemsize < INT64.dtype.itemsize:
        return INT64 if any(isinstance(x, Computed) or not fits(x, to.dtype) for x in plain) else to
    return to


def _ring(operation: type[ops.Elementwise], a: Number, b: Number) -> Number:
    result = primitive(operation, _common(a, b), a, b)
    if isinstance(result, Computed) and result.type.is_float:
        source = walk.defining(result.value)
        if source is not None and source.name in {"arith.addf", "arith.subf", "arith.mulf"}:
            source.attributes["fastmath"] = ir.Attribute.parse(emit.CONTRACT)
    return result


add, subtract, multiply = (partial(_ring, x) for x in (ops.Add, ops.Sub, ops.Mul))


def divide(a: Number, b: Number) -> Number:
    return primitive(ops.Div, _floating(a, b), a, b)


def _bitwise(operation: type[ops.Elementwise], a: Number, b: Number) -> Number:
    are_flags = type_of(a) == type_of(b) == BOOL
    return primitive(operation, BOOL if are_flags else _integral("a bit operation", a, b), a, b)


bit_and, bit_or, bit_xor = (partial(_bitwise, x) for x in (ops.And, ops.Or, ops.Xor))


def _shift(operation: type[ops.Elementwise], a: Number, count: Number) -> Number:
    to = _integral("a shift", a, count)
    return convert(primitive(operation, _holding(to, a, count), a, count), to)


def logical_not(x: Number) -> Number:
    return bit_xor(convert(x, BOOL), True)


def invert(x: Number) -> Number:
    return logical_not(x) if type_of(x) == BOOL else bit_xor(x, -1)


def _compare(operation: type[ops.Elementwise], a: Number, b: Number) -> Number:
    """Integers are compared exactly, whatever their types."""
    a, b = (_comparable(x) for x in (a, b))
    if type_of(a).is_float or type_of(b).is_float:
        return primitive(operation, _common(a, b), a, b)
    huge = [type_of(x) == UINT64 for x in (a, b)]
    if not any(huge):
        return primitive(operation, _holding(_common(a, b), a, b), a, b)
    other = b if huge[0] else a
    if_negative = operation is not ops.Equal and huge[1]
    is_negative = type_of(other).dtype.kind == "i" and less(other, 0)
    return select(is_negative, if_negative, primitive(operation, UINT64, a, b))


def _comparable(x: Number) -> Number:
    if type(x) is int and not fits(x, dtypes.INT64):
        return convert(x, UINT64 if fits(x, UINT64.dtype) else FLOAT64)
    return x


equal, less, less_equal = (partial(_compare, x) for x in (ops.Equal, ops.Less, ops.LessEqual))


def _divmod(a: Number, b: Number) -> tuple[Number, Number]:
    """The quotient is rounded down. For integers, both are 0 if `b` is."""
    to = _common(a, b)
    within = _holding(to, a, b)
    if to.is_float:  # As NumPy does, float16 is rounded only at the end.
        a, b, within = convert(a, to), convert(b, to), Type(dtypes.working_type(to.dtype))

    def step(operation: type[ops.Elementwise], *operands: Number) -> Number:
        return primitive(operation, within, *operands)

    is_plain = not to.is_float and isinstance(a, Computed) and not isinstance(b, Computed)
    if is_plain and (b := convert(b, within)) > 0:  # It cannot trap, so it needs no guards.
        name = "arith.divui" if within.dtype.kind == "u" else "arith.floordivsi"
        quotient = Computed(emit.op(name, convert(a, within).value, register(b)), within)
        return convert(quotient, to), convert(step(ops.Sub, a, step(ops.Mul, quotient, b)), to)
    rest, quotient = step(ops.Rem, a, b), step(ops.Div, a, b)
    if type_of(rest).dtype.kind == "u":
        return quotient, rest
    is_exact, is_down = step(ops.Equal, rest, 0), step(ops.Less, b, 0)
    overshoots = bit_and(logical_not(is_exact), bit_xor(step(ops.Less, rest, 0), is_down))
    floored_rest = select(overshoots, step(ops.Add, rest, b), rest)
    if not to.is_float:
        return convert(step(ops.Sub, quotient, overshoots), to), convert(floored_rest, to)
    near = step(ops.Sub, step(ops.Div, step(ops.Sub, a, rest), b), overshoots)
    whole = step(ops.Floor, near)
    whole = step(ops.Add, whole, step(ops.Less, 0.5, step(ops.Sub, near, whole)))
    whole = select(step(ops.Equal, near, 0), step(ops.Mul, quotient, 0), whole)
    whole = select(step(ops.Equal, b, 0), quotient, whole)
    rest = select(is_exact, select(is_down, convert(-0.0, within), 0.0), floored_rest)
    return convert(whole, to), convert(rest, to)


def floor_divide(a: Number, b: Number) -> Number:
    return _divmod(a, b)[0]


def modulo(a: Number, b: Number) -> Number:
    return _divmod(a, b)[1]


def ceil_div(a: Number, b: Number) -> Number:
    """`a / b`, rounded up."""
    return add(floor_divide(a, b), logical_not(equal(modulo(a, b), 0)))


def power(base: Number, exponent: Number) -> Number:
    """`base ** exponent`. An integer to a negative power is rounded toward zero."""
    if (to := _common(base, exponent)).is_float:
        square = primitive(ops.Mul, to, base, base)
        return select(
            equal(convert(exponent, to), 2), square, primitive(ops.Pow, to, base, exponent)
        )
    base, is_negative = convert(base, to), less(exponent, 0)
    raised = _integer_power(base, convert(exponent, UINT64), to)
    return select(bit_and(is_negative, logical_not(equal(absolute(base), 1))), 0, raised)


def _integer_power(base: Number, exponent: Number, to: Type) -> Number:
    def step(result: Number, factor: Number, bits: Number) -> tuple[Number, Number, Number]:
        result = select(convert(bit_and(bits, 1), BOOL), multiply(result, factor), result)
        return result, multiply(factor, factor), _shift(ops.ShiftRight, bits, 1)

    state = convert(1, to), base, exponent
    if not isinstance(exponent, Computed):
        while state[2]:
            state = step(*state)
        return state[0]

    def repeat(values: list[ir.Value]) -> list[ir.Value]:
        return [register(x) for x in step(*map(Computed, values, (to, to, UINT64)))]

    start = [register(x) for x in state]
    results = emit.repeat_while(SizeWriter(), start, lambda x: emit.compare("ne", x[2], 0), repeat)
    return Computed(results[0], to)


def _extreme(operation: type[ops.Elementwise], a: Number, b: Number) -> Number:
    to = promote(type_of(a), type_of(b))
    a_here, b_here = (convert(x, _holding(to, a, b)) for x in (a, b))
    if to.is_float and a_here == 0 == b_here:  # Of two zeros, native code takes the second.
        return b_here
    return convert(primitive(operation, type_of(a_here), a_here, b_here), to)


maximum, minimum = partial(_extreme, ops.Max), partial(_extreme, ops.Min)


def negate(x: Number) -> Number:
    return primitive(ops.Neg, _common(x), x)


def absolute(x: Number) -> Number:
    return primitive(ops.Abs, _common(x), x)


def real(operation: type[ops.Elementwise], x: Number) -> Number:
    """A function such as `exp`. An integer is converted to float64 first."""
    return primitive(operation, _floating(x), x)


def rounding(operation: type[ops.Elementwise], x: Number) -> Number:
    return primitive(operation, type_of(x), x) if type_of(x).is_float else x


def popcount(x: Number) -> Number:
    """How many bits are set, in two's complement."""
    to = _integral("popcount", x)
    if isinstance(x := convert(x, to), Computed):
        return Computed(emit.op("math.ctpop", x.value), to)
    return convert((int(x) % 256**to.dtype.itemsize).bit_count(), to)


def neutral(kind: str, to: Type) -> Number:
    """What a reduction of no elements gives."""
    if kind in {"sum", "prod"}:
        return convert(int(kind == "prod"), to)
    return convert(dtypes.extremes(to.dtype)[kind == "min"], to)


REDUCTIONS: dict[str, Callable[[Number, Number], Number]] = {
    "sum": add,
    "prod": multiply,
    "max": maximum,
    "min": minimum,
}
OPERATORS: dict[type[ast.AST], Callable[..., Number]] = {
    ast.Add: add,
    ast.Sub: subtract,
    ast.Mult: multiply,
    ast.Div: divide,
    ast.FloorDiv: floor_divide,
    ast.Mod: modulo,
    ast.Pow: power,
    ast.LShift: partial(_shift, ops.ShiftLeft),
    ast.RShift: partial(_shift, ops.ShiftRight),
    ast.BitAnd: bit_and,
    ast.BitOr: bit_or,
    ast.BitXor: bit_xor,
    ast.Eq: equal,
    ast.NotEq: lambda a, b: logical_not(equal(a, b)),
    ast.Lt: less,
    ast.LtE: less_equal,
    ast.Gt: lambda a, b: less(b, a),
    ast.GtE: lambda a, b: less_equal(b, a),
    ast.USub: negate,
    ast.UAdd: lambda x: convert(x, _common(x)),
    ast.Invert: invert,
    ast.Not: logical_not,
}
