"""Values as flat lists of tensors, which is how they cross regions and the model's boundary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.values import sequences
from dlcomp.frontend.onnx.values.kinds import OptionalValue, Value


class RanksDiffer(DlcompError):
    """No form holds tensors of two ranks."""


@dataclass(frozen=True)
class Part:
    """One of the tensors of a value. `program.PART_SEPARATOR` explains the roles."""

    role: str
    dtype: DType
    shape: sequences.StaticShape

    def mlir_type(self) -> ir.Type:
        shape = [DYNAMIC if size is None else size for size in self.shape]
        return ir.RankedTensorType.get(shape, dtypes.to_mlir(self.dtype))


@dataclass(frozen=True)
class Form:
    """The type of a value. What is None has not been seen, as in an empty sequence or optional."""

    dtype: DType | None = None
    shape: sequences.StaticShape | None = None
    is_sequence: bool = False
    is_optional: bool = False

    @classmethod
    def of(cls, value: Value | None) -> Self:
        if value is None:
            return cls()
        if isinstance(value, OptionalValue):
            return replace(cls.of(value.content), is_optional=True)
        if isinstance(value, sequences.TensorSequence):
            return cls(value.dtype, value.element_shape, is_sequence=True)
        return cls(value.dtype, sequences.static_part(value.shape))

    def join(self, other: "Form") -> "Form":
        """The form that can hold the values of both."""
        if self.dtype is None or other.dtype is None:
            return replace(other if self.dtype is None else self, is_optional=True)
        if (self.dtype, self.is_sequence) != (other.dtype, other.is_sequence):
            raise DlcompError(f"a value cannot be {self} at one time and {other} at another")
        shape = sequences.common_shape(self.shape, other.shape)
        if not self.is_sequence and sequences.ABSENT in (shape or ()):
            ranks = " and ".join(str(len(form.shape or ())) for form in (self, other))
            raise RanksDiffer(f"ranks {ranks} cannot be chosen between at run time")
        return replace(self, shape=shape, is_optional=self.is_optional or other.is_optional)

    def parts(self) -> list[Part]:
        flag = [Part("present", BOOL, ())] if self.is_optional else []
        if self.dtype is None:
            return flag
        if not self.is_sequence:
            return [*flag, Part("tensor", self.dtype, self.shape or ())]
        shapes = Part("shapes", INT64, (None, len(self.shape or ())))
        return [*flag, Part("elements", self.dtype, (None,)), shapes]

    def pack(self, value: Value) -> list[Tensor]:
        """The tensors for `parts`."""
        optional = value if isinstance(value, OptionalValue) else OptionalValue(1, value)
        flag = [build.scalar(optional.present, BOOL)] if self.is_optional else []
        if self.dtype is None:
            return flag
        content = optional.content or self._stand_in(self.dtype)
        if isinstance(content, Tensor):
            return [*flag, content]
        packed = content.packed(self.shape)
        return [*flag, packed.elements, packed.shapes]

    def unpack(self, tensors: Iterator[Tensor]) -> Value:
        """Takes as many tensors as there are `parts`."""
        present = build.item(next(tensors)) if self.is_optional else 1
        if self.dtype is None:
            return OptionalValue(0, None)
        content: Tensor | sequences.TensorSequence = next(tensors)
        if self.is_sequence and isinstance(content, Tensor):
            content = sequences.PackedSequence(self.dtype, content, next(tensors), self.shape)
        return OptionalValue(present, content) if self.is_optional else content

    def _stand_in(self, dtype: DType) -> Tensor | sequences.TensorSequence:
        if self.is_sequence:
            return sequences.TensorList(dtype)
        return build.full([size or 0 for size in self.shape or ()], 0, dtype)

    def __str__(self) -> str:
        return f"a {'sequence' if self.is_sequence else 'tensor'} of {self.dtype}"


def pack_all(forms: Sequence[Form], values: Sequence[Value]) -> list[Tensor]:
    return [x for form, value in zip(forms, values, strict=True) for x in form.pack(value)]


def unpack_all(forms: Sequence[Form], tensors: Iterable[Tensor]) -> list[Value]:
    remaining = iter(tensors)
    return [form.unpack(remaining) for form in forms]
