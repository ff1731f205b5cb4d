"""Operands of matmuls that are stored narrow.

Unlike casts, these ops are neither folded nor stored, but done in registers where they are read.
"""

import numpy as np

from dlcomp.dialects.core.declare import Op, Trait, common_size, declare, require_axis
from dlcomp.dialects.core.dtypes import FLOAT32, INT32, Array
from dlcomp.dialects.core.tensor import Tensor, TensorType

_WIDE = {"int8": INT32, "uint8": INT32, "int16": INT32, "float16": FLOAT32, "bfloat16": FLOAT32}


@declare("dlgraph", Trait.PURE | Trait.VIEW)
class Widen(Op):
    """Narrow integers as int32, or half floats as float32: what a dot instruction multiplies."""

    input: Tensor

    def infer(self) -> TensorType:
        name = self.input.dtype.name
        self.require(name in _WIDE, f"the input must be of one of {', '.join(_WIDE)}")
        return TensorType(_WIDE[name], self.input.shape)

    def evaluate(self, input: Array) -> Array:
        return input.astype(_WIDE[input.dtype.name])


@declare("dlgraph", Trait.PURE | Trait.VIEW)
class Decode(Op):
    """`(field - zero) * scale`, for each field of `bits` bits in the bytes `packed`.

    Fields follow each other along `axis`, the low bits first. `zero` and `scale` have size 1 there.
    """

    packed: Tensor
    zero: Tensor
    scale: Tensor
    axis: int
    bits: int

    def infer(self) -> TensorType:
        require_axis(self, self.packed, self.axis)
        self.require(self.bits in (1, 2, 4, 8), "bits must be 1, 2, 4 or 8")
        types = tuple(x.dtype for x in self.inputs)
        self.require(types == (np.dtype("u1"), FLOAT32, FLOAT32), "it takes uint8, then float32")
        self.require(self.zero.rank == self.scale.rank == self.packed.rank, "ranks must be equal")
        shape = list(self.packed.shape)
        for axis, sizes in enumerate(zip(self.zero.shape, self.scale.shape, strict=True)):
            common_size(self, 1 if axis == self.axis else shape[axis], *sizes)
        shape[self.axis] *= 8 // self.bits
        return TensorType(FLOAT32, tuple(shape))

    def evaluate(self, packed: Array, zero: Array, scale: Array) -> Array:
        shifts = range(0, 8, self.bits)
        fields = np.stack([packed >> n & 2**self.bits - 1 for n in shifts], self.axis + 1)
        shape = [n * len(shifts) if i == self.axis else n for i, n in enumerate(packed.shape)]
        return np.asarray((fields.reshape(shape).astype(FLOAT32) - zero) * scale)
