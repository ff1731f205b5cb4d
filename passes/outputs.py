"""Runs the kernels that only give results as soon as they can run."""

from mlir import ir

from dlcomp.dialects import functions, walk
from dlcomp.dialects.dltensor import Empty
from dlcomp.passes.effects import has_effect, is_pure
from dlcomp.passes.registry import register_pass


@register_pass("finish-results-early")
def finish_results_early(root: ir.Operation) -> None:
    """Moves a kernel that only gives a result up to the kernels that it reads from.

    What it reads is then still cached, and is freed sooner. In a training step these are the
    updates, which are written last and would keep each layer's gradient until then.
    """
    for function in functions.hosts(root):
        for block in walk.blocks(function):
            operations = walk.operations(block)
            for call in [x for x in operations if _only_gives_result(x, operations[-1])]:
                _move_up(call, operations)


def _only_gives_result(call: ir.Operation, end: ir.Operation) -> bool:
    """One that updates a tensor in place must stay behind that tensor's other readers."""
    if not functions.is_kernel_call(call) or len(call.results) != 1:
        return False
    destination = walk.defining(call.operands[len(call.operands) - 1])
    is_fresh = destination is not None and destination.name == Empty.name
    return is_fresh and set(walk.users(call.result)) == {end}


def _move_up(call: ir.Operation, operations: list[ir.Operation]) -> None:
    """With its destination and its sizes. It passes no check, which it may rely on."""
    moved, needed = [call], set(call.operands)
    for other in reversed(operations[: operations.index(call)]):
        is_needed = not needed.isdisjoint(other.results)
        if is_needed and (other.name == Empty.name or is_pure(other)):
            moved.append(other)
            needed.update(other.operands)
        elif is_needed or has_effect(other):
            for each in moved:
                each.move_after(other)
                operations.remove(each)
                operations.insert(operations.index(other) + 1, each)
            return
