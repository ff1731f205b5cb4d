"""Matrix products whose operands are transposed or quantized."""

from typing import Literal

from dlcomp.dialects import build, sizes
from dlcomp.dialects.tensor import Tensor
from dlcomp.errors import DlcompError
from dlcomp.frontend import arrays
from dlcomp.frontend.arrays import expect_shape
from dlcomp.frontend.conversion import UINT8, unpack_bits
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.precision import in_working_type


@importer("FusedMatMul", domain=DOMAIN)
@in_working_type
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Tensor:
    def arranged(x: Tensor, rows_first: bool, transposed: bool) -> Tensor:
        x = arrays.move_axis(x, 0, -2) if rows_first else x
        return arrays.move_axis(x, -1, -2) if transposed and x.rank > 1 else x

    product = build.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return product if alpha == 1 else alpha * product


@importer("MatMulNBits", domain=DOMAIN)
@in_working_type
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """`accuracy_level` allows less precision for `a`, but does not ask for it."""
    if b.dtype != UINT8 or block_size < 1 or block_size * bits % 8:
        raise DlcompError(f"B must be of uint8 in blocks of whole bytes, but is {b.type}")
    blocks = sizes.ceildiv(K, block_size)

    def unpacked(x: Tensor, count: sizes.Size) -> Tensor:
        fields = unpack_bits(build.reshape(x, [N, sizes.ceildiv(count * bits, 8)]), bits)
        return build.cast(build.narrow(fields, 1, 0, count), a.dtype)

    def for_each_weight(x: Tensor) -> Tensor:
        x = build.reshape(x, [N, blocks])
        if g_idx is None:
            return build.narrow(arrays.repeat_each(x, 1, block_size), 1, 0, K)
        groups = arrays.pad_end(expect_shape(g_idx, "g_idx", None), 0, K, -1)
        return arrays.take(x, arrays.check_within(groups, "g_idx", 0, blocks - 1), 1)

    if zero_points is None:
        zero_points = build.full([N, blocks], 2 ** (bits - 1), a.dtype)
    elif zero_points.dtype == UINT8:
        zero_points = unpacked(zero_points, blocks)
    codes = build.narrow(unpacked(b, blocks * block_size), 1, 0, K)
    weights = (codes - for_each_weight(zero_points)) * for_each_weight(scales)
    product = build.matmul(a, build.transpose(weights, [1, 0]))
    return product if bias is None else product + expect_shape(bias, "bias", N)
