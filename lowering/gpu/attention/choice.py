"""Chooses whether attention is one launch, and how many rows and keys a block then takes."""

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
    Wgmma: ((64, 64), (64, 128), (128, 64), (128, 128), (64, 32)),
    Mma: ((64, 64), (128, 64), (64, 32)),
    SplitWgmma: ((64, 32), (128, 64), (64, 64), (128, 32)),
    Multiply: ((64, 32), (64, 64), (128, 32)),
}
"""Rows and keys, the best first."""
_SPARE_REGISTERS = 60


def choose_attend(
    parts: list[Kernel], fused: int, target: Target, choose: Chooser
) -> list[list[Step]] | None:
    """The parts can share so many `fused` loops."""
    free, options = planner.planners(parts, target, Chooser())[0].free, []
    for kind, shapes in _SHAPES.items():
        for rows, keys in shapes:
            step = Attend(keys, kind.stored_as)
            schedule = [[FuseRows(planner.names(free[:fused]), rows), step] for _ in parts]
            with suppress(DlcompError):
                if _fits(Attending(apply_schedule(parts, schedule), step), gpu_of(target.device)):
                    options.append(schedule)
            if options and choose.given is None:
                return options[0]
    return [*options, None][choose("attend", 0, range(len(options) + 1))]


def _fits(attending: Attending, gpu: Gpu) -> bool:
    scoring, mixing, element = attending.scoring, attending.mixing, attending.attention.mix.element
    sums = scoring.pieces * scoring.rows * (scoring.columns + mixing.columns) // scoring.threads
    fetched = scoring.columns * max(scoring.depth, mixing.columns) // scoring.threads
    registers = sums + (0 if scoring.is_narrow else fetched) + _SPARE_REGISTERS
    has_room = scoring.shared_bytes(element) + mixing.shared_bytes(element) <= gpu.shared_bytes
    return scoring.runs_on(gpu) and has_room and registers <= REGISTERS
