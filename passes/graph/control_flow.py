"""Removes the parts of `scf.if` and `scf.while` that are decided, unused or unchanging."""

from collections.abc import Sequence
from typing import TypeVar

from mlir import ir

from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.effects import has_effect
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns, Replacement, copy_block

T = TypeVar("T")

control_flow = Patterns()


@register_pass("simplify-control-flow")
def simplify_control_flow(root: ir.Operation) -> None:
    """Inlines decided branches, and drops the results and carried values that are not needed."""
    control_flow.apply(root)


def known_truth(flag: ir.Value) -> bool | None:
    value = current_context().analysis.size(flag)
    return False if value == 0 else True if sizes.at_most(1, value) else None


@control_flow.on("scf.if")
def inline_decided_branch(operation: ir.Operation) -> Replacement:
    if (truth := known_truth(operation.operands[0])) is None:
        return None
    taken = operation.regions[0 if truth else 1].blocks
    return copy_block(taken[0]) if len(taken) > 0 else []


@control_flow.on("scf.if")
def drop_needless_results(operation: ir.Operation) -> Replacement:
    """Those that nothing uses, and those for which both branches give one value from outside."""
    results, branches = list(operation.results), walk.blocks(operation)
    if not results:
        return None
    then, otherwise = (list(walk.terminator(block).operands) for block in branches)
    kept = [i for i, x in enumerate(results) if walk.is_used(x) and then[i] != otherwise[i]]
    if len(kept) == len(results):
        return None
    types = [results[i].type for i in kept]
    smaller = ir.Operation.create("scf.if", types, list(operation.operands), regions=2)
    for region, block in zip(smaller.regions, branches, strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            yielded = copy_block(block)
            ir.Operation.create("scf.yield", operands=[yielded[i] for i in kept])
    used = [x if walk.is_used(result) else None for x, result in zip(then, results, strict=True)]
    return _with_entries(used, kept, list(smaller.results))


@control_flow.on("scf.while")
def drop_loop_that_never_runs(operation: ir.Operation) -> Replacement:
    flag, *results = copy_block(walk.body(operation), list(operation.operands))
    return results if known_truth(flag) is False else None


@control_flow.on("scf.while")
def drop_needless_carries(operation: ir.Operation) -> Replacement:
    """A carried value that never changes, or on which nothing depends, is its initial value."""
    before, after = walk.blocks(operation)
    if list(walk.terminator(before).operands)[1:] != list(before.arguments):
        return None
    initial, updated = list(operation.operands), list(walk.terminator(after).operands)
    needed = _needed_carries(operation)
    kept = [i for i in needed if updated[i] not in (after.arguments[i], initial[i])]
    if len(kept) == len(initial):
        return None
    types = [initial[i].type for i in kept]
    smaller = ir.Operation.create("scf.while", types, [initial[i] for i in kept], regions=2)
    test, body = (region.blocks.append(*types) for region in smaller.regions)
    with ir.InsertionPoint(test):
        flag = copy_block(before, _with_entries(initial, kept, list(test.arguments)))[0]
        ir.Operation.create("scf.condition", operands=[flag, *test.arguments])
    with ir.InsertionPoint(body):
        yielded = copy_block(after, _with_entries(initial, kept, list(body.arguments)))
        ir.Operation.create("scf.yield", operands=[yielded[i] for i in kept])
    return _with_entries(initial, kept, list(smaller.results))


def _with_entries(values: Sequence[T], places: Sequence[int], entries: Sequence[T]) -> list[T]:
    replaced = dict(zip(places, entries, strict=True))
    return [replaced.get(place, value) for place, value in enumerate(values)]


def _needed_carries(loop: ir.Operation) -> list[int]:
    """The positions of the carried values that the results, the test or an effect depend on."""
    before, after = walk.blocks(loop)
    updated = list(walk.terminator(after).operands)
    reads: dict[ir.Value, list[ir.Value]] = {}
    for tested, carried, value in zip(before.arguments, after.arguments, updated, strict=True):
        reads[tested], reads[carried] = [carried], [value]
    pending = [walk.terminator(before).operands[0]]
    pending += [x for x, result in zip(after.arguments, loop.results) if walk.is_used(result)]
    for operation in walk.operations(before) + walk.operations(after):
        operands = [*operation.operands, *walk.captures(operation)]
        reads.update(dict.fromkeys(operation.results, operands))
        if has_effect(operation):
            pending += operands
    needed = set()
    while pending:
        needed.add(value := pending.pop())
        pending += reads.pop(value, ())
    return [i for i, carried in enumerate(after.arguments) if carried in needed]
