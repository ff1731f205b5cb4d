"""Removes the branches of a script that isl can decide, which are mostly checks of indices."""

from collections.abc import Iterator

import islpy as isl
from mlir import ir

from dlcomp.dialects.attributes import MODE
from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import Size, SizeWriter, Symbol, sizes
from dlcomp.lowering.script.buffers import is_given
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.sets import Parameters, Space
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.rewrite import copy_block


def counter_of(loop: ir.Operation) -> Symbol:
    counter = sizes.as_atom(current_context().analysis.size(walk.body(loop).arguments[0]))
    assert isinstance(counter, Symbol)
    return counter


def iterations(space: Space, loop: ir.Operation) -> isl.Set:
    """Or more, if the step is not constant."""
    start, stop, step = map(current_context().analysis.size, loop.operands[:3])
    at, first = space.function(counter_of(loop).expr), space.function(start)
    inside = at.ge_set(first).intersect(at.lt_set(space.function(stop)))
    if isinstance(step, int) and step > 1:
        inside = inside.intersect(sets.remainder(at.sub(first), step).zero_set())
    return inside


def condition_of(branch: ir.Operation) -> Size | None:
    """None if it does not come from comparing indices."""
    size = current_context().analysis.size(branch.operands[0])
    return None if isinstance(sizes.as_atom(size), Symbol) else size


def settle_guards(script: ir.Operation, parameters: Parameters) -> tuple[ir.Block, isl.Set]:
    """Gives the block to schedule, and what holds of the sizes there.

    For sizes with which the script is certain to report a fault, it runs as it was written.
    """
    guards, block = _Guards(parameters), walk.body(script)
    doomed = sets.universe(0).subtract(everything := sets.universe(0))
    for points in guards.certain_reports(block, everything):
        doomed = doomed.union(parameters.without(points, lambda x: not is_given(x)))
    known = everything.intersect_params(parameters.known())
    sound = known.subtract(doomed).coalesce()
    if sound.is_empty() or sound.is_equal(known):
        sound = known
    else:
        build = isl.AstBuild.from_context(known.params())
        block = _under(script, sets.to_size(build.expr_from_set(sound.params()), parameters.sizes))
    guards.inline_decided(block, sound)
    remove_dead_code(script)
    return block, sound.params()


def _under(script: ir.Operation, condition: Size) -> ir.Block:
    *body, end = walk.operations(walk.body(script))
    holder = ir.Operation.create("scf.execute_region", regions=1, ip=False)
    copy = holder.regions[0].blocks.append()
    with ir.InsertionPoint(copy):
        copy_block(walk.body(script), list(walk.body(script).arguments))
    with ir.InsertionPoint(end):
        branch = ir.Operation.create("scf.if", [], [SizeWriter().condition(condition)], regions=2)
    for region, operations in zip(branch.regions, (body, walk.operations(copy)), strict=True):
        block = region.blocks.append()
        for operation in operations:
            block.append(operation)
        ir.Operation.create("scf.yield", ip=ir.InsertionPoint(block))
    for operation in walk.operations(walk.blocks(branch)[1]):
        for loop in (operation, *walk.nested(operation, "scf.for")):
            if MODE in loop.attributes:
                del loop.attributes[MODE]
    return walk.body(branch)


class _Guards:
    """Here every symbol is one of isl's parameters, even a counter or an index that was loaded."""

    def __init__(self, parameters: Parameters) -> None:
        self.space, self.counters = Space(parameters), set[Size]()

    def _parts(self, operation: ir.Operation) -> list[tuple[ir.Block, isl.Set | None]]:
        """Each block, and when it runs, as far as that is known."""
        if operation.name == "scf.for":
            self.counters.add(counter_of(operation).expr)
            return [(walk.body(operation), iterations(self.space, operation))]
        if operation.name == "scf.if" and (condition := condition_of(operation)) is not None:
            holds = self.space.holds(condition)
            return list(zip(walk.blocks(operation), (holds, holds.complement())))
        return [(block, None) for block in walk.blocks(operation)]

    def certain_reports(self, block: ir.Block, reached: isl.Set) -> Iterator[isl.Set]:
        for operation in walk.operations(block):
            if operation.name == Report.name:
                yield reached
            if not walk.nested(operation, Report.name):
                continue
            for inner, runs in self._parts(operation):
                used = [] if runs is None else self.space.parameters.used_by(runs)
                if runs is not None and all(x in self.counters or is_given(x) for x in used):
                    yield from self.certain_reports(inner, reached.intersect(runs))

    def inline_decided(self, block: ir.Block, reached: isl.Set) -> None:
        for operation in walk.operations(block):
            parts = self._parts(operation)
            for inner, runs in parts:
                self.inline_decided(inner, reached if runs is None else reached.intersect(runs))
            if operation.name == "scf.if":
                for inner, runs in parts:
                    if runs is not None and reached.is_subset(runs):
                        _inline(operation, inner)
                        break


def _inline(branch: ir.Operation, taken: ir.Block) -> None:
    *body, end = walk.operations(taken)
    for operation in body:
        operation.move_before(branch)
    for result, value in zip(branch.results, end.operands, strict=True):
        result.replace_all_uses_with(value)
    erase(branch)
