"""Matmul, Gemm and Einsum."""

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import move_axis
from dlcomp.frontend.nn.einsum import einsum
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer

importer("MatMul")(build.matmul)
importer("Einsum", since=12)(einsum)


@importer("Gemm", since=7)
@in_working_type
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor:
    require(b.rank == 2, f"B must be a matrix, but is {b.type}")
    lhs = move_axis(a, -1, -2) if transA and a.rank > 1 else a
    y = build.matmul(lhs, move_axis(b, -1, -2) if transB else b)
    dtype = a.dtype
    if dtypes.kind(dtype) != "float" and not (alpha.is_integer() and beta.is_integer()):
        dtype = np.dtype(np.float64)

    def scaled(x: Tensor, scale: float) -> Tensor:
        return build.cast(x, dtype) if scale == 1 else build.cast(x, dtype) * scale

    y = scaled(y, alpha)
    if c is not None and beta != 0:
        y += build.broadcast(scaled(c, beta), y.shape)
    return build.cast(y, a.dtype)
