"""Gives kernels the schedules that a tuning log has for them."""

import sys

from mlir import ir

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import current_context, functions
from dlcomp.errors import DlcompError
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.steps import apply_schedule, step_from, to_attribute
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.tuned import winners


@register_pass("use-tuned-schedules")
def use_tuned_schedules(root: ir.Operation) -> None:
    """Gives each kernel its tuned schedule, if the module has one for it that can be applied."""
    if not (tuned := winners(root)):
        return
    keys = [
        *map(functions.name_of, functions.kernels(root)),
        *(x.key for x in current_context().sites),
    ]
    if tuned.keys().isdisjoint(keys):
        _warn("the tuning log has no winner for this model; were its shapes or options others?")
    for kernel in functions.kernels(root):
        if (name := functions.name_of(kernel)) not in tuned or SCHEDULE in kernel.attributes:
            continue
        try:
            schedule = [[*map(step_from, steps)] for steps in tuned[name]["steps"]]
            apply_schedule(read_parts(kernel), schedule)
        except (DlcompError, KeyError, TypeError) as error:
            cause = error.message if isinstance(error, DlcompError) else "its steps are damaged"
            _warn(f"the tuned schedule of {name} is not used: {cause}")
        else:
            kernel.attributes[SCHEDULE] = to_attribute(schedule)


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
