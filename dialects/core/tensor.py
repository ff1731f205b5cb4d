"""Tensor values, as ops and patterns see them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from mlir import ir

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.dtypes import DType
from dlcomp.dialects.symbolic.sizes import Size
from dlcomp.support.lazy import lazy

if TYPE_CHECKING:
    from dlcomp.dialects.core.context import Context

A = TypeVar("A", bound=Hashable)
T = TypeVar("T")
Sizes = tuple[Size, ...]
DYNAMIC = ir.ShapedType.get_dynamic_size()


def current_context() -> Context:
    context: Context = ir.Context.current
    return context


def cached_in_context(convert: Callable[[A], T]) -> Callable[[A], T]:
    """For conversions of types and attributes, which are immutable. It is part of the analysis."""

    def cached(argument: A) -> T:
        known = ir.Context.current.analysis.conversions
        if (result := known.get((convert, argument))) is None:
            result = known[convert, argument] = convert(argument)
        return result  # type: ignore[no-any-return]

    return cached


@cached_in_context
def _tensor_type(stated: tuple[DType, tuple[int, ...]]) -> ir.RankedTensorType:
    return ir.RankedTensorType.get(stated[1], dtypes.to_mlir(stated[0]))


def format_shape(shape: Iterable[Size]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"


@dataclass(frozen=True)
class TensorType:
    """A tensor's type with all that is known of its sizes. MLIR's type has `?` for each `Expr`."""

    dtype: DType
    shape: Sizes

    def with_shape(self, shape: Iterable[Size]) -> TensorType:
        return TensorType(self.dtype, tuple(shape))

    def to_mlir(self) -> ir.RankedTensorType:
        return _tensor_type((self.dtype, tuple(static_shape(self.shape))))

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"


@dataclass(frozen=True, init=False, eq=False)  # The generated methods take twice as long.
class Tensor:
    """An SSA value of tensor type. Its arithmetic operators build ops, and broadcast as NumPy's."""

    value: ir.Value

    def __init__(self, value: ir.Value) -> None:
        self.__dict__["value"] = value

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return self.value == other.value if isinstance(other, Tensor) else NotImplemented

    @lazy
    def mlir_type(self) -> ir.RankedTensorType:
        return ir.RankedTensorType(self.value.type)

    @lazy
    def dtype(self) -> DType:
        return dtypes.from_mlir(self.value.type.element_type)

    @property
    def rank(self) -> int:
        return len(self._stated_shape)

    @property
    def shape(self) -> Sizes:
        if DYNAMIC not in (stated := self._stated_shape):
            return stated
        return current_context().analysis.shape(self.value)

    @lazy
    def _stated_shape(self) -> tuple[int, ...]:
        return tuple(self.value.type.shape)

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    def __add__(self, other: Operand) -> Tensor:
        return ARITHMETIC["add"](self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return ARITHMETIC["add"](other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return ARITHMETIC["sub"](self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return ARITHMETIC["sub"](other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return ARITHMETIC["mul"](self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return ARITHMETIC["mul"](other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return ARITHMETIC["div"](self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return ARITHMETIC["div"](other, self)

    def __neg__(self) -> Tensor:
        return ARITHMETIC["neg"](self)


Operand = Tensor | Size | float
"""What builders take: a number gets the element type of the tensors beside it."""


ARITHMETIC: dict[str, Callable[..., Tensor]] = {}
"""The builders behind a tensor's operators. `dlgraph.build`, which has the ops, supplies them."""


def static_shape(shape: Iterable[object]) -> list[int]:
    """As an MLIR type has it."""
    return [size if isinstance(size, int) else DYNAMIC for size in shape]


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def fill_dynamic(static: Iterable[int], given: Iterable[T]) -> list[int | T]:
    """`static` with the next of `given` for each `?`. It takes no more than it needs."""
    remaining = iter(given)
    return [next(remaining) if size == DYNAMIC else size for size in static]
