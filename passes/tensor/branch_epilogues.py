"""Copies an epilogue into both branches of a choice between two ways to compute a reduction.

A kernel cannot span regions, so it would otherwise be a pass over memory of its own.
"""

from functools import reduce

from mlir import ir

from dlcomp.dialects.core import Op, OpSet, Tensor, Trait, producer, view, walk
from dlcomp.dialects.dlgraph.movement import Reshape, retype
from dlcomp.dialects.dltensor.ops import Empty, Insert, into_new
from dlcomp.passes.infra.effects import erase, has_effect
from dlcomp.passes.infra.matching import sole_producer
from dlcomp.passes.tensor.fusion import MOST_OPS


def is_choice_of_reductions(tensor: Tensor) -> bool:
    choice = walk.defining(tensor.value)
    if choice is None or choice.name != "scf.if" or len(choice.results) != 1 or has_effect(choice):
        return False
    for block in walk.blocks(choice):
        last = producer(_yielded(block), Op)
        if last is None or last.operation.block != block or last.result.shape != tensor.shape:
            return False
        if isinstance(last, Reshape):  # It joins the groups of a convolution.
            last = sole_producer(last.input, Op) or last
        if last.out is None or not last.has(Trait.REDUCES) or last.operation.block != block:
            return False
    return True


def copy_epilogues_into_branches(host: ir.Operation) -> None:
    for choice in walk.nested(host, "scf.if"):
        results = [Tensor(x) for x in choice.results if isinstance(x.type, ir.RankedTensorType)]
        if results and is_choice_of_reductions(results[0]):
            _sink(choice, _epilogue(results[0]))


def _yielded(block: ir.Block) -> Tensor:
    return Tensor(walk.terminator(block).operands[0])


def _epilogue(start: Tensor) -> list[Op]:
    """The longest run of elementwise ops that leaves one result, and the `Insert` of that."""
    block = start.value.owner.operation.block
    ops: list[Op] = []
    computed, waiting, length = {start}, OpSet(walk.users(start.value)), 0
    while waiting and len(ops) < MOST_OPS and all(x.block == block for x in waiting):
        first = reduce(lambda a, b: a if a.is_before_in_block(b) else b, waiting)
        op = view(first)
        if isinstance(op, Insert) and len(waiting) == 1 and op.into not in computed:
            return [*ops, op] if length == len(ops) else ops[:length]
        if op is None or not op.has(Trait.ELEMENTWISE) or op.out is None:
            break
        ops.append(op)
        computed.add(op.result)
        others = [x for x in waiting if x != first]
        length = length if others else len(ops)
        waiting = OpSet([*others, *walk.users(op.result.value)])
    return ops[:length]


def _sink(choice: ir.Operation, epilogue: list[Op]) -> None:
    """A new choice takes the place of the epilogue's end. Its branches write into one tensor."""
    start, last = Tensor(choice.result), epilogue[-1] if epilogue else None
    end = last.result if last else start
    with ir.InsertionPoint(end.value.owner), choice.location:
        if isinstance(last, Insert):
            steps, store, place = epilogue[:-1], last, last.operation.location
        else:
            whole = Empty(end.shape, end.dtype).build()
            steps, store, place = epilogue, Insert(end, whole, (0,) * end.rank), choice.location
        new = ir.Operation.create("scf.if", [store.into.value.type], [*choice.operands], regions=2)

    def finish(block: ir.Block) -> None:
        copies, ending = {start: _yielded(block)}, walk.terminator(block)
        for op in steps:
            with ir.InsertionPoint(ending), op.operation.location:
                copies[op.result] = into_new(op.mapped(lambda x: copies.get(x, x)))
        with ir.InsertionPoint(ending), place:
            ending.operands[0] = store.mapped(lambda x: copies.get(x, x)).build().value

    for block, region in zip(walk.blocks(choice), new.regions, strict=True):
        block.append_to(region)
        finish(block)
    with ir.InsertionPoint.after(new), place:
        end.value.replace_all_uses_with(retype(Tensor(new.result), end.value.type).value)
    for operation in (*(op.operation for op in epilogue[::-1]), choice):
        erase(operation)
