"""MatMul, Gemm, Einsum and Det."""

from dataclasses import dataclass

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import move_axis
from dlcomp.frontend.nn.einsum import einsum
from dlcomp.frontend.nn.elimination import determinant
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import AttributeGroup, importer

importer("MatMul")(build.matmul)
importer("Einsum", since=12)(einsum)
importer("Det", since=11)(determinant)


@dataclass(frozen=True, kw_only=True)
class MatMulAttributes(AttributeGroup):
    alpha: float = 1.0
    transA: bool = False
    transB: bool = False


def transposed(x: Tensor, flag: bool) -> Tensor:
    """With its last two axes swapped, if `flag` is set and it has two."""
    return move_axis(x, -1, -2) if flag and x.rank > 1 else x


@importer("Gemm", since=7)
@in_working_type
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, form: MatMulAttributes, beta: float = 1.0
) -> Tensor:
    require(b.rank == 2, f"B must be a matrix, but is {b.type}")
    y = build.matmul(transposed(a, form.transA), transposed(b, form.transB))
    dtype = a.dtype
    if dtypes.kind(dtype) != "float" and not (form.alpha.is_integer() and beta.is_integer()):
        dtype = np.dtype(np.float64)

    def scaled(x: Tensor, scale: float) -> Tensor:
        return build.cast(x, dtype) if scale == 1 else build.cast(x, dtype) * scale

    y = scaled(y, form.alpha)
    if c is not None and beta != 0:
        y += build.broadcast(scaled(c, beta), y.shape)
    return build.cast(y, a.dtype)
