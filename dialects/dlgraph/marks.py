"""Identities that matter only to differentiation. A compile begins by removing them."""

from dlcomp.dialects.declare import Op, Trait, declare
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.tensor import Tensor, TensorType

CUSTOM_GRADIENT = "dlcomp.gradient"
"""On the call of a script: the number of its rule, among those of the context."""


class GradientMark(Op):
    input: Tensor

    def infer(self) -> TensorType:
        return self.input.type

    def evaluate(self, input: Array) -> Array:
        return input


@declare("dlgraph", Trait.PURE | Trait.HOST)
class StopGradient(GradientMark):
    """The same tensor, which differentiation takes for a constant."""

    input: Tensor


@declare("dlgraph", Trait.HOST)
class Watch(GradientMark):
    """The same tensor as a variable of its own, whose value nothing may assume."""

    input: Tensor
