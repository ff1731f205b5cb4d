"""Single elements of tensors, as they are in registers."""

from mlir import ir

from dlcomp.dialects.core import DType, dtypes
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import Values, compare, op, select
from dlcomp.lowering.to_linalg import scalars


def read(tensor: ir.Value, dtype: DType, index: Values) -> ir.Value:
    stored = emit("tensor.extract", tensor, *index, to=scalars.memory_type(dtype))
    return scalars.from_memory(stored, dtype)


def write(tensor: ir.Value, dtype: DType, index: Values, value: ir.Value) -> ir.Value:
    return emit("tensor.insert", scalars.to_memory(value, dtype), tensor, *index, to=tensor.type)


def comes_first(
    x: ir.Value, y: ir.Value, wins_ties: ir.Value, dtype: DType, is_descending: int
) -> ir.Value:
    """Whether a sort puts `x` before `y`."""
    if is_descending:
        x, y = y, x
    return op("arith.ori", _is_less(x, y, dtype), select(_is_less(y, x, dtype), 0, wins_ties))


def _is_less(x: ir.Value, y: ir.Value, dtype: DType) -> ir.Value:
    """NaN counts as the greatest."""
    if (kind := dtypes.kind(dtype)) == "float":
        return op("arith.andi", compare("ult", x, y), compare("ord", x, x))
    return compare("slt" if kind == "signed" else "ult", x, y)
