"""A matmul in the one form that BLAS libraries take."""

import numpy as np

from dlcomp.dialects.core.declare import Op, Trait, common_size, declare, require_same_dtype
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph.movement import checked_shape
from dlcomp.dialects.dlgraph.reductions import widen

GEMM_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


@declare("dlgraph", Trait.PURE | Trait.SEQUENTIAL)
class Gemm(Op):
    """[batch, m, k] times [batch, k, n]. A transposed operand has its last two axes swapped.

    It fuses with nothing, since a library needs its operands and its result in memory.
    """

    lhs: Tensor
    rhs: Tensor
    transpose_lhs: int
    transpose_rhs: int

    def infer(self) -> TensorType:
        require_same_dtype(self, self.lhs, self.rhs)
        self.require(self.lhs.dtype in GEMM_TYPES, "the operands must be float32 or float64")
        self.require(self.lhs.rank == self.rhs.rank == 3, "the operands must have rank 3")
        m, depth = self.lhs.shape[:0:-1] if self.transpose_lhs else self.lhs.shape[1:]
        k, n = self.rhs.shape[:0:-1] if self.transpose_rhs else self.rhs.shape[1:]
        common_size(self, depth, k)
        batch = common_size(self, self.lhs.shape[0], self.rhs.shape[0])
        return self.lhs.type.with_shape(checked_shape(self, (batch, m, n)))

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        left = lhs.swapaxes(1, 2) if self.transpose_lhs else lhs
        right = rhs.swapaxes(1, 2) if self.transpose_rhs else rhs
        return np.asarray(widen(left) @ widen(right)).astype(lhs.dtype)
