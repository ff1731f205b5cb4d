"""Applies the schedules of kernels, with the generator of any target."""

from collections.abc import Callable

from mlir import ir

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import current_context, functions, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.symbolic import SizeWriter
from dlcomp.lowering.emit import branch
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.lowering.schedule.steps import apply_schedule, from_attribute
from dlcomp.passes.infra.effects import erase, is_pure


def replace_by_loops(root: ir.Operation, generate: Callable[[list[Nest]], None]) -> None:
    """Puts what `generate` builds in the place of the stages of each kernel that has a schedule."""
    for function in functions.kernels(root):
        with located(function.location):
            if SCHEDULE in function.attributes and (parts := read_parts(function)):
                nests = apply_schedule(parts, from_attribute(function.attributes[SCHEDULE]))
                *structured, end = walk.operations(walk.body(function))
                with ir.InsertionPoint(end):
                    _generate_versions(nests, generate)
                for operation in reversed(structured):
                    if not (is_pure(operation) and any(map(walk.is_used, operation.results))):
                        erase(operation)
                del function.attributes[SCHEDULE]
        current_context().analysis.clear()


def _generate_versions(nests: list[Nest], generate: Callable[[list[Nest]], None]) -> None:
    def version(chosen: list[Nest]) -> list[ir.Value]:
        generate(chosen)
        return []

    *general, last = nests
    if last.condition is None:
        generate(nests)
        return
    writer = SizeWriter()
    flag = writer.condition(last.condition)
    branch(writer, flag, [], lambda: version([last]), lambda: version(general))
