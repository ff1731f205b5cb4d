"""The numbers of a script: their types, how they convert, and the primitive operations.

Each function here either computes its result, if it knows the operands, or builds ops that will.
Emulation and compilation both go through them, which is why the two agree.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DType, dtypes
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import DlcompError
from dlcomp.lowering import emit
from dlcomp.lowering.to_linalg import scalars

_WIDTHS = {"int": (8, 16, 32, 64), "uint": (8, 16, 32, 64), "float": (16, 32, 64)}
DTYPES: tuple[DType, ...] = (
    dtypes.BOOL,
    *(np.dtype(f"{x}{bits}") for x in _WIDTHS for bits in _WIDTHS[x]),
)
DTYPES += (dtypes.BFLOAT16,)
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class Type:
    dtype: DType
    is_weak: bool = False
    """As Python's own numbers are in NumPy: it takes the type of what it is combined with."""

    @property
    def is_float(self) -> bool:
        return dtypes.kind(self.dtype) == "float"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    def __str__(self) -> str:
        return ("float" if self.is_float else "int") if self.is_weak else self.dtype.name


BOOL = Type(dtypes.BOOL)
INT, FLOAT = Type(dtypes.INT64, is_weak=True), Type(np.dtype(np.float64), is_weak=True)
INT64, UINT64, FLOAT64 = (Type(np.dtype(x)) for x in (np.int64, np.uint64, np.float64))


@dataclass(frozen=True, eq=False)
class Computed:
    """A number that is known only when the native code runs."""

    value: ir.Value
    type: Type
    arguments: frozenset[int] | None = None
    """The integer arguments that it comes from, if it would be a size once they are."""
    size: Size | None = None
    """Its value, if it is an argument that is used as a size."""


Number: TypeAlias = Any
"""A bool, an int, a float, a NumPy scalar or a `Computed`."""

TYPES: dict[type, Type] = {
    **{dtype.type: Type(dtype) for dtype in DTYPES},
    np.longlong: INT64,
    np.ulonglong: UINT64,
    bool: BOOL,
    int: INT,
    float: FLOAT,
}


def is_number(x: object) -> bool:
    return type(x) in TYPES or isinstance(x, Computed | int)


def type_of(x: Number) -> Type:
    if (found := TYPES.get(type(x))) is not None:
        return found
    if isinstance(x, Computed):
        return x.type
    if isinstance(x, int):
        return INT
    raise DlcompError(f"expected a number, not {type(x).__name__}")


def dtype_of(description: object) -> DType:
    """From a name, a dtype, or a keyword such as `float32`."""
    try:
        dtype = None if description is None else np.dtype(description)  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in DTYPES:
        names = ", ".join(x.name for x in DTYPES)
        raise DlcompError(f"scripts have no type {description!s}", f"the types are {names}")
    return DTYPES[DTYPES.index(dtype)]


@cache
def promote(a: Type, b: Type) -> Type:
    """NumPy's rule."""
    if BOOL in (a, b):
        return b if a == BOOL else a
    if dtypes.BFLOAT16 in (a.dtype, b.dtype) and not (a == b or a.is_weak or b.is_weak):
        other = a.dtype if b.dtype == dtypes.BFLOAT16 else b.dtype
        return Type(dtypes.BFLOAT16 if other.itemsize == 1 else np.result_type(other, np.float32))
    if a.is_weak == b.is_weak:
        return Type(np.result_type(a.dtype, b.dtype), a.is_weak)
    weak, strong = (a, b) if a.is_weak else (b, a)
    return FLOAT64 if weak.is_float and not strong.is_float else strong


@cache
def limits(dtype: DType) -> tuple[int, int]:
    lowest, highest = dtypes.extremes(dtype)
    return int(lowest), int(highest)


def fits(x: int, dtype: DType) -> bool:
    lowest, highest = limits(dtype)
    return lowest <= x <= highest


def _wrapped(x: int, dtype: DType) -> int:
    lowest, highest = limits(dtype)
    return (x - lowest) % (highest - lowest + 1) + lowest


def convert(x: Number, to: Type) -> Number:
    """Integers wrap around. A float becomes one as in `dlgraph.cast`: it saturates."""
    source = type_of(x)
    if isinstance(x, Computed):
        if source == to:
            return x
        arguments = x.arguments if to == INT else None
        return Computed(scalars.cast(x.value, source.dtype, to.dtype), to, arguments)
    if to == BOOL:
        return bool(x)
    if source == to != INT:
        return x
    if to.is_float:
        return _to_float(x, source, to)
    if source.is_float:
        lowest, highest = limits(ops.saturation_type(to.dtype))
        x = 0 if math.isnan(x) else max(lowest, min(float(x), highest))
    whole = _wrapped(int(x), to.dtype)
    return whole if to.is_weak else to.dtype.type(whole)


def _to_float(x: Number, source: Type, to: Type) -> Number:
    if not source.is_float and abs(x := int(x)) > _EXACT_IN_FLOAT32:
        is_machine_integer = -(2**63) <= x < 2**64
        x = np.array(x if is_machine_integer else float(max(-(2**1023), min(x, 2**1023))))
        x = x.astype(dtypes.working_type(to.dtype))[()]
    return float(x) if to.is_weak else to.dtype.type(dtypes.working_type(to.dtype).type(x))


def register(x: Number) -> ir.Value:
    if isinstance(x, Computed):
        return x.value
    to = type_of(x)
    return scalars.literal(np.asarray(convert(x, to), to.dtype))


def primitive(operation: type[ops.Elementwise], to: Type, *operands: Number) -> Number:
    """Converts the operands to `to`, which is the result's type too unless it compares."""
    given = [convert(x, to) for x in operands]
    result = BOOL if issubclass(operation, ops.Comparison) else to
    if any(isinstance(x, Computed) for x in given):
        value = scalars.RULES[operation](to.dtype, *map(register, given))
        return Computed(scalars.rounded(value, result.dtype), result)
    working = dtypes.working_type(to.dtype).type
    return convert(np.asarray(operation.function(*map(working, given)))[()], result)


def select(condition: Number, then: Number, otherwise: Number) -> Number:
    to = promote(type_of(then), type_of(otherwise))
    if not isinstance(condition, Computed):
        return convert(then if condition else otherwise, to)
    choices = (register(convert(x, to)) for x in (then, otherwise))
    return Computed(emit.select(condition.value, *choices), to)


def as_shape(shape: Any) -> tuple[Any, ...]:
    return tuple(shape) if isinstance(shape, tuple | list) else (shape,)
