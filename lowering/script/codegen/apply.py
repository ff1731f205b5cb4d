"""Applies the schedule in a script's attribute."""

from mlir import ir

from dlcomp.dialects.attributes import NAME, SCHEDULE
from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.errors import DlcompError
from dlcomp.lowering.schedule.steps import from_attribute
from dlcomp.lowering.script.codegen.loops import Generator
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.intrinsics import Intrinsic
from dlcomp.lowering.script.polyhedral.reading import read_script
from dlcomp.lowering.script.polyhedral.steps import Scheduled
from dlcomp.lowering.script.variables import promote_variables
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.support.choices import Decision
from dlcomp.target.cpu import Target


def apply_to_script(
    script: ir.Operation, target: Target, generator: type[Generator] = Generator
) -> list[Decision]:
    parts = from_attribute(script.attributes[SCHEDULE])
    if len(parts) != 1:
        raise DlcompError("the schedule of a script must have one list of steps")
    modules = [x.detach_from_parent() for x in walk.nested(script, "builtin.module")]
    with sets.bounded_effort():
        intrinsics = {str(scripts.text_of(x, NAME)): Intrinsic(x.operation) for x in modules}
        scheduled = Scheduled(tuple(read_script(script)), target, intrinsics)
    for step in parts[0]:
        scheduled = scheduled.after(step)
    if written := scheduled.programs[0].operations:
        with ir.InsertionPoint(written[0]), sets.bounded_effort():
            generator(scheduled).run()
    for operation in reversed(written):
        erase(operation)
    del script.attributes[SCHEDULE]
    current_context().analysis.clear()
    promote_variables(script)
    remove_dead_code(script)
    return scheduled.decisions
