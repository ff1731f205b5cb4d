"""Runs the kernels that only give results as soon as they can run."""

from mlir import ir

from dlcomp.dialects.core import OpDict, OpSet, functions, positions, walk
from dlcomp.dialects.dltensor.ops import Empty
from dlcomp.passes.infra.effects import has_effect, is_pure
from dlcomp.passes.infra.registry import register_pass


@register_pass("finish-results-early")
def finish_results_early(root: ir.Operation) -> None:
    """Moves a kernel that only gives a result up to the kernels that it reads from.

    What it reads is then still cached, and is freed sooner. In a training step these are the
    updates, which are written last and would keep each layer's gradient until then.
    """
    for function in functions.hosts(root):
        for block in walk.blocks(function):
            _move_up(walk.operations(block))


def _only_gives_result(call: ir.Operation, end: ir.Operation) -> bool:
    """One that updates a tensor in place must stay behind that tensor's other readers."""
    if not functions.is_kernel_call(call) or len(call.results) != 1:
        return False
    destination = walk.defining(call.operands[len(call.operands) - 1])
    is_fresh = destination is not None and destination.name == Empty.name
    return is_fresh and [*OpSet(walk.users(call.result))] == [end]


def _move_up(operations: list[ir.Operation]) -> None:
    """A call takes its destination and sizes along. It passes no check, which it may rely on."""
    place = OpDict[int]()
    """The number of the op, or of the one that it was moved behind."""
    earliest = OpDict[int]()
    """The number of the op, or if it can move, of the last that it must follow."""
    numbers = positions(operations)
    last_behind, last_effect = list(operations), -1
    for number, operation in enumerate(operations):
        place[operation] = earliest[operation] = number
        if has_effect(operation):
            last_effect = number
            continue
        anchor = max((earliest[x] for x in _sources(operation) if x in earliest), default=-1)
        if operation.name == Empty.name or is_pure(operation):
            earliest[operation] = anchor
        elif _only_gives_result(operation, operations[-1]):
            anchor, moved, pending = max(anchor, last_effect), [], [operation]
            while pending and anchor >= 0:
                if place.get(each := pending.pop(), -1) > anchor:
                    place[each] = anchor
                    moved.append(each)
                    pending += _sources(each)
            for each in sorted(moved, key=numbers.__getitem__):
                each.move_after(last_behind[anchor])
                last_behind[anchor] = each


def _sources(operation: ir.Operation) -> list[ir.Operation]:
    return [x for x in map(walk.defining, operation.operands) if x is not None]
