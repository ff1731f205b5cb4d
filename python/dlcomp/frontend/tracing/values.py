"""Traced values, how other things become ones, and where in the user's code they are made."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from dlcomp.dialects.core import DType, Sizes, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn.arrays import check_within

Axes = int | Sequence[int] | None
_PACKAGE = str(Path(__file__).parents[2]) + "/"
_NUMBERS = {"bool": False, "signed": 0, "unsigned": 0, "float": 0.0}


@dataclass(eq=False)
class Scope:
    """A function that is being traced, or a branch or a loop's body in it."""

    outer: Scope | None = None
    is_open: bool = True


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope | None:
    return _scope.get()


def is_tracing() -> bool:
    return _scope.get() is not None


@contextmanager
def new_scope() -> Iterator[None]:
    token = _scope.set(scope := Scope(_scope.get()))
    try:
        yield
    finally:
        scope.is_open = False
        _scope.reset(token)


def users_place() -> tuple[str, int]:
    """The file and the line of the innermost call from outside dlcomp."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, np.__path__[0])):
        frame = frame.f_back
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno


@dataclass(frozen=True, eq=False, repr=False)
class Traced(Tensor):
    is_weak: bool = False
    """Whether it stems from Python's numbers alone, and so takes the type of what it meets."""
    scope: Scope | None = field(default_factory=_scope.get)

    @property
    def tensor(self) -> Tensor:
        """As the builders take it."""
        scope = _scope.get()
        while scope is not None and scope is not self.scope:
            scope = scope.outer
        if scope is None:
            raise DlcompError(
                "a traced array is used outside the function, branch or loop that made it",
                "return it from there, instead of keeping it in a list or a global",
            )
        return Tensor(self.value)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def rank(self) -> int:
        return self.tensor.rank


def is_weak(x: Any) -> bool:
    return x.is_weak if isinstance(x, Traced) else type(x) in (int, float)


def checked_dtype(description: Any) -> DType:
    try:
        dtype: DType = np.dtype(description).newbyteorder("=")
    except (TypeError, ValueError):
        raise DlcompError(f"{description!r} is no type of numbers") from None
    if not dtypes.is_supported(dtype):
        raise DlcompError(f"arrays of {dtype} are not supported")
    return dtype


def dtype_of(x: Any) -> DType:
    if isinstance(x, Tensor):
        return x.dtype
    if isinstance(x, tuple | list) and x and _has_traced(x):
        return result_type(*x)
    if not isinstance(x, int | float | tuple | list | range) and not hasattr(x, "__array__"):
        raise DlcompError(f"expected an array or a number, not {type(x).__name__}")
    try:
        return checked_dtype(np.asarray(x).dtype)
    except ValueError as error:
        raise DlcompError(f"this is no array: {error}") from None


def _has_traced(x: Any) -> bool:
    return any(map(_has_traced, x)) if isinstance(x, tuple | list) else isinstance(x, Tensor)


def result_type(*operands: Any) -> DType:
    """NumPy's, with a weak array in the place of a Python number."""
    strong = [dtype_of(x) for x in operands if not is_weak(x)]
    weak = [dtype_of(x) for x in operands if is_weak(x)]
    try:
        common: DType = reduce(np.promote_types, strong or weak)
    except TypeError:
        raise DlcompError(f"{' and '.join(map(str, strong))} have no common type") from None
    if dtypes.kind(common) == "float":
        return common
    return np.result_type(common, *(_NUMBERS.get(dtypes.kind(x), 0) for x in weak))


def tensor(x: Any, dtype: DType | None = None) -> Tensor:
    dtype = dtype_of(x) if dtype is None else dtype
    if isinstance(x, Tensor):
        given = x.tensor if isinstance(x, Traced) else x
        return build.cast(_fitting(given, dtype) if is_weak(x) else given, dtype)
    if _has_traced(x):
        return build.concat([build.unsqueeze(tensor(item, dtype), [0]) for item in x], 0)
    try:
        return build.constant(np.array(x, dtype, order="C"))  # A copy, which cannot change later.
    except (OverflowError, ValueError) as error:
        raise DlcompError(str(error)) from None


def _fitting(number: Tensor, dtype: DType) -> Tensor:
    """As in NumPy, a Python integer does not wrap around to fit the array that it meets."""
    if number.dtype != dtypes.INT64 or dtype == dtypes.INT64 or dtype.kind not in "iu":
        return number
    highest = min(np.iinfo(dtype).max, np.iinfo(np.int64).max)
    return check_within(number, f"a Python integer beside {dtype}", np.iinfo(dtype).min, highest)


def promoted(*operands: Any) -> list[Tensor]:
    dtype = result_type(*operands)
    return [tensor(x, dtype) for x in operands]


def floating(*operands: Any) -> list[Tensor]:
    """Promoted, and as float64 if they are no floats."""
    dtype = result_type(*operands)
    return [
        tensor(x, dtype if dtypes.kind(dtype) == "float" else np.dtype(float)) for x in operands
    ]


def shape_from(shape: Any) -> Sizes:
    """A traced integer gives a size that is known only at run time."""
    shape = shape.tolist() if isinstance(shape, np.ndarray) else shape
    found = []
    for size in shape if isinstance(shape, tuple | list) else (shape,):
        if dtypes.kind(dtype_of(size)) not in ("signed", "unsigned"):
            raise DlcompError(f"a size must be an integer, not {size!r}")
        found.append(build.item(tensor(size)) if isinstance(size, Tensor) else int(size))
    return tuple(found)


def axes_from(axis: Axes, rank: int) -> list[int]:
    given = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    return [build.axis_index(number, rank) for number in given]
