"""Identities that matter only to differentiation. A compile begins by removing them."""

from dlcomp.dialects.core.declare import Trait, declare
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph.host import Identity


@declare("dlgraph", Trait.PURE | Trait.HOST)
class StopGradient(Identity):
    """The same tensor, which differentiation takes for a constant."""

    input: Tensor


@declare("dlgraph", Trait.HOST)
class Watch(Identity):
    """The same tensor as a variable of its own, whose value nothing may assume."""

    input: Tensor
