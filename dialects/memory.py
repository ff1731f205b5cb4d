"""Ops that concern where tensors lie, and not what they hold."""

from mlir import ir

from dlcomp.dialects.declare import Op, Trait, declare
from dlcomp.dialects.tensor import Sizes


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
