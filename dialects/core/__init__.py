"""What every op stands on: declaring, registering and verifying ops, and walking the IR.

Passes, lowering and front ends import the names that they all use from here.
"""

from dlcomp.dialects.core.bindings import address
from dlcomp.dialects.core.containers import OpDict, OpSet, positions
from dlcomp.dialects.core.declare import DECLARED, Composite, Op, OpT, Trait, producer, view
from dlcomp.dialects.core.dtypes import Array, DType
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import (
    DYNAMIC,
    Operand,
    Sizes,
    Tensor,
    TensorType,
    current_context,
    fill_dynamic,
    format_shape,
    static_shape,
)
