"""Work that a plugin's device does. To the host it is a script, whose one op calls the loader."""

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import SCRIPT
from dlcomp.dialects.core import (
    Ints,
    Op,
    Tensor,
    Trait,
    dtypes,
    functions,
    walk,
)
from dlcomp.dialects.core.declare import declare
from dlcomp.dialects.dlgraph import build, scripts
from dlcomp.dialects.dltensor.ops import Empty
from dlcomp.errors import DlcompError, require


@declare("dlgraph", Trait.HOST)
class Offload(Op):
    """Hands the buffers of its script to the back end's loader: code, inputs, and the result.

    `types` has NumPy's character code for each.
    """

    types: Ints

    def infer(self) -> None:
        self.require(len(self.types) >= 2, "it needs code and a result")

    def evaluate(self) -> None:
        raise DlcompError("only its device can run an op that has been offloaded")


def offload(op: Op, code: bytes) -> Tensor:
    """What takes the place of `op`: the back end's loader computes it, by `code`."""
    program = build.constant(np.frombuffer(code, np.uint8))
    tensors = [program, *op.inputs, Empty(op.result.shape, op.result.dtype).build()]
    require(all(x.dtype.isbuiltin == 1 for x in tensors), "a loader takes NumPy's own types")
    with ir.InsertionPoint(next(x for x in walk.ancestors(op.operation) if x.name == "func.func")):
        types = [ir.MemRefType.get(x.mlir_type.shape, _stored(x)) for x in tensors]
        script = functions.create("offload", types, private=True)
    script.attributes[SCRIPT] = ir.UnitAttr.get()
    with ir.InsertionPoint(walk.body(script)):
        Offload(tuple(ord(x.dtype.char) for x in tensors)).create()
    functions.finish(script, [])
    operands, written = [x.value for x in tensors], [len(tensors) - 1]
    return Tensor(
        scripts.call(*scripts.publish(script, operands, written), operands, written).result
    )


def _stored(x: Tensor) -> ir.Type:
    is_kept = x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)
    return (
        x.mlir_type.element_type if is_kept else ir.IntegerType.get_signless(8 * x.dtype.itemsize)
    )
