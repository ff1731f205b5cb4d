"""Chooses whether attention is one launch, and how many rows and keys a block then takes."""

import math
from contextlib import suppress

from dlcomp.errors import DlcompError
from dlcomp.lowering.gpu.attention.flash import Attending
from dlcomp.lowering.gpu.grid import REGISTERS
from dlcomp.lowering.gpu.steps import Attend, Mma, Multiply, SplitWgmma, Wgmma
from dlcomp.lowering.schedule import planner
from dlcomp.lowering.schedule.kernel import Kernel
from dlcomp.lowering.schedule.steps import FuseRows, Step, apply_schedule
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import Target
from dlcomp.target.gpus import Gpu, gpu_of

_SHAPES = {
    Wgmma: ((64, 128), (64, 64), (128, 64), (64, 32)),
    Mma: ((64, 64), (128, 64), (64, 32)),
    SplitWgmma: ((128, 64), (128, 32), (64, 32), (64, 64)),
    Multiply: ((64, 32), (64, 64)),
}
"""Rows and keys, the best first."""


def choose_attend(
    parts: list[Kernel], fused: int, target: Target, choose: Chooser
) -> list[list[Step]] | None:
    """The parts can share so many `fused` loops."""
    plan, gpu, options = planner.planners(parts, target, Chooser())[0], gpu_of(target.device), []
    *batch, all_rows = (plan.typical(x.span) for x in plan.free[:fused])
    all_keys = plan.typical(planner.iterations(plan.free[fused:]))

    def is_too_large(shape: tuple[int, int]) -> bool:
        rows, keys = shape
        is_idle = 2 * math.prod(batch) * (all_rows // rows) < gpu.multiprocessors
        return (rows > 64 and is_idle) or keys >= max(2 * all_keys, 64)

    for kind, shapes in _SHAPES.items():
        for rows, keys in sorted(shapes, key=is_too_large):
            step = Attend(keys, kind.stored_as)
            schedule = [[FuseRows(planner.names(plan.free[:fused]), rows), step] for _ in parts]
            with suppress(DlcompError):
                if _fits(Attending(apply_schedule(parts, schedule), step), gpu):
                    options.append(schedule)
            if options and choose.given is None:
                return options[0]
    return [*options, None][choose("attend", 0, range(len(options) + 1))]


def _fits(attending: Attending, gpu: Gpu) -> bool:
    scoring, mixing, element = attending.scoring, attending.mixing, attending.attention.mix.element
    has_room = scoring.shared_bytes(element) + mixing.shared_bytes(element) <= gpu.shared_bytes
    return scoring.runs_on(gpu) and has_room and attending.registers <= REGISTERS
