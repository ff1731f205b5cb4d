"""Changes of the element type."""

import ml_dtypes
import numpy as np

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import BOOL, FLOAT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn.conversion import Rounding, bit_width, convert
from dlcomp.frontend.onnx.registry import importer

_WITHOUT_NEGATIVE_ZERO = {np.dtype(ml_dtypes.float8_e4m3fnuz), np.dtype(ml_dtypes.float8_e5m2fnuz)}


@importer("Cast", since=6)
def cast_without_saturating_infinity(x: Tensor, *, to: DType, saturate: bool = True) -> Tensor:
    if to in _WITHOUT_NEGATIVE_ZERO and x.dtype != to:
        x = x if x.dtype == np.float64 else convert(x, FLOAT32)
        x = build.select(build.equal(build.absolute(x), np.inf), np.nan, x)
    return convert(x, to, saturate=saturate)


@importer("Cast", since=24)
def cast(x: Tensor, *, to: DType, saturate: bool = True, round_mode: Rounding = "up") -> Tensor:
    return convert(x, to, saturate=saturate, rounding=round_mode)


@importer("CastLike", since=15)
def cast_like_without_saturating_infinity(
    x: Tensor, target: Tensor, *, saturate: bool = True
) -> Tensor:
    return cast_without_saturating_infinity(x, to=target.dtype, saturate=saturate)


@importer("CastLike", since=24)
def cast_like(
    x: Tensor, target: Tensor, *, saturate: bool = True, round_mode: Rounding = "up"
) -> Tensor:
    return cast(x, to=target.dtype, saturate=saturate, round_mode=round_mode)


@importer("BitCast", since=26)
def bit_cast(x: Tensor, *, to: DType) -> Tensor:
    if bit_width(x.dtype) != bit_width(to):
        raise DlcompError(f"cannot read {x.dtype} as {to}, which has another width")
    if x.dtype.itemsize > 1:
        return build.bitcast(x, to)
    bits = build.cast(x, UINT8) if x.dtype == BOOL else build.bitcast(x, UINT8)
    return build.cast(bits, BOOL) if to == BOOL else build.bitcast(bits, to)
