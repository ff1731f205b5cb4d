"""Keeps one-shot bufferization linear in the number of kernels that read one tensor."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.symbolic import emit

MOST_SHARED_READS = 64
"""Its analysis compares each use of a tensor with all the others."""


def separate_reads(host: ir.Operation) -> None:
    """Lets each use of a tensor that is much read, and never written, have a tensor of its own."""
    calls = filter(functions.is_kernel_call, walk.nested(host, "func.call"))
    for tensor in [*walk.body(host).arguments, *(call.result for call in calls if _is_fresh(call))]:
        uses = [(use.owner.operation, use.operand_number) for use in tensor.uses]
        if len(uses) <= MOST_SHARED_READS or not all(_only_reads(*use) for use in uses):
            continue
        to, source = ir.RankedTensorType(tensor.type), walk.defining(tensor)
        start = ir.InsertionPoint.at_block_begin(walk.body(host))
        with ir.InsertionPoint.after(source) if source else start, tensor.location:
            memory = ir.MemRefType.get(to.shape, to.element_type, memory_space=to.encoding)
            buffer = emit("bufferization.to_buffer", tensor, to=memory, read_only=ir.UnitAttr.get())
        for user, number in uses:
            with ir.InsertionPoint(user), user.location:
                own = emit("bufferization.to_tensor", buffer, to=to, restrict=ir.UnitAttr.get())
            user.operands[number] = own


def _is_fresh(call: ir.Operation) -> bool:
    """Whether the result is in a buffer that no other tensor can be written to."""
    destination = call.operands[-1]
    source = walk.defining(destination)
    is_empty = source is not None and source.name == "tensor.empty"
    return is_empty and len(walk.users(destination)) == 1


def _only_reads(user: ir.Operation, number: int) -> bool:
    is_input = functions.is_kernel_call(user) and number < len(user.operands) - 1
    return is_input or user.name == "tensor.dim"
