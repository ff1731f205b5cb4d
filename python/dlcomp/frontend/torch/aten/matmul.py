"""Matrix products, determinants and inverses."""

import string
from typing import Any

from dlcomp.dialects.core import Operand, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn.arrays import check_never, indices_along
from dlcomp.frontend.nn.einsum import einsum
from dlcomp.frontend.nn.elimination import determinant, inverse
from dlcomp.frontend.torch.aten.registry import Call, Results, aten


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


@aten("_trilinear")
def trilinear(call: Call, a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """The sum of `a * b * c`. `axes` lists those that each of them lacks, and then the summed."""
    every = string.ascii_letters[: a.rank + len(axes[0])]
    first, second, third, result = (
        "".join(x for x in every if x not in [every[axis] for axis in absent])
        for absent in axes[:4]
    )
    return einsum(*map(call.widened, (a, b, c)), equation=f"{first},{second},{third}->{result}")


@aten("_linalg_det")
def det(call: Call, x: Tensor) -> Results:
    return determinant(x), None, None


@aten("linalg_inv_ex")
def inv(call: Call, x: Tensor, is_checked: bool) -> Results:
    """The second result is as LAPACK's: the place of the first pivot that is 0, counted from 1."""
    result, pivots = inverse(x)
    size, place = pivots.shape[-1], indices_along(pivots.shape, pivots.rank - 1)
    first = build.reduce(build.select(build.equal(pivots, 0), place, size), "min", [-1])
    if is_checked:
        check_never(build.less(first, size), "a matrix is singular, and has no inverse")
    return result, build.select(build.less(first, size), first + 1, 0)
