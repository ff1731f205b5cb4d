"""Contractions: matmul, dot, outer and einsum."""

import string
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.einsum import einsum as _einsum
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import promoted


@operation
def matmul(a: Any, b: Any) -> Tensor:
    return build.matmul(*promoted(a, b))


@operation
def dot(a: Any, b: Any) -> Tensor:
    a, b = promoted(a, b)
    if min(a.rank, b.rank) == 0:
        return build.mul(a, b)
    left, right = string.ascii_uppercase[: a.rank - 1], string.ascii_lowercase[: b.rank - 1]
    return build.contract(f"{left}z,{right[:-1]}z{right[-1:]}->{left}{right}", a, b)


@operation
def outer(a: Any, b: Any) -> Tensor:
    column, row = map(arrays.flatten, promoted(a, b))
    return build.unsqueeze(column, [1]) * row


@operation
def einsum(equation: str, *operands: Any) -> Tensor:
    require(
        isinstance(equation, str) and len(operands) > 0, "einsum takes an equation, then arrays"
    )
    return _einsum(*promoted(*operands), equation=equation)
