"""Finds room for the buffers that a script allocates: the stack, or the context's scratch."""

import math

from mlir import ir

from dlcomp.dialects.core import OpDict, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.symbolic import Size, SizeWriter, emit, opaque, origin_of, sizes
from dlcomp.lowering.codegen.scratch import allocate_scratch
from dlcomp.lowering.emit import ALLOCATIONS, element_bytes, op
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.lowering.script.variables import stack_buffer
from dlcomp.passes.infra.effects import erase
from dlcomp.runtime.program import WEIGHT_ALIGNMENT as ALIGNMENT

LARGEST_ON_STACK = 2048
STACK_BYTES = 32 * 1024
"""For all of a script's buffers together. The caller's thread may have a small stack."""
_TOO_MANY_BYTES = 2**52
"""Counting stops here, so that a sum cannot wrap around to an amount that can be had."""


def place_buffers(script: ir.Operation) -> None:
    """What is allocated inside a parallel loop is there once for each thread."""
    room, large = STACK_BYTES, OpDict[list[ir.Operation]]()
    for allocation in walk.nested(script, *ALLOCATIONS):
        to = ir.MemRefType(allocation.result.type)
        owner = next((x for x in walk.ancestors(allocation) if x.name == "scf.forall"), script)
        size = math.prod(to.shape) * element_bytes(to) if to.has_static_shape else math.inf
        if allocation.name == "memref.alloca" or size <= min(room, LARGEST_ON_STACK):
            room -= max(int(size), ALIGNMENT)
            _move_to_stack(allocation, owner)
        else:
            large.setdefault(owner, []).append(allocation)
    if large:
        move_to_scratch(script, large)


def _move_to_stack(allocation: ir.Operation, owner: ir.Operation) -> None:
    with ir.InsertionPoint.at_block_begin(walk.body(owner)), allocation.location:
        slot = stack_buffer(allocation.result.type, alignment=integer(ALIGNMENT))
    allocation.result.replace_all_uses_with(slot)
    erase(allocation)


def move_to_scratch(script: ir.Operation, owners: OpDict[list[ir.Operation]]) -> None:
    writer, offsets = SizeWriter(), OpDict[ir.Value]()
    with ir.InsertionPoint.at_block_begin(walk.body(script)), script.location:
        shared = each_thread = writer.write(0)
        for owner, allocations in owners.items():
            total = writer.write(0)
            for allocation in allocations:
                offsets[allocation] = total
                total = op("arith.addi", total, writer.write(_bytes(allocation)))
            if owner == script:
                shared = total
            else:
                each_thread = op("arith.maxsi", each_thread, total)
        blocks = OpDict([(script, allocate_scratch(shared))] if script in owners else [])
    for owner, allocations in owners.items():
        if owner not in blocks:
            with ir.InsertionPoint.at_block_begin(walk.body(owner)), owner.location:
                blocks[owner] = allocate_scratch(each_thread)
        for allocation in allocations:
            with ir.InsertionPoint(allocation), allocation.location:
                operands = blocks[owner], offsets[allocation], *allocation.operands
                view = emit("memref.view", *operands, to=allocation.result.type)
            allocation.result.replace_all_uses_with(view)
            erase(allocation)


def is_given(size: Size) -> bool:
    """Whether it follows from the function's arguments."""
    return all(walk.is_parameter(origin_of(symbol)) for symbol in sizes.symbols(size))


def _bytes(allocation: ir.Operation) -> Size:
    shape = shape_of(allocation.result)
    if not all(map(is_given, shape)):
        raise LocatedError(allocation.location, "the size of this buffer depends on the data")
    total: Size = element_bytes(allocation.result.type)
    for size in shape:
        if isinstance(total, int) and isinstance(size, int):
            total = min(total * max(size, 0), _TOO_MANY_BYTES)
        else:
            most = _TOO_MANY_BYTES // sizes.maximum(total, 1) + 1
            total = opaque(SizeWriter().write(total * sizes.minimum(sizes.maximum(size, 0), most)))
    return sizes.ceildiv(sizes.minimum(total, _TOO_MANY_BYTES), ALIGNMENT) * ALIGNMENT
