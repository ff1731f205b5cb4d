"""Ops that concern where tensors lie, and not what they hold."""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core.declare import Op, Trait, declare
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.errors import DlcompError


@declare("dltensor", Trait.PURE | Trait.HOST)
class Measure(Op):
    """The room in the workspace for a buffer of `shape` and elements of `width` bytes.

    It is -1 if a size is negative, or if the machine could never hold the buffer.
    """

    shape: Sizes
    width: int

    def infer(self) -> ir.Type:
        self.require(self.width >= 1, "width must be positive")
        return ir.IndexType.get()


@dataclass(frozen=True)
class _Placed(TensorType):
    space: int

    def to_mlir(self) -> ir.RankedTensorType:
        plain = super().to_mlir()
        encoding = integer(self.space) if self.space else None
        return ir.RankedTensorType.get(plain.shape, plain.element_type, encoding)


@declare("dlgraph", Trait.PURE | Trait.HOST)
class ToSpace(Op):
    """The same tensor in memory space `space`, which its type's encoding names unless it is 0."""

    input: Tensor
    space: int

    def infer(self) -> TensorType:
        self.require(self.space >= 0, "space must not be negative")
        if hasattr(self, "operation"):
            stated = space_number(self.result.mlir_type.encoding)
            self.require(stated == self.space, f"the result is in space {stated}, not {self.space}")
        return _Placed(self.input.dtype, self.input.shape, self.space)

    def evaluate(self, input: Array) -> Array:
        return input


def space_number(encoding: ir.Attribute | None) -> int:
    """An encoding names a memory space and means nothing else. Without one, the space is 0."""
    if encoding is None:
        return 0
    if not isinstance(encoding, ir.IntegerAttr) or encoding.type != integer(0).type:
        raise DlcompError(f"an encoding must be the number of a memory space, not {encoding}")
    return int(encoding.value)
