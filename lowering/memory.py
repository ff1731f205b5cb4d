"""Plans memory: buffers that are not alive at the same time share a place in one workspace."""

import math
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects import functions, walk
from dlcomp.dialects.size_ir import emit, index_constant
from dlcomp.dialects.sizes import LARGEST_SIZE
from dlcomp.lowering.emit import element_bytes, integer_type
from dlcomp.passes.effects import erase
from dlcomp.passes.registry import register_pass
from dlcomp.program import WEIGHT_ALIGNMENT as ALIGNMENT

WORKSPACE = "dlcomp.workspace"
"""Marks the allocation that the context keeps from run to run."""

ALIASING_OPS = {"memref.cast", "memref.subview"}
PASSING_OPS = {"func.return", "scf.yield", "scf.condition", "scf.while", "scf.for"}
"""The ops that give a buffer a new owner."""


def aliases(buffer: ir.Value) -> list[ir.Value]:
    """`buffer` and its views."""
    views = [user.result for user in walk.users(buffer) if user.name in ALIASING_OPS]
    return [buffer, *(alias for view in views for alias in aliases(view))]


def users_in(block: ir.Block, buffer: ir.Value) -> list[ir.Operation]:
    """The ops of `block` that use `buffer` or a view of it, themselves or in their regions."""
    users = (user for alias in aliases(buffer) for user in walk.users(alias))
    return [next(op for op in walk.ancestors(user) if op.block == block) for user in users]


@dataclass
class _Buffer:
    allocation: ir.Operation
    size: int
    first: int
    last: int
    offset: int = 0


@register_pass("plan-memory")
def plan_memory(root: ir.Operation) -> None:
    """Gives each buffer of static size that stays within its block an offset in the workspace."""
    for function in functions.hosts(root):
        buffers = _lifetimes(function)
        if not buffers:
            continue
        total = _place(buffers)
        with ir.InsertionPoint.at_block_begin(walk.body(function)):
            workspace = emit(
                "memref.alloc",
                to=ir.MemRefType.get([total], integer_type(8)),
                operandSegmentSizes=ir.DenseI32ArrayAttr.get([0, 0]),
                **{WORKSPACE: ir.UnitAttr.get()},
            )
        for buffer in buffers:
            old = buffer.allocation
            with ir.InsertionPoint(old), old.location:
                part = emit(
                    "memref.view", workspace, index_constant(buffer.offset), to=old.result.type
                )
            old.result.replace_all_uses_with(part)
            erase(old)


def _lifetimes(function: ir.Operation) -> list[_Buffer]:
    operations = walk.nested(function)
    position = {operation: number for number, operation in enumerate(operations)}

    def end(operation: ir.Operation) -> int:
        return position[operation] + (len(walk.nested(operation)) if len(operation.regions) else 0)

    buffers = []
    for operation in operations:
        if operation.name != "memref.alloc" or WORKSPACE in operation.attributes:
            continue
        result, buffer_type = operation.result, ir.MemRefType(operation.result.type)
        users = {user.name for alias in aliases(result) for user in walk.users(alias)}
        if not buffer_type.has_static_shape or users & PASSING_OPS:
            continue
        size = (
            -(-math.prod(buffer_type.shape) * element_bytes(buffer_type) // ALIGNMENT) * ALIGNMENT
        )
        if (
            size < LARGEST_SIZE >> 16
        ):  # A huge one is allocated alone, so that its failure names it.
            uses = users_in(operation.block, result) or [operation]
            buffers.append(
                _Buffer(operation, size, min(position[op] for op in uses), max(map(end, uses)))
            )
    return buffers


def _place(buffers: list[_Buffer]) -> int:
    """Largest first, each into the lowest gap that holds it. Gives the workspace's size."""
    neighbours: dict[int, list[_Buffer]] = {id(buffer): [] for buffer in buffers}
    alive: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.first):
        alive = [other for other in alive if other.last >= buffer.first]
        for other in alive:
            earlier, later = (other, buffer) if other.size >= buffer.size else (buffer, other)
            neighbours[id(later)].append(earlier)
        alive.append(buffer)
    for buffer in sorted(buffers, key=lambda buffer: (-buffer.size, buffer.first)):
        for other in sorted(neighbours[id(buffer)], key=lambda other: other.offset):
            if other.offset >= buffer.offset + buffer.size:
                break
            buffer.offset = max(buffer.offset, other.offset + other.size)
    return max(buffer.offset + buffer.size for buffer in buffers)
