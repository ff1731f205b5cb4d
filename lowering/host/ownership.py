"""Frees the buffers that are not in the workspace, by counting references.

An allocation, a region's argument and a region op's result each hold one reference until their
last use. Whatever is passed into or out of a region gets one more. Inputs, weights and the
workspace have a null block, on which counting does nothing.
"""

from mlir import ir

from dlcomp.dialects.attributes import DONATED, WORKSPACE
from dlcomp.dialects.core import functions, positions, walk
from dlcomp.lowering.host import abi
from dlcomp.lowering.memory.timeline import LOOPS
from dlcomp.lowering.memory.views import VIEW_OPS, is_buffer

_PASSING_OPS = {"scf.yield", "scf.condition", *LOOPS}


def count_references(function: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
    for block in walk.nested_blocks(function):
        operations = walk.operations(block)
        position = positions(operations)
        owners = [] if block == walk.body(function) else list(block.arguments)
        for operation in operations:
            is_allocation = (
                operation.name == "memref.alloc" and WORKSPACE not in operation.attributes
            )
            if is_allocation or len(operation.regions) > 0:
                owners += operation.results
        releases = []
        for buffer in filter(is_buffer, owners):
            uses = [*(walk.ancestor_in(block, x) for x in _users(buffer)), walk.defining(buffer)]
            releases.append((buffer, max((position[op] for op in uses if op), default=-1)))

        for operation in operations:
            if operation.name in _PASSING_OPS:
                with ir.InsertionPoint(operation):
                    for buffer in filter(is_buffer, operation.operands):
                        runtime.call("retain", context, abi.block_of(buffer))
        for buffer, last in releases:
            # The runtime releases what the model returns.
            if last < 0 or operations[last].name != "func.return":
                with ir.InsertionPoint(operations[min(last + 1, len(operations) - 1)]):
                    runtime.call("release", context, abi.block_of(buffer))


def give_back_donated(function: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
    """Tells the host after the last use of each donated input that gets no other name."""
    block = walk.body(function)
    position = positions(operations := walk.operations(block))
    for number, argument in enumerate(block.arguments):
        if DONATED not in functions.port_attributes(function, "arg", number):
            continue
        users = _users(argument)
        if users and not any(x.name in (*_PASSING_OPS, "func.return") for x in users):
            last = max(position[walk.ancestor_in(block, user)] for user in users)
            with ir.InsertionPoint(operations[last + 1]):
                runtime.call("done_with", context, number)


def _users(buffer: ir.Value) -> list[ir.Operation]:
    """The ops that use `buffer` or a view of it."""
    found = walk.users(buffer)
    for user in found:
        if user.name in VIEW_OPS:
            found += walk.users(user.result)
    return found
