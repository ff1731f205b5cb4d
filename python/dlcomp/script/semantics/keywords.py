"""The keywords, as they run in emulation. The compiler knows each by its identity."""

import builtins
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from dlcomp.dialects.core import Array, DType
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.script.semantics import arithmetic, numbers
from dlcomp.script.semantics.arithmetic import ceil_div, popcount, power
from dlcomp.script.semantics.numbers import Number, Type, as_shape

SCOPES = ("global", "shared", "local")
ZERO_STEP = "the step of a loop must not be 0"
GPU_AXES = (*(f"{x}Idx.{axis}" for x in ("block", "thread") for axis in "xyz"), "vthread")


def serial(*bounds: int) -> range:
    """As `range`."""
    if len(bounds) == 3 and bounds[2] == 0:
        raise DlcompError(ZERO_STEP)
    return range(*bounds)


def unroll(*bounds: int) -> range:
    """A loop whose iterations are written out."""
    return serial(*bounds)


def parallel(*bounds: int) -> range:
    """A loop whose iterations are divided among threads."""
    return serial(*bounds)


def vectorize(*bounds: int) -> range:
    """A loop whose iterations are the lanes of vectors."""
    return serial(*bounds)


def const_range(*bounds: int) -> range:
    """A loop that runs at compile time, so that its variable is a constant."""
    return serial(*bounds)


def bind(axis: str, extent: int) -> range:
    """A loop along an axis of a GPU's grid, such as "threadIdx.x". On a CPU, it is parallel."""
    check_among(axis, GPU_AXES, "the axis")
    return serial(extent)


def check_among(name: object, choices: Sequence[str], what: str) -> None:
    if not isinstance(name, str) or name not in choices:
        raise DlcompError(f"{what} must be one of {', '.join(choices)}, not {name!r}")


def max_num_threads(allow_none: bool = True) -> int:
    """How many CPUs this process may use. Compiled code keeps the number that it was built with.

    `allow_none` is accepted, as in TVM's hybrid scripts, and ignored.
    """
    return _native.available_cpus()


def allocate(shape: Any, dtype: Any = "float32", scope: str = "global") -> Array:
    """An array of zeros, which lasts until the end of its block."""
    check_among(scope, SCOPES, "the scope")
    extents = as_shape(shape)
    if negative := [size for size in extents if size < 0]:
        raise DlcompError(f"a size of the result would be {negative[0]}")
    return np.zeros(extents, numbers.dtype_of(dtype))


def output_tensor(shape: Any, dtype: Any = "float32") -> Array:
    """An array of zeros, to be returned."""
    return allocate(shape, dtype)


def compute(shape: Any, element: Any = None, dtype: Any = None) -> Array:
    """The array whose elements are `element(i, j, ...)`. A script may leave out the shape."""
    if element is None:
        raise DlcompError("only a script can leave out the shape of a compute")
    indices = np.ndindex(allocate(shape, bool).shape)
    values = [element(*index) for index in indices]
    if dtype is None:
        dtype = reduce(numbers.promote, map(numbers.type_of, values or [0.0])).dtype
    result = allocate(shape, dtype)
    result.flat[:] = [numbers.convert(x, Type(result.dtype)) for x in values]
    return result


def reduce_axis(*bounds: int) -> range:
    """What `sum`, `prod`, `min` or `max` goes over. In a `compute`, the bounds may be left out."""
    if not bounds:
        raise DlcompError("the bounds of this axis cannot be inferred outside a compute")
    return serial(*bounds)


def einsum(equation: str, *operands: Array) -> Array:
    """A contraction in Einstein's notation, such as "ik,kj->ij"."""
    result: Array = np.einsum(equation, *operands)
    return result


def prod(factors: Iterable[Number]) -> Number:
    return reduce(arithmetic.multiply, factors, 1)


