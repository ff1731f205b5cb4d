"""Matrix products."""

from dlcomp.dialects.core import Operand, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.torch.aten.registry import Call, aten


@aten("mm", "bmm", "mv", "dot", "vdot", "_int_mm")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return build.matmul(call.widened(a), call.widened(b))


def _added(call: Call, c: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """With a `beta` of 0, not even a NaN in `c` counts."""
    product = product if alpha == 1 else product * call.widened(alpha)
    if beta == 0:
        return product
    return product + (call.widened(c) if beta == 1 else call.widened(c) * call.widened(beta))


@aten("addmm", "addmv", "baddbmm")
def add_matmul(call: Call, c: Tensor, a: Tensor, b: Tensor, *scales: Operand) -> Tensor:
    return _added(call, c, matmul(call, a, b), *scales)


@aten("addbmm")
def add_summed_matmuls(call: Call, c: Tensor, a: Tensor, b: Tensor, *scales: Operand) -> Tensor:
    product = build.contract("bmk,bkn->mn", call.widened(a), call.widened(b))
    return _added(call, c, product, *scales)
