"""Element types. NumPy's dtypes name them; in the IR, signed integers are signless."""

from functools import cache
from typing import Any, Literal

import ml_dtypes
import numpy as np
from mlir import ir
from numpy.typing import NDArray

from dlcomp.errors import DlcompError

Array = NDArray[Any]
DType = np.dtype[Any]
Kind = Literal["bool", "signed", "unsigned", "float", "storage"]
"""A "storage" type is kept in one byte, and can only be moved, or bitcast to a byte and back."""

BOOL = np.dtype(np.bool_)
INT8 = np.dtype(np.int8)
INT16 = np.dtype(np.int16)
UINT8 = np.dtype(np.uint8)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

_CODED: dict[DType, str] = {
    np.dtype(ml_dtypes.float8_e4m3fn): "f8E4M3FN",
    np.dtype(ml_dtypes.float8_e4m3fnuz): "f8E4M3FNUZ",
    np.dtype(ml_dtypes.float8_e5m2): "f8E5M2",
    np.dtype(ml_dtypes.float8_e5m2fnuz): "f8E5M2FNUZ",
    np.dtype(ml_dtypes.float8_e8m0fnu): "f8E8M0FNU",
    np.dtype(ml_dtypes.float6_e2m3fn): "f6E2M3FN",
    np.dtype(ml_dtypes.float6_e3m2fn): "f6E3M2FN",
    np.dtype(ml_dtypes.float4_e2m1fn): "f4E2M1FN",
    np.dtype(ml_dtypes.int4): "i4",
    np.dtype(ml_dtypes.uint4): "ui4",
    np.dtype(ml_dtypes.int2): "i2",
    np.dtype(ml_dtypes.uint2): "ui2",
}
_SPELLINGS: dict[DType, str] = {
    **_CODED,
    BOOL: "i1",
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    np.dtype(ml_dtypes.bfloat16): "bf16",
}
_DTYPES = {spelling: dtype for dtype, spelling in _SPELLINGS.items()}


def is_supported(dtype: DType) -> bool:
    return dtype in _SPELLINGS


def to_mlir(dtype: DType) -> ir.Type:
    if not is_supported(dtype):
        raise DlcompError(f"tensors of {dtype} are not supported")
    return ir.Type.parse(_SPELLINGS[dtype])


def from_mlir(element_type: ir.Type) -> DType:
    if isinstance(element_type, ir.F32Type):  # Printing the type takes ten times as long.
        return FLOAT32
    if isinstance(element_type, ir.IntegerType) and element_type.is_signless:
        spelling = f"i{element_type.width}"
    else:
        spelling = str(element_type)
    if (dtype := _DTYPES.get(spelling)) is None:
        raise DlcompError(f"tensors of {element_type} are not supported")
    return dtype


@cache
def kind(dtype: DType) -> Kind:
    if dtype == BOOL:
        return "bool"
    if dtype in _CODED:
        return "storage"
    kinds: dict[str, Kind] = {"i": "signed", "u": "unsigned"}
    return kinds.get(_SPELLINGS[dtype][0], "float")


def working_type(dtype: DType) -> DType:
    """The type that arithmetic is done in: narrow floats are widened, and rounded back after."""
    return FLOAT32 if kind(dtype) == "float" and dtype.itemsize < FLOAT32.itemsize else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value."""
    if kind(dtype) == "float":
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    limits = ml_dtypes.iinfo(dtype)
    return limits.min, limits.max


def epsilon(dtype: DType) -> float:
    """How far the next float is from 1."""
    return float(ml_dtypes.finfo(dtype).eps)