def _real(op: type[ops.Elementwise]) -> Callable[[Number], Number]:
    def keyword(x: Number) -> Number:
        return arithmetic.real(op, x)

    keyword.__name__ = keyword.__qualname__ = op.__name__.lower()  # Scripts and pickle go by these.
    return keyword


log, exp, sqrt, erf = map(_real, (ops.Log, ops.Exp, ops.Sqrt, ops.Erf))
sin, cos, tanh, log1p = map(_real, (ops.Sin, ops.Cos, ops.Tanh, ops.Log1p))


def exp2(x: Number) -> Number:
    return power(2.0, x)


def log2(x: Number) -> Number:
    return arithmetic.divide(log(x), math.log(2))


def rsqrt(x: Number) -> Number:
    return arithmetic.divide(1, sqrt(x))


def sigmoid(x: Number) -> Number:
    return arithmetic.divide(1, arithmetic.add(1, exp(arithmetic.multiply(x, -1.0))))


def isnan(x: Number) -> Number:
    return arithmetic.logical_not(arithmetic.equal(x, x))


def floor(x: Number) -> Number:
    return arithmetic.rounding(ops.Floor, x)


def ceil(x: Number) -> Number:
    is_float = numbers.type_of(x).is_float
    return arithmetic.negate(floor(arithmetic.negate(x))) if is_float else x


def round(x: Number) -> Number:
    """To the nearest whole number, halves to the even one. A float stays a float."""
    return arithmetic.rounding(ops.Round, x)


@dataclass(frozen=True)
class Cast:
    """Converts a number. It also names its type, wherever a dtype is wanted."""

    type: Type

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __call__(self, x: Number) -> Number:
        return numbers.convert(x, self.type)


CASTS = {dtype.name: Cast(Type(dtype)) for dtype in numbers.DTYPES[1:]}
MATH: tuple[Callable[..., Number], ...] = (
    *(log, exp, sqrt, rsqrt, sigmoid, tanh, erf, sin, cos, floor, ceil, round),
    *(power, popcount, ceil_div, exp2, log2, log1p, isnan),
)
LOOPS = (serial, unroll, parallel, vectorize, const_range, bind, reduce_axis)
_OTHERS = (max_num_threads, allocate, output_tensor, compute, einsum, prod)
KEYWORDS: dict[str, Any] = {x.__name__: x for x in (*MATH, *LOOPS, *_OTHERS)} | CASTS

ON_NUMBERS: dict[Any, Callable[..., Number]] = {
    **{function: function for function in MATH},
    **{x.dtype.type: x for x in CASTS.values()},
    **{getattr(np, name): KEYWORDS[name] for name in ("floor", "ceil", "round", "power")},
    **{
        getattr(module, name): KEYWORDS[name]
        for module in (np, math)
        for name in (
            "log",
            "exp",
            "sqrt",
            "tanh",
            "erf",
            "sin",
            "cos",
            "exp2",
            "log2",
            "log1p",
            "isnan",
        )
        if hasattr(module, name)
    },
    **dict.fromkeys((abs, np.abs), arithmetic.absolute),
    **dict.fromkeys((max, np.maximum), lambda *x: reduce(arithmetic.maximum, x)),
    **dict.fromkeys((min, np.minimum), lambda *x: reduce(arithmetic.minimum, x)),
    pow: power,
    builtins.round: round,
    int: partial(numbers.convert, to=numbers.INT),
    float: partial(numbers.convert, to=numbers.FLOAT),
    bool: partial(numbers.convert, to=numbers.BOOL),
    range: serial,
}
"""What a function stands for when a script calls it on numbers."""
REDUCERS: dict[Any, str] = {sum: "sum", max: "max", min: "min", prod: "prod", math.prod: "prod"}


def on_numbers(function: object) -> Callable[..., Number] | None:
    if isinstance(function, Cast):
        return function
    try:
        return ON_NUMBERS.get(function)
    except TypeError:  # It cannot be hashed.
        return None
